#include "passes/attention/fusion.h"

#include <math.h>

#include "core/types/poly.h"
#include "passes/attention/band.h"
#include "passes/shape/view.h"

bool block_is_nonempty(const Block *block) {
    return dim_lowest(block->sizes[BATCH]) > 0 && dim_lowest(block->sizes[POSITION]) > 0 &&
           dim_lowest(block->key_count) > 0;
}

static Dim with_empty_caches(const Fusion *f, Dim size, const Atom *empty) {
    Symbols symbols = {0};
    dim_list_symbols(size, &symbols);
    EACH(symbol, symbols)
        if (map_get_by_address(f->cache_lengths, *symbol) &&
            same((*symbol)->name ? (*symbol)->name : "", empty->name ? empty->name : ""))
            size = dim_substitute(f->rw.b.cx, size, *symbol, dim_of(0));
    return size;
}

/* Whether `size`, which the graph broadcasts to `whole`, is that size already. It is unless it is 1 and `whole` is not.
 * If `past + new` is 1, there is one new token and no past. By `assume=nonempty` the caches whose length has that name
 * then have no past either. */
static bool is_whole(const Fusion *f, Dim size, Dim whole) {
    Ctx *cx = f->rw.b.cx;
    if (dim_same(size, whole) || dim_equal(size, dim_of(1)) == NO) return true;
    Symbols symbols = {0};
    Dim least = size;
    dim_list_symbols(size, &symbols);
    EACH(each, symbols) {
        const Atom *symbol = *each;
        Dim more = dim_add(cx, dim_of_term(cx, &(Term){1, 1, {symbol}}), dim_of(1));
        if (dim_lowest(dim_substitute(cx, size, symbol, more)) <= 1) continue;
        least = dim_substitute(cx, least, symbol, dim_of(symbol->range.lowest));
        whole = dim_substitute(cx, whole, symbol, dim_of(symbol->range.lowest));
        if (symbol->range.lowest == 0 && map_get_by_address(f->cache_lengths, symbol))
            whole = with_empty_caches(f, whole, symbol);
    }
    return dim_is(whole, 1) || dim_same(whole, least);
}

/* The axes of the scores. Keys and values have their positions along the last. */
typedef enum { OF_BATCH, OF_HEADS, OF_QUERIES, OF_KEYS } ScoreAxis;

static Dim score_size(const Block *block, ScoreAxis axis) {
    return axis == OF_KEYS ? block->key_count : block->sizes[axis];
}

static bool bias_is_whole(const Fusion *f, ScoreAxis axis) {
    return is_whole(f, f->bias->type.dims[axis], score_size(f->block, axis));
}

/* Neither a cache that the operator is to give, nor the nodes that go, may be asked for a size. */
static Value *build_size_of(Fusion *f, Heads h, HeadAxis axis) {
    Builder *b = &f->rw.b;
    const Node *cache = h.value->producer;
    if (cache && (cache == f->caches[0] || cache == f->caches[1])) {
        Value *fresh = build_size_of(f, heads_source(heads_in_order(cache->in[1]), NULL), axis);
        return axis == POSITION ? BUILD(b, ONNX_Add, build_sizes(b, cache->in[0], INTS(POSITION)), fresh) : fresh;
    }
    return build_sizes(b, h.value, INTS(h.axes[axis]));
}

static Value *build_larger(Builder *b, Value *size, Value *other) {
    if (!size) return other;
    return BUILD(b, ONNX_Where, BUILD(b, ONNX_Equal, size, build_ints(b, INTS(1))), other, size);
}

/* As a list of one. If no operand is known to have it, it is what all of them broadcast to. */
static Value *build_score_size(Fusion *f, ScoreAxis axis) {
    Builder *b = &f->rw.b;
    const Block *block = f->block;
    Dim whole = score_size(block, axis);
    if (dim_is_number(whole)) return build_ints(b, INTS(whole.number));
    const Memory parts[] = {{block->queries}, block->values, block->keys};
    const Memory *first = parts + (axis == OF_KEYS), *end = parts + (axis == OF_QUERIES ? 1 : COUNT_OF(parts));
    HeadAxis own = axis == OF_BATCH ? BATCH : POSITION;
    for (const Memory *part = first; part < end; part++)
        if (is_whole(f, heads_size(part->heads, own), whole)) return build_size_of(f, part->heads, own);
    Value *size = f->bias ? build_sizes(b, f->bias, INTS(axis)) : NULL;
    if (f->bias && bias_is_whole(f, axis)) return size;
    for (const Memory *part = first; part < end; part++) {
        size = build_larger(b, size, build_size_of(f, part->heads, own));
        if (!node_is(part->repeat, ONNX_Expand)) continue;
        if (!heads_have_order(part->heads, INTS(0, 1, 2, 3)))
            fail(b->cx, E_UNSUPPORTED, "its sizes may differ from one another, unless assume=names is set");
        Value *target = part->repeat->in[1];
        size = build_larger(b, size, BUILD(b, ONNX_Gather, target, build_ints(b, INTS(own == BATCH ? 0 : -2))));
    }
    return size;
}

/* `sizes` has a list of one for each axis that is to grow, and NULL for the others. */
static Value *build_grown(Builder *b, Value *x, Value *sizes[]) {
    bool grows = false;
    for (int axis = 0; x && axis < x->type.rank; axis++) {
        grows |= sizes[axis] != NULL;
        if (!sizes[axis]) sizes[axis] = build_ints(b, INTS(1));
    }
    if (!grows) return x;
    Value *target = build_concat(b, (Values){sizes, x->type.rank}, 0);
    const Node *expand = build_node(b, ONNX_Expand, VALUES(x, target), NO_ATTRS, 1); /* a constant stays small */
    return expand ? expand->out[0] : NULL;
}

static bool heads_are_whole(const Fusion *f, Heads h, ScoreAxis positions) {
    return is_whole(f, heads_size(h, BATCH), f->block->sizes[BATCH]) &&
           is_whole(f, heads_size(h, POSITION), score_size(f->block, positions));
}

static Heads build_whole_heads(Fusion *f, Heads h, ScoreAxis positions) {
    Value *sizes[HEAD_AXES] = {0};
    if (!is_whole(f, heads_size(h, BATCH), f->block->sizes[BATCH]))
        sizes[h.axes[BATCH]] = build_score_size(f, OF_BATCH);
    if (!is_whole(f, heads_size(h, POSITION), score_size(f->block, positions)))
        sizes[h.axes[POSITION]] = build_score_size(f, positions);
    if (!heads_count(h, HEAD))
        sizes[h.axes[HEAD]] =
            build_ints(&f->rw.b, INTS(positions == OF_QUERIES ? f->block->sizes[HEAD].number : f->block->shared_heads));
    h.value = build_grown(&f->rw.b, h.value, sizes);
    return h;
}

bool fusion_begin(Fusion *f, HiddenRows hidden_rows) {
    Builder *b = &f->rw.b;
    const Block *block = f->block;
    f->bias = build_bias(&f->rw, block);
    f->moves_guard = block->guard && ok(b->cx) && !scores_are_finite(b->cx, block);
    bool minds_rows = block->guard ? !f->moves_guard : hidden_rows == HIDDEN_ROWS_VARY;
    Value *sees = minds_rows ? build_rows_that_see(b, f->bias) : NULL;
    if (!sees) return ok(b->cx);
    /* A hidden row is shown every key, and its result is then made what the original's is. */
    DType dtype = f->bias->type.dtype;
    f->bias = BUILD(b, ONNX_Where, sees, f->bias, build_scalar(b, dtype, 0));
    f->row_factors = block->guard ? build_cast(b, sees, dtype)
                                  : BUILD(b, ONNX_Where, sees, build_scalar(b, dtype, 1), build_scalar(b, dtype, NAN));
    return ok(b->cx);
}

bool fusion_is_causal(const Fusion *f) {
    Ctx *cx = f->rw.b.cx;
    if (!f->bias || band_of(cx, f->bias) != BAND_CAUSAL || !bias_is_whole(f, OF_QUERIES) || !bias_is_whole(f, OF_KEYS))
        return false;
    Extent mask = extent_of(&(Extents){cx}, f->bias);
    return extent_is_mask(mask) && mask.low <= -dtypes[f->bias->type.dtype].highest && scores_are_finite(cx, f->block);
}

bool fusion_has_sizes_of(const Fusion *f, Heads h) {
    return heads_are_whole(f, h, OF_QUERIES) && heads_are_whole(f, h, OF_KEYS);
}

static void find_caches(Fusion *f) {
    const Block *block = f->block;
    Node *keys = heads_cache(block->keys.heads), *values = heads_cache(block->values.heads);
    if (!keys || !values || keys == values || keys->graph != f->rw.b.graph || values->graph != f->rw.b.graph) return;
    const Type *fresh = &keys->in[1]->type;
    if (dim_lowest(fresh->dims[POSITION]) < 1 || !dim_same(fresh->dims[POSITION], values->in[1]->type.dims[POSITION]) ||
        dim_lowest(block->sizes[BATCH]) < 1 || !heads_are_whole(f, block->keys.heads, OF_KEYS) ||
        !heads_are_whole(f, block->values.heads, OF_KEYS))
        return;
    f->caches[0] = keys;
    f->caches[1] = values;
}

/* Concat lets an empty cache have any batch size, and the operators do not. A Reshape moves no data. It has a -1
 * for the length, or ONNX Runtime would put one in the place of the batch, and then fail on an empty cache. */
static Value *build_past(Fusion *f, const Node *cache) {
    Builder *b = &f->rw.b;
    Value *past = cache->in[0];
    const Dim *sizes = past->type.dims;
    if (dim_lowest(sizes[POSITION]) > 0 || dim_same(sizes[BATCH], cache->in[1]->type.dims[BATCH])) return past;
    Value *rest = build_ints(b, INTS(sizes[HEAD].number, -1, sizes[FEATURE].number));
    return BUILD(b, ONNX_Reshape, past, build_concat(b, VALUES(build_score_size(f, OF_BATCH), rest), 0));
}

bool fusion_fit_operands(Fusion *f) {
    const Block *block = f->block;
    if (f->may_take_cache) find_caches(f);
    f->queries = build_whole_heads(f, block->queries, OF_QUERIES);
    const Memory *memories[] = {&block->keys, &block->values};
    Heads *fitted[] = {&f->keys, &f->values};
    for (int i = 0; i < 2; i++) {
        const Node *cache = f->caches[i];
        Heads own = memories[i]->heads;
        f->past[i] = cache ? build_past(f, cache) : NULL;
        *fitted[i] = cache ? heads_source(heads_in_order(cache->in[1]), NULL) : build_whole_heads(f, own, OF_KEYS);
        f->copies_memory |= !cache && fitted[i]->value != own.value && !memories[i]->repeat && !heads_are_rows(own);
    }
    return ok(f->rw.b.cx);
}

Value *build_folded_queries(Fusion *f) {
    Builder *b = &f->rw.b;
    int64_t shared = heads_count(f->keys, HEAD), features = heads_count(f->queries, FEATURE);
    Value *groups =
        build_reshape(b, build_rows(&f->rw, f->queries), INTS(0, 0, shared, block_group(f->block), features));
    return build_reshape(b, build_transpose(b, groups, INTS(0, 3, 1, 2, 4)), INTS(0, -1, shared * features));
}

Value *build_unfolded_rows(Fusion *f, Value *y) {
    Builder *b = &f->rw.b;
    int64_t shared = heads_count(f->values, HEAD), features = heads_count(f->values, FEATURE);
    int64_t group = block_group(f->block);
    Value *groups = build_reshape(b, y, INTS(0, group, -1, shared, features));
    return build_reshape(b, build_transpose(b, groups, INTS(0, 2, 3, 1, 4)), INTS(0, 0, shared * group * features));
}

/* The keys come last, since each layer may count them by a cache of its own, while all share the rest. */
Value *build_whole_bias(Fusion *f, bool folds) {
    Builder *b = &f->rw.b;
    if (!f->bias) return NULL;
    Value *rows[HEAD_AXES] = {[OF_QUERIES] = bias_is_whole(f, OF_QUERIES) ? NULL : build_score_size(f, OF_QUERIES)};
    Dim heads = f->bias->type.dims[OF_HEADS];
    if (folds && !dim_is_number(heads)) rows[OF_HEADS] = build_score_size(f, OF_HEADS);
    Value *bias = build_grown(b, f->bias, rows);
    if (folds && dim_is(heads, 1)) {
        const Node *tile =
            build_node(b, ONNX_Tile, VALUES(bias, build_ints(b, INTS(1, 1, block_group(f->block), 1))), NO_ATTRS, 1);
        bias = tile ? tile->out[0] : NULL;
    } else if (folds) {
        bias = build_reshape(b, bias, INTS(0, heads_count(f->keys, HEAD), -1, 0));
    }
    Value *columns[HEAD_AXES] = {[OF_KEYS] = bias_is_whole(f, OF_KEYS) ? NULL : build_score_size(f, OF_KEYS)};
    return build_grown(b, bias, columns);
}

/* Zero shares give zeros, unless a column of the values is not finite. Their mean times 0 is just that. */
static Value *build_guarded(Fusion *f, Heads values, Value *y) {
    Builder *b = &f->rw.b;
    int64_t heads = f->block->sizes[HEAD].number, group = block_group(f->block);
    int64_t features = heads_count(values, FEATURE);
    Value *mean;
    if (y->type.rank == 3 && group == 1 && heads_are_rows(values)) {
        mean = BUILD(b, ONNX_ReduceMean, build_rows(&f->rw, values), build_ints(b, INTS(1)));
    } else {
        int64_t *owners = NEW(b->cx, int64_t, heads);
        for (int64_t head = 0; head < heads; head++) owners[head] = head / group;
        values.value = BUILD(b, ONNX_ReduceMean, values.value, build_ints(b, INTS(values.axes[POSITION])));
        mean = build_heads(b, values);
        if (group > 1)
            mean = build(b, ONNX_Gather, VALUES(mean, build_ints(b, (Ints){owners, (int)heads})),
                         ATTRS(int_attr("axis", HEAD)));
        if (y->type.rank == 3) mean = build_reshape(b, mean, INTS(0, 1, heads * features));
    }
    Value *blank = BUILD(b, ONNX_Mul, mean, build_scalar(b, y->type.dtype, 0));
    return BUILD(b, ONNX_Where, BUILD(b, ONNX_IsNaN, y), blank, y);
}

/* The rows that the graph makes of the block's result, or NULL. */
static Value *joined_result(const Block *block) {
    const Value *heads = block->anchor->out[0];
    const Node *next = value_sole_user(heads);
    bool is_turned = node_is(next, ONNX_Transpose) && ints_equal(attr_ints(next, "perm"), INTS(0, 2, 1, 3));
    if (is_turned) next = value_sole_user(next->out[0]);
    if (heads->type.rank != 4 || !node_is_view(next) || !(is_turned || dim_is(block->sizes[POSITION], 1))) return NULL;
    const Type *rows = &next->out[0]->type;
    return rows->rank == 3 && dim_same(rows->dims[0], block->sizes[BATCH]) &&
                   dim_same(rows->dims[1], block->sizes[POSITION])
               ? next->out[0]
               : NULL;
}

/* What stands for `*old`, which is the block's result unless this moves it on to the rows. */
static Value *build_block_result(Fusion *f, Value *y, Value **old) {
    Builder *b = &f->rw.b;
    const Block *block = f->block;
    Value *factors = f->row_factors;
    bool is_flat = block->anchor->out[0]->type.rank == 3;
    if (y->type.rank == 3 && factors && dim_is(factors->type.dims[HEAD], 1)) {
        y = BUILD(b, ONNX_Mul, y, BUILD(b, ONNX_Squeeze, factors, build_ints(b, INTS(HEAD))));
        factors = NULL;
    }
    if (!y || (y->type.rank == 3 && is_flat && !factors && dim_is(block->sizes[HEAD], 1))) return y;
    if (y->type.rank == 3 && !factors && joined_result(block)) {
        *old = joined_result(block);
        return y;
    }
    if (y->type.rank == 3)
        y = build_heads(b, build_cut(b, y, block->sizes[HEAD].number, heads_count(block->values.heads, FEATURE)));
    if (factors) y = BUILD(b, ONNX_Mul, y, factors);
    if (!is_flat) return y;
    if (!block_is_nonempty(block)) fail(b->cx, E_UNSUPPORTED, MAY_BE_EMPTY);
    return BUILD(b, ONNX_Reshape, y,
                 build_concat(b, VALUES(build_ints(b, INTS(-1)), build_sizes(b, y, INTS(2, 3))), 0));
}

bool fusion_finish(Fusion *f, const Node *n, Value *y) {
    Ctx *cx = f->rw.b.cx;
    if (y && f->moves_guard) y = build_guarded(f, f->caches[1] ? heads_in_order(n->out[2]) : f->values, y);
    Value *old = f->block->anchor->out[0];
    if (y) y = build_block_result(f, y, &old);
    if (!ok(cx)) return false;
    rewrite_replace(&f->rw, old, y);
    for (int i = 0; i < 2 && f->caches[i]; i++) rewrite_replace(&f->rw, f->caches[i]->out[0], n->out[1 + i]);
    return ok(cx);
}
