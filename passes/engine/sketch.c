#include "passes/engine/sketch.h"

#include "core/ops/op.h"

/* An operand that the node's opset gives as an attribute is left to the matcher. */
static bool operand_fits(const Sketch *sketch, const Node *n, int operand) {
    if (!sketch) return true;
    int position = n->op ? operand_position(n, operand) : operand;
    return position < 0 || sketch_fits(sketch, node_input(n, position));
}

static bool operands_fit(const Sketch *const parts[], const Node *n) {
    bool fit = (operand_fits(parts[0], n, 0) && operand_fits(parts[1], n, 1)) ||
               (node_has_flag(n, OP_COMMUTES) && operand_fits(parts[0], n, 1) && operand_fits(parts[1], n, 0));
    for (int i = 2; fit && i < SKETCHED_OPERANDS; i++) fit = operand_fits(parts[i], n, i);
    return fit;
}

bool sketch_fits(const Sketch *sketch, const Value *v) {
    if (!sketch) return true;
    const Tensor *data = v && v->type.data && v->type.data->kind == KIND_TENSOR ? v->type.data : NULL;
    const Node *maker = v ? v->producer : NULL;
    double number;
    switch (sketch->kind) {
    case SKETCH_ABSENT: return !v;
    case SKETCH_CONSTANT: return data;
    case SKETCH_NUMBER: return data && tensor_is_uniform(data, &number) && number == sketch->number;
    case SKETCH_OPERATOR: return maker && same(maker->op_type, sketch->op_type) && operands_fit(sketch->parts, maker);
    default: return sketch_fits(sketch->parts[0], v) || sketch_fits(sketch->parts[1], v);
    }
}
