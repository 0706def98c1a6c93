/* Signed requests to an S3 server. Answers are pulled, so that a download moves at the pace of whoever reads it. */
#pragma once

#include <sys/types.h>

#include "core/base/text.h"

typedef struct S3 S3;
typedef struct S3Answer S3Answer;

typedef struct {
    const char *bucket, *key;
} S3Object;

typedef struct {
    const char *method;
    S3Object object;
    const char *query; /* encoded, with sorted keys that each have an "=": libcurl signs it as it is */
    const char *range; /* FIRST-LAST */
    /* The body is `text`, or else `size` bytes of the file `fd` from `offset`. */
    const char *text;
    int fd;
    int64_t offset, size;
    long status; /* set by `s3_send`; 0 if nothing answered */
} S3Call;

/* Credentials and region come from the usual AWS_ variables. `endpoint` may be NULL for Amazon's own. */
S3 *s3_connect(Ctx *cx, const char *endpoint);
/* Splits s3://BUCKET/KEY. The key may be empty. */
bool s3_parse_address(Ctx *cx, const char *address, S3Object *object);
/* Percent-encodes all but the unreserved characters and those in `spared`. */
const char *s3_encode(Ctx *cx, const char *text, const char *spared);

/* Tries a few times. NULL with E_IO unless the status is 2xx. The answer closes with the context, or earlier. */
S3Answer *s3_send(Ctx *cx, S3 *s3, S3Call *call);
ssize_t s3_read(S3Answer *answer, char *buffer, size_t size);
/* Reads a short answer to its end, and closes it. */
const char *s3_text(Ctx *cx, S3Answer *answer);
const char *s3_etag(const S3Answer *answer);
void s3_close(S3Answer *answer);
/* The text of the first <name> in an answer, or NULL. */
const char *s3_element(Ctx *cx, const char *xml, const char *name);
