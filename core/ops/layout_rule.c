#include "core/ops/op.h"

const LayoutRule *node_layout_rule(const Node *n) {
    static const LayoutRule follows_any = {LAYOUT_ANY};
    if (!n->op || n->opset < (*n->domain ? 1 : OLDEST_OPSET) || node_has_flag(n, OP_RANDOM)) return NULL;
    if (node_refers_to_caller(n)) return NULL;
    return n->op->layout ? n->op->layout : node_has_flag(n, OP_ELEMENTWISE) ? &follows_any : NULL;
}

static bool read_axes(const Node *n, const LayoutRule *rule, const Type in[], AxisList *axes) {
    if (rule->kind == LAYOUT_QUANTISES) {
        *axes = (AxisList){{attr_int(n, "axis")}, type_length(&in[1]) != 1};
        return !attr_int(n, "block_size") && (axes->count == 0 || in[1].rank == 1);
    }
    if (!rule->axes_operand) {
        *axes = (AxisList){{attr_int(n, "axis")}, 1};
        return !node_is(n, ONNX_Gather) || in[1].rank == 0 || in[1].rank == 1;
    }
    const Type *given = rule->axes_operand < operand_count(n) ? &in[rule->axes_operand] : &(Type){0};
    if (type_present(given)) {
        axes->count = given->data ? type_length(given) : -1;
        for (int i = 0; i < axes->count && i < MAX_RANK; i++) axes->at[i] = tensor_int(given->data, i);
        return axes->count > 0 && axes->count <= MAX_RANK;
    }
    axes->count = node_is(n, ONNX_Slice) ? type_length(&in[1]) : in[0].rank;
    for (int i = 0; i < axes->count && i < MAX_RANK; i++) axes->at[i] = i;
    return axes->count >= 0 && axes->count <= in[0].rank && !node_is(n, ONNX_Squeeze) &&
           !attr_int(n, "noop_with_empty_axes");
}

bool node_axes(Ctx *cx, const Node *n, AxisList *axes) {
    const LayoutRule *rule = n->op->layout;
    Arena mark = temp_mark(cx);
    const Type *in = operand_types(cx, n);
    int rank = in[0].rank;
    bool known = read_axes(n, rule, in, axes) && (!rule->per_axis_operand || in[rule->per_axis_operand].data);
    temp_release(cx, mark);
    for (int i = 0; known && i < axes->count; i++) {
        known = axes->at[i] >= -rank && axes->at[i] < rank;
        if (known && axes->at[i] < 0) axes->at[i] += rank;
    }
    return known;
}

bool node_drops_axes(const Node *n) {
    return node_is(n, ONNX_Gather) ? n->in[1]->type.rank == 0 : n->op->layout->drops_axes && !attr_int(n, "keepdims");
}
