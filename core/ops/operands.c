#include "core/ops/op.h"
#include "core/types/convert.h"

int operand_count(const Node *n) {
    int count = 0, inputs = 0;
    for (const Operand *operand = op_operands(n->op); operand->name; operand++) {
        if (operand->arity == VARIADIC && n->in_count > inputs) return count + n->in_count - inputs;
        count++;
        inputs += n->opset >= operand->since;
    }
    return count;
}

const Operand *operand_def(const OpDef *op, int operand) {
    const Operand *def = op_operands(op);
    for (int i = 0; i < operand && def->name && def->arity != VARIADIC; i++) def++;
    return def;
}

int operand_position(const Node *n, int operand) {
    const Operand *own = operand_def(n->op, operand);
    if (!own->name || n->opset < own->since) return -1;
    int position = operand;
    for (const Operand *earlier = op_operands(n->op); earlier != own; earlier++) position -= n->opset < earlier->since;
    return position;
}

Tensor attr_as_tensor(const Attr *attr) {
    switch (attr ? attr->kind : ATTR_OTHER) {
    case ATTR_TENSOR: return *attr->tensor;
    case ATTR_STRING: return (Tensor){KIND_TENSOR, DT_STRING, 0, .data = (void *)&attr->s};
    case ATTR_STRINGS: return (Tensor){KIND_TENSOR, DT_STRING, 1, {attr->strings.count}, (void *)attr->strings.at};
    case ATTR_INT: return (Tensor){KIND_TENSOR, DT_INT64, 0, .data = (void *)&attr->i};
    case ATTR_FLOAT: return (Tensor){KIND_TENSOR, DT_FLOAT, 0, .data = (void *)&attr->f};
    case ATTR_INTS: return (Tensor){KIND_TENSOR, DT_INT64, 1, {attr->ints.count}, (void *)attr->ints.at};
    case ATTR_FLOATS: return (Tensor){KIND_TENSOR, DT_FLOAT, 1, {attr->floats.count}, (void *)attr->floats.at};
    default: return (Tensor){0};
    }
}

const Tensor *operand_from_attr(Ctx *cx, const Node *n, int operand, DType first) {
    const Operand *def = operand_def(n->op, operand);
    const Attr *attr = def->was && n->opset < def->since ? attr_of(n, def->was) : NULL;
    if (!attr) return NULL;
    Tensor given = attr_as_tensor(attr), *t = TEMP(cx, Tensor, 1);
    *t = given;
    if (!def->types && dtype_converts(first)) t->dtype = first;
    t->data = TEMP(cx, char, tensor_bytes(t));
    convert(t->data, t->dtype, given.data, given.dtype, tensor_count(t));
    return t;
}

static DType first_dtype(const Node *n) { return node_input(n, 0) ? n->in[0]->type.dtype : DT_UNDEFINED; }

Value *node_operand(Ctx *cx, const Node *n, int operand) {
    int position = n->op ? operand_position(n, operand) : operand;
    if (position >= 0) return node_input(n, position);
    Arena mark = temp_mark(cx);
    const Tensor *t = operand_from_attr(cx, n, operand, first_dtype(n));
    if (t) t = tensor_small(cx, t->dtype, tensor_dims(t), t->data, t->dtype);
    temp_release(cx, mark);
    return t ? constant_new(cx, n->graph->model, t) : NULL;
}

Type *operand_types(Ctx *cx, const Node *n) {
    int count = operand_count(n);
    Type *types = TEMP(cx, Type, count + 1);
    for (int i = 0; i < count; i++) {
        int position = operand_position(n, i);
        const Value *v = position >= 0 ? node_input(n, position) : NULL;
        const Tensor *t = position >= 0 ? NULL : operand_from_attr(cx, n, i, first_dtype(n));
        types[i] = v ? v->type : type_of_tensor(t ? t : &(Tensor){0});
    }
    return types;
}
