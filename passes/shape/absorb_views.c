/* A view goes if the nodes before it can work in its shape, back to other views and constants:
 *
 *     [b, s, 64] -> Reshape [b*s, 64] -> Relu -> Reshape [b, s, 64]        becomes        [b, s, 64] -> Relu */
#include <assert.h>

#include "passes/shape/order.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { DEEPEST_REACH = 6, MOST_INPUTS = 3, LARGEST_COPIED_CONSTANT = 4096 };

static bool is_unit(const Type *t, int axis) { return dim_is(t->dims[axis], 1); }

static bool keeps_last_axis(const Type *from, const Type *to) {
    return from->rank > 0 && to->rank > 0 && dim_same(from->dims[from->rank - 1], to->dims[to->rank - 1]);
}

static Type some_axes(const Type *t, int begin, int end) {
    Type part = type_tensor(t->dtype, end - begin);
    memcpy(part.dims, t->dims + begin, part.rank * sizeof *part.dims);
    return part;
}

/* The axes of `to` that hold what the axes of `from` between `*begin` and `*end` do. From [2, 12, 5] to [2, 3, 4, 5],
 * axis 1 becomes axes 1 and 2. */
static bool corresponding_axes(Ctx *cx, const Type *from, const Type *to, int *begin, int *end) {
    Dim before = type_span(cx, from, 0, *begin), after = type_span(cx, from, *end, from->rank);
    for (*begin = 0; *begin <= to->rank && !dim_same(type_span(cx, to, 0, *begin), before);) ++*begin;
    for (*end = to->rank; *end >= *begin && !dim_same(type_span(cx, to, *end, to->rank), after);) --*end;
    return *begin <= *end;
}

/* The shape in which an operand broadcasts to `to` as it does now to `result`. */
static bool operand_shape(Ctx *cx, const Type *operand, const Type *result, const Type *to, Type *wanted) {
    int shift = result->rank - operand->rank, begin = shift, end = result->rank;
    if (!type_has_rank(operand) || shift < 0) return false;
    while (begin < end && is_unit(operand, begin - shift)) begin++;
    while (begin < end && is_unit(operand, end - 1 - shift)) end--;
    for (int axis = begin; axis < end; axis++)
        if (!dim_same(operand->dims[axis - shift], result->dims[axis])) return false;
    if (begin == end)
        begin = end = to->rank;
    else if (!corresponding_axes(cx, result, to, &begin, &end))
        return false;
    *wanted = *to;
    for (int axis = 0; axis < to->rank; axis++)
        if (axis < begin || axis >= end) wanted->dims[axis] = dim_of(1);
    if (dim_same(type_count(cx, operand), type_count(cx, result)) && (operand->rank == result->rank || begin < end))
        return true;
    /* Leading axes of size 1 say nothing, so an operand that lacks some may do as it is. */
    if (operand->rank <= to->rank && operand->rank >= to->rank - begin)
        *wanted = some_axes(wanted, to->rank - operand->rank, to->rank);
    return true;
}

static bool multiplies_by_matrix(const Node *n) {
    if (!node_input(n, 0) || !node_input(n, 1)) return false;
    if (node_is(n, ONNX_MatMul)) return n->in[1]->type.rank == 2 && n->in[0]->type.rank >= 2;
    const Value *bias = node_input(n, 2);
    return node_is(n, ONNX_Gemm) && n->opset >= OLDEST_OPSET && !attr_int(n, "transA") && attr_float(n, "alpha") == 1 &&
           n->in[0]->type.rank == 2 && (!attr_int(n, "transB") || (n->in[1]->type.data && n->in[1]->use_count == 1)) &&
           (!bias || (attr_float(n, "beta") == 1 && (bias->type.rank == 0 || bias->type.rank == 1)));
}

static bool works_on_last_axis(const Node *n) {
    int64_t axis = attr_int(n, "axis");
    if (node_is(n, ONNX_LayerNormalization) || node_is(n, ONNX_RMSNormalization))
        for (int i = 1; i < n->in_count; i++)
            if (n->in[i] && n->in[i]->type.rank != 1) return false;
    return (NODE_IS_ANY(n, ONNX_Softmax, ONNX_LogSoftmax, ONNX_LayerNormalization, ONNX_RMSNormalization)) &&
           (axis == -1 || axis == n->out[0]->type.rank - 1);
}

static bool gather_shapes(Ctx *cx, const Node *n, const Type *to, Type wanted[]) {
    assert(n->in[0]);
    const Type *data = &n->in[0]->type;
    int axis = node_axis_in(n, data), end = to->rank - (data->rank - axis - 1);
    if (axis < 0 || end < axis) return false;
    for (int own = 0; own < data->rank; own++)
        if (own != axis && !dim_same(data->dims[own], to->dims[own < axis ? own : own - data->rank + to->rank]))
            return false;
    wanted[1] = some_axes(to, axis, end);
    return dim_same(type_count(cx, &wanted[1]), type_count(cx, &n->in[1]->type));
}

/* A product of two stacks of matrices is elementwise over the axes that count them. */
static bool stack_shapes(Ctx *cx, const Node *n, const Type *to, Type wanted[]) {
    const Type *result = &n->out[0]->type;
    if (result->rank < 3 || to->rank < 3) return false;
    Type matrix = some_axes(result, result->rank - 2, result->rank), new_matrix = some_axes(to, to->rank - 2, to->rank);
    Type stack = some_axes(result, 0, result->rank - 2), new_stack = some_axes(to, 0, to->rank - 2);
    if (!type_same_shape(&matrix, &new_matrix) ||
        !dim_same(type_count(cx, &stack), type_count(cx, &new_stack))) /* the matrices may be empty */
        return false;
    for (int i = 0; i < 2; i++) {
        const Type *operand = &n->in[i]->type;
        if (operand->rank < 2) return false;
        Type own = some_axes(operand, 0, operand->rank - 2);
        if (!operand_shape(cx, &own, &stack, &new_stack, &wanted[i])) return false;
        for (int axis = own.rank; axis < operand->rank; axis++) wanted[i].dims[wanted[i].rank++] = operand->dims[axis];
    }
    return true;
}

/* The shapes that the inputs of `n` need for its result to have the shape of `to`. */
static bool input_shapes(Ctx *cx, const Node *n, const Type *to, Type wanted[MOST_INPUTS]) {
    const Type *result = &n->out[0]->type;
    if (!n->op || *n->domain || n->in_count > MOST_INPUTS || n->out_count != 1 || !type_has_rank(result)) return false;
    for (int i = 0; i < n->in_count; i++) wanted[i] = n->in[i] ? n->in[i]->type : (Type){0};
    if (node_is(n, ONNX_Gather)) return gather_shapes(cx, n, to, wanted);
    if (node_is(n, ONNX_MatMul) && !multiplies_by_matrix(n)) return stack_shapes(cx, n, to, wanted);
    if (multiplies_by_matrix(n) || works_on_last_axis(n)) {
        const Type *first = &n->in[0]->type;
        if (!keeps_last_axis(result, to) || first->rank < 1 || dim_lowest(to->dims[to->rank - 1]) < 1) return false;
        wanted[0] = *to;
        wanted[0].dims[to->rank - 1] = first->dims[first->rank - 1];
        return to->rank > (node_is(n, ONNX_Gemm) ? 2 : 1);
    }
    if (!node_has_flag(n, OP_ELEMENTWISE) || n->opset < OLDEST_OPSET || node_is(n, ONNX_CastLike)) return false;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && !operand_shape(cx, &n->in[i]->type, result, to, &wanted[i])) return false;
    return true;
}

static bool needs_no_change(const Value *v, const Type *wanted) {
    return !v || type_same_shape(&v->type, wanted) || (!type_has_rank(wanted) && !type_has_rank(&v->type));
}

/* Whether `v` can be had in another shape without one more node. */
static bool takes_shape(Ctx *cx, const Value *v, const Type *to, int depth) {
    if (v->type.data) return v->use_count == 1 || type_length(&v->type) <= LARGEST_COPIED_CONSTANT;
    if (keeps_element_order(cx, v->producer)) return true;
    Type wanted[MOST_INPUTS];
    const Node *n = v->producer;
    if (!n || depth == DEEPEST_REACH || !value_sole_user(v) || !input_shapes(cx, n, to, wanted)) return false;
    for (int i = 0; i < n->in_count; i++)
        if (!needs_no_change(n->in[i], &wanted[i]) && !takes_shape(cx, n->in[i], &wanted[i], depth + 1)) return false;
    return true;
}

static Value *gemm_as_matmul(Builder *b, const Node *gemm, Value *x) {
    Value *weights = attr_int(gemm, "transB") ? build_transpose(b, gemm->in[1], INTS(1, 0)) : gemm->in[1];
    Value *product = BUILD(b, ONNX_MatMul, x, weights);
    return product && node_input(gemm, 2) ? BUILD(b, ONNX_Add, product, gemm->in[2]) : product;
}

static Value *in_shape(Rewrite *rw, Value *v, const Type *to, Dim nonzero) {
    Ctx *cx = rw->b.cx;
    const Node *n = v->producer;
    if (v->type.data) return build_view(rw, v, to, nonzero);
    if (keeps_element_order(cx, n)) return build_view(rw, n->in[0], to, view_nonzero(cx, n, nonzero));
    Type wanted[MOST_INPUTS];
    Value *inputs[MOST_INPUTS] = {0};
    if (!input_shapes(cx, n, to, wanted)) return NULL;
    for (int i = 0; i < n->in_count; i++) {
        inputs[i] = needs_no_change(n->in[i], &wanted[i]) ? n->in[i] : in_shape(rw, n->in[i], &wanted[i], nonzero);
        if (n->in[i] && !inputs[i]) return NULL;
    }
    if (node_is(n, ONNX_Gemm)) return gemm_as_matmul(&rw->b, n, inputs[0]);
    Values operands = {inputs, n->in_count};
    if (works_on_last_axis(n) && attr_int(n, "axis") != -1) {
        Attr *attrs = NEW(cx, Attr, n->attrs.count + 1);
        int count = 0;
        EACH(attr, n->attrs)
            if (!same(attr->name, "axis")) attrs[count++] = *attr;
        attrs[count++] = int_attr("axis", to->rank - 1);
        return build(&rw->b, n->op_type, operands, (Attrs){attrs, count});
    }
    return build_like(&rw->b, n, operands);
}

bool absorb_views(PassRun *run, Graph *g) {
    Ctx *cx = run->cx;
    EACH_NODE(n, g) {
        if (!ok(cx) || !keeps_element_order(cx, n)) continue;
        Value *x = n->in[0];
        const Type *to = &n->out[0]->type;
        if (x->type.data || !type_has_rank(to) || keeps_element_order(cx, x->producer) || !takes_shape(cx, x, to, 0))
            continue;
        Rewrite rw = rewrite_at(run, run->pass, n);
        Value *successor = in_shape(&rw, x, to, view_nonzero(cx, n, dim_of(1)));
        replace_if_it_saves(&rw, n->out[0], successor && type_same_shape(&successor->type, to) ? successor : NULL, 1);
    }
    return ok(cx);
}
