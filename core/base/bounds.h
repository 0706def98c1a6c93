/* Small helpers for counts, and for the order of numbers. */
#pragma once

#include <stdint.h>

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamped(int64_t value, int64_t lowest, int64_t highest) {
    return value < lowest ? lowest : smaller(value, highest);
}
/* How many parts of that size it takes to hold `count`. */
static inline int64_t parts_of(int64_t count, int64_t part) { return (count + part - 1) / part; }

/* For qsort. */
static inline int by_float(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}
