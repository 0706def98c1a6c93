#include "passes/simplify/permuted.h"

#include <assert.h>

bool perm_of(const Node *n, Perm *perm) {
    if (!node_is(n, ONNX_Transpose) || n->out[0]->type.rank <= 0) return false;
    const Attr *given = attrs_find(n->attrs, "perm");
    unsigned seen = 0;
    perm->rank = n->out[0]->type.rank;
    if (given && (given->reference || given->ints.count != perm->rank)) return false;
    for (int axis = 0; axis < perm->rank; axis++) {
        int64_t from = perm->at[axis] = given ? given->ints.at[axis] : perm->rank - 1 - axis;
        if (from >= 0 && from < perm->rank) seen |= 1U << from;
    }
    return seen == (1U << perm->rank) - 1;
}

Perm perm_inverse(const Perm *perm) {
    Perm inverse = {.rank = perm->rank};
    for (int axis = 0; axis < perm->rank; axis++) inverse.at[perm->at[axis]] = axis;
    return inverse;
}

Perm perm_then(const Perm *first, const Perm *second) {
    Perm both = {.rank = first->rank};
    for (int axis = 0; axis < both.rank; axis++) both.at[axis] = first->at[second->at[axis]];
    return both;
}

bool perm_is_identity(const Perm *perm) {
    for (int axis = 0; axis < perm->rank; axis++)
        if (perm->at[axis] != axis) return false;
    return true;
}

static bool is_elementwise(const Node *n) { return node_has_flag(n, OP_ELEMENTWISE) && !node_is(n, ONNX_CastLike); }

bool input_is_permuted(const Node *n, int index) {
    if (!is_elementwise(n)) return index == 0 || node_is(n, ONNX_Concat);
    return n->in[index] && type_length(&n->in[index]->type) != 1;
}

static bool others_stay_in_order(const Perm *perm, const AxisList *dropped) {
    int64_t last = -1;
    for (int axis = 0; axis < perm->rank; axis++) {
        bool stays = !axes_have(dropped, axis);
        if (stays && perm->at[axis] < last) return false;
        if (stays) last = perm->at[axis];
    }
    return true;
}

/* Before opset 13 these span every axis from theirs on. Since then, runtimes transpose for any axis but the last. */
static bool softmax_may_move(const Node *n, const Perm *perm, int64_t axis) {
    int last = perm->rank - 1;
    return axis == last ? perm->at[axis] == last : n->opset >= 13;
}

static bool ranks_fit(const Node *n, int rank) {
    for (int i = 0; i < n->in_count; i++) {
        const Type *t = input_is_permuted(n, i) ? &n->in[i]->type : NULL;
        if (t && (!type_has_rank(t) || t->kind != KIND_TENSOR || (t->rank != rank && !is_elementwise(n)))) return false;
    }
    return true;
}

static bool flattens_for_dense_layer(Ctx *cx, const Node *n, const Perm *perm) {
    if (!node_is(n, ONNX_Reshape) && !node_is(n, ONNX_Flatten)) return false;
    const Type *flat = &n->out[0]->type;
    const Node *dense = value_sole_user(n->out[0]);
    if (!(node_is(dense, ONNX_MatMul) || node_is(dense, ONNX_Gemm)) || !node_layout_rule(dense) ||
        attr_int(dense, "transA") || dense->in[0] != n->out[0] || n->out[0]->use_count != 1)
        return false;
    const Value *weights = dense->in[1];
    Dim row = type_span(cx, &n->in[0]->type, 1, perm->rank);
    return weights->type.data && weights->type.rank == 2 && weights->use_count == 1 && perm->at[0] == 0 &&
           flat->rank == 2 && dim_lowest(row) > 0 && dim_is_number(row) && dim_same(row, flat->dims[1]);
}

Permutability node_permutability(Ctx *cx, const Node *n, const Perm *perm) {
    if (!n->op || *n->domain || n->opset < OLDEST_OPSET || !node_is_pure(n) || !ranks_fit(n, perm->rank))
        return PERMUTES_NOT;
    if (node_refers_to_caller(n)) return PERMUTES_NOT;
    if (is_elementwise(n)) return n->out[0]->type.rank == perm->rank ? PERMUTES_THROUGH : PERMUTES_NOT;
    if (flattens_for_dense_layer(cx, n, perm)) return PERMUTES_WEIGHTS;
    const LayoutRule *rule = n->op->layout;
    AxisList axes;
    if (!rule || rule->kind != LAYOUT_AXES || !node_axes(cx, n, &axes)) return PERMUTES_NOT;
    if (rule->likes_last_axis && !softmax_may_move(n, perm, axes.at[0])) return PERMUTES_NOT;
    if (!node_drops_axes(n)) return PERMUTES_THROUGH;
    return others_stay_in_order(perm, &axes) ? PERMUTES_AWAY : PERMUTES_NOT;
}

/* Pad's list holds two entries for each axis: all the beginnings, and then all the ends. */
static Value *moved_list(Builder *b, const Node *n, const Value *list, const int64_t places[], int new_rank) {
    int rank = n->in[0]->type.rank, sets = type_length(&list->type) / rank;
    int64_t *moved = NEW(b->cx, int64_t, sets * new_rank);
    for (int i = 0; i < sets * new_rank; i++) moved[i] = n->op->layout->neutral;
    for (int i = 0; i < sets * rank; i++)
        if (places[i % rank] >= 0) moved[i / rank * new_rank + places[i % rank]] = tensor_int(list->type.data, i);
    return build_ints(b, (Ints){moved, sets * new_rank});
}

Node *build_on_other_axes(Builder *b, const Node *n, const int64_t places[], int new_rank, Values inputs) {
    const LayoutRule *rule = n->op->layout;
    AxisList axes;
    node_axes(b->cx, n, &axes);
    for (int i = 0; i < axes.count; i++) axes.at[i] = places[axes.at[i]];
    Values operands = {0};
    for (int i = 0, count = operand_count(n); i < count; i++) {
        int position = operand_position(n, i);
        PUSH(b->cx, operands,
             position >= 0 && position < inputs.count ? inputs.at[position] : node_operand(b->cx, n, i));
    }
    assert(operands.count > 0);
    AttrList attrs = {0};
    EACH(attr, n->attrs)
        if (!same(attr->name, "axis")) PUSH(b->cx, attrs, *attr);
    if (!rule->axes_operand) {
        PUSH(b->cx, attrs, int_attr("axis", axes.at[0]));
    } else if (rule->per_axis_operand && (rule->axes_operand >= operands.count || !operands.at[rule->axes_operand])) {
        operands.at[rule->per_axis_operand] = moved_list(b, n, operands.at[rule->per_axis_operand], places, new_rank);
    } else {
        DType dtype = node_is(n, ONNX_Slice) ? operands.at[1]->type.dtype : DT_INT64;
        operands.at[rule->axes_operand] = build_cast(b, build_ints(b, (Ints){axes.at, axes.count}), dtype);
    }
    return build_node(b, n->op_type, operands, (Attrs){attrs.at, attrs.count}, n->out_count);
}

Node *build_permuted(Builder *b, const Node *n, const Perm *perm, Values inputs) {
    return is_elementwise(n) ? build_node_like(b, n, inputs) : build_on_other_axes(b, n, perm->at, perm->rank, inputs);
}

/* The weights are unflattened like the data, with the layer's outputs in the place of the batch. */
Value *build_dense_permuted(Builder *b, const Node *flatten, const Perm *perm, Value *x) {
    const Node *dense = value_sole_user(flatten->out[0]);
    bool turned = attr_int(dense, "transB");
    Value *weights = turned ? dense->in[1] : build_transpose(b, dense->in[1], INTS(1, 0));
    int64_t shape[MAX_RANK] = {-1};
    for (int axis = 1; axis < perm->rank; axis++) shape[axis] = flatten->in[0]->type.dims[axis].number;
    Perm back = perm_inverse(perm);
    weights = BUILD(b, ONNX_Flatten,
                    build_transpose(b, build_reshape(b, weights, (Ints){shape, perm->rank}), perm_ints(&back)));
    Values inputs = {COPY(b->cx, dense->in, dense->in_count), dense->in_count};
    inputs.at[1] = turned ? weights : build_transpose(b, weights, INTS(1, 0));
    inputs.at[0] = BUILD(b, ONNX_Flatten, x);
    return build_like(b, dense, inputs);
}
