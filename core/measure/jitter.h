/* Rounding-sized disturbances of a run. */
#pragma once

#include "core/base/random.h"
#include "core/graph/graph.h"

typedef struct {
    int direction; /* 0 for none; 1 and -1 move each element in opposite ways for the same `random` */
    Random random;
    DType precision;   /* wider floats move as this type rounds; DT_UNDEFINED for each as its own does */
    Names taken_apart; /* operator types that a second model decomposes, and that so round as the parts do */
} Jitter;

static inline DType rounds_as(DType dtype, DType precision) {
    return dtype_in(dtype, FLOATS) && dtypes[precision].epsilon > dtypes[dtype].epsilon ? precision : dtype;
}

/* The share of a value that counts as rounding; 0 unless it is a float of 16 bits or more. */
double rounding_share(DType dtype);
/* Replaces `t` by a copy whose floats are off by up to `rounding_share`. Small whole numbers stay as they are: they are
 * masks, sizes and indices. */
bool jitter_input(Ctx *cx, Jitter *jitter, Tensor *t);
/* Products of whole numbers and fractions do round, as those of pixels and weights. So this moves a contraction's whole
 * factor too. The caller owns the references of `inputs`. */
bool jitter_factors(Ctx *cx, Jitter *jitter, const Node *n, Tensor inputs[]);
/* Moves what a node gave, if it rounds. */
bool jitter_results(Ctx *cx, Jitter *jitter, const Node *n, const Tensor inputs[], Tensor outputs[]);
