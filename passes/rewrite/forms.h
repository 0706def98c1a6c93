/* Forms of an operator that `forbid` can rule out, such as `Conv.dilations` or `broadcast`; docs/targets.md lists them.
 * They go once simplification has settled, since most would hide a pattern from it. */
#pragma once

#include "passes/rewrite/run.h"

#define FORM_BROADCAST "broadcast"
#define FORM_SCALARS "scalars"

bool restricts_forms(const Policy *policy);
/* Sets `run->forms`. Fails for a form that its operator cannot have, and notes a name that rules nothing out. */
bool plan_forms(PassRun *run);
/* False until forms must go. */
bool form_is_forbidden(const PassRun *run, const char *op_type, const char *form);
/* Whether a new node has one. Until forms must go, it may take one over from the nodes that it replaces. */
bool brings_forbidden_form(const PassRun *run, const Node *n, Nodes replaced);
/* Fails, and names the node, if one is left. */
bool holds_no_forbidden_form(PassRun *run);

bool broadcasts_operands(const Node *n);
bool handles_scalars(const Node *n);
bool gathers_too_many(const PassRun *run, const Node *n);
static inline bool is_scalar(const Value *v) { return v && v->type.kind == KIND_TENSOR && v->type.rank == 0; }
/* How many of an elementwise node's inputs meet element by element; 0 for any other node. */
int elementwise_inputs(const Node *n);
