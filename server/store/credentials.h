/* The keys for S3, renewed before they expire. A source is used only if the environment names it: no address is tried
 * on the chance that it answers. Any thread may call these. */
#pragma once

#include "core/base/text.h"

typedef struct Credentials Credentials;

typedef struct {
    const char *id, *secret;
    const char *token; /* NULL unless they are temporary */
} Keys;

/* Picks the source, and fetches the first keys. */
Credentials *credentials_find(Ctx *cx);
bool credentials_keys(Ctx *cx, Credentials *credentials, Keys *keys);
/* For keys that S3 refused: the next will be fetched afresh. False if the source can give no others. */
bool credentials_reject(Credentials *credentials);
