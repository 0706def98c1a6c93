/* Fields of up to 63 bits in a stream of bytes, where the lowest bits come first. `at` counts bits. */
#pragma once

#include <stdint.h>

static inline uint64_t bits_at(const uint8_t *stream, uint64_t at, int width) {
    const uint8_t *byte = stream + at / 8;
    uint64_t field = *byte >> at % 8;
    for (int have = 8 - (int)(at % 8); have < width; have += 8) field |= (uint64_t) * ++byte << have;
    return field & ((UINT64_C(1) << width) - 1);
}

/* The field's place must hold zeros. */
static inline void bits_put(uint8_t *stream, uint64_t at, int width, uint64_t field) {
    uint8_t *byte = stream + at / 8;
    field &= (UINT64_C(1) << width) - 1;
    *byte |= (uint8_t)(field << at % 8);
    for (int done = 8 - (int)(at % 8); done < width; done += 8) *++byte |= (uint8_t)(field >> done);
}
