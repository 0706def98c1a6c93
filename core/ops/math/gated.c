/* Gated linear units: an activation of one operand, times the other. */
#include "core/ops/delegate.h"
#include "core/ops/expect.h"

static bool gated_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[type_has_rank(&in[0]) ? 0 : 1];
    return !type_has_rank(&in[0]) || expect_shape(cx, &in[1], (Shape){in[0].dims, in[0].rank}, "B");
}

static bool gated_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return DELEGATE(cx, n, n->op->detail, n->attrs, out, in[0]) && DELEGATE(cx, n, "Mul", NO_ATTRS, out, *out, in[1]);
}

#define GATED_BY(activation)                                                                              \
    .types = FLOATS, .operands = OPERANDS({"A"}, {"B"}), .flags = OP_HALF_AS_FLOAT, .shape = gated_shape, \
    .eval = gated_eval, .detail = activation

const OpDef gated_ops[] = {
    {"SwiGLU", .since = 28, .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1)), GATED_BY("Swish"), .traits = TRAIT_COMPOSITE},
    {"GeGLU", .since = 29, .attrs = ATTR_DEFS(STRING_ATTR("approximate", "none")), GATED_BY("Gelu"),
     .traits = TRAIT_COMPOSITE},
    {0},
};
