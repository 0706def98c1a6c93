#include "passes/convert/convert.h"

/* Those of ONNX's domain, and ONNX Runtime's fusions of them. docs/targets.md lists them. */
static const char *composites[] = {
    "ReduceL1",
    "ReduceL2",
    "ReduceLogSum",
    "ReduceLogSumExp",
    "ReduceSumSquare",
    "Sum",
    "Mean",
    "BatchNormalization",
    "GroupNormalization",
    "InstanceNormalization",
    "LayerNormalization",
    "LpNormalization",
    "MeanVarianceNormalization",
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    "Celu",
    "Elu",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mish",
    "PRelu",
    "Selu",
    "Shrink",
    "Softplus",
    "Softsign",
    "Swish",
    "ThresholdedRelu",
    "Softmax",
    "LogSoftmax",
    "Gemm",
    "Einsum",
    "Attention",
    "RotaryEmbedding",
    "CastLike",
};
static const char *fusions[] = {
    "Gelu",        "BiasGelu", "FastGelu", "QuickGelu", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization",
    "FusedMatMul",
};

bool operator_is_composite(const char *domain, const char *op_type) {
    if (!*domain) return names_have((Names){composites, COUNT_OF(composites)}, op_type);
    return same(domain, "com.microsoft") && names_have((Names){fusions, COUNT_OF(fusions)}, op_type);
}

bool opset_lacks(int opset, const char *domain, const char *op_type) {
    const OpDef *newest = *domain ? NULL : op_named("", op_type), *then = op_find("", op_type, opset);
    return newest && !(newest->flags & OP_NONSTANDARD) && (!then || then->flags & OP_NONSTANDARD);
}

bool restricts_operators(const Policy *policy) {
    return policy->forbid.count || policy->allow.count || policy->target == TARGET_PRIMITIVE || policy->opset ||
           policy->gather_limit;
}
