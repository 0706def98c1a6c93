/* Indices that Range, broadcasting and arithmetic make, told as a formula. */
#pragma once

#include "core/ops/op.h"

/* An integer tensor whose element at (i, j, ...) is offset + i * strides[0] + j * strides[1] + ... */
typedef struct {
    Dim offset, strides[MAX_RANK];
} Ramp;

/* Whether `indices` is a ramp. */
bool ramp_of_indices(Ctx *cx, const Value *indices, Ramp *ramp);
/* The same, along the axes of `whole`, to which it is broadcast. */
bool ramp_broadcast_to(Ctx *cx, const Value *indices, const Type *whole, Ramp *ramp);
/* Indexing by several grids, as in `x[rows, columns]`, joins them along a last axis. Gives a ramp for each grid, over
 * the other axes, and returns how many there are; 0 if `tuples` is not made so. */
int ramps_of_tuples(Ctx *cx, const Value *tuples, Ramp grids[MAX_RANK]);
void ramp_add(Ctx *cx, Ramp *sum, const Ramp *term, Dim factor);
