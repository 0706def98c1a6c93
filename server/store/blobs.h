/* Where uploads and results are kept: a folder, or an S3 bucket. A blob is written once and never changed.
 * E_IO means that trying again later may work. A blob that is missing or damaged is E_INTERNAL. */
#pragma once

#include <sys/types.h>

#include "server/store/s3.h"

typedef struct {
    /* Like read(2). */
    ssize_t (*read)(void *source, char *buffer, size_t size);
    void *source;
} BlobReader;

/* Stores a file while it grows. One that is not finished is given up when the context closes. */
typedef struct BlobWriter {
    /* The first `size` bytes will not change, and with `is_all` no more will come. They may go in the background. */
    bool (*send)(Ctx *cx, struct BlobWriter *writer, int64_t size, bool is_all);
    /* After `is_all`. The blob is durable once this returns. */
    bool (*finish)(Ctx *cx, struct BlobWriter *writer);
} BlobWriter;

typedef struct Blobs {
    /* For the file at `path`, which stays where it is and will have at most `most` bytes. */
    BlobWriter *(*create)(Ctx *cx, struct Blobs *blobs, const char *key, const char *path, int64_t most);
    /* The reader starts at `offset`, may end after `size` bytes, and closes with the context. */
    bool (*open)(Ctx *cx, struct Blobs *blobs, const char *key, int64_t offset, int64_t size, BlobReader *reader);
    /* Gives the blob a second name, with no copy. False with no error where that cannot be done. */
    bool (*link)(Ctx *cx, struct Blobs *blobs, const char *key, const char *path);
    /* One that is not there is no error. */
    bool (*remove)(Ctx *cx, struct Blobs *blobs, const char *key);
    bool (*is_usable)(Ctx *cx, struct Blobs *blobs);
    const char *folder; /* NULL for a bucket */
} Blobs;

Blobs *blobs_in_folder(Ctx *cx, const char *folder);
/* `address` is s3://BUCKET or s3://BUCKET/PREFIX. */
Blobs *blobs_in_bucket(Ctx *cx, S3 *s3, const char *address);
