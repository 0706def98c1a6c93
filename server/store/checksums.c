#include "server/store/checksums.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "server/base/brief.h"
#include "server/base/disk.h"

enum { DIGITS = 16, TRIES_FOR_A_BLOCK = 3 };

static int64_t block_size(int64_t offset, int64_t size) {
    return size - offset < CHECKED_BLOCK_BYTES ? size - offset : CHECKED_BLOCK_BYTES;
}

static void write_checksum(char digits[DIGITS + 1], Str block) {
    snprintf(digits, DIGITS + 1, "%016" PRIx64, (uint64_t)XXH3_64bits(block.data, block.size));
}

void checksums_add(Ctx *cx, Text *checksums, Str block) {
    char digits[DIGITS + 1];
    write_checksum(digits, block);
    text_append(cx, checksums, str_of(digits));
}

typedef struct {
    const char *path;
    int64_t begin, end;
    char *digits;
} Span;

static bool sum_span(Ctx *cx, void *argument) {
    const Span *span = argument;
    int fd = open_for_reading(cx, span->path);
    char *block = NEW(cx, char, block_size(span->begin, span->end)), *digits = span->digits;
    for (int64_t at = span->begin; at < span->end && ok(cx); at += CHECKED_BLOCK_BYTES, digits += DIGITS) {
        size_t size = block_size(at, span->end);
        if (read_exactly(cx, fd, block, size, at)) write_checksum(digits, (Str){block, size});
    }
    return ok(cx);
}

bool checksums_extend(Ctx *cx, Text *checksums, const char *path, int64_t size, bool is_all) {
    Span span = {path, (int64_t)checksums->size / DIGITS * CHECKED_BLOCK_BYTES,
                 is_all ? size : size - size % CHECKED_BLOCK_BYTES};
    if (span.begin >= span.end) return true;
    span.digits = NEW(cx, char, ((span.end - span.begin) / CHECKED_BLOCK_BYTES + 1) * DIGITS + 1);
    if (briefly(&cx->error, sum_span, &span)) text_append(cx, checksums, str_of(span.digits));
    return ok(cx);
}

bool checksums_fit(Ctx *cx, const JobFile *file, const char *path) {
    struct stat status;
    Text found = {0};
    if (stat(path, &status) != 0 || status.st_size != file->size) return false;
    if (!checksums_extend(cx, &found, path, file->size, true) && cx->error.code == E_IO) error_clear(&cx->error);
    return same(text_string(&found), file->checksums);
}

struct BlockReader {
    Blobs *blobs;
    const JobFile *file;
    size_t digits;
    int64_t begin, end;
    int64_t offset; /* of the next block */
    BlobReader blob;
    char *block;
};

BlockReader *blocks_open(Ctx *cx, Blobs *blobs, const JobFile *file, int64_t begin, int64_t end) {
    BlockReader *reader = NEW(cx, BlockReader, 1);
    *reader = (BlockReader){blobs, file, file->checksums ? strlen(file->checksums) : 0,
                            begin, end,  .offset = begin - begin % CHECKED_BLOCK_BYTES};
    reader->block = NEW(cx, char, block_size(reader->offset, file->size));
    return reader;
}

/* A download that breaks off, as one to a slow client may, goes on from its block. */
static bool read_block(Ctx *cx, BlockReader *reader, size_t size) {
    const JobFile *file = reader->file;
    int64_t last = (reader->end - 1) - (reader->end - 1) % CHECKED_BLOCK_BYTES;
    int64_t rest = last + block_size(last, file->size) - reader->offset;
    for (int tries = 0; tries < TRIES_FOR_A_BLOCK; tries++, reader->blob.read = NULL) {
        if (!reader->blob.read &&
            !reader->blobs->open(cx, reader->blobs, file->blob, reader->offset, rest, &reader->blob))
            return false;
        ssize_t more = 1;
        size_t filled = 0;
        while (filled < size &&
               (more = reader->blob.read(reader->blob.source, reader->block + filled, size - filled)) > 0)
            filled += more;
        if (more >= 0) return filled == size || fail(cx, E_INTERNAL, "damaged: it is too short");
    }
    return fail(cx, E_IO, "the reading of the stored file %s broke off", file->blob);
}

static bool fits_checksum(const BlockReader *reader, Str block) {
    char digits[DIGITS + 1];
    size_t at = reader->offset / CHECKED_BLOCK_BYTES * DIGITS;
    write_checksum(digits, block);
    return at + DIGITS <= reader->digits && memcmp(digits, reader->file->checksums + at, DIGITS) == 0;
}

bool blocks_next(Ctx *cx, BlockReader *reader, Str *bytes) {
    if (reader->offset >= reader->end) return false;
    Str block = {reader->block, block_size(reader->offset, reader->file->size)};
    if (!read_block(cx, reader, block.size)) return false;
    if (reader->file->checksums && !fits_checksum(reader, block))
        return fail(cx, E_INTERNAL, "damaged: its checksum is wrong");
    int64_t skipped = reader->begin > reader->offset ? reader->begin - reader->offset : 0;
    *bytes = (Str){block.data + skipped, block_size(reader->offset, reader->end) - skipped};
    reader->offset += CHECKED_BLOCK_BYTES;
    return true;
}
