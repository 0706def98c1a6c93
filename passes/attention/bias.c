#include "passes/attention/bias.h"

#include <math.h>

#include "passes/attention/band.h"
#include "passes/attention/projection.h"
#include "passes/shape/view.h"

/* In float32, a score of up to LARGEST_SCORE is lost in a sum with ABSORBING. A term of up to SMALL_TERM costs it few
 * bits. A key whose score is DECISIVE gets no share beside any score that has a bit left for its fraction. */
static const double LARGEST_SCORE = 1e30, ABSORBING = -1e38, SMALL_TERM = 256, DECISIVE = -1e9;

/* The operand of a step that is neither the scores nor a condition; or NULL. */
static Value *term_of(const ScoreStep *step) {
    const Node *n = step->node;
    if (node_is(n, ONNX_Where)) return n->in[3 - step->position];
    return NODE_IS_ANY(n, ONNX_Add, ONNX_Max) ? n->in[!step->position] : NULL;
}

bool scores_are_finite(Ctx *cx, const Block *block) {
    if (block->anchor->graph->model->assumes.finite) return true;
    Projection values;
    if (!projection_of(block->values.heads, &values)) return false;
    Extents extents = {cx, values.input};
    if (!isfinite(extent_peak(extent_of(&extents, values.input)))) return false;
    EACH(step, block->steps) {
        Extent term = term_of(step) ? extent_of(&extents, term_of(step)) : (Extent){0};
        if (term.may_be_nan || term.high > LARGEST_SCORE) return false;
    }
    double peak = extent_peak(extent_of(&extents, block->queries.value)) *
                  extent_peak(extent_of(&extents, block->keys.heads.value)) *
                  (double)heads_count(block->queries, FEATURE) * fmax(block->scale, 1);
    return peak < fmin(LARGEST_SCORE, dtypes[values.input->type.dtype].highest);
}

static bool absorbs_or_is_zero(Extent term) { return extent_is_mask(term) && (term.low <= ABSORBING || term.low == 0); }

/* (s + a) + b is s + (a + b) if b is 0 or absorbs both. With -10000 for b, they round differently in a hidden row. */
static bool terms_may_be_summed(Extents *extents, const Block *block) {
    int others = 0;
    bool all_small = true;
    EACH(step, block->steps) {
        if (!node_is(step->node, ONNX_Add)) continue;
        Extent term = extent_of(extents, term_of(step));
        others += !absorbs_or_is_zero(term);
        all_small &= absorbs_or_is_zero(term) || extent_peak(term) <= SMALL_TERM;
    }
    return others <= 1 || all_small;
}

/* A node that puts a number in the place of scores becomes one that puts an absorbing number in the bias. */
static Value *build_replacing(Builder *b, const Block *block, const ScoreStep *step, Value *bias) {
    Ctx *cx = b->cx;
    Node *n = step->node;
    Extent filler = extent_of(&(Extents){cx}, term_of(step));
    Value **inputs = COPY(cx, n->in, n->in_count);
    inputs[step->position] = bias;
    bool is_decisive = node_is(n, ONNX_Where) && step == &block->steps.at[block->steps.count - 1] &&
                       filler.high <= DECISIVE && extent_peak(extent_of(&(Extents){cx}, bias)) <= SMALL_TERM;
    if (filler.low != filler.high || !(filler.high <= ABSORBING || is_decisive))
        fail(cx, E_UNSUPPORTED, "its mask replaces scores by a number that an operator cannot add to them");
    else if (!scores_are_finite(cx, block))
        fail(cx, E_UNSUPPORTED, "its mask replaces scores that may not be finite, unless assume=finite is set");
    else if (filler.high > ABSORBING)
        inputs[3 - step->position] = build_scalar(b, bias->type.dtype, -dtypes[bias->type.dtype].highest);
    return build_like(b, n, (Values){inputs, n->in_count});
}

/* From a bias for [batch * heads, queries, keys]. */
static Value *build_unflattened(Builder *b, const Block *block, Value *bias) {
    if (!bias || bias->type.rank < 3 || dim_is(bias->type.dims[0], 1)) return bias;
    if (dim_is(block->sizes[HEAD], 1)) return BUILD(b, ONNX_Unsqueeze, bias, build_ints(b, INTS(HEAD)));
    if (dim_equal(bias->type.dims[0], dim_of(1)) != NO || dim_lowest(bias->type.dims[1]) < 1 ||
        dim_lowest(bias->type.dims[2]) < 1)
        fail(b->cx, E_UNSUPPORTED, "a term of its scores may be empty, or the same for all heads");
    Value *sizes = build_concat(
        b, VALUES(build_ints(b, INTS(-1, block->sizes[HEAD].number)), build_sizes(b, bias, INTS(1, 2))), 0);
    return BUILD(b, ONNX_Reshape, bias, sizes);
}

Value *build_bias(Rewrite *rw, const Block *block) {
    Builder *b = &rw->b;
    if (!terms_may_be_summed(&(Extents){b->cx}, block))
        fail(b->cx, E_UNSUPPORTED, "one of the terms of its scores may round another away if they are summed first");
    Value *bias = NULL;
    bool is_flat = false; /* the bias is for scores of rank 3 */
    EACH(step, block->steps) {
        const Node *n = step->node;
        if (node_is_view(n) || (!bias && scalar_factor(n, &(Value *){0}) != 0)) continue;
        bool meets_flat = n->out[0]->type.rank == 3;
        if (bias && is_flat && !meets_flat) bias = build_unflattened(b, block, bias);
        if (bias && !is_flat && meets_flat) fail(b->cx, E_UNSUPPORTED, "its terms are added at different ranks");
        is_flat = meets_flat;
        if (!bias && node_is(n, ONNX_Add)) {
            bias = term_of(step);
            continue;
        }
        if (!bias) bias = build_scalar(b, n->out[0]->type.dtype, 0);
        if (!ok(b->cx)) return NULL;
        bias = NODE_IS_ANY(n, ONNX_Where, ONNX_Max) ? build_replacing(b, block, step, bias)
                                                    : build_with_input(b, n, step->position, bias);
    }
    if (is_flat) bias = build_unflattened(b, block, bias);
    if (bias && (!type_has_rank(&bias->type) || bias->type.rank > 4))
        fail(b->cx, E_UNSUPPORTED, "the rank of its mask is not known");
    if (!bias || !ok(b->cx)) return NULL;
    Ints leading = {INTS(0, 1, 2, 3).at, 4 - bias->type.rank};
    return leading.count ? BUILD(b, ONNX_Unsqueeze, bias, build_ints(b, leading)) : bias;
}

Value *build_rows_that_see(Builder *b, Value *bias) {
    if (!bias || extent_of(&(Extents){b->cx}, bias).low > -INFINITY || band_of(b->cx, bias) != BAND_NONE) return NULL;
    Value *best = BUILD(b, ONNX_ReduceMax, bias, build_ints(b, INTS(bias->type.rank - 1)));
    Value *sees = BUILD(b, ONNX_Greater, best, build_scalar(b, bias->type.dtype, -INFINITY));
    double all;
    return sees && sees->type.data && tensor_is_uniform(sees->type.data, &all) && all != 0 ? NULL : sees;
}
