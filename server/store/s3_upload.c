#include "server/store/s3_upload.h"

#include <pthread.h>

#include "server/base/brief.h"
#include "server/base/disk.h"

enum {
    SMALLEST_PART = 16 << 20,
    LARGEST_PART = 512 << 20,
    MAX_PARTS = 10000,
    PARTS_AT_ONCE = 4,
    COMPLETION_SECONDS = 60
};

typedef struct {
    S3 *s3;
    S3Call call;
    const char *path;
    pthread_t thread;
    bool running;
    Error error;
} Part;

typedef struct {
    BlobWriter writer;
    S3 *s3;
    S3Object object;
    const char *path;
    atomic_bool *refused;
    int64_t part_size, sent;
    const char *id; /* "uploadId=...", from the first part until the upload is complete */
    VEC(Part *) parts;
} Upload;

static bool put_part(Ctx *cx, void *argument) {
    Part *part = argument;
    return (part->call.fd = open_for_reading(cx, part->path)) >= 0 && s3_exchange(cx, part->s3, &part->call);
}

static void *run_part(void *part) {
    briefly(&((Part *)part)->error, put_part, part);
    return NULL;
}

static void join(Part *part) {
    if (part->running) pthread_join(part->thread, NULL);
    part->running = false;
}

static bool await_part(Ctx *cx, Upload *upload, int index) {
    Part *part = upload->parts.at[index];
    join(part);
    if (ok(cx) && part->error.code) cx->error = part->error;
    return ok(cx);
}

static bool start_part(Ctx *cx, Upload *upload, int64_t size) {
    int index = upload->parts.count;
    if (index >= PARTS_AT_ONCE && !await_part(cx, upload, index - PARTS_AT_ONCE)) return false;
    const char *query = upload->id ? format(cx, "partNumber=%d&%s", index + 1, upload->id) : NULL;
    Part *part = NEW(cx, Part, 1);
    *part = (Part){upload->s3, {"PUT", upload->object, query, .offset = upload->sent, .size = size}, upload->path};
    PUSH(cx, upload->parts, part);
    upload->sent += size;
    part->running = pthread_create(&part->thread, NULL, run_part, part) == 0;
    if (!part->running) run_part(part);
    return true;
}

static bool begin_parts(Ctx *cx, Upload *upload) {
    const char *begun = s3_exchange(cx, upload->s3, &(S3Call){"POST", upload->object, "uploads=", .text = ""});
    const char *id = begun ? xml_element(cx, begun, "UploadId") : NULL;
    if (!id) return fail(cx, E_IO, "S3 did not begin the upload of %s", upload->object.key);
    upload->id = format(cx, "uploadId=%s", url_encode(cx, id, ""));
    return true;
}

static bool as_it_went(Ctx *cx, const Upload *upload) {
    if (cx->error.code == E_IO) *upload->refused = true;
    return ok(cx);
}

/* A part goes once there are bytes after it, so that the last is never empty. */
static bool send_upload(Ctx *cx, BlobWriter *writer, int64_t size, bool is_all) {
    Upload *upload = (Upload *)writer;
    while (size - upload->sent > upload->part_size && (upload->id || begin_parts(cx, upload)) &&
           start_part(cx, upload, upload->part_size))
        continue;
    if (is_all && ok(cx)) start_part(cx, upload, size - upload->sent);
    return as_it_went(cx, upload);
}

static bool complete(Ctx *cx, Upload *upload) {
    Text parts = {0};
    for (int i = 0; i < upload->parts.count; i++)
        text_printf(cx, &parts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", i + 1,
                    upload->parts.at[i]->call.etag);
    S3Call call = {"POST",
                   upload->object,
                   upload->id,
                   .patience = COMPLETION_SECONDS,
                   .text = format(cx, "<CompleteMultipartUpload>%s</CompleteMultipartUpload>", text_string(&parts)),
                   .ends_with = "</CompleteMultipartUploadResult>"};
    if (!s3_exchange(cx, upload->s3, &call) && same(call.code, "NoSuchUpload")) {
        error_clear(&cx->error); /* an earlier try may have worked, and its answer been lost */
        s3_exchange(cx, upload->s3, &(S3Call){"HEAD", upload->object});
    }
    if (ok(cx)) upload->id = NULL;
    return ok(cx);
}

static bool finish_upload(Ctx *cx, BlobWriter *writer) {
    Upload *upload = (Upload *)writer;
    for (int i = 0; i < upload->parts.count; i++) await_part(cx, upload, i);
    if (ok(cx) && upload->id) complete(cx, upload);
    return as_it_went(cx, upload);
}

static bool abort_parts(Ctx *cx, void *argument) {
    const Upload *upload = argument;
    return s3_exchange(cx, upload->s3, &(S3Call){"DELETE", upload->object, upload->id, .tries = 1}) != NULL;
}

static void give_up_unless_complete(void *resource) {
    Upload *upload = resource;
    EACH(part, upload->parts) join(*part);
    if (upload->id) briefly(NULL, abort_parts, upload);
}

BlobWriter *s3_upload(Ctx *cx, S3 *s3, S3Object object, const char *path, int64_t most, atomic_bool *refused) {
    Upload *upload = NEW(cx, Upload, 1);
    int64_t least = most / MAX_PARTS + 1;
    *upload = (Upload){{send_upload, finish_upload},
                       s3,
                       object,
                       path,
                       refused,
                       .part_size = least < SMALLEST_PART  ? SMALLEST_PART
                                    : least < LARGEST_PART ? least
                                                           : LARGEST_PART};
    ctx_defer(cx, give_up_unless_complete, upload);
    return &upload->writer;
}
