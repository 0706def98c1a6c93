/* The `precision` option: floats inside the model change type, and those at its interface do not. */
#pragma once

#include "passes/rewrite/rewrite.h"

typedef struct {
    const char *node, *op_type, *why;
    Node *at;
} Holdout;

/* For the report. */
typedef struct {
    int converted;
    VEC(Holdout) holdouts; /* the nodes that stay in float32 for a reason of their own */
    Nodes movers;          /* those that only move elements, and stay because that takes fewer Casts */
} PrecisionAccount;

/* NULL unless the run changed precision. */
static inline const PrecisionAccount *precision_account(const PassRun *run) {
    return PASS_STATE_IF_ANY(run, PrecisionAccount);
}

/* precision.c */

/* Fails if `keep_fp32` names what the model does not have, or the opset lacks the type. */
bool check_precision_request(const PassRun *run);
/* To float32, from each 16-bit type but the one that is asked for. */
bool widen_floats(PassRun *run);
bool narrow_floats(PassRun *run);

/* What the two halves of a conversion share. The tables are by Node.id. */
typedef struct {
    PassRun *run;
    DType from, to;
    Nodes nodes;      /* that read or give `from`, outside functions, in an order that can run */
    const char **why; /* it has to stay; or NULL */
    bool *converts;
} PrecisionPlan;

static inline bool holds_floats_of(const Value *v, DType dtype) {
    return v && !value_is_omitted(v) && v->type.dtype == dtype;
}
/* The contents of a weight or a Constant node, if nobody can give it others. */
static inline const Tensor *fixed_contents(const Value *v) {
    return v && !v->kept && (!v->producer || made_by(v, ONNX_Constant)) ? v->type.data : NULL;
}

/* holdouts.c: sets `why` for the nodes that float32 alone serves. */
bool find_holdouts(PrecisionPlan *plan);
/* Those that `keep_fp32` names, by operator or by module. */
Nodes nodes_kept_in_fp32(const PassRun *run);

/* precision_plan.c */
bool precision_plan(PassRun *run, DType from, DType to, PrecisionPlan *plan);
/* Whether it takes its input in either type, and its result's type does not depend on that. */
bool reads_any_float(const Node *n);
bool input_converts(const PrecisionPlan *plan, const Node *n, int position);
bool reads_large_weight(const Node *n);
