/* A file on its way into S3: whole if it is small, and otherwise in parts, several at once, while it grows. */
#pragma once

#include <stdatomic.h>

#include "server/store/blobs.h"

/* `*refused` is set if S3 does not take it. */
BlobWriter *s3_upload(Ctx *cx, S3 *s3, S3Object object, const char *path, int64_t most, atomic_bool *refused);
