/* Rounding to 8 bits with scales that come from the data itself. */
#pragma once

#include "core/types/tensor.h"

/* Replaces each float by what DynamicQuantizeLinear and DequantizeLinear, one after the other, make of it. */
void round_dynamically(float *x, int64_t count);
/* Each block of each row of aligned floats, rounded to 127 steps on either side of 0; TEMP memory. */
float *rounded_in_blocks(Ctx *cx, const Tensor *t, int64_t block_size);
