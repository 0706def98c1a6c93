/* What the operator chose. server/daemon/flags.c has the table that explains each one. */
#pragma once

#include "core/base/text.h"

/* The tenant of every request while there are no tokens. */
#define DEFAULT_TENANT "default"

enum {
    UNSET = -1,
    MEMORY_PARTS = 17, /* one of these parts of --memory is kept for small jobs */
};

typedef struct {
    const char *tenant; /* NULL for all that have none of their own */
    int64_t bytes;
} Quota;

typedef VEC(Quota) Quotas;

typedef struct {
    const char *listen, *data;
    int64_t workers, spare_workers;

    const char *token_file, *tls_cert, *tls_key;
    bool make_token, no_auth;
    Names hosts;

    const char *database, *blobs, *s3_endpoint;
    Names s3_sources;

    int64_t queue_limit, max_upload, max_connections;
    Quotas quotas;
    int64_t memory, job_memory, job_threads;
    double job_timeout, rule_timeout, client_timeout, retention, lease, drain; /* seconds */
    bool cache;

    bool check_health, help;
} ServeSettings;
