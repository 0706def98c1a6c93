#include "core/infer/build.h"

#include <stdlib.h>

#include "core/base/parallel.h"
#include "core/infer/infer.h"
#include "core/types/convert.h"

static int by_value(const void *a, const void *b) {
    int64_t one = *(const int64_t *)a, other = *(const int64_t *)b;
    return (one > other) - (one < other);
}

/* Attributes that moved to the inputs, and the reverse, are the only difference between the forms. */
static bool operand_to_attr(Ctx *cx, const Node *n, const Operand *def, const Value *v, AttrList *attrs) {
    const AttrDef *attr = def->was ? op_attr(n->op, def->was, n->opset) : NULL;
    const Tensor *t = v->type.data;
    if (!attr) return fail(cx, E_UNSUPPORTED, "opset %d gives it no input '%s'", n->opset, def->name);
    bool single = attr->attr.kind == ATTR_INT || attr->attr.kind == ATTR_FLOAT;
    if (!t || !dtype_in(t->dtype, NUMBERS) || t->rank > 1 || (single && tensor_count(t) != 1))
        return fail(cx, E_UNSUPPORTED, "before opset %d its '%s' must be a constant", def->since, def->name);
    bool whole = attr->attr.kind == ATTR_INT || attr->attr.kind == ATTR_INTS;
    const void *elements = tensor_small(cx, whole ? DT_INT64 : DT_FLOAT, tensor_dims(t), t->data, t->dtype)->data;
    int count = (int)tensor_count(t);
    if (NODE_IS_ANY(n, ONNX_Squeeze, ONNX_Unsqueeze)) { /* ONNX's inference for the early opsets needs them in order */
        int64_t *axes = COPY(cx, (const int64_t *)elements, count);
        if (count) qsort(axes, count, sizeof *axes, by_value);
        elements = axes;
    }
    if (whole)
        PUSH(cx, *attrs,
             single ? int_attr(def->was, *(int64_t *)elements) : ints_attr(def->was, (Ints){elements, count}));
    else
        PUSH(cx, *attrs,
             single ? float_attr(def->was, *(float *)elements) : floats_attr(def->was, (Floats){elements, count}));
    return true;
}

/* An attribute that came in a later opset has, as its default, the only behaviour that there was before. */
static bool is_implied_by_opset(const Node *n, const Attr *attr) {
    if (op_attr(n->op, attr->name, n->opset)) return false;
    const AttrDef *later = op_attr(n->op, attr->name, NEWEST_OPSET);
    return later && later->presence == HAS_DEFAULT && attr_equal(attr, &later->attr);
}

static bool gives_operand(const Node *n, Values operands, const char *attr_name) {
    for (int i = 0; i < operands.count; i++) {
        const Operand *def = operand_def(n->op, i);
        if (operands.at[i] && def->was && same(def->was, attr_name)) return true;
    }
    return false;
}

static bool write_own_form(Ctx *cx, Node *n, Values operands, Attrs given) {
    AttrList attrs = {0};
    Values inputs = {0};
    EACH(attr, given)
        if (!is_implied_by_opset(n, attr) && !gives_operand(n, operands, attr->name)) PUSH(cx, attrs, *attr);
    for (int i = 0; i < operands.count; i++) {
        const Operand *def = operand_def(n->op, i);
        if (n->opset >= def->since)
            PUSH(cx, inputs, operands.at[i]);
        else if (operands.at[i] && !operand_to_attr(cx, n, def, operands.at[i], &attrs))
            return false;
    }
    while (inputs.count && !inputs.at[inputs.count - 1]) inputs.count--;
    node_set_inputs(cx, n, inputs);
    node_set_attrs(cx, n, (Attrs){attrs.at, attrs.count});
    return true;
}

static bool fits_its_opset(Ctx *cx, const Node *n) {
    Arena mark = temp_mark(cx);
    bool fits = node_fits_schema(cx, n) && operands_fit_schema(cx, n, operand_types(cx, n), n->opset);
    temp_release(cx, mark);
    return fits;
}

bool node_write_own_form(Ctx *cx, Node *n, Values operands, Attrs attrs) {
    return write_own_form(cx, n, operands, attrs) && fits_its_opset(cx, n);
}

static Node *finish(Builder *b, Node *n) {
    if (!ok(b->cx) || (n->op && !fits_its_opset(b->cx, n))) error_prefix(&b->cx->error, "%s", n->op_type);
    if (ok(b->cx) && infer_node(b->cx, n)) {
        PUSH(b->cx, b->made, n);
        return n;
    }
    graph_erase(n);
    return NULL;
}

static Node *build_in_domain(Builder *b, const char *domain, const char *op_type, Values operands, Attrs attrs,
                             int outputs) {
    Ctx *cx = b->cx;
    if (!ok(cx)) return NULL;
    if (*domain && !opset_version(*graph_opsets(b->graph), domain)) opset_set(cx, graph_opsets(b->graph), domain, 1);
    Node *n = graph_add_node(cx, b->graph, b->before, domain, op_type, 0, outputs);
    if (n->op && !node_has_flag(n, OP_NONSTANDARD)) {
        write_own_form(cx, n, operands, attrs);
    } else if (*domain) {
        node_set_inputs(cx, n, operands);
        node_set_attrs(cx, n, attrs);
    } else {
        fail(cx, E_UNSUPPORTED, "opset %d has no such operator", n->opset);
    }
    return finish(b, n);
}

Node *build_opcode(Builder *b, Opcode opcode, Values operands, Attrs attrs, int outputs) {
    return build_in_domain(b, opcode_domain(opcode), opcode_name(opcode), operands, attrs, outputs);
}

Node *build_named(Builder *b, const char *op_type, Values operands, Attrs attrs, int outputs) {
    const char *dot = strrchr(op_type, '.');
    const char *domain = dot ? str_copy(b->cx, (Str){op_type, dot - op_type}) : "";
    return build_in_domain(b, domain, dot ? dot + 1 : op_type, operands, attrs, outputs);
}

Node *build_node_like(Builder *b, const Node *n, Values inputs) {
    if (!ok(b->cx)) return NULL;
    Node *like = graph_add_node(b->cx, b->graph, b->before, n->domain, n->op_type, 0, n->out_count);
    like->overload = n->overload;
    like->op = n->op;
    like->function = n->function;
    for (int i = 0; i < n->out_count; i++)
        if (!node_has_output(n, i)) like->out[i]->name = "";
    node_set_inputs(b->cx, like, inputs);
    if (node_has_subgraphs(n))
        fail(b->cx, E_UNSUPPORTED, "a node with subgraphs cannot be copied here");
    else
        node_set_attrs(b->cx, like, n->attrs);
    return finish(b, like);
}

Value *build_like(Builder *b, const Node *n, Values inputs) {
    const Node *like = build_node_like(b, n, inputs);
    return like ? like->out[0] : NULL;
}

bool node_inputs_are_constant(const Node *n) {
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && !n->in[i]->type.data) return false;
    return true;
}

bool node_evaluate_on(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]) {
    /* Threads may share out a sum differently, which changes its last bit. */
    bool sums = !node_has_flag(n, OP_ELEMENTWISE | OP_EXACT);
    int threads = parallel_set_threads(sums ? 1 : parallel_threads());
    bool done = op_run(cx, n, inputs, outputs);
    parallel_set_threads(threads);
    return done;
}

bool node_evaluate(Ctx *cx, const Node *n, Tensor outputs[]) {
    Arena mark = temp_mark(cx);
    Tensor *inputs = TEMP(cx, Tensor, n->in_count);
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]) inputs[i] = *n->in[i]->type.data;
    bool done = node_evaluate_on(cx, n, inputs, outputs);
    temp_release(cx, mark);
    return done;
}

/* Our Range gives start + i * delta. ONNX Runtime adds the step again and again, and ten times 0.1 is then above 1. */
static bool range_drifts(const Node *n) {
    enum { LONGEST = 1 << 24 };
    DType dtype = n->in[0]->type.dtype;
    if (!dtype_is_float(dtype)) return false;
    double numbers[3];
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (!n->in[i]->type.data || !tensor_is_uniform(n->in[i]->type.data, &numbers[i])) return true;
    double start = numbers[0], delta = numbers[2], count = (numbers[1] - start) / delta, sum = start;
    if (!(count <= LONGEST)) return true;
    for (int i = 1; i < count; i++) {
        sum = round_to(dtype, sum + delta);
        if (sum != round_to(dtype, start + i * delta)) return true;
    }
    return false;
}

bool node_may_be_folded(const Node *n) { return node_is_pure(n) && !(node_is(n, ONNX_Range) && range_drifts(n)); }

static Value *fold_last_node(Builder *b) {
    Node *n = b->made.at[--b->made.count];
    Tensor result;
    Value *constant = node_evaluate(b->cx, n, &result) ? build_constant(b, &result) : NULL;
    tensor_release(&result);
    graph_erase(n);
    return constant;
}

Value *build_result(Builder *b, Node *n) {
    if (!n) return NULL;
    bool foldable = n->op && !node_has_flag(n, OP_CONTROL) && node_may_be_folded(n) && node_inputs_are_constant(n) &&
                    n->out[0]->type.kind == KIND_TENSOR && !n->out[0]->type.optional;
    return b->folds && foldable ? fold_last_node(b) : n->out[0];
}

void build_undo(Builder *b) {
    while (b->made.count) graph_erase(b->made.at[--b->made.count]);
}

Value *build_constant(Builder *b, const Tensor *t) {
    if (!ok(b->cx)) return NULL;
    Tensor kept = tensor_share(t);
    bool lasts = buffer_make_lasting(b->cx, &kept.buffer, &kept.data);
    Value *constant = lasts ? graph_add_weight(b->cx, b->graph, NULL, &kept) : NULL;
    tensor_release(&kept);
    return constant;
}

static Value *small_constant(Builder *b, const Tensor *t) {
    return ok(b->cx) ? constant_new(b->cx, b->graph->model, t) : NULL;
}

Value *build_ints(Builder *b, Ints ints) { return small_constant(b, tensor_of_ints(b->cx, ints)); }

Value *build_int(Builder *b, int64_t value) {
    return small_constant(b, tensor_small(b->cx, DT_INT64, NO_INTS, &value, DT_INT64));
}

Value *build_scalar(Builder *b, DType dtype, double value) {
    if (!dtype_converts(dtype)) fail(b->cx, E_UNSUPPORTED, "a number cannot be of type %s", dtype_name(dtype));
    return ok(b->cx) ? small_constant(b, tensor_of_scalar(b->cx, dtype, value)) : NULL;
}

Value *build_cast(Builder *b, Value *x, DType dtype) {
    return x && x->type.dtype == dtype ? x : build(b, ONNX_Cast, VALUES(x), ATTRS(int_attr("to", dtype)));
}

Value *build_transpose(Builder *b, Value *x, Ints perm) {
    for (int axis = 0; axis < perm.count; axis++)
        if (perm.at[axis] != axis) return build(b, ONNX_Transpose, VALUES(x), ATTRS(ints_attr("perm", perm)));
    return x;
}

Value *build_reshape(Builder *b, Value *x, Ints shape) { return BUILD(b, ONNX_Reshape, x, build_ints(b, shape)); }

Value *build_concat(Builder *b, Values parts, int axis) {
    return parts.count == 1 ? parts.at[0] : build(b, ONNX_Concat, parts, ATTRS(int_attr("axis", axis)));
}
