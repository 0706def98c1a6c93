/* What the operator chose. server/daemon/flags.c has the table that explains each one. */
#pragma once

#include "core/base/text.h"

/* The tenant of every request while there are no tokens. */
#define DEFAULT_TENANT "default"

typedef struct {
    const char *listen, *data;
    int64_t workers;

    const char *token_file, *tls_cert, *tls_key;
    bool make_token, no_auth;
    Names hosts;

    const char *database, *blobs, *s3_endpoint;
    Names s3_sources;

    int64_t queue_limit, max_upload, max_connections;
    int64_t job_memory, job_threads;
    double job_timeout, rule_timeout, client_timeout, retention, lease, drain; /* seconds */
    bool cache;

    bool check_health, help;
} ServeSettings;
