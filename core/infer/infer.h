/* Types, symbolic shapes and small contents, through a graph and its subgraphs.
 *
 * `type.data` is set for weights that are not inputs, for Constant nodes, and for results of at most MAX_ITEMS elements
 * that inference worked out, whose tensors live as long as the context. Nothing larger is handed on. */
#pragma once

#include "core/graph/graph.h"

/* Checks a model that a reader made: limits, and each known operator against its schema. A node that is valid but not
 * in a form that we know, such as one with an extra attribute, loses its `op` and passes through with a note. */
bool model_validate(Ctx *cx, Model *model);

/* Forgets every type and infers them afresh from the declared inputs. Fails if the main graph provably cannot run. */
bool infer_model(Ctx *cx, Model *model);

/* The same, but each loop's body gets the types of its first trip. That shows a node which cannot run there by leaving
 * it without a type. No rewrite may go by these types. */
bool infer_first_trips(Ctx *cx, Model *model);

/* Infers the stale nodes again after rewrites that kept each value's contents, so it only ever adds to what is known.
 */
bool infer_stale(Ctx *cx, Model *model);

/* One node, with its subgraphs, from its inputs' present types. Fails, naming the node, if it provably cannot run. */
bool infer_node(Ctx *cx, Node *n);

/* A copy of the called function's body, inferred from the call's types. `work` starts at 0 and counts the nodes of all
 * copies. NULL once they are too many, or if the body cannot run. */
Graph *instance_open(Ctx *cx, const Node *call, int64_t *work);
void instance_close(Graph *instance);
