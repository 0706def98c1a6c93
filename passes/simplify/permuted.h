/* Operators that can work on a tensor before its Transpose just as well as after it. */
#pragma once

#include "core/infer/build.h"

/* Axis `i` of the result is axis `at[i]` of the input, as in Transpose. */
typedef struct {
    int64_t at[MAX_RANK];
    int rank;
} Perm;

static inline Ints perm_ints(const Perm *perm) { return (Ints){perm->at, perm->rank}; }
/* False unless it is a Transpose of a known rank. */
bool perm_of(const Node *n, Perm *perm);
Perm perm_inverse(const Perm *perm);
/* The one Transpose that does `first` and then `second`. */
Perm perm_then(const Perm *first, const Perm *second);
bool perm_is_identity(const Perm *perm);

typedef enum {
    PERMUTES_NOT,
    PERMUTES_THROUGH, /* its results come out permuted like its inputs */
    PERMUTES_AWAY,    /* it drops the axes that moved, so its result is the same either way */
    PERMUTES_WEIGHTS, /* it flattens for a dense layer, whose weights can be put in the other order */
} Permutability;

/* Whether the node can read each `x` in the place of its input Transpose(x, perm). */
Permutability node_permutability(Ctx *cx, const Node *n, const Perm *perm);
/* Whether that concerns this input. The others are axes, pads and the like, or have a single element. */
bool input_is_permuted(const Node *n, int index);
/* The node as it works on those `x`. `inputs` are the node's own, with the permuted ones exchanged. */
Node *build_permuted(Builder *b, const Node *n, const Perm *perm, Values inputs);
/* The same for a node with axes, on inputs of `new_rank` in which its axis `i` is at `places[i]`. */
Node *build_on_other_axes(Builder *b, const Node *n, const int64_t places[], int new_rank, Values inputs);
/* For PERMUTES_WEIGHTS: the result of the dense layer after `flatten`, from that `x`. */
Value *build_dense_permuted(Builder *b, const Node *flatten, const Perm *perm, Value *x);
