#include "server/http/tar.h"

#include <stdio.h>

enum { BLOCK = 512 };

/* GNU tar's header, which unlike POSIX's has room for 8 GiB and more. */
typedef struct {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8], type;
    char link[100], magic[8], unused[247];
} TarHeader;

_Static_assert(sizeof(TarHeader) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

static void set_size(TarHeader *header, uint64_t size) {
    if (size < UINT64_C(1) << 33) {
        snprintf(header->size, sizeof header->size, "%011llo", (unsigned long long)size);
        return;
    }
    header->size[0] = (char)0x80; /* the rest is in base 256 */
    for (int i = sizeof header->size - 1; size; i--, size >>= 8) header->size[i] = (char)(size & 0xFF);
}

static void add_member(Ctx *cx, Pieces *pieces, const char *name, char type, Piece contents) {
    TarHeader *header = NEW(cx, TarHeader, 1);
    *header = (TarHeader){.mode = "0000644", .owner = "0000000", .group = "0000000", .type = type, .magic = "ustar  "};
    memcpy(header->name, name, strnlen(name, sizeof header->name));
    set_size(header, contents.size);
    strcpy(header->modified, "00000000000"); /* no clock, so that equal results are equal bytes */
    memset(header->checksum, ' ', sizeof header->checksum);
    unsigned sum = 0;
    for (int i = 0; i < BLOCK; i++) sum += ((const unsigned char *)header)[i];
    snprintf(header->checksum, sizeof header->checksum, "%06o", sum & 0777777);
    PUSH(cx, *pieces, (Piece){.bytes = (const char *)header, .size = BLOCK});
    PUSH(cx, *pieces, contents);
    PUSH(cx, *pieces, (Piece){.bytes = zeros, .size = -contents.size & (BLOCK - 1)});
}

Pieces pieces_of(Ctx *cx, JobFiles files) {
    Pieces pieces = {0};
    if (files.count == 1) {
        PUSH(cx, pieces, (Piece){.file = files.at, .size = files.at[0].size});
        return pieces;
    }
    EACH(file, files) {
        size_t length = strlen(file->name);
        if (length > sizeof((TarHeader){0}).name)
            add_member(cx, &pieces, "././@LongLink", 'L', (Piece){.bytes = file->name, .size = (int64_t)length + 1});
        add_member(cx, &pieces, file->name, '0', (Piece){.file = file, .size = file->size});
    }
    PUSH(cx, pieces, (Piece){.bytes = zeros, .size = sizeof zeros});
    return pieces;
}

int64_t pieces_size(Pieces pieces) {
    int64_t size = 0;
    EACH(piece, pieces) size += piece->size;
    return size;
}
