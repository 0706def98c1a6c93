/* NumPy's matmul, for the operators that build on it. */
#pragma once

#include "core/ops/op.h"

/* Leaves the element type of `out` alone. */
bool matmul_result_shape(Ctx *cx, const Type *a, const Type *b, Type *out);
Dim matmul_flop_count(Ctx *cx, const Type *a, const Type *out);
/* All three are float, double, int64 or uint64. Only `out` need be aligned. */
void matmul(const Tensor *a, const Tensor *b, Tensor *out);
