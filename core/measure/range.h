/* Notices when a run leaves the range of its floats. A rewrite that does not is then no worse for differing. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    DType narrower; /* whose range counts too, or DT_UNDEFINED */
    bool exceeded;
    bool underflowed; /* an exponential did, which does no harm until it meets a pole */
} RangeWatch;

/* Call it for each node of the run, in order. */
void range_watch(RangeWatch *watch, const Node *n, const Tensor inputs[], const Tensor outputs[]);
