#include "server/http/download.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "server/http/tar.h"

typedef struct {
    int64_t begin, end;
} Span;

/* What is left to send of one piece. */
typedef struct {
    const char *bytes;
    BlobReader reader;
    int64_t left;
} Stretch;

typedef struct {
    Client *client;
    VEC(Stretch) stretches;
    int current;
} Download;

static ssize_t produce(void *source, uint64_t position, char *buffer, size_t room) {
    Download *download = source;
    if (download->current == download->stretches.count) return MHD_CONTENT_READER_END_OF_STREAM;
    Stretch *stretch = &download->stretches.at[download->current];
    ssize_t size = stretch->left < (int64_t)room ? stretch->left : (ssize_t)room;
    client_enters(download->client, BEING_SERVED);
    if (stretch->bytes) {
        memcpy(buffer, stretch->bytes, size);
        stretch->bytes += size;
    } else if ((size = stretch->reader.read(stretch->reader.source, buffer, size)) <= 0) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    client_moved(download->client, size);
    if (!(stretch->left -= size)) download->current++;
    return size;
}

/* Every blob is opened before the status line goes out, so that a store that is down gives an error and not a stump. */
static Download *open_download(Request *request, Pieces pieces, Span span) {
    Ctx *cx = &request->cx;
    Blobs *blobs = request->service->blobs;
    Download *download = NEW(cx, Download, 1);
    download->client = request->client;
    EACH(piece, pieces) {
        int64_t begin = span.begin > 0 ? span.begin : 0, end = span.end < piece->size ? span.end : piece->size;
        span = (Span){span.begin - piece->size, span.end - piece->size};
        if (begin >= end) continue;
        Stretch stretch = {.bytes = piece->blob ? NULL : piece->bytes + begin, .left = end - begin};
        if (piece->blob && !blobs->open(cx, blobs, piece->blob, begin, stretch.left, &stretch.reader)) return NULL;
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
