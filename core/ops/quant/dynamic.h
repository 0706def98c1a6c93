#pragma once

#include <stdint.h>

/* Replaces each float by what DynamicQuantizeLinear and DequantizeLinear, one after the other, make of it. */
void round_dynamically(float *x, int64_t count);
