/* Converts one node to another opset's form. Whatever takes more than one node is for passes/rules/opsets.rules. */
#pragma once

#include "core/ops/op.h"

/* Reads the node in the form of `n->opset`, and rewrites it in place in that of its graph's opset, which has changed.
 * Fails, with the reason, if that opset cannot express it. */
bool node_respell(Ctx *cx, Node *n);
/* Whether the meaning of the operator, or of its defaults, changes between the two opsets. */
bool meaning_changes(Opcode opcode, int from, int to);
