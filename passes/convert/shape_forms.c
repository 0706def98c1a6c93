/* Lowers the forms that lie in a node's shapes: broadcasts, scalars, and Gathers of too many indices. */
#include "passes/convert/convert.h"
#include "passes/rewrite/forms.h"

static Values copy_of_inputs(Ctx *cx, const Node *n) { return (Values){COPY(cx, n->in, n->in_count), n->in_count}; }

/* Even of a constant it makes a node, so that `fold_limit` decides. */
static Value *expanded(Builder *b, Value *x, Value *shape) {
    Node *expand = build_node(b, ONNX_Expand, VALUES(x, shape), NO_ATTRS, 1);
    return expand ? expand->out[0] : NULL;
}

/* If no operand has the result's shape, the first grows to it. */
static Value *result_shape(Builder *b, const Node *n, Values operands) {
    const Type *result = &n->out[0]->type;
    if (type_is_static(result)) {
        int64_t sizes[MAX_RANK];
        return build_ints(b, type_sizes(result, sizes));
    }
    EACH(operand, operands)
        if (type_same_shape(&(*operand)->type, result)) return BUILD(b, ONNX_Shape, *operand);
    for (int i = 1; i < operands.count; i++)
        operands.at[0] = expanded(b, operands.at[0], BUILD(b, ONNX_Shape, operands.at[i]));
    return BUILD(b, ONNX_Shape, operands.at[0]);
}

static void expand_operands(PassRun *run, Node *n) {
    Rewrite rw = rewrite_at(run, run->pass, n);
    Values operands = copy_of_inputs(run->cx, n);
    Value *shape = result_shape(&rw.b, n, operands);
    for (int i = 0; i < operands.count; i++)
        if (operands.at[i] == n->in[i] && !type_same_shape(&n->in[i]->type, &n->out[0]->type))
            operands.at[i] = expanded(&rw.b, n->in[i], shape);
    Value *result = build_like(&rw.b, n, operands);
    rewrite_replace(&rw, n->out[0], result && !broadcasts_operands(result->producer) ? result : NULL);
    rewrite_commit(&rw);
}

bool expand_broadcasts(PassRun *run, Graph *g) {
    if (!opcode_is_allowed(run, ONNX_Expand)) return true;
    EACH_NODE(n, g)
        if (form_is_forbidden(run, n->op_type, FORM_BROADCAST) && broadcasts_operands(n) && in_time(run->cx))
            expand_operands(run, n);
    return ok(run->cx);
}

/* A lifted node's readers get their scalar through a Reshape, which is dead once they are all lifted too. */
static bool is_bridge(const Node *n) {
    return node_is(n, ONNX_Reshape) && is_scalar(n->out[0]) && n->in[0]->type.rank == 1;
}

static Value *lifted(Builder *b, Value *v) {
    if (!is_scalar(v)) return v;
    return is_bridge(v->producer) ? v->producer->in[0] : build_reshape(b, v, INTS(1));
}

/* `v` has one element. */
static Value *at_rank(Builder *b, Value *v, int rank) {
    int64_t ones[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) ones[axis] = 1;
    return !v || v->type.rank == rank ? v : build_reshape(b, v, (Ints){ones, rank});
}

static Value *lifted_reduction(Builder *b, const Node *n, Values inputs) {
    Values operands = {0};
    AttrList attrs = {0};
    for (int i = 0; i < operand_count(n); i++) PUSH(b->cx, operands, i ? node_operand(b->cx, n, i) : inputs.at[0]);
    EACH(attr, n->attrs)
        if (!same(attr->name, "keepdims")) PUSH(b->cx, attrs, *attr);
    return at_rank(b, build(b, n->op_type, operands, (Attrs){attrs.at, attrs.count}), 1);
}

static Value *lifted_gather(Builder *b, const Node *n) {
    Value *rows = build_like(b, n, VALUES(n->in[0], lifted(b, n->in[1])));
    int64_t axis = attr_int(n, "axis");
    if (axis < 0 && type_has_rank(&n->in[0]->type)) axis += n->in[0]->type.rank; /* as Squeeze needs before opset 11 */
    return is_scalar(n->out[0]) ? rows : BUILD(b, ONNX_Squeeze, rows, build_ints(b, INTS(axis)));
}

/* What the node gives, with rank 1 in the place of 0; NULL if it needs a scalar. */
static Value *lifted_result(Builder *b, const Node *n) {
    Values inputs = copy_of_inputs(b->cx, n);
    int rank = n->out[0]->type.rank, count = elementwise_inputs(n);
    for (int i = 0; i < (count ? count : 1); i++) inputs.at[i] = lifted(b, inputs.at[i]);
    if (count || (node_is(n, ONNX_Expand) && rank > 0)) return build_like(b, n, inputs);
    if (node_has_flag(n, OP_VIEW) || node_is(n, ONNX_Transpose) || node_is(n, ONNX_Expand))
        return rank == 0 || (rank > 0 && is_scalar(n->in[0])) ? at_rank(b, inputs.at[0], rank ? rank : 1) : NULL;
    if (op_attr(n->op, "keepdims", n->opset)) return lifted_reduction(b, n, inputs);
    if (node_is(n, ONNX_Gather)) return lifted_gather(b, n);
    if (node_is(n, ONNX_Size)) return BUILD(b, ONNX_ReduceProd, BUILD(b, ONNX_Shape, inputs.at[0]));
    if (node_is(n, ONNX_MatMul))
        return BUILD(b, ONNX_MatMul, BUILD(b, ONNX_Unsqueeze, n->in[0], build_ints(b, INTS(0))), n->in[1]);
    return NULL;
}

static void lift_node(PassRun *run, Node *n) {
    Rewrite rw = rewrite_at(run, run->pass, n);
    Value *result = lifted_result(&rw.b, n);
    EACH(made, rw.b.made)
        if (handles_scalars(*made)) result = NULL;
    if (result && is_scalar(n->out[0])) result = build_reshape(&rw.b, result, NO_INTS);
    rewrite_replace(&rw, n->out[0], result);
    rewrite_commit(&rw);
}

bool lift_scalars(PassRun *run, Graph *g) {
    if (!form_is_forbidden(run, opcode_name(ONNX_Reshape), FORM_SCALARS)) return true;
    EACH_NODE(n, g) {
        bool is_simple =
            n->op && !*n->domain && n->in_count && n->out_count == 1 && n->out[0]->type.kind == KIND_TENSOR;
        if (is_simple && handles_scalars(n) && !is_bridge(n) && in_time(run->cx)) lift_node(run, n);
    }
    return ok(run->cx);
}

/* Cuts the indices along `axis`, and along later ones while a single row is still too much. Those before have size 1.
 */
static Value *gathered_in_parts(Builder *b, const Node *n, Value *indices, int axis, int64_t limit) {
    if (!indices || !ok(b->cx)) return NULL;
    int64_t count = type_count(b->cx, &indices->type).number;
    if (count <= limit) return build_like(b, n, VALUES(n->in[0], indices));
    int64_t size = indices->type.dims[axis].number, per_row = count / size,
            rows = per_row < limit ? limit / per_row : 1;
    Values parts = {0};
    for (int64_t first = 0; first < size; first += rows) {
        Value *some = size == 1 ? indices
                                : BUILD(b, ONNX_Slice, indices, build_ints(b, INTS(first)),
                                        build_ints(b, INTS(first + rows)), build_ints(b, INTS(axis)));
        PUSH(b->cx, parts, gathered_in_parts(b, n, some, axis + 1, limit));
    }
    int64_t own_axis = attr_int(n, "axis");
    return build_concat(b, parts, (int)(own_axis < 0 ? own_axis + n->in[0]->type.rank : own_axis) + axis);
}

bool split_gathers(PassRun *run, Graph *g) {
    int64_t limit = run->policy->gather_limit;
    if (run->forms != FORMS_MUST_GO) return true;
    EACH_NODE(n, g) {
        if (!gathers_too_many(run, n) || !type_has_rank(&n->in[0]->type) || !type_is_static(&n->in[1]->type)) continue;
        Dim count = type_count(run->cx, &n->in[1]->type);
        if (!dim_is_number(count) || (count.number - 1) / limit >= MAX_GATHER_PARTS || !in_time(run->cx)) continue;
        Rewrite rw = rewrite_at(run, run->pass, n);
        rewrite_replace(&rw, n->out[0], gathered_in_parts(&rw.b, n, n->in[1], 0, limit));
        rewrite_commit(&rw);
    }
    return ok(run->cx);
}
