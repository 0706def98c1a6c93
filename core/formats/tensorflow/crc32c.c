#include "core/formats/tensorflow/crc32c.h"

#define CASTAGNOLI UINT32_C(0x82F63B78)
#define MASK_OFFSET UINT32_C(0xA282EAD8)

/* `table[k][b]` is what the byte b adds when k more bytes follow it, so that eight go in one step. */
static uint32_t table[8][256];

static void fill_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 1; bit <= 64; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? CASTAGNOLI : 0);
            if (bit % 8 == 0) table[bit / 8 - 1][byte] = crc;
        }
    }
}

uint32_t masked_crc32c(Str bytes) {
    if (!table[0][1]) fill_table();
    uint32_t crc = UINT32_MAX;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= bytes.size; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++) crc ^= table[7 - k][word >> 8 * k & 0xFF];
    }
    for (; at < bytes.size; at++) crc = crc >> 8 ^ table[0][(crc ^ (uint8_t)bytes.data[at]) & 0xFF];
    crc = ~crc;
    return (crc >> 15 | crc << 17) + MASK_OFFSET;
}
