/* The interpreter as the verifier drives it: with stand-ins for operators that it cannot run, and with jitter. */
#pragma once

#include "core/base/random.h"
#include "core/interp/machine.h"

/* The operators of the original that could not be run. */
typedef struct {
    Nodes nodes;
    Map seen;
} Boundaries;

typedef struct {
    Machine machine;
    const Model *original;
    const Tensor *inputs;   /* the original's in this trial, which tell the sizes of named dimensions */
    uint64_t seed;          /* a stand-in is the same whenever this is */
    Boundaries *boundaries; /* NULL to fail with E_UNSUPPORTED instead */
    int64_t trips_left;

    int jitter; /* 1 or -1 moves every result that was rounded, in opposite ways for the same `random` */
    Random random;
    bool watches_overflow, overflowed, underflowed;
} Runner;

/* Set the other fields as needed. */
Runner runner_new(Ctx *cx, const Model *original);
bool runner_spend_trip(Runner *runner);
bool is_boundary(const Boundaries *boundaries, const Node *n);

/* The share of a value that counts as rounding; 0 unless it is a float of 16 bits or more. */
double rounding_share(DType dtype);
/* Replaces `t` by a copy whose floats are off by up to `rounding_share`. Small whole numbers stay as they are: they are
 * masks, sizes and indices. */
bool jitter_tensor(Runner *runner, Tensor *t);
