/* Conversions that options ask for: to fewer kinds of operator, and to another opset. */
#pragma once

#include "passes/rewrite/rewrite.h"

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
bool check_opset_request(const PassRun *run);
/* To `run->target_opset`. Rules have rewritten what that cannot express in one node. */
bool convert_opset(PassRun *run);
/* Whether the node, as it stands, means the same in that opset. */
bool node_suits_opset(const Node *n, int opset);

/* shape_forms.c; passes/rules/forms.rules has those of attributes. */

bool expand_broadcasts(PassRun *run, Graph *g);
bool lift_scalars(PassRun *run, Graph *g);
bool split_gathers(PassRun *run, Graph *g);
