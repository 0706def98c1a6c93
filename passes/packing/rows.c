#include "passes/packing/rows.h"

#include "passes/attention/extent.h"

enum { LENGTH_AXIS = 1, WIDTH_AXIS = 2, MOST_SEQUENCES = 8 /* each costs a walk of the graph */ };

typedef struct {
    Opcode opcode;
    int keys, values; /* positions among the inputs; the queries are first */
    int bias;
    int mask_index; /* which has 1 for a key that is shown; or 0 if there is no such input */
} AttentionInputs;

static const AttentionInputs *attention_inputs(const Node *n) {
    static const AttentionInputs table[] = {
        {MS_Attention, 0, 0, 5, 3},
        {MS_MultiHeadAttention, 1, 2, 5},
        {ONNX_Attention, 1, 2, 3},
    };
    for (int i = 0; i < COUNT_OF(table); i++)
        if (node_is(n, table[i].opcode)) return &table[i];
    return NULL;
}

/* With a causal flag or a window, a query may see only hidden keys, which then have shares. */
static bool has_plain_attrs(const Node *n) {
    static const char *plain[] = {"num_heads",        "q_num_heads", "kv_num_heads",
                                  "qkv_hidden_sizes", "scale",       "mask_filter_value"};
    EACH(attr, n->attrs)
        if (!names_have((Names){plain, COUNT_OF(plain)}, attr->name) && !attr_is_default(n, attr)) return false;
    return true;
}

/* The one input after the operands and their weights, if there is no other, such as a cache; or 0. */
static int sole_further_input(const Node *n) {
    int found = 0;
    for (int i = node_is(n, MS_MultiHeadAttention) ? 4 : 3; i < n->in_count; i++) {
        if (n->in[i] && found) return 0;
        if (n->in[i]) found = i;
    }
    return found;
}

/* NULL unless the node is attention whose mask alone says which keys it hides, and may hide some. */
static Value *padding_mask(Ctx *cx, const Node *n) {
    const AttentionInputs *inputs = attention_inputs(n);
    int position = inputs && n->out_count == 1 && has_plain_attrs(n) ? sole_further_input(n) : 0;
    const Value *keys = position ? n->in[inputs->keys] : NULL;
    if (!keys || keys->type.rank != 3 || keys->type.dtype != DT_FLOAT) return NULL;
    Value *mask = n->in[position];
    const Type *t = &mask->type;
    if (t->rank < 2 || dim_is(t->dims[0], 1) || !dim_same(t->dims[t->rank - 1], keys->type.dims[LENGTH_AXIS]))
        return NULL;
    if (position == inputs->mask_index)
        return t->rank <= 3 && attr_float(n, "mask_filter_value") < -HIDING_GAP ? mask : NULL;
    /* A bias for each head is too large to search, unless the layers share it. */
    if (position != inputs->bias || t->rank != 4 || !(dim_is(t->dims[1], 1) || mask->use_count > 1)) return NULL;
    return t->dtype == DT_BOOL || extent_of(&(Extents){cx}, mask).low < -HIDING_GAP ? mask : NULL;
}

static bool holds_sequences(const Type *t, Sequences sequences) {
    return t->rank == 3 && dim_same(t->dims[0], sequences.batch) && dim_same(t->dims[LENGTH_AXIS], sequences.length);
}

SequencesList padded_sequences(Ctx *cx, const Graph *g) {
    SequencesList list = {0};
    EACH_NODE(n, g) {
        if (list.count == MOST_SEQUENCES || !padding_mask(cx, n)) continue;
        const Type *keys = &n->in[attention_inputs(n)->keys]->type;
        bool is_new = true;
        EACH(earlier, list) is_new &= !holds_sequences(keys, *earlier);
        if (is_new) PUSH(cx, list, {keys->dims[0], keys->dims[LENGTH_AXIS]});
    }
    return list;
}

bool has_rows(const Rows *rows, const Value *v) {
    return v->type.kind == KIND_TENSOR && holds_sequences(&v->type, rows->of) &&
           dim_is_number(v->type.dims[WIDTH_AXIS]);
}

static bool is_same_for_all_rows(const Value *v) {
    for (int axis = 0; axis < v->type.rank - 1; axis++)
        if (!dim_is(v->type.dims[axis], 1)) return false;
    return type_has_rank(&v->type) && v->type.rank <= 3;
}

static bool works_along(Ctx *cx, const Node *n, int axis) {
    const LayoutRule *rule = node_layout_rule(n);
    AxisList axes;
    return rule && rule->kind == LAYOUT_AXES && node_axes(cx, n, &axes) && axes.count == 1 && axes.at[0] == axis;
}

static bool works_within_rows(Ctx *cx, const Node *n) {
    if (NODE_IS_ANY(n, MS_SkipLayerNormalization, MS_SkipSimplifiedLayerNormalization)) return true;
    if (NODE_IS_ANY(n, ONNX_LayerNormalization, ONNX_RMSNormalization, ONNX_SimplifiedLayerNormalization))
        return attr_int(n, "axis") == -1 || attr_int(n, "axis") == WIDTH_AXIS;
    return node_has_flag(n, OP_ELEMENTWISE) || works_along(cx, n, WIDTH_AXIS);
}

static bool gives_rows(const Rows *rows, const Node *n) {
    for (int i = 0; i < n->out_count; i++)
        if (node_has_output(n, i) && !has_rows(rows, n->out[i])) return false;
    return node_is_pure(n);
}

bool can_be_packed(const Rows *rows, const Node *n) {
    if (!n->in_count || !gives_rows(rows, n)) return false;
    if (node_is(n, ONNX_MatMul)) return has_rows(rows, n->in[0]) && n->in[1]->type.rank == 2;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && !has_rows(rows, n->in[i]) && !is_same_for_all_rows(n->in[i])) return false;
    return works_within_rows(rows->cx, n);
}

bool tolerates_padding(const Node *n) { return NODE_IS_ANY(n, ONNX_Add, ONNX_Sum, ONNX_Sub, ONNX_Mul, ONNX_Where); }

bool has_sparse_results(const Rows *rows, const Node *n) {
    for (int i = 0; i < n->out_count; i++)
        if (node_has_output(n, i) && !rows->is_sparse[n->out[i]->id]) return false;
    return true;
}

static bool picks_few_positions(const Rows *rows, const Node *n) {
    if (!NODE_IS_ANY(n, ONNX_Gather, ONNX_Slice) || !works_along(rows->cx, n, LENGTH_AXIS)) return false;
    const Type *picked = &n->out[0]->type;
    return picked->rank == 2 || (picked->rank == 3 && dim_is_number(picked->dims[LENGTH_AXIS]));
}

static bool has_one_number_a_row(const Rows *rows, const Value *v) {
    return has_rows(rows, v) && v->type.dtype == DT_FLOAT && width_of(v) == 1;
}

static bool masks_rows(const Rows *rows, const Node *n, int position) {
    if (!node_is(n, ONNX_Mul) || has_sparse_results(rows, n)) return false;
    /* Before a product it is attention's factor for a query that sees no key, which is 1 in most padding too. */
    EACH_USE(use, n->out[0])
        if (node_has_trait(use->node, TRAIT_CONTRACTS)) return false;
    return has_one_number_a_row(rows, n->in[!position]) && !has_one_number_a_row(rows, n->in[position]);
}

Selection selection_by(const Rows *rows, const Node *n, int position) {
    const AttentionInputs *inputs = attention_inputs(n);
    Value *mask = inputs && (position == inputs->keys || position == inputs->values) ? padding_mask(rows->cx, n) : NULL;
    if (mask) return (Selection){SELECTS_KEYS, n, mask};
    if (position == 0 && picks_few_positions(rows, n)) return (Selection){SELECTS_BY_INDEX, n};
    if (masks_rows(rows, n, position)) return (Selection){SELECTS_BY_FACTOR, n, n->in[!position]};
    return (Selection){SELECTS_NOTHING};
}

static bool needs_only_some_rows(const Rows *rows, const Node *n, int position) {
    if (n->exempt) return false;
    if (node_has_trait(n, TRAIT_READS_SHAPE)) return true;
    const AttentionInputs *attention = attention_inputs(n);
    bool selects = selection_by(rows, n, position).kind != SELECTS_NOTHING;
    bool passes_on = has_sparse_results(rows, n) && gives_rows(rows, n);
    if (attention && position == 0) return passes_on && (selects || (attention->keys != 0 && node_input(n, 1)));
    if (selects) return true;
    if (NODE_IS_ANY(n, ONNX_RotaryEmbedding, MS_RotaryEmbedding)) return position == 0 && passes_on;
    return passes_on && (tolerates_padding(n) || can_be_packed(rows, n));
}

static bool is_sparse(const Rows *rows, const Value *v) {
    if (!has_rows(rows, v) || value_is_output(v) || v->kept) return false;
    EACH_USE(use, v)
        if (use->node->graph != v->graph || !needs_only_some_rows(rows, use->node, use->index)) return false;
    return true;
}

Rows rows_find(Ctx *cx, const Graph *g, Sequences sequences) {
    Rows rows = {cx, sequences, NEW(cx, bool, g->model->value_count)};
    for (const Node *n = g->last; n; n = n->previous)
        for (int i = 0; i < n->out_count; i++) rows.is_sparse[n->out[i]->id] = is_sparse(&rows, n->out[i]);
    return rows;
}
