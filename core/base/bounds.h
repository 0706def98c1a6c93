/* The order of numbers. */
#pragma once

#include <stdint.h>

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamped(int64_t value, int64_t lowest, int64_t highest) {
    return value < lowest ? lowest : smaller(value, highest);
}

/* For qsort. */
static inline int by_float(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}
