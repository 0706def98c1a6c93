/* What one run of a graph costs, as far as its inferred types tell. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    double operations;       /* arithmetic, and ten for each element that is written; a subgraph counts once */
    double largest_elements; /* of any one result */
} Work;

/* An open size counts as 1. */
Work graph_work(Ctx *cx, const Graph *g);

/* Past this, a run takes about a second or half a gigabyte, and so is not spent on a guess. */
static inline bool work_is_dear(Work work) { return work.operations > 5e10 || work.largest_elements > 1 << 26; }
/* Below this, one more run goes unnoticed. */
static inline bool work_is_cheap(Work work) { return work.operations < 1e8; }
