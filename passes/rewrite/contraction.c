#include "passes/rewrite/contraction.h"

#include <math.h>

#include "core/ops/op.h"

enum { SAMPLED = 256, FINEST_STEP = 256, FEW_WEIGHTS = 64, WIDEST_BAND = 8 };

bool node_is_contraction(const Node *n) {
    int factors = 0;
    for (int i = 0; node_has_trait(n, TRAIT_CONTRACTS) && i < n->in_count; i++)
        factors += n->in[i] && (!n->in[i]->type.dtype || dtype_in(n->in[i]->type.dtype, FLOATS));
    return factors > 1;
}

static const Tensor *weights_of(const Node *n) {
    for (int i = 1; i >= 0 && node_is_contraction(n); i--) {
        const Tensor *t = n->in[i] ? n->in[i]->type.data : NULL;
        if (t && dtype_is_float(t->dtype) && tensor_count(t)) return t;
    }
    return NULL;
}

/* The step is a prime, so that the samples do not all come from one column. */
static double sample_of(const Tensor *t, int64_t index) { return tensor_real(t, index * 1000003 % tensor_count(t)); }

bool has_inexact_weights(const Node *n) {
    const Tensor *t = weights_of(n);
    for (int i = 0; t && i < SAMPLED; i++) {
        double steps = sample_of(t, i) * FINEST_STEP;
        if (steps != floor(steps)) return true;
    }
    return false;
}

/* A trained layer's signs show in the first few hundred weights. Zeros show nothing, so they are passed over. */
bool has_averaging_weights(const Node *n) {
    const Tensor *t = weights_of(n);
    double sum = 0, magnitudes = 0;
    for (int64_t i = 0, seen = 0, count = t ? tensor_count(t) : 0; i < count && seen < SAMPLED; i++) {
        double weight = sample_of(t, i);
        sum += weight;
        magnitudes += fabs(weight);
        seen += weight != 0;
    }
    return fabs(sum) > magnitudes / 2;
}

/* A band or a selection has a few weights in each row. A pruned layer has many more. */
static bool is_sparse(const Tensor *t) {
    int64_t count = tensor_count(t), longest = 1;
    for (int axis = 0; axis < t->rank; axis++) longest = t->dims[axis] > longest ? t->dims[axis] : longest;
    int64_t left = count / 2 < longest * WIDEST_BAND ? count / 2 : longest * WIDEST_BAND;
    for (int64_t i = 0; i < count && left >= 0; i++) left -= tensor_real(t, i) != 0;
    return left >= 0;
}

bool has_designed_weights(const Node *n) {
    const Tensor *t = weights_of(n);
    return t && (tensor_count(t) <= FEW_WEIGHTS || !has_inexact_weights(n) || has_averaging_weights(n) || is_sparse(t));
}
