#include "server/http/download.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "api/json/json_memory.h"
#include "server/base/log.h"
#include "server/http/tar.h"
#include "server/jobs/integrity.h"

typedef struct {
    int64_t begin, end;
} Span;

/* What is left to send of one piece. */
typedef struct {
    Str ready;
    StoredReader reader;
    int64_t left;
} Stretch;

typedef struct {
    Request *request;
    VEC(Stretch) stretches;
    int current;
} Download;

static bool refill(Ctx *cx, void *argument) {
    Stretch *stretch = argument;
    return stored_next(cx, &stretch->reader, &stretch->ready);
}

/* Once the status line is out, a damaged block can be refused only by cutting the download short. */
static ssize_t produce(void *source, uint64_t position, char *buffer, size_t room) {
    Download *download = source;
    Request *request = download->request;
    if (download->current == download->stretches.count) return MHD_CONTENT_READER_END_OF_STREAM;
    Stretch *stretch = &download->stretches.at[download->current];
    client_enters(request->client, BEING_SERVED);
    if (!stretch->ready.size && !json_guard(&request->cx, refill, stretch)) {
        log_failure("download cut short", request->job->id, &request->cx.error);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t size = stretch->ready.size < room ? stretch->ready.size : room;
    memcpy(buffer, stretch->ready.data, size);
    stretch->ready = (Str){stretch->ready.data + size, stretch->ready.size - size};
    client_moved(request->client, size);
    if (!(stretch->left -= (int64_t)size)) download->current++;
    return (ssize_t)size;
}

/* Each file's first block is read before the status line goes out, so most faults give an error and not a stump. */
static Download *open_download(Request *request, Pieces pieces, Span span) {
    Ctx *cx = &request->cx;
    Download *download = NEW(cx, Download, 1);
    download->request = request;
    EACH(piece, pieces) {
        int64_t begin = span.begin > 0 ? span.begin : 0, end = span.end < piece->size ? span.end : piece->size;
        span = (Span){span.begin - piece->size, span.end - piece->size};
        if (begin >= end) continue;
        Stretch stretch = {.left = end - begin};
        if (piece->file)
            stretch.reader = stored_open(cx, request->service, request->job, piece->file, begin, end);
        else
            stretch.ready = (Str){piece->bytes + begin, stretch.left};
        if (piece->file && !refill(cx, &stretch)) return NULL;
        PUSH(cx, download->stretches, stretch);
    }
    return download;
}

/* -1 if there are no digits. */
static int64_t read_number(const char **text) {
    return isdigit((unsigned char)**text) ? strtoll(*text, (char **)text, 10) : -1;
}

/* False for anything but one well-formed range, which RFC 9110 lets a server ignore. The span may be empty. */
static bool parse_range(const char *range, int64_t size, Span *span) {
    if (!starts_with(range, "bytes=")) return false;
    range += strlen("bytes=");
    int64_t first = read_number(&range);
    if (*range++ != '-') return false;
    int64_t last = read_number(&range);
    if (*range || (first < 0 && last < 0) || (last >= 0 && last < first)) return false;
    if (first < 0)
        *span = (Span){last < size ? size - last : 0, size};
    else
        *span = (Span){first, last >= 0 && last < size ? last + 1 : size};
    return true;
}

static const char *header_of_get(const Request *request, const char *name) {
    return same(request->method, "POST") ? NULL : request_header(request, name);
}

bool reply_files(Request *request, JobFiles files, const char *media_type, const char *save_as) {
    Ctx *cx = &request->cx;
    if (!files_vouch(cx, request->service, request->job, files)) return false;
    Pieces pieces = pieces_of(cx, files);
    int64_t size = pieces_size(pieces);
    const char *tag = format(cx, "\"%s\"", files.at[0].blob); /* a blob never changes */
    const char *cached = header_of_get(request, MHD_HTTP_HEADER_IF_NONE_MATCH);
    const char *range = header_of_get(request, MHD_HTTP_HEADER_RANGE);
    const char *range_of = header_of_get(request, MHD_HTTP_HEADER_IF_RANGE);
    bool unchanged = cached && (same(cached, "*") || strstr(cached, tag));
    Span span = {0, size};
    bool partial = !unchanged && range && (!range_of || same(range_of, tag)) && parse_range(range, size, &span);
    if (partial && span.begin >= span.end) {
        add_header(request, MHD_HTTP_HEADER_CONTENT_RANGE, format(cx, "bytes */%" PRId64, size));
        return refuse(request, MHD_HTTP_RANGE_NOT_SATISFIABLE, "bad-range", "the file has only %" PRId64 " bytes",
                      size);
    }
    Download *download = open_download(request, pieces, unchanged || same(request->method, "HEAD") ? (Span){0} : span);
    if (!download) return false;

    add_header(request, MHD_HTTP_HEADER_ETAG, tag);
    add_header(request, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
    add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "private, no-cache");
    if (save_as) add_header(request, "Content-Disposition", format(cx, "attachment; filename=\"%s\"", save_as));
    if (partial)
        add_header(request, MHD_HTTP_HEADER_CONTENT_RANGE,
                   format(cx, "bytes %" PRId64 "-%" PRId64 "/%" PRId64, span.begin, span.end - 1, size));
    unsigned status = unchanged ? MHD_HTTP_NOT_MODIFIED : partial ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_OK;
    return reply_stream(request, status, media_type, span.end - span.begin, produce, download);
}
