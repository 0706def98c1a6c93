#include "core/ops/delegate.h"

const Node *delegate_node(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, int inputs) {
    Node *step = TEMP(cx, Node, 1);
    *step = (Node){.name = n->name, .domain = "", .op_type = op_type, .overload = "", .graph = n->graph};
    if (starts_with(op_type, MICROSOFT ".")) {
        step->domain = MICROSOFT;
        step->op_type += strlen(MICROSOFT ".");
    }
    step->opset = newest_opset_of(step->domain);
    step->op = op_find(step->domain, step->op_type, step->opset);
    step->attrs = attrs;
    step->out = n->out;
    step->out_count = 1;
    step->in = TEMP(cx, Value *, inputs);
    step->in_count = inputs;
    Value *given = TEMP(cx, Value, 1);
    given->type = type_tensor(DT_UNDEFINED, RANK_UNKNOWN);
    for (int i = 0; i < inputs; i++) step->in[i] = given;
    return step;
}

Attrs delegate_attrs(Ctx *cx, const Node *n, const char *op_type) {
    Attr *kept = TEMP(cx, Attr, n->attrs.count);
    int count = 0;
    EACH(attr, n->attrs)
        if (op_attr(op_named("", op_type), attr->name, NEWEST_OPSET)) kept[count++] = *attr;
    return (Attrs){kept, count};
}

bool delegate_run(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, const Tensor inputs[], int count,
                  Tensor *result) {
    const Node *step = delegate_node(cx, n, op_type, attrs, count);
    for (int i = 0; i < count; i++)
        if (!tensor_present(&inputs[i])) step->in[i] = NULL;
    Tensor output;
    bool done = op_run(cx, step, inputs, &output);
    tensor_release(result);
    *result = output;
    return done;
}

/* Those that the caller does not give are absent. */
static const Type *all_operands(Ctx *cx, const Node *step, const Type inputs[]) {
    int count = operand_count(step);
    Type *operands = TEMP(cx, Type, count + 1);
    for (int i = 0; i < count; i++) operands[i] = i < step->in_count ? inputs[i] : type_of_tensor(&(Tensor){0});
    return operands;
}

bool delegate_shape(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, const Type inputs[], int count,
                    Type *result) {
    const Node *step = delegate_node(cx, n, op_type, attrs, count);
    const Type *outputs = op_shape(cx, step, all_operands(cx, step, inputs));
    if (outputs) *result = outputs[0];
    return outputs;
}

Dim delegate_flops(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, const Type inputs[], int count,
                   const Type *result) {
    const Node *step = delegate_node(cx, n, op_type, attrs, count);
    return step->op->flops(cx, step, all_operands(cx, step, inputs), result);
}
