/* Blobs as objects in an S3 bucket. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/disk.h"
#include "server/store/blobs.h"

enum { SMALLEST_PART = 32 << 20, MAX_PARTS = 10000, BLOCK_BYTES = 64 << 10 };

typedef struct {
    Blobs blobs;
    S3 *s3;
    const char *bucket, *prefix;
} BucketBlobs;

static S3 *s3_of(const Blobs *blobs) { return ((const BucketBlobs *)blobs)->s3; }

static S3Object object_of(Ctx *cx, const Blobs *blobs, const char *key) {
    const BucketBlobs *store = (const BucketBlobs *)blobs;
    return (S3Object){store->bucket, format(cx, "%s%s", store->prefix, key)};
}

/* The answer's text, or NULL. */
static const char *exchange(Ctx *cx, S3 *s3, S3Call call) {
    S3Answer *answer = s3_send(cx, s3, &call);
    return answer ? s3_text(cx, answer) : NULL;
}

static bool send_parts(Ctx *cx, S3 *s3, S3Call whole, const char *upload) {
    int64_t part_size = whole.size / MAX_PARTS < SMALLEST_PART ? SMALLEST_PART : whole.size / MAX_PARTS + 1;
    Text parts = {0};
    S3Call part = whole;
    for (int number = 1; part.offset < whole.size; number++, part.offset += part_size) {
        part.size = whole.size - part.offset < part_size ? whole.size - part.offset : part_size;
        part.query = format(cx, "partNumber=%d&%s", number, upload);
        S3Answer *answer = s3_send(cx, s3, &part);
        if (!answer) return false;
        text_printf(cx, &parts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", number, s3_etag(answer));
        s3_close(answer);
    }
    const char *list = format(cx, "<CompleteMultipartUpload>%s</CompleteMultipartUpload>", text_string(&parts));
    const char *verdict =
        exchange(cx, s3, (S3Call){.method = "POST", .object = whole.object, .query = upload, .text = list});
    /* This call can fail after it has answered 200. */
    return verdict && (strstr(verdict, "</CompleteMultipartUploadResult>") ||
                       fail(cx, E_IO, "S3 did not complete the upload of %s: %.300s", whole.object.key, verdict));
}

static bool put_in_parts(Ctx *cx, S3 *s3, S3Call whole) {
    const char *begun =
        exchange(cx, s3, (S3Call){.method = "POST", .object = whole.object, .query = "uploads=", .text = ""});
    const char *id = begun ? s3_element(cx, begun, "UploadId") : NULL;
    if (!id) return fail(cx, E_IO, "S3 did not begin the upload of %s", whole.object.key);
    const char *upload = format(cx, "uploadId=%s", s3_encode(cx, id, ""));
    if (send_parts(cx, s3, whole, upload)) return true;
    exchange(cx, s3, (S3Call){.method = "DELETE", .object = whole.object, .query = upload});
    return false;
}

static bool put_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path) {
    S3Call call = {.method = "PUT", .object = object_of(cx, blobs, key), .fd = open(path, O_RDONLY | O_CLOEXEC)};
    if (call.fd < 0) return error_from_errno(&cx->error, "cannot open %s", path);
    call.size = lseek(call.fd, 0, SEEK_END);
    if (call.size > SMALLEST_PART)
        put_in_parts(cx, s3_of(blobs), call);
    else
        exchange(cx, s3_of(blobs), call);
    close(call.fd);
    return ok(cx);
}

static S3Answer *get(Ctx *cx, Blobs *blobs, const char *key, const char *range) {
    S3Call call = {.method = "GET", .object = object_of(cx, blobs, key), .range = range};
    S3Answer *answer = s3_send(cx, s3_of(blobs), &call);
    if (call.status == 404) {
        cx->error.code = E_NONE;
        fail(cx, E_INTERNAL, "the stored file %s is missing from the bucket; send the model again", key);
    }
    return answer;
}

static bool fetch_blob(Ctx *cx, Blobs *blobs, const char *key, const char *path) {
    S3Answer *answer = get(cx, blobs, key, NULL);
    if (!answer) return false;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0) return error_from_errno(&cx->error, "cannot make %s", path);
    char block[BLOCK_BYTES];
    ssize_t size;
    while ((size = s3_read(answer, block, sizeof block)) > 0 && file_write(cx, fd, (Str){block, size}, path)) continue;
    if (size < 0) fail(cx, E_IO, "S3: the download of %s broke off", key);
    close(fd);
    s3_close(answer);
    return ok(cx);
}

static ssize_t read_answer(void *answer, char *buffer, size_t size) { return s3_read(answer, buffer, size); }

static bool open_blob(Ctx *cx, Blobs *blobs, const char *key, int64_t offset, int64_t size, BlobReader *reader) {
    *reader =
        (BlobReader){read_answer, get(cx, blobs, key, format(cx, "%" PRId64 "-%" PRId64, offset, offset + size - 1))};
    return ok(cx);
}

static bool remove_blob(Ctx *cx, Blobs *blobs, const char *key) {
    return exchange(cx, s3_of(blobs), (S3Call){.method = "DELETE", .object = object_of(cx, blobs, key)}) != NULL;
}

static bool is_reachable(Ctx *cx, Blobs *blobs) {
    const BucketBlobs *store = (const BucketBlobs *)blobs;
    const char *query = format(cx, "list-type=2&max-keys=1&prefix=%s", s3_encode(cx, store->prefix, ""));
    return exchange(cx, store->s3, (S3Call){.method = "GET", .object = {store->bucket, ""}, .query = query}) != NULL;
}

Blobs *blobs_in_bucket(Ctx *cx, S3 *s3, const char *address) {
    S3Object place;
    if (!s3_parse_address(cx, address, &place)) return NULL;
    bool closed = !*place.key || place.key[strlen(place.key) - 1] == '/';
    BucketBlobs *store = NEW(cx, BucketBlobs, 1);
    *store = (BucketBlobs){.blobs = {put_blob, fetch_blob, open_blob, remove_blob, is_reachable},
                           .s3 = s3,
                           .bucket = place.bucket,
                           .prefix = format(cx, "%s%s", place.key, closed ? "" : "/")};
    return &store->blobs;
}
