/* For an operator that is defined by others: runs their shape rules and kernels, in the newest opset's form. One
 * of ONNX Runtime's is named with its domain, except to `delegate_attrs`. */
#pragma once

#include "core/ops/op.h"

/* A node outside any graph, with `inputs` inputs and one output, that stands for a step of `n`; TEMP memory. */
const Node *delegate_node(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, int inputs);
/* The node's attributes that `op_type` has too; TEMP memory. */
Attrs delegate_attrs(Ctx *cx, const Node *n, const char *op_type);

/* Replaces `*result` with the first output. An absent input is an omitted one, and `*result` may be among them. */
bool delegate_run(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, const Tensor inputs[], int count,
                  Tensor *result);
#define DELEGATE(cx, n, op_type, attrs, result, ...)                                                              \
    delegate_run(cx, n, op_type, attrs, (const Tensor[]){__VA_ARGS__}, COUNT_OF(((const Tensor[]){__VA_ARGS__})), \
                 result)

/* The type of the first output. */
bool delegate_shape(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, const Type inputs[], int count,
                    Type *result);
Dim delegate_flops(Ctx *cx, const Node *n, const char *op_type, Attrs attrs, const Type inputs[], int count,
                   const Type *result);
