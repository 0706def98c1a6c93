/* Signed requests to an S3 server. Answers are pulled, so that a download moves at the pace of whoever reads it. */
#pragma once

#include <sys/types.h>

#include "server/store/aws.h"
#include "server/store/s3_errors.h"

typedef struct S3 S3;
typedef struct S3Answer S3Answer;

typedef struct {
    const char *bucket, *key;
} S3Object;

typedef struct {
    const char *method;
    S3Object object;
    const char *query; /* encoded, with sorted keys that each have an "=" */
    const char *range; /* FIRST-LAST */
    /* The body is `text`, or else `size` bytes of the file `fd` from `offset`. */
    const char *text;
    int fd;
    int64_t offset, size;
    const char *ends_with; /* a 200 whose text lacks this is a failure */
    int tries;             /* 0 for the usual number */
    double patience;       /* seconds of silence; 0 for the usual */

    /* What came of it. */
    long status; /* 0 if nothing answered */
    char code[64], etag[128];
} S3Call;

/* Credentials and region come from the usual AWS_ variables. `endpoint` may be NULL for Amazon's own. */
S3 *s3_connect(Ctx *cx, const char *endpoint);
/* Splits s3://BUCKET/KEY. The key may be empty. */
bool s3_parse_address(Ctx *cx, const char *address, S3Object *object);

/* Tries several times where that may help. NULL with E_IO unless it worked. The answer closes with the context, or
 * earlier. */
S3Answer *s3_send(Ctx *cx, S3 *s3, S3Call *call);
ssize_t s3_read(S3Answer *answer, char *buffer, size_t size);
void s3_close(S3Answer *answer);
/* The same for a short answer, whose text it returns. */
const char *s3_exchange(Ctx *cx, S3 *s3, S3Call *call);
