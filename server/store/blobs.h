/* Where uploads and results are kept: a folder, or an S3 bucket. A blob is written once and never changed.
 * E_IO means that trying again later may work; a blob that should exist and does not is E_INTERNAL. */
#pragma once

#include <sys/types.h>

#include "server/store/s3.h"

typedef struct {
    /* Like read(2). */
    ssize_t (*read)(void *source, char *buffer, size_t size);
    void *source;
} BlobReader;

typedef struct Blobs {
    /* Durable once it returns. The file stays where it is, and must not change afterwards. */
    bool (*put)(Ctx *cx, struct Blobs *blobs, const char *key, const char *path);
    /* Makes a file, for reading only, at `path`. */
    bool (*fetch)(Ctx *cx, struct Blobs *blobs, const char *key, const char *path);
    /* The reader gives at least the `size` bytes from `offset`, and closes with the context. */
    bool (*open)(Ctx *cx, struct Blobs *blobs, const char *key, int64_t offset, int64_t size, BlobReader *reader);
    bool (*remove)(Ctx *cx, struct Blobs *blobs, const char *key);
    bool (*is_reachable)(Ctx *cx, struct Blobs *blobs);
} Blobs;

Blobs *blobs_in_folder(Ctx *cx, const char *folder);
/* `address` is s3://BUCKET or s3://BUCKET/PREFIX. */
Blobs *blobs_in_bucket(Ctx *cx, S3 *s3, const char *address);
