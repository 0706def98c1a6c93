/* The reference interpreter: runs a validated model, with its control flow and its local functions. */
#pragma once

#include "core/graph/graph.h"
#include "core/types/named.h"

/* Runs the main graph once. Every input without a default needs a tensor in `feed` that fits its declared type; else
 * the error is E_BAD_DATA and says what was expected. A name that is no input is an error too. `results` gets the
 * outputs in order, and they live until they are released or the context closes. */
bool interp_run(Ctx *cx, const Model *model, NamedTensors feed, NamedTensors *results);

/* Runs any one node, control flow and calls included, whose subgraphs read no outer value but constants. It takes one
 * tensor for each of the node's inputs, and the caller owns the outputs. */
bool interp_run_node(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]);

/* Checks a feed as `interp_run` does, and lends one tensor to each of the graph's inputs, in their order. */
bool interp_bind(Ctx *cx, const Graph *g, NamedTensors feed, Tensor inputs[]);
