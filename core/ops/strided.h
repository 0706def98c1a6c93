/* Copies between two strided views, which is what transposing, slicing, broadcasting and tiling come down to.
 * Neither side need be aligned. */
#pragma once

#include "core/types/tensor.h"

/* Strides count elements. One to read from may be 0 or negative. */
typedef struct {
    int64_t size, to, from;
} StridedAxis;

typedef struct {
    int rank;
    StridedAxis axes[2 * MAX_RANK];
} Strided;

static inline void strided_add_axis(Strided *walk, int64_t size, int64_t to, int64_t from) {
    walk->axes[walk->rank++] = (StridedAxis){size, to, from};
}

/* Sets the `to` strides to those of a dense, row-major result. */
void strided_write_densely(Strided *walk);
/* Merges the axes that it can, works in blocks where it transposes, and uses the cores. */
void strided_copy(void *to, const void *from, size_t element_size, Strided walk);

void tensor_strides(const Tensor *t, int64_t strides[]);
/* These three fill a tensor that is allocated already. */
void tensor_copy_transposed(Tensor *to, const Tensor *from, Ints perm);
void tensor_copy_broadcast(Tensor *to, const Tensor *from);
void tensor_fill(Tensor *to, const void *element);
/* Zero, false or the empty string. */
const void *zero_element(DType dtype);

/* One element; a constant size lets the compiler use one move. */
static inline void copy_element(void *to, const void *from, size_t size) {
    switch (size) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    case 8: memcpy(to, from, 8); break;
    default: memcpy(to, from, size);
    }
}
