#include "core/ops/op.h"

bool opcode_is_among(Opcode opcode, const Opcode opcodes[]) {
    for (; *opcodes; opcodes++)
        if (opcode == *opcodes) return true;
    return false;
}

bool node_only_moves(const Node *n) {
    return node_has_trait(n, TRAIT_MOVES) && (!attr_of(n, "reduction") || same(attr_string(n, "reduction"), "none"));
}

OperandRole input_role(const Node *n, int position) {
    if (!n->op) return OPERAND_DATA;
    for (const Operand *operand = op_operands(n->op); operand->name; operand++)
        if (operand->since <= n->opset && (operand->arity == VARIADIC || position-- == 0)) return operand->role;
    return OPERAND_DATA;
}
