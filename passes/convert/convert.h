/* Conversions that options ask for: to fewer kinds of operator, and to another opset. */
#pragma once

#include "passes/rewrite.h"

/* vocabulary.c */

/* Whether `target=primitive` takes it apart. */
bool operator_is_composite(const char *domain, const char *op_type);
/* Whether it is one of ONNX's own that this opset does not have. */
bool opset_lacks(int opset, const char *domain, const char *op_type);
bool restricts_operators(const Policy *policy);
/* Fails otherwise, naming the first node and every operator that is left. */
bool holds_only_allowed_operators(PassRun *run);

/* einsum.c */

bool decompose_einsums(PassRun *run, Graph *g);
/* Only those that are one other node. */
bool simplify_einsums(PassRun *run, Graph *g);

/* empty_batch.c */

bool guard_empty_batches(PassRun *run, Graph *g);

/* functions.c: a body has no types to go by, so the calls of one that must change are inlined first. */

bool inline_for_conversion(PassRun *run);

/* opset.c */

enum { LOWEST_TARGET_OPSET = 11 };

static inline bool converts_opset(const Policy *policy) { return policy->opset != 0; }
/* Fails unless the model can be converted to the policy's opset, if that has one. */
bool opset_is_in_reach(const PassRun *run);
/* To `run->target_opset`. Rules have rewritten what that cannot say in one node. */
bool convert_opset(PassRun *run);
/* Whether the node, as it stands, means the same in that opset. */
bool node_suits_opset(const Node *n, int opset);
