/* The kinds of runtime that a result can be made for.
 *
 *     portable      ONNX's own operators; it adds none that ONNX Runtime lacks (runtime_gaps.h)
 *     onnxruntime   also that runtime's fused operators, which onnxruntime.rules makes
 *     primitive     no operator with TRAIT_COMPOSITE; passes/rules/decompositions.rules takes those apart */
#pragma once

#include "core/ops/op.h"

typedef enum { TARGET_PORTABLE, TARGET_ONNXRUNTIME, TARGET_PRIMITIVE } Target;

static inline bool target_lacks(Target target, const char *domain, const char *op_type) {
    const OpDef *op = target == TARGET_PRIMITIVE ? op_named(domain, op_type) : NULL;
    return op && (op->traits & TRAIT_COMPOSITE);
}
