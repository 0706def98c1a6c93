/* Pieces of schema that the numeric operators share. */
#pragma once

#include "core/ops/op.h"

/* The element types of an operator that took up bfloat16 at a later opset. */
#define TYPES_THEN_BFLOAT16(first_types, opset) .types = first_types, .more_types = {{opset, ONLY(BFLOAT16)}}
#define FLOATS_THEN_BFLOAT16(opset) TYPES_THEN_BFLOAT16(IEEE_FLOATS, opset)

/* The kernel sees only float, double, int64, uint64 and bool. */
enum { WIDENED = OP_HALF_AS_FLOAT | OP_INTEGERS_AS_INT64 };
