/* Floats of 16 bits and fewer, as bit patterns. */
#pragma once

#include "core/types/dtype.h"

double minifloat_decode(DType dtype, unsigned bits);
/* Rounds to nearest, ties to even. A value out of range becomes the largest one if `saturate`, and otherwise infinity,
 * or NaN in a type that has none. float8e8m0 rounds up, as Cast does by default. */
unsigned minifloat_encode(DType dtype, double value, bool saturate);
