/* Views: Reshape, Flatten, Squeeze and Unsqueeze, which give the same elements another shape. */
#pragma once

#include "passes/rewrite/rewrite.h"

bool node_is_view(const Node *n);
/* The view that makes `v`, or NULL. */
static inline Node *view_behind(const Value *v) { return node_is_view(v->producer) ? v->producer : NULL; }

/* `nonzero` times whatever cannot be 0 if this view runs: a Reshape fails where the sizes beside its -1 are. */
Dim view_nonzero(Ctx *cx, const Node *n, Dim nonzero);

/* `x` in the shape of `to`, by at most one node that needs no computed operand. NULL, with no error, if there is no
 * such node. `to` must hold as many elements as `x`, and `nonzero` is a product of sizes that is known not to be 0. */
Value *build_view(Rewrite *rw, Value *x, const Type *to, Dim nonzero);
/* The same for the shape that the view `like` gives, but if need be with its computed target. */
Value *build_view_like(Rewrite *rw, Value *x, const Node *like, Dim nonzero);

/* The `axis` attribute, counted from the front of `t`; -1 if that is not known to have it. */
int node_axis_in(const Node *n, const Type *t);
/* `n` with another value as one of its inputs; NULL if that is. */
Value *build_with_input(Builder *b, const Node *n, int index, Value *input);
/* How many fewer nodes the rewrite would leave; negative if its build has failed. */
int nodes_saved(const Rewrite *rw);
/* Replaces `old` if `successor` is there and that saves at least so many nodes; otherwise undoes the rewrite. */
bool replace_if_it_saves(Rewrite *rw, Value *old, Value *successor, int nodes);
