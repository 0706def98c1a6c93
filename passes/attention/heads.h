/* Queries, keys or values, in whatever order of axes the graph has them at hand. */
#pragma once

#include "passes/rewrite/rewrite.h"

typedef enum { BATCH, HEAD, POSITION, FEATURE, HEAD_AXES } HeadAxis;

/* A value of rank 3 has one head, and -1 for that axis. */
typedef struct {
    Value *value;
    int axes[HEAD_AXES];
} Heads;

/* `v` is [batch, heads, positions, features], or that without the heads. */
Heads heads_in_order(Value *v);
/* With positions and features changing places. */
Heads heads_turned(Heads h);
Dim heads_size(Heads h, HeadAxis axis);
/* The same, for a size that must be fixed; 0 if it is not. */
int64_t heads_count(Heads h, HeadAxis axis);
bool heads_have_order(Heads h, Ints axes);

/* The positive number by which the node multiplies one input, which goes to `operand`; or 0. */
double scalar_factor(const Node *n, Value **operand);
/* Goes back through Transposes. With a `factor` it goes through scalar factors too, and multiplies that by them. */
Heads heads_source(Heads h, double *factor);
/* Goes back through a view that has joined the batch and the heads. False if there is none. */
bool heads_unflatten(Heads *h);
/* Goes back through what repeats each head for a group of queries. Returns the node that copies, or NULL. */
Node *heads_unrepeat(Heads *h);
/* The Concat that appends them to a cache of the same heads and features, or NULL. */
Node *heads_cache(Heads h);

/* Whether they were cut from rows of [batch, positions, heads * features], and so cost nothing to join again. */
bool heads_are_rows(Heads h);
Value *build_rows(Rewrite *rw, Heads h);
Value *build_heads(Builder *b, Heads h);
/* Cuts rows into so many heads. */
Heads build_cut(Builder *b, Value *rows, int64_t heads, int64_t features);
/* Some of a tensor's sizes at run time, as a list. */
Value *build_sizes(Builder *b, Value *x, Ints axes);
