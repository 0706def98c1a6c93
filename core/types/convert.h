/* Runs of elements from one type to another. Neither side need be aligned. */
#pragma once

#include "core/types/dtype.h"

/* As ONNX's Cast does by default: floats round to nearest, the 8-bit ones saturating; a float to an integer truncates;
 * an integer that does not fit wraps. Strings and complex numbers convert only to their own type. */
void convert(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count);

static inline bool dtype_converts(DType dtype) { return dtype_in(dtype, ANY_DTYPE & ~(COMPLEX | ONLY(STRING))); }

/* The nearest value that `dtype` holds. */
double round_to(DType dtype, double value);
