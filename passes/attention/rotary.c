/* A rotary embedding turns pairs of features by angles that depend on the position:
 *
 *     x * cos + Concat(-second half, first half) * sin      feature i is paired with i + half
 *     x * cos + interleave(-odd, even) * sin                feature 2i is paired with 2i + 1
 *
 * The tables hold each number twice, once for either member of a pair, and the operators take them once. A partial
 * rotation splits off the first features of each head, and joins the others on again. */
#include "passes/attention/attention.h"
#include "passes/attention/heads.h"
#include "passes/shape/view.h"

enum { DEEPEST_TABLE = 12 };

typedef struct {
    Node *last; /* gives the result */
    Value *x;   /* all the features of each head */
    Value *tables[2];
    int64_t pairs;
    bool is_interleaved;
} Rotation;

static int last_axis(const Value *v) { return v->type.rank - 1; }
static Dim last_size(const Value *v) { return v->type.rank > 0 ? v->type.dims[last_axis(v)] : dim_unknown(); }

static Node *joins_two(const Value *v) {
    Node *n = made_by(v, ONNX_Concat);
    return n && n->in_count == 2 && node_axis_in(n, &v->type) == last_axis(v) ? n : NULL;
}

static bool is_number(const Value *v, int64_t number) {
    return v && type_length(&v->type) == 1 && dim_is(type_item(&v->type, 0), number);
}

/* The value of which `part` is every `step`th feature from `start` on, as far as its size goes; or NULL. */
static Value *features_of(const Value *part, int64_t start, int64_t step) {
    const Node *n = part->producer;
    if (node_is(n, ONNX_Split)) {
        bool starts_there = part->index == 0 ? start == 0 : part->index == 1 && dim_is(last_size(n->out[0]), start);
        return step == 1 && starts_there && node_axis_in(n, &part->type) == last_axis(part) ? n->in[0] : NULL;
    }
    if (!node_is(n, ONNX_Slice) || !is_number(node_input(n, 1), start)) return NULL;
    bool is_last = is_number(node_input(n, 3), -1) || is_number(node_input(n, 3), last_axis(part));
    return is_last && (node_input(n, 4) ? is_number(n->in[4], step) : step == 1) ? n->in[0] : NULL;
}

static Value *negation_of(const Value *v) { return made_by(v, ONNX_Neg) ? v->producer->in[0] : NULL; }

static bool same_leading_sizes(const Type *a, const Type *b, int count) {
    for (int axis = 0; axis < count; axis++)
        if (axis >= a->rank || axis >= b->rank || !dim_same(a->dims[axis], b->dims[axis])) return false;
    return true;
}

/* What a view has made `v` of, if that is [..., pairs, 2] and `v` is [..., 2 * pairs]; or NULL. */
static Value *pairs_behind(const Value *v) {
    Value *pairs = view_behind(v) ? v->producer->in[0] : NULL;
    return pairs && pairs->type.rank == v->type.rank + 1 && dim_is(last_size(pairs), 2) &&
                   same_leading_sizes(&pairs->type, &v->type, last_axis(v))
               ? pairs
               : NULL;
}

/* `v` without the last axis of 1 that a view has given it; or NULL. */
static Value *before_last_axis(const Value *v) {
    Value *shorter = v && view_behind(v) && dim_is(last_size(v), 1) ? v->producer->in[0] : NULL;
    return shorter && shorter->type.rank == last_axis(v) && same_leading_sizes(&shorter->type, &v->type, last_axis(v))
               ? shorter
               : NULL;
}

/* Whether `turned` holds the partner of each feature of `x`, negated for the first of a pair. */
static bool holds_partners(const Value *turned, const Value *x, Rotation *r) {
    const Value *pairs = pairs_behind(turned);
    const Node *join = joins_two(pairs ? pairs : turned);
    if (!join || !dim_is_number(last_size(x)) || !type_same_shape(&turned->type, &x->type)) return false;
    r->is_interleaved = pairs != NULL;
    r->pairs = last_size(x).number / 2;
    const Value *second = pairs ? before_last_axis(join->in[0]) : join->in[0];
    const Value *first = pairs ? before_last_axis(join->in[1]) : join->in[1];
    if (!first || !second || !(second = negation_of(second))) return false;
    return r->pairs > 0 && dim_is(last_size(first), r->pairs) && dim_is(last_size(second), r->pairs) &&
           features_of(first, 0, pairs ? 2 : 1) == x && features_of(second, pairs ? 1 : r->pairs, pairs ? 2 : 1) == x;
}

static bool constant_is_doubled(const Tensor *t, const Rotation *r) {
    size_t size = dtype_size(t->dtype);
    for (int64_t row = 0; row < tensor_count(t); row += 2 * r->pairs)
        for (int64_t i = 0; i < r->pairs; i++) {
            int64_t first = row + (r->is_interleaved ? 2 * i : i), second = first + (r->is_interleaved ? 1 : r->pairs);
            if (memcmp(tensor_at(t, first), tensor_at(t, second), size) != 0) return false;
        }
    return true;
}

/* The operand whose rows the node picks, repeats or maps element by element; or NULL. */
static Value *rows_source(const Node *n) {
    Value *operand = node_input(n, 0);
    if (scalar_factor(n, &operand) != 0 || NODE_IS_ANY(n, ONNX_Cos, ONNX_Sin, ONNX_Cast, ONNX_Expand)) return operand;
    if (node_is(n, ONNX_Gather)) return node_axis_in(n, &operand->type) != last_axis(operand) ? operand : NULL;
    if (node_is(n, ONNX_Slice)) return !node_input(n, 4) || is_number(n->in[4], 1) ? operand : NULL;
    return node_is_view(n) ? operand : NULL;
}

/* The table with each number once, or NULL if it is not known to hold each twice. The arithmetic that leads to it is
 * done on half as many numbers where that is simple. */
static Value *build_half(Builder *b, const Rotation *r, Value *table, int depth) {
    const Node *n = table->producer, *join = joins_two(table);
    if (!dim_is(last_size(table), 2 * r->pairs) || depth++ == DEEPEST_TABLE) return NULL;
    if (join && !r->is_interleaved) return join->in[0] == join->in[1] ? join->in[0] : NULL;
    const Value *pairs = r->is_interleaved ? pairs_behind(table) : NULL;
    if (pairs && NODE_IS_ANY(pairs->producer, ONNX_Expand, ONNX_Tile) && dim_is(last_size(pairs->producer->in[0]), 1) &&
        same_leading_sizes(&pairs->producer->in[0]->type, &pairs->type, last_axis(pairs)))
        return BUILD(b, ONNX_Squeeze, pairs->producer->in[0], build_ints(b, INTS(last_axis(pairs))));
    Value *source = n && n->op && !table->type.data ? rows_source(n) : NULL;
    Value *half = source ? build_half(b, r, source, depth) : NULL;
    if (table->type.data ? !constant_is_doubled(table->type.data, r) : !half) return NULL;
    if (half && !NODE_IS_ANY(n, ONNX_Reshape, ONNX_Expand, ONNX_Slice))
        return build_with_input(b, n, source != n->in[0], half);
    int64_t step = r->is_interleaved ? 2 : 1;
    return BUILD(b, ONNX_Slice, table, build_ints(b, INTS(0)), build_ints(b, INTS(r->pairs * step)),
                 build_ints(b, INTS(-1)), build_ints(b, INTS(step)));
}

static void take_in_the_rest(Rotation *r) {
    Node *next = value_sole_user(r->last->out[0]);
    Value *whole = features_of(r->x, 0, 1);
    if (!whole || !next || joins_two(next->out[0]) != next || next->in[0] != r->last->out[0] ||
        features_of(next->in[1], 2 * r->pairs, 1) != whole || !type_same_shape(&whole->type, &next->out[0]->type))
        return;
    r->x = whole;
    r->last = next;
}

/* Whether the Muls are x * cos and partners * sin, with the operands of either in any order. */
static bool are_rotation_terms(const Node *along, const Node *across, Rotation *r) {
    for (int x = 0; along && across && x < 2; x++)
        for (int turned = 0; turned < 2; turned++) {
            r->x = along->in[x];
            r->tables[0] = along->in[1 - x];
            r->tables[1] = across->in[1 - turned];
            if (r->x->type.rank == 4 && holds_partners(across->in[turned], r->x, r)) return true;
        }
    return false;
}

static bool rotation_at(Node *n, Rotation *r) {
    if (!node_is(n, ONNX_Add) || n->out[0]->type.rank != 4) return false;
    const Node *first = made_by(n->in[0], ONNX_Mul), *second = made_by(n->in[1], ONNX_Mul);
    *r = (Rotation){n};
    if (!are_rotation_terms(first, second, r) && !are_rotation_terms(second, first, r)) return false;
    take_in_the_rest(r);
    return r->x->type.dtype == DT_FLOAT || r->x->type.dtype == DT_FLOAT16;
}

/* The size of a table along an axis of the result. */
static Dim table_size(const Value *table, int axis) {
    int own = axis - (4 - table->type.rank);
    return own < 0 ? dim_of(1) : table->type.dims[own];
}

/* The heads lie along an axis on which the tables do not vary. */
static bool find_heads(const Rotation *r, Heads *h) {
    if (!type_same_shape(&r->tables[0]->type, &r->tables[1]->type) || r->tables[0]->type.rank > 4) return false;
    int head_axis = dim_is(table_size(r->tables[0], 1), 1) ? 1 : 2;
    *h = (Heads){r->x, {0, head_axis, 3 - head_axis, 3}};
    return dim_is(table_size(r->tables[0], head_axis), 1) && heads_count(*h, FEATURE);
}

/* [batch, positions, pairs], of which the first two may be 1. */
static Value *build_table(Rewrite *rw, const Rotation *r, Heads h, Value *table) {
    Type wanted = {KIND_TENSOR, .dtype = table->type.dtype, .rank = 3,
                   .dims = {table_size(table, 0), table_size(table, h.axes[POSITION]), dim_of(r->pairs)}};
    Value *half = build_half(&rw->b, r, table, 0);
    if (half && view_behind(half) && type_same_shape(&half->producer->in[0]->type, &wanted))
        return half->producer->in[0];
    return build_view(rw, half, &wanted, dim_of(1));
}

/* Broadcasts the batch and the positions of a table and of the heads against each other. */
static Value *build_spread_table(Builder *b, Value *table, Heads h, bool over_batch) {
    bool has_batch = !over_batch || dim_same(table->type.dims[0], heads_size(h, BATCH));
    if (has_batch && dim_same(table->type.dims[1], heads_size(h, POSITION))) return table;
    Value *sizes = build_sizes(b, h.value, over_batch ? INTS(h.axes[BATCH], h.axes[POSITION]) : INTS(h.axes[POSITION]));
    const Node *n = build_node(b, ONNX_Expand, VALUES(table, build_concat(b, VALUES(sizes, build_ints(b, INTS(1))), 0)),
                               NO_ATTRS, 1);
    return n ? n->out[0] : NULL;
}

static Heads build_spread_heads(Builder *b, Heads h, Value *table) {
    Value *one = build_ints(b, INTS(1)), *sizes[HEAD_AXES] = {one, one, one, one};
    sizes[h.axes[BATCH]] = build_sizes(b, table, INTS(0));
    sizes[h.axes[POSITION]] = build_sizes(b, table, INTS(1));
    h.value = BUILD(b, ONNX_Expand, h.value, build_concat(b, (Values){sizes, HEAD_AXES}, 0));
    return h;
}

/* ONNX Runtime's operator looks rows of its tables up: from an offset, or else by a number for each token. */
static Value *build_runtime_rotation(Builder *b, Value *x, Value *tables[2], Attrs attrs) {
    const Type *t = &tables[0]->type;
    Value *positions = build_ints(b, INTS(0)), *rows[2];
    for (int i = 0; i < 2; i++) rows[i] = build(b, ONNX_Flatten, VALUES(tables[i]), ATTRS(int_attr("axis", 2)));
    if (!dim_is(t->dims[0], 1)) {
        if (dim_lowest(t->dims[0]) < 1 || dim_lowest(t->dims[1]) < 1) return NULL;
        Value *count = BUILD(b, ONNX_Gather, BUILD(b, ONNX_Shape, rows[0]), build_int(b, 0));
        Value *numbers = BUILD(b, ONNX_Range, build_int(b, 0), count, build_int(b, 1));
        positions = BUILD(b, ONNX_Reshape, numbers, build_sizes(b, tables[0], INTS(0, 1)));
    }
    return build(b, MS_RotaryEmbedding, VALUES(x, positions, rows[0], rows[1]), attrs);
}

static Value *build_rotation(Rewrite *rw, const Rotation *r, Opcode opcode) {
    Builder *b = &rw->b;
    Heads own;
    if (!find_heads(r, &own)) return NULL;
    Value *tables[2] = {build_table(rw, r, own, r->tables[0]), build_table(rw, r, own, r->tables[1])};
    if (!tables[0] || !tables[1]) return NULL;
    Heads h = heads_source(own, NULL);
    if (!type_same_shape(&r->x->type, &r->last->out[0]->type)) h = build_spread_heads(b, h, tables[0]);
    bool over_batch = opcode == ONNX_RotaryEmbedding || !dim_is(tables[0]->type.dims[0], 1);
    for (int i = 0; i < 2 && ok(b->cx); i++) tables[i] = build_spread_table(b, tables[i], h, over_batch);
    if (!ok(b->cx)) return NULL;

    int64_t heads = heads_count(h, HEAD), features = heads_count(h, FEATURE);
    bool on_rows = heads && heads_are_rows(h), is_partial = features != 2 * r->pairs;
    if (is_partial && !heads) return NULL;
    AttrList list = {0};
    if (r->is_interleaved) PUSH(b->cx, list, int_attr("interleaved", 1));
    if (on_rows || is_partial) PUSH(b->cx, list, int_attr("num_heads", heads));
    if (is_partial) PUSH(b->cx, list, int_attr("rotary_embedding_dim", 2 * r->pairs));
    Attrs attrs = {list.at, list.count};
    Value *x = on_rows ? build_rows(rw, h) : build_heads(b, h);
    Value *y = opcode == ONNX_RotaryEmbedding ? build(b, opcode, VALUES(x, tables[0], tables[1]), attrs)
                                              : build_runtime_rotation(b, x, tables, attrs);
    if (!y) return NULL;
    Heads turned = on_rows ? build_cut(b, y, heads, features) : heads_in_order(y);
    int64_t perm[HEAD_AXES];
    for (int i = 0; i < HEAD_AXES; i++) perm[own.axes[i]] = turned.axes[i];
    return build_transpose(b, turned.value, (Ints){perm, HEAD_AXES});
}

static bool fuse_rotations(PassRun *run, Graph *g, Opcode opcode) {
    Rotation r;
    EACH_NODE(n, g) {
        if (!ok(run->cx) || !rotation_at(n, &r) || !rule_may_fire(run, run->pass, r.last)) continue;
        Rewrite rw = rewrite_at(run, run->pass, r.last);
        rewrite_replace(&rw, r.last->out[0], build_rotation(&rw, &r, opcode));
        rewrite_commit(&rw);
    }
    return ok(run->cx);
}

static bool has_rotation(PassRun *run, Graph *g) {
    Rotation r;
    Heads h;
    EACH_NODE(n, g) {
        if (!rotation_at(n, &r) || !find_heads(&r, &h)) continue;
        Rewrite rw = rewrite_at(run, run->pass, r.last);
        bool has_tables = build_table(&rw, &r, h, r.tables[0]) && build_table(&rw, &r, h, r.tables[1]);
        rewrite_abandon(&rw);
        if (has_tables) return true;
    }
    return false;
}

bool fuse_standard_rotary(PassRun *run, Graph *g) {
    const OpDef *op = op_named("", opcode_name(ONNX_RotaryEmbedding));
    if (!opcode_is_allowed(run, ONNX_RotaryEmbedding)) return true;
    if (opset_version(*graph_opsets(g), "") >= op->since) return fuse_rotations(run, g, ONNX_RotaryEmbedding);
    if (run->policy->target != TARGET_ONNXRUNTIME && has_rotation(run, g))
        note(run->cx, "With opset=%d or later, several nodes could become one %s.", op->since, op->name);
    return ok(run->cx);
}

bool fuse_runtime_rotary(PassRun *run, Graph *g) { return fuse_rotations(run, g, MS_RotaryEmbedding); }
