/* The arithmetic of one run, with every dynamic input size at 1. A call counts as its function's body does on the
 * call's own sizes. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    double known;
    int64_t unknown; /* nodes that it leaves out, since only a run tells their sizes or their work */
} Flops;

typedef struct FlopCounter FlopCounter;

/* For an inferred model. */
FlopCounter *flop_counter(Ctx *cx, const Model *model);
/* Without its subgraphs. */
Flops node_flops(FlopCounter *counter, const Node *n);
Flops graph_flops(FlopCounter *counter, const Graph *g);

/* How many axes of its inputs are so taken to be 1. */
int open_input_sizes(const Model *model);
