/* What a model costs: the totals in the report, and the estimate that a simplification must lower. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    const char *op_type; /* with its domain before it, unless that is ONNX's own */
    int count;
} OperatorCount;

/* Through subgraphs and function bodies, and without Constant nodes. */
typedef struct {
    int nodes;
    VEC(OperatorCount) operators; /* the most frequent first */
    int64_t parameters, weight_bytes;
} ModelTotals;

ModelTotals model_totals(Ctx *cx, const Model *model);

/* The unit is one element read or written. Starting a node costs about as much as this many. */
enum { NODE_COST = 4096 };

/* With a typical size in the place of each dynamic one. */
int64_t typical_elements(Ctx *cx, const Type *t);
int64_t node_cost(Ctx *cx, const Node *n);
/* Through its subgraphs, and without Constant nodes. */
int graph_node_count(const Graph *g);
