/* The reference interpreter: runs a validated model, with its control flow and its local functions. */
#pragma once

#include "core/interp/session.h"
#include "core/types/named.h"

/* Lowers the main graph, for `session_run`. NULL after a failure. */
Session *interp_open(Ctx *cx, const Model *model);

/* Lends one tensor to each of the graph's inputs, in their order. Every input without a default needs a tensor in
 * `feed` that fits its declared type; else the error is E_BAD_DATA and says what was expected. A name that is no input
 * is an error too. */
bool interp_bind(Ctx *cx, const Graph *g, NamedTensors feed, Tensor inputs[]);

/* Runs any one node, control flow and calls included, whose subgraphs read no outer value but constants. It takes one
 * tensor for each of the node's inputs, and the caller owns the outputs. */
bool interp_run_node(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]);
