/* The interpreter as the verifier drives it: with stand-ins for operators that it cannot run, and with jitter. */
#pragma once

#include "core/interp/machine.h"
#include "core/verify/jitter.h"
#include "core/verify/range.h"

/* The operators of the original that could not be run. */
typedef struct {
    Nodes nodes;
    Map seen;
    Map matched; /* those that the result has as well */
} Boundaries;

typedef struct {
    Machine machine;
    const Model *original;
    const Tensor *inputs;   /* the original's in this trial, which tell the sizes of named dimensions */
    uint64_t seed;          /* a stand-in is the same whenever this is */
    Boundaries *boundaries; /* NULL to fail with E_UNSUPPORTED instead */
    int64_t trips_left;

    Jitter jitter;
    bool spares_features; /* jitter leaves the inputs, and what prepares them for trees, as they are */
    RangeWatch *range;    /* or NULL */
} Runner;

/* Set the other fields as needed. */
Runner runner_new(Ctx *cx, const Model *original);
/* Fails with E_LIMIT when no trip is left. */
bool runner_spend_trip(Runner *runner);
bool is_boundary(const Boundaries *boundaries, const Node *n);
