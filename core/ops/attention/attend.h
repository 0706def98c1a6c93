/* Scaled dot-product attention, under each of the operators that offer it. */
#pragma once

#include "core/ops/nn/window.h"
#include "core/ops/vec.h"

/* The sizes of an attention, as far as they are known. `keys` counts past ones too. */
typedef struct {
    Dim batch, heads, kv_heads, queries, keys, head_size, value_size;
} AttentionSizes;

typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_AFTER_SOFTMAX } ScoreStage;

/* Zero-initialise it. It holds references to its tensors, which are all float or all double. */
typedef struct {
    Tensor q, k, v; /* [batch, heads, positions, size]; a run of query heads shares each head of k and v */
    /* Added to the scores. Each has rank 4 and broadcasts to [batch, heads, queries, keys], except that keys past the
     * end of its last axis are hidden. */
    Tensor biases[2];
    double scale, softcap;

    /* Which keys a query sees. Each list has an entry for each batch entry, or is NULL for no such bound. */
    const int64_t *key_counts;
    const int64_t *first_query_places; /* among the keys; the next two count from a query's own place */
    int64_t window;                    /* if positive, it sees only so many keys up to there */
    int64_t lookahead;                 /* and so many after it: 0 is causal, and -1 is no bound */
    const double *sinks;               /* for each head, the score of a key that has no value; or NULL */
    bool zeroes_hidden_rows;           /* a query that sees no key gives zeros, where Softmax would give NaN */

    const Tensor *scores; /* to fill at `stage`, if present */
    ScoreStage stage;
} Attention;

/* Fills `y`, which is [batch, heads, queries, size], or [batch, queries, heads * size]. */
bool attend(Ctx *cx, const Attention *a, const Tensor *y);
void attention_release(Attention *a);

/* Takes `heads` heads of `size` from column `first` on of x[batch, positions, columns], and adds the same columns of
 * `bias` if that is present. An `x` of rank 4 is taken as it is. */
bool split_heads(Ctx *cx, const Tensor *x, const Tensor *bias, int64_t first, int64_t heads, int64_t size, Tensor *out);
/* Puts the positions of `past`, if it is present, before those of `*t`. */
bool prepend_past(Ctx *cx, const Node *n, const Tensor *past, Tensor *t);
/* Gives a bias of lower rank its leading axes. */
bool take_bias(Ctx *cx, const Tensor *bias, DType dtype, Tensor *out);
/* A list for `Attention` that gives every batch entry one value; TEMP memory. */
const int64_t *same_for_each(Ctx *cx, int64_t batch, int64_t value);
/* Copies into an output, unless the node omits it. */
void fill_output(const Tensor *output, const Tensor *from);

/* Checks that the heads can be shared out, and that `bias` broadcasts over all but the keys. */
bool attention_sizes_fit(Ctx *cx, const AttentionSizes *sizes, const Type *bias);
Dim attention_flop_count(Ctx *cx, const AttentionSizes *sizes);
