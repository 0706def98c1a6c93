/* One way to order the elements of every numeric type. */
#pragma once

#include <math.h>

#include "core/types/tensor.h"

/* Unsigned keys in the order of the numbers. The zeros are equal, and NaN is above all else. */
static inline uint64_t real_key(double value) {
    if (isnan(value)) return UINT64_MAX;
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static inline uint64_t element_key(const Tensor *t, int64_t index) {
    if (t->dtype == DT_FLOAT) {
        float value;
        memcpy(&value, (const char *)t->data + index * sizeof value, sizeof value);
        return real_key(value);
    }
    if (dtype_is_float(t->dtype)) return real_key(tensor_real(t, index));
    return (uint64_t)tensor_int(t, index) ^ (uint64_t)(t->dtype != DT_UINT64) << 63;
}

/* For two tensors of one type, which may be string. */
static inline int compare_elements(const Tensor *one, int64_t i, const Tensor *other, int64_t j) {
    if (one->dtype == DT_STRING) {
        Str a = ((Str *)one->data)[i], b = ((Str *)other->data)[j];
        int order = a.size && b.size ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
        return order ? order : (a.size > b.size) - (a.size < b.size);
    }
    uint64_t a = element_key(one, i), b = element_key(other, j);
    return (a > b) - (a < b);
}

typedef struct {
    uint64_t key;
    int64_t index;
} Ranked;

/* For qsort: the greater key first, and of equal ones the earlier. */
static inline int by_falling_key(const void *one, const void *other) {
    const Ranked *a = one, *b = other;
    if (a->key != b->key) return a->key < b->key ? 1 : -1;
    return (a->index > b->index) - (a->index < b->index);
}
