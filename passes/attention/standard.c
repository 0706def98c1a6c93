/* ONNX's own Attention, from opset 23. */
#include <math.h>

#include "passes/attention/fusion.h"

static const double WIDE_CAP = 30;

/* ONNX Runtime 1.26 caps the scores after the bias, so a hidden key gets minus the cap. That gives it no share only if
 * the cap is wide, and any other term would be bent. */
static bool bias_survives_cap(const Fusion *f) {
    Extent bias = extent_of(&(Extents){f->rw.b.cx}, f->bias);
    return f->block->cap >= WIDE_CAP && extent_is_mask(bias) && bias.low <= -dtypes[f->bias->type.dtype].highest;
}

/* ONNX Runtime takes a type's lowest number for minus infinity, and gives zeros for a row of them where Softmax gives
 * equal shares. A bias that may hold it is moved towards zero by one rounding step. */
static void ease_bias(Fusion *f) {
    Builder *b = &f->rw.b;
    DType dtype = f->bias->type.dtype;
    Extent extent = extent_of(&(Extents){b->cx}, f->bias);
    if (extent.low > -dtypes[dtype].highest || (extent_is_mask(extent) && isinf(extent.low))) return;
    f->bias = BUILD(b, ONNX_Mul, f->bias, build_scalar(b, dtype, 1 - (dtype == DT_FLOAT ? 0x1p-24 : 0x1p-11)));
}

static bool takes_rows(const Fusion *f) {
    return heads_are_rows(f->queries) && heads_are_rows(f->keys) && heads_are_rows(f->values);
}

/* `attrs` are all but the numbers of heads. */
static bool build_attention(Fusion *f, Value *mask, AttrList attrs, bool folds) {
    Rewrite *rw = &f->rw;
    Builder *b = &rw->b;
    bool on_rows = folds || takes_rows(f);
    int64_t shared = heads_count(f->keys, HEAD);
    if (on_rows) {
        PUSH(b->cx, attrs, int_attr("q_num_heads", folds ? shared : f->block->sizes[HEAD].number));
        PUSH(b->cx, attrs, int_attr("kv_num_heads", shared));
    }
    Value *q = folds ? build_folded_queries(f) : on_rows ? build_rows(rw, f->queries) : build_heads(b, f->queries);
    Value *k = on_rows ? build_rows(rw, f->keys) : build_heads(b, f->keys);
    Value *v = on_rows ? build_rows(rw, f->values) : build_heads(b, f->values);
    const Node *n = build_node(b, ONNX_Attention, VALUES(q, k, v, mask, f->past[0], f->past[1]),
                               ((Attrs){attrs.at, attrs.count}), f->caches[0] ? 3 : 1);
    return n && fusion_finish(f, n, folds ? build_unfolded_rows(f, n->out[0]) : n->out[0]);
}

/* An exporter's own Attention may still have its heads cut, repeated or cached around it. */
static bool widen_fused(Fusion *f) {
    Ctx *cx = f->rw.b.cx;
    const Block *block = f->block;
    const Node *old = block->anchor, *next = value_sole_user(old->out[0]);
    /* These count a query's place from the end of the past, if there is one. */
    f->may_take_cache &= !attr_int(old, "is_causal") && !attrs_find(old->attrs, "left_window_size") &&
                         !attrs_find(old->attrs, "right_window_size");
    if (!fusion_fit_operands(f)) return false;
    bool is_joined = node_is(next, ONNX_Transpose) && ints_equal(attr_ints(next, "perm"), INTS(0, 2, 1, 3));
    if (!f->caches[0] && !block->keys.repeat && !(is_joined && takes_rows(f)))
        return fail(cx, E_UNSUPPORTED, "it is fused already");
    AttrList attrs = {0};
    EACH(attr, old->attrs)
        if (!same(attr->name, "q_num_heads") && !same(attr->name, "kv_num_heads")) PUSH(cx, attrs, *attr);
    f->rw.is_exact = true;
    return build_attention(f, node_input(old, 3), attrs, false);
}

bool fuse_to_standard(Fusion *f) {
    Ctx *cx = f->rw.b.cx;
    const Block *block = f->block;
    if (block_is_fused(block)) return widen_fused(f);
    if (!block_is_nonempty(block)) return fail(cx, E_UNSUPPORTED, MAY_BE_EMPTY);
    if (!fusion_begin(f, HIDDEN_ROWS_VARY) || !fusion_fit_operands(f)) return false;
    if (block->cap != 0 && f->bias && !bias_survives_cap(f))
        return fail(cx, E_UNSUPPORTED, "ONNX Runtime 1.26 would cap its bias along with its scores");
    bool folds = f->rw.run->policy->target == TARGET_ONNXRUNTIME && f->caches[0] && block_group(block) > 1;
    Dim fresh = f->caches[0] ? heads_size(f->keys, POSITION) : block->key_count;
    bool is_causal = !folds && dim_same(fresh, block->sizes[POSITION]) && fusion_is_causal(f);
    AttrList attrs = {0};
    PUSH(cx, attrs, float_attr("scale", (float)block->scale));
    if (block->cap != 0) PUSH(cx, attrs, float_attr("softcap", (float)block->cap));
    if (is_causal) PUSH(cx, attrs, int_attr("is_causal", 1));
    if (f->bias && !is_causal) ease_bias(f);
    return build_attention(f, is_causal ? NULL : build_whole_bias(f, folds), attrs, folds);
}
