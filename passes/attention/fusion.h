/* One block on its way to an operator. MatMul and Add broadcast, and take empty tensors. The operators want each size
 * as it is, and treat a row that sees no key in their own way. These calls make up the difference.
 *
 * Whatever cannot be done fails with E_UNSUPPORTED and a clause that says why, which the report quotes. */
#pragma once

#include "passes/attention/bias.h"

typedef struct {
    Rewrite rw;
    const Block *block;
    const Map *cache_lengths; /* the symbols of those that `assume=nonempty` speaks of */
    bool may_take_cache;

    /* fusion_begin sets these. */
    Value *bias;        /* of rank 4, or NULL */
    Value *row_factors; /* for the result, if some query may see no key; or NULL */
    bool moves_guard;   /* the scores may be NaN, so the guard goes to the result */

    /* fusion_fit_operands sets these. */
    Heads queries, keys, values; /* with a cache, the new ones alone */
    Node *caches[2];             /* the Concats of keys and values that the operator stands for, or NULLs */
    Value *past[2];
    bool copies_memory; /* keys or values that were read in place had to be broadcast */

    const char *shortfall; /* why it was rewritten, but not as one operator; or NULL */
} Fusion;

/* What an operator gives for a query whose bias is minus infinity for every key. */
typedef enum { HIDDEN_ROWS_GIVE_NAN, HIDDEN_ROWS_VARY } HiddenRows;

bool fusion_begin(Fusion *f, HiddenRows hidden_rows);
/* Whether the bias hides just the keys after each query's own place, so that an attribute can stand for it. */
bool fusion_is_causal(const Fusion *f);
/* Whether the bias leaves the batch and the queries as many as these heads have. */
bool fusion_has_sizes_of(const Fusion *f, Heads h);
bool fusion_fit_operands(Fusion *f);

/* The queries of a group can be more queries of the one head that they share, which is then read once for all. */
Value *build_folded_queries(Fusion *f);
Value *build_unfolded_rows(Fusion *f, Value *y);
/* With a row for each query, folded or not, and a column for each key. NULL if there is no bias. */
Value *build_whole_bias(Fusion *f, bool folds);

/* Puts `y`, which is rows or heads, in the place of the block's result, and the outputs of `n` in that of its cache. */
bool fusion_finish(Fusion *f, const Node *n, Value *y);

bool fuse_to_standard(Fusion *f);
bool fuse_to_runtime(Fusion *f);
/* Whether the batch, the queries and the keys are known not to be empty, as ONNX Runtime's kernels need. */
bool block_is_nonempty(const Block *block);

#define MAY_BE_EMPTY "its batch or a sequence may be empty, unless assume=nonempty is set"
