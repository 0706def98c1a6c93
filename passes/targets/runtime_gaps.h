/* What ONNX Runtime's CPU provider cannot run although ONNX allows it. Most results go there, so a simplification
 * makes no such node unless it replaces one, and a conversion that has to make one says so. */
#pragma once

#include "core/graph/graph.h"

/* The element type by which that runtime picks the node's kernel. */
DType node_kernel_type(const Node *n);
/* Whether the node would not run if it had this type, in a model of this opset. */
bool runtime_lacks(const Node *n, DType dtype, int opset);
bool any_runtime_gap(Nodes nodes);
/* NULL if every node has a kernel. */
const Node *first_runtime_gap(Ctx *cx, const Model *model);
void note_runtime_gap(Ctx *cx, const Model *model);
