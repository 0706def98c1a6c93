/* The arithmetic of one run, with every dynamic input size at 1 and each subgraph run once. A call counts as its
 * function's body does on the call's own sizes. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    double known;
    int64_t unknown; /* nodes that it leaves out, since their operator or their sizes are not known */
} Flops;

typedef struct FlopCounter FlopCounter;

/* For an inferred model. */
FlopCounter *flop_counter(Ctx *cx, const Model *model);
/* Without its subgraphs. */
Flops node_flops(FlopCounter *counter, const Node *n);
Flops graph_flops(FlopCounter *counter, const Graph *g);
