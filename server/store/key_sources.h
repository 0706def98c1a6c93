/* Where keys for S3 come from, by the variables that Amazon's own tools read. */
#pragma once

#include "server/store/credentials.h"

typedef struct {
    const char *name;
    const char *variables[2]; /* either one chooses it */
    /* `*expiration` is an RFC 3339 time in UTC, or stays NULL. */
    bool (*fetch)(Ctx *cx, Keys *keys, const char **expiration);
    bool renews;
} KeySource;

/* The first that the environment names, or NULL. */
const KeySource *key_source_named(void);
