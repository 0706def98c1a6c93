#include "passes/engine/sketch.h"

/* An operand that the node's opset gives as an attribute is left to the matcher. */
static bool operand_fits(SketchId id, const Node *n, int operand) {
    if (id == ANY_SKETCH) return true;
    int position = n->op ? operand_position(n, operand) : operand;
    return position < 0 || sketch_fits(id, node_input(n, position));
}

static bool operands_fit(const SketchId parts[], const Node *n) {
    bool fit = (operand_fits(parts[0], n, 0) && operand_fits(parts[1], n, 1)) ||
               (node_has_flag(n, OP_COMMUTES) && operand_fits(parts[0], n, 1) && operand_fits(parts[1], n, 0));
    for (int i = 2; fit && i < SKETCHED_OPERANDS; i++) fit = operand_fits(parts[i], n, i);
    return fit;
}

/* A rule may also match an operator in an opset that lacks it. */
static bool is_called(const Node *n, Opcode opcode) {
    return n->op ? n->op->opcode == opcode : same(n->op_type, opcode_name(opcode));
}

bool sketch_fits(SketchId id, const Value *v) {
    if (id == ANY_SKETCH) return true;
    const Sketch *sketch = &sketches[id];
    const Tensor *data = v && v->type.data && v->type.data->kind == KIND_TENSOR ? v->type.data : NULL;
    const Node *maker = v ? v->producer : NULL;
    double number;
    switch (sketch->kind) {
    case SKETCH_ABSENT: return !v;
    case SKETCH_CONSTANT: return data;
    case SKETCH_NUMBER: return data && tensor_is_uniform(data, &number) && number == sketch->number;
    case SKETCH_OPERATOR: return maker && is_called(maker, sketch->opcode) && operands_fit(sketch->parts, maker);
    default: return sketch_fits(sketch->parts[0], v) || sketch_fits(sketch->parts[1], v);
    }
}
