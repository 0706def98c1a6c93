/* Shared by the files that implement infer.h. */
#pragma once

#include "core/infer/infer.h"
#include "core/ops/op.h"

typedef struct {
    Ctx *cx;
    bool incremental; /* only stale nodes are visited, and what was known stays known */
    bool in_instance; /* of a function, whose nodes have their attributes only now */
    bool first_trips; /* a loop's body gets the types of its first trip, which later ones need not have */
    int depth;        /* of subgraphs and calls */
    int loop_depth;
    int64_t inner_nodes; /* visited so far in instances and in repeated passes over loop bodies */
} Inference;

static inline Type type_unknown(void) { return type_tensor(DT_UNDEFINED, RANK_UNKNOWN); }

/* infer.c */

/* For a graph that may never run: a node that cannot gets unknown types. False only after a fatal error. */
bool infer_subgraph(Inference *inference, Graph *g);
/* For a function's body, which runs whenever its call does: a node that cannot run fails it. */
bool infer_instance(Inference *inference, Graph *g);
/* Gives each unknown size a fresh symbol. */
void infer_set_type(Inference *inference, Value *v, Type type);
/* With every size that is not a number unknown. */
Type type_declared(const Value *v);

/* calls.c */

/* For a call of a validated function. `known` starts empty, and keeps what each function needs. */
bool call_meets_needs(Ctx *cx, Map *known, const Node *call);

/* control.c */

/* Checks that the subgraphs of an OP_CONTROL node have the inputs and outputs that the node implies. */
bool subgraphs_fit(Ctx *cx, const Node *n);
/* `out` comes unknown. */
bool infer_control(Inference *inference, Node *n, Type out[]);
bool infer_call(Inference *inference, const Node *n, Type out[]);

/* contents.c */

/* Sets `data` or `items` in the outputs that are small, where it can. False only after a fatal error. */
bool infer_contents(Ctx *cx, const Node *n, const Type in[], Type out[]);
