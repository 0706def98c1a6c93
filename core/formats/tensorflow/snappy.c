/* After the size come literals and copies of earlier output. The low two bits of each one's first byte tell which. */
#include "core/formats/tensorflow/snappy.h"

#include "core/formats/protobuf/protobuf.h"

enum { LITERAL, NEAR_COPY, COPY_16, COPY_32, LONGEST_INLINE = 60, MOST_GROWTH = 22 };

static bool take(Str *bytes, void *to, size_t size) {
    if (size > bytes->size) return false;
    memcpy(to, bytes->data, size);
    *bytes = (Str){bytes->data + size, bytes->size - size};
    return true;
}

/* `distance` stays 0 for a literal. */
static bool take_element(Str *bytes, size_t *length, size_t *distance) {
    uint8_t tag;
    if (!take(bytes, &tag, 1)) return false;
    size_t high = tag >> 2;
    *length = high + 1;
    switch (tag & 3) {
    case LITERAL:
        if (high < LONGEST_INLINE) return true;
        *length = 0;
        return take(bytes, length, high - LONGEST_INLINE + 1) && ++*length;
    case NEAR_COPY:
        *length = 4 + (high & 7);
        *distance = high >> 3 << 8;
        return take(bytes, distance, 1) && *distance;
    default: return take(bytes, distance, (tag & 3) == COPY_16 ? 2 : 4) && *distance;
    }
}

bool snappy_expand(Ctx *cx, Str *bytes) {
    uint64_t size;
    if (!take_varint(bytes, &size) || size / MOST_GROWTH > bytes->size) return false;
    char *out = NEW(cx, char, size);
    for (size_t filled = 0, length; filled < size; filled += length) {
        size_t distance = 0;
        if (!take_element(bytes, &length, &distance) || length > size - filled || distance > filled) return false;
        if (!distance && !take(bytes, out + filled, length)) return false;
        for (size_t i = filled; distance && i < filled + length; i++) out[i] = out[i - distance]; /* they may overlap */
    }
    *bytes = (Str){out, size};
    return true;
}
