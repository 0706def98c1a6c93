/* Amazon's Signature Version 4. libcurl has its own, but no one way of calling it works in all the versions that
 * systems ship: 7.81 signs too few headers, and 8.14 refuses to sign a path that is to be left as it is. */
#pragma once

#include "server/store/credentials.h"

typedef struct {
    const char *method, *host;
    const char *path, *query; /* encoded; the query with sorted keys that each have an "=" */
    const char *content_md5;  /* may be NULL */
} Unsigned;

/* The header lines that the request must carry. */
Names sign_for_s3(Ctx *cx, Unsigned request, Keys keys, const char *region);
