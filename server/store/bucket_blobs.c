/* Blobs as objects in an S3 bucket. */
#include <inttypes.h>

#include "server/store/s3_upload.h"

enum { PROBE_TRIES = 2, PARTIAL_CONTENT = 206, NOT_FOUND = 404, RANGE_NOT_SATISFIABLE = 416 };

typedef struct {
    Blobs blobs;
    S3 *s3;
    const char *bucket, *prefix;
    atomic_bool refused; /* an upload has failed, and none of ours has been tried since */
} BucketBlobs;

static S3 *s3_of(const Blobs *blobs) { return ((const BucketBlobs *)blobs)->s3; }

static S3Object object_of(Ctx *cx, const Blobs *blobs, const char *key) {
    const BucketBlobs *store = (const BucketBlobs *)blobs;
    return (S3Object){store->bucket, format(cx, "%s%s", store->prefix, key)};
}

static BlobWriter *create_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path, int64_t most) {
    return s3_upload(cx, s3_of(blobs), object_of(cx, blobs, key), path, most, &((BucketBlobs *)blobs)->refused);
}

static bool is_absent(const S3Call *call) { return call->status == NOT_FOUND && !same(call->code, "NoSuchBucket"); }

static ssize_t read_answer(void *answer, char *buffer, size_t size) { return s3_read(answer, buffer, size); }

static bool open_blob(Ctx *cx, Blobs *blobs, const char *key, int64_t offset, int64_t size, BlobReader *reader) {
    S3Call call = {"GET", object_of(cx, blobs, key),
                   .range = format(cx, "%" PRId64 "-%" PRId64, offset, offset + size - 1)};
    *reader = (BlobReader){read_answer, s3_send(cx, s3_of(blobs), &call)};
    if (is_absent(&call) || call.status == RANGE_NOT_SATISFIABLE) {
        error_clear(&cx->error);
        return fail(cx, E_INTERNAL, "%s", is_absent(&call) ? "missing from the bucket" : "damaged: it is too short");
    }
    return ok(cx) &&
           (!offset || call.status == PARTIAL_CONTENT || fail(cx, E_IO, "S3 does not serve parts of %s", key));
}

static bool link_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path) { return false; }

/* Amazon answers 204 for an object that is not there, and Google 404. */
static bool remove_blob(Ctx *cx, Blobs *blobs, const char *key) {
    S3Call call = {"DELETE", object_of(cx, blobs, key), .tries = PROBE_TRIES};
    if (!s3_exchange(cx, s3_of(blobs), &call) && is_absent(&call)) error_clear(&cx->error);
    return ok(cx);
}

/* A bucket may list and still take nothing. Writing is tried only in doubt, as it may leave a version each time. */
static bool is_usable(Ctx *cx, Blobs *blobs) {
    BucketBlobs *store = (BucketBlobs *)blobs;
    const char *query = format(cx, "list-type=2&max-keys=1&prefix=%s", url_encode(cx, store->prefix, ""));
    if (!store->refused)
        return s3_exchange(cx, store->s3, &(S3Call){"GET", {store->bucket, ""}, query, .tries = PROBE_TRIES}) != NULL;
    if (!s3_exchange(cx, store->s3, &(S3Call){"PUT", object_of(cx, blobs, "probe"), .text = "", .tries = PROBE_TRIES}))
        return false;
    store->refused = false;
    if (!remove_blob(cx, blobs, "probe")) error_clear(&cx->error);
    return true;
}

Blobs *blobs_in_bucket(Ctx *cx, S3 *s3, const char *address) {
    S3Object place;
    if (!s3_parse_address(cx, address, &place)) return NULL;
    bool closed = !*place.key || place.key[strlen(place.key) - 1] == '/';
    BucketBlobs *store = NEW(cx, BucketBlobs, 1);
    *store = (BucketBlobs){.blobs = {create_blob, open_blob, link_blob, remove_blob, is_usable},
                           .s3 = s3,
                           .bucket = place.bucket,
                           .prefix = format(cx, "%s%s", place.key, closed ? "" : "/")};
    return &store->blobs;
}
