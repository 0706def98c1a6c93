/* What S3's error codes mean for us. */
#pragma once

#include "core/base/text.h"

typedef enum {
    S3_PASSING,     /* the same request may work in a moment */
    S3_CREDENTIALS, /* it may work with other keys */
    S3_LASTING,
} S3Trouble;

/* `status` is 0 if nothing answered, and `code` may be "". */
S3Trouble s3_trouble(long status, const char *code);
/* "S3 answered CODE: cause and remedy [`place`]". `region` is the one that S3 named, or "". */
const char *s3_complaint(Ctx *cx, long status, const char *code, const char *region, const char *place);
/* Such a message without its place, and so fit for any client. NULL for any other message. */
const char *s3_complaint_for_clients(Ctx *cx, const char *message);
