/* ONNX Runtime's Attention, which has the three projections inside, and MultiHeadAttention for all other blocks.
 *
 * GroupQueryAttention is not made. It refuses several new tokens on a cache unless the batch is 1, and it reads each
 * shared head once for every query head, where MultiHeadAttention on folded queries reads it once. */
#include <math.h>

#include "passes/attention/fusion.h"
#include "passes/attention/projection.h"

enum { PARTS = 3, MOST_GROWTH = 256 };

static bool is_all_of_its_layer(const Projection *p) { return p->width == p->weights->type.dims[1].number; }

static bool are_packed(const Projection parts[PARTS]) {
    for (int i = 0; i < PARTS; i++)
        if (parts[i].weights != parts->weights || parts[i].bias != parts->bias || parts[i].first != i * parts->width)
            return false;
    return parts->weights->type.dims[1].number == PARTS * parts->width;
}

static bool find_projections(const Fusion *f, Projection parts[PARTS]) {
    const Block *block = f->block;
    const Heads heads[PARTS] = {block->queries, block->keys.heads, block->values.heads};
    bool are_separate = true;
    for (int i = 0; i < PARTS; i++) {
        Projection *p = &parts[i];
        if (!projection_of(heads[i], p) || p->is_shared || p->input != parts->input || p->width != parts->width ||
            p->is_sequence_first != parts->is_sequence_first || !fusion_has_sizes_of(f, heads[i]))
            return false;
        are_separate &= is_all_of_its_layer(p);
    }
    return block_group(block) == 1 && (are_separate || are_packed(parts));
}

/* Quantisers give a matrix one scale, so narrow weights first grow by a power of two, which `factor` undoes exactly. */
static void join_projections(Builder *b, Projection parts[PARTS], Value **weights, Value **bias) {
    DType dtype = parts->weights->type.dtype;
    double peaks[PARTS], widest = 0;
    for (int i = 0; i < PARTS; i++) widest = fmax(widest, peaks[i] = tensor_peak(parts[i].weights->type.data));
    Value *matrices[PARTS], *biases[PARTS];
    for (int i = 0; i < PARTS; i++) {
        double growth = 1;
        if (dtype == DT_FLOAT && peaks[i] > 0 && 2 * peaks[i] <= widest)
            while (growth < MOST_GROWTH && peaks[i] * growth * M_SQRT2 <= widest) growth *= 2;
        Value *by = build_scalar(b, dtype, growth), *zero = build_scalar(b, dtype, 0);
        matrices[i] = growth == 1 ? parts[i].weights : BUILD(b, ONNX_Mul, parts[i].weights, by);
        biases[i] = parts[i].bias ? BUILD(b, ONNX_Mul, parts[i].bias, by)
                                  : BUILD(b, ONNX_Expand, zero, build_ints(b, INTS(parts[i].width)));
        parts[i].factor /= growth;
    }
    *weights = build_concat(b, (Values){matrices, PARTS}, 1);
    *bias = build_concat(b, (Values){biases, PARTS}, 0);
}

/* 1 for each key that is shown: [batch, keys], or [batch, queries, keys]. */
static Value *build_mask_index(Fusion *f, Value *x, double low) {
    Builder *b = &f->rw.b;
    bool is_for_all_queries = dim_is(f->bias->type.dims[POSITION], 1);
    Value *shown = build_cast(b, BUILD(b, ONNX_Greater, f->bias, build_scalar(b, x->type.dtype, low)), DT_INT32);
    Value *index = BUILD(b, ONNX_Squeeze, shown, build_ints(b, is_for_all_queries ? INTS(1, 2) : INTS(1)));
    return BUILD(b, ONNX_Expand, index, build_sizes(b, x, is_for_all_queries ? INTS(0, 1) : INTS(0, 1, 1)));
}

/* ONNX Runtime's quantiser keeps the `mask_index` of an Attention node, and drops its bias without a word. So a mask
 * goes there if it holds 0 and one other number, the same for every head. */
static bool suits_mask_index(const Fusion *f, Extent *mask) {
    *mask = extent_of(&(Extents){f->rw.b.cx}, f->bias);
    return extent_is_mask(*mask) && mask->low < 0 && dim_is(f->bias->type.dims[HEAD], 1);
}

static bool build_projected(Fusion *f, Projection parts[PARTS]) {
    Builder *b = &f->rw.b;
    Ctx *cx = b->cx;
    Value *x = parts->is_sequence_first ? build_transpose(b, parts->input, INTS(1, 0, 2)) : parts->input;
    Value *weights = parts->weights, *bias = parts->bias, *index = NULL, *terms = NULL;
    DType dtype = weights->type.dtype;
    if (!are_packed(parts))
        join_projections(b, parts, &weights, &bias);
    else if (!bias)
        bias = BUILD(b, ONNX_Expand, build_scalar(b, dtype, 0), build_ints(b, INTS(PARTS * parts->width)));
    if (!ok(cx)) return false;
    AttrList attrs = {0};
    PUSH(cx, attrs, int_attr("num_heads", f->block->sizes[HEAD].number));
    PUSH(cx, attrs, float_attr("scale", (float)(f->block->scale * parts[0].factor * parts[1].factor)));
    Ints widths = INTS(parts->width, parts->width, parts->width);
    Extent mask;
    if (fusion_is_causal(f)) {
        PUSH(cx, attrs, int_attr("unidirectional", 1));
    } else if (f->bias && suits_mask_index(f, &mask)) {
        index = build_mask_index(f, x, mask.low);
        PUSH(cx, attrs, float_attr("mask_filter_value", (float)mask.low));
    } else if (f->bias) {
        Value *sizes = build_sizes(b, x, INTS(1, 1));
        bool is_whole =
            dim_same(f->bias->type.dims[2], x->type.dims[1]) && dim_same(f->bias->type.dims[3], x->type.dims[1]);
        terms = is_whole ? f->bias : BUILD(b, ONNX_Expand, f->bias, sizes);
        PUSH(cx, attrs, ints_attr("qkv_hidden_sizes", widths)); /* which makes that quantiser pass the node by */
    }
    Value *y = build(b, MS_Attention, VALUES(x, weights, bias, index, NULL, terms), ((Attrs){attrs.at, attrs.count}));
    if (parts[2].factor != 1) y = BUILD(b, ONNX_Mul, y, build_scalar(b, dtype, parts[2].factor));
    return fusion_finish(f, NULL, y);
}

/* Its kernel divides by the batch size. */
static bool suits_multi_head(const Block *block) {
    return block_is_nonempty(block) || (dim_lowest(block->sizes[BATCH]) > 0 && block_group(block) == 1 &&
                                        dim_same(block->sizes[POSITION], block->key_count));
}

static bool build_multi_head(Fusion *f) {
    Rewrite *rw = &f->rw;
    Builder *b = &rw->b;
    if (!suits_multi_head(f->block)) return fail(b->cx, E_UNSUPPORTED, MAY_BE_EMPTY);
    if (!fusion_fit_operands(f)) return false;
    if (f->copies_memory)
        return fail(b->cx, E_UNSUPPORTED, "its keys may have to be copied to broadcast them, unless assume=%s is set",
                    heads_cache(f->block->keys.heads) && !b->graph->model->assumes.nonempty ? "nonempty" : "names");
    bool folds = block_group(f->block) > 1;
    bool on_rows = f->caches[0] || (heads_are_rows(f->keys) && heads_are_rows(f->values)) ||
                   heads_count(f->keys, FEATURE) != heads_count(f->values, FEATURE);
    Value *q = folds ? build_folded_queries(f) : build_rows(rw, f->queries);
    Value *k = on_rows ? build_rows(rw, f->keys) : build_heads(b, f->keys);
    Value *v = on_rows ? build_rows(rw, f->values) : build_heads(b, f->values);
    Value *bias = build_whole_bias(f, folds);
    const Node *n = build_node(
        b, MS_MultiHeadAttention, VALUES(q, k, v, NULL, NULL, bias, f->past[0], f->past[1]),
        ATTRS(int_attr("num_heads", heads_count(f->keys, HEAD)), float_attr("scale", (float)f->block->scale)),
        f->caches[0] ? 3 : 1);
    return n && fusion_finish(f, n, folds ? build_unfolded_rows(f, n->out[0]) : n->out[0]);
}

/* Neither operator caps its scores. The block stays spelt out, but on folded queries, so that no head is repeated. */
static bool build_capped(Fusion *f) {
    Builder *b = &f->rw.b;
    const Block *block = f->block;
    f->shortfall = "its scores are capped, which takes the Attention of opset=23";
    f->may_take_cache = false;
    if (!block->keys.repeat || !block_is_nonempty(block)) return fail(b->cx, E_UNSUPPORTED, "%s", f->shortfall);
    if (!fusion_begin(f, HIDDEN_ROWS_GIVE_NAN) || !fusion_fit_operands(f)) return false;
    DType dtype = f->queries.value->type.dtype;
    Value *q = build_reshape(b, build_heads(b, f->queries),
                             INTS(0, block->shared_heads, -1, heads_count(f->queries, FEATURE)));
    Value *scores = BUILD(b, ONNX_MatMul, q, build_heads(b, heads_turned(f->keys)));
    scores = BUILD(b, ONNX_Tanh, BUILD(b, ONNX_Mul, scores, build_scalar(b, dtype, block->scale / block->cap)));
    scores = BUILD(b, ONNX_Mul, scores, build_scalar(b, dtype, block->cap));
    if (f->bias) scores = BUILD(b, ONNX_Add, scores, build_whole_bias(f, true));
    Value *shares = build(b, ONNX_Softmax, VALUES(scores), ATTRS(int_attr("axis", 3)));
    Value *y = BUILD(b, ONNX_MatMul, shares, build_heads(b, f->values));
    return fusion_finish(f, NULL,
                         build_reshape(b, y, INTS(0, block->sizes[HEAD].number, -1, heads_count(f->values, FEATURE))));
}

bool fuse_to_runtime(Fusion *f) {
    if (f->block->cap != 0) return build_capped(f);
    if (!fusion_begin(f, HIDDEN_ROWS_GIVE_NAN)) return false;
    Projection parts[PARTS];
    bool keeps_its_mask = !f->bias || suits_mask_index(f, &(Extent){0}) || !suits_multi_head(f->block);
    /* The quantiser has more forms for projections that stand by themselves. */
    bool may_project = !f->moves_guard && keeps_its_mask && !f->rw.run->policy->quantize.mode;
    return may_project && find_projections(f, parts) ? build_projected(f, parts) : build_multi_head(f);
}
