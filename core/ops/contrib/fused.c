/* ONNX Runtime's fusions of a product, a bias and an activation, run as the steps that they stand for. */
#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/math/matmul.h"
#include "core/ops/nn/conv.h"
#include "core/ops/vec.h"

static Tensor scalar_view(const float *value) { return (Tensor){KIND_TENSOR, DT_FLOAT, .data = (void *)value}; }

static bool biased_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return !type_present(&in[1]) || (expect_least_rank(cx, &in[0], 1, "the input") &&
                                     expect_shape(cx, &in[1], SHAPE(size_at(&in[0], -1)), "the bias"));
}

static bool gelu_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    out[0] = tensor_share(&in[0]);
    if (tensor_present(&in[1]) && !DELEGATE(cx, n, "Add", NO_ATTRS, &out[0], out[0], in[1])) return false;
    return DELEGATE(cx, n, "Gelu", ATTRS(string_attr("approximate", n->op->detail)), &out[0], out[0]);
}

static bool quick_gelu_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return DELEGATE(cx, n, "Swish", ATTRS(float_attr("alpha", attr_float(n, "alpha"))), &out[0], in[0]);
}

static Floats activation_parameters(Ctx *cx, const Node *n) {
    if (same(n->op->detail, "Conv")) return attr_floats(n, "activation_params");
    static const char *const names[] = {"activation_alpha", "activation_beta"};
    float *given = TEMP(cx, float, COUNT_OF(names));
    int count = 0;
    for (; count < COUNT_OF(names) && attr_of(n, names[count]); count++) given[count] = attr_float(n, names[count]);
    return (Floats){given, count};
}

static bool activation_fits(Ctx *cx, const Node *n) {
    if (!attr_of(n, "activation")) return true;
    attr_choice(cx, n, "activation",
                CHOICES("Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip", "Elu", "Softplus", "Softsign",
                        "ThresholdedRelu"));
    if (attr_of(n, "activation_gamma") || (attr_of(n, "activation_beta") && !attr_of(n, "activation_alpha")))
        return fail(cx, E_UNSUPPORTED, "these parameters of an activation are not implemented");
    if (same(attr_string(n, "activation"), "Clip") && activation_parameters(cx, n).count != 2)
        return fail(cx, E_BAD_MODEL, "its Clip needs two bounds");
    return ok(cx);
}

static bool activate(Ctx *cx, const Node *n, Tensor *t) {
    if (!attr_of(n, "activation")) return true;
    const char *name = attr_string(n, "activation");
    Floats given = activation_parameters(cx, n);
    if (!same(name, "Clip")) {
        Attr attrs[2] = {0};
        int count = given.count < 2 ? given.count : 2;
        for (int i = 0; i < count; i++) attrs[i] = float_attr(i ? "beta" : "alpha", given.at[i]);
        return DELEGATE(cx, n, name, ((Attrs){attrs, count}), t, *t);
    }
    Tensor low = {0}, high = {0};
    bool done = DELEGATE(cx, n, "CastLike", NO_ATTRS, &low, scalar_view(&given.at[0]), *t) &&
                DELEGATE(cx, n, "CastLike", NO_ATTRS, &high, scalar_view(&given.at[1]), *t) &&
                DELEGATE(cx, n, "Clip", NO_ATTRS, t, *t, low, high);
    tensor_release(&low);
    tensor_release(&high);
    return done;
}

enum { PRODUCT_OPERANDS = 3, RESIDUAL = 3 }; /* FusedGemm has no residual, which reads as absent */

static bool activated_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const char *product = n->op->detail;
    if (!activation_fits(cx, n) ||
        !delegate_shape(cx, n, product, delegate_attrs(cx, n, product), in, PRODUCT_OPERANDS, &out[0]))
        return false;
    return !type_present(&in[RESIDUAL]) || !type_has_rank(&out[0]) ||
           expect_shape(cx, &in[RESIDUAL], (Shape){out[0].dims, out[0].rank}, "Z");
}

static Dim activated_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return delegate_flops(cx, n, n->op->detail, delegate_attrs(cx, n, n->op->detail), in, PRODUCT_OPERANDS, out);
}

static bool activated_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const char *product = n->op->detail;
    return delegate_run(cx, n, product, delegate_attrs(cx, n, product), in, PRODUCT_OPERANDS, &out[0]) &&
           (!tensor_present(&in[RESIDUAL]) || DELEGATE(cx, n, "Add", NO_ATTRS, &out[0], out[0], in[RESIDUAL])) &&
           activate(cx, n, &out[0]);
}

/* How FusedMatMul permutes a factor: its first axis may move to be the last but one, and then the last two may swap. */
static Attr factor_order(Ctx *cx, const Node *n, int factor, int rank) {
    int64_t *perm = TEMP(cx, int64_t, rank);
    bool rotates = attr_int(n, factor ? "transBatchB" : "transBatchA") != 0;
    for (int axis = 0; axis < rank; axis++) perm[axis] = rotates && axis < rank - 1 ? (axis + 1) % (rank - 1) : axis;
    if (rank >= 2 && attr_int(n, factor ? "transB" : "transA")) {
        perm[rank - 1] = perm[rank - 2];
        perm[rank - 2] = rank - 1;
    }
    return ints_attr("perm", (Ints){perm, rank});
}

static Type factor_type(Ctx *cx, const Node *n, const Type in[], int factor) {
    Type t = in[factor];
    Ints perm = type_has_rank(&t) ? factor_order(cx, n, factor, t.rank).ints : NO_INTS;
    for (int axis = 0; axis < perm.count; axis++) t.dims[axis] = in[factor].dims[perm.at[axis]];
    return t;
}

static bool fused_matmul_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type a = factor_type(cx, n, in, 0), b = factor_type(cx, n, in, 1);
    return matmul_result_shape(cx, &a, &b, &out[0]);
}

static Dim fused_matmul_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Type a = factor_type(cx, n, in, 0);
    return matmul_flop_count(cx, &a, &out[0]);
}

static bool fused_matmul_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor a = {0}, b = {0};
    if (DELEGATE(cx, n, "Transpose", ATTRS(factor_order(cx, n, 0, in[0].rank)), &a, in[0]) &&
        DELEGATE(cx, n, "Transpose", ATTRS(factor_order(cx, n, 1, in[1].rank)), &b, in[1])) {
        matmul(&a, &b, &out[0]);
        vec_scale(vec_whole(&out[0]), attr_float(n, "alpha"));
    }
    tensor_release(&a);
    tensor_release(&b);
    return ok(cx);
}

#define GELU(approximation)                                                                                \
    .domain = MICROSOFT, .types = FLOATS, .flags = OP_ALLOCATES | OP_HALF_AS_FLOAT, .shape = biased_shape, \
    .eval = gelu_eval, .detail = approximation
#define ACTIVATED(product)                                                                              \
    .domain = MICROSOFT, .types = IEEE_FLOATS, .flags = OP_ALLOCATES | OP_HALF_AS_FLOAT | OP_UNALIGNED, \
    .shape = activated_shape, .eval = activated_eval, .flops = activated_flops, .detail = product

const OpDef fused_ops[] = {
    {.name = "Gelu", GELU("none"), .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {.name = "BiasGelu",
     .operands = OPERANDS({"A"}, {"B"}),
     GELU("none"),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {.name = "FastGelu",
     .operands = OPERANDS({"X"}, {"bias", 0, OPTIONAL}),
     GELU("tanh"),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {.name = "QuickGelu",
     .domain = MICROSOFT,
     .types = FLOATS,
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1.702F)),
     .flags = OP_ALLOCATES | OP_ELEMENTWISE,
     .shape = shape_of_first,
     .eval = quick_gelu_eval,
     .traits = TRAIT_COMPOSITE},
    {.name = "FusedConv",
     .operands = OPERANDS({"X"}, {"W", .role = OPERAND_WEIGHT}, {"B", 0, OPTIONAL}, {"Z", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(CONV_ATTRS, OPTIONAL_ATTR("activation", STRING), OPTIONAL_ATTR("activation_params", FLOATS)),
     ACTIVATED("Conv"),
     LAYOUT_RULE(CONVOLVES, .roles = "xwcy", .kernel = "OI"),
     .traits = TRAIT_CONTRACTS},
    {.name = "FusedGemm",
     .operands = OPERANDS({"A"}, {"B", .role = OPERAND_WEIGHT}, {"C", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1), FLOAT_ATTR("beta", 1), INT_ATTR("transA", 0), INT_ATTR("transB", 0),
                        OPTIONAL_ATTR("activation", STRING), OPTIONAL_ATTR("activation_alpha", FLOAT),
                        OPTIONAL_ATTR("activation_beta", FLOAT), OPTIONAL_ATTR("activation_gamma", FLOAT)),
     ACTIVATED("Gemm"),
     .traits = TRAIT_CONTRACTS},
    {.name = "FusedMatMul",
     .domain = MICROSOFT,
     .types = FLOATS,
     .operands = OPERANDS({"A"}, {"B", .role = OPERAND_WEIGHT}),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1), INT_ATTR("transA", 0), INT_ATTR("transB", 0),
                        INT_ATTR("transBatchA", 0), INT_ATTR("transBatchB", 0)),
     .flags = OP_HALF_AS_FLOAT | OP_UNALIGNED,
     .shape = fused_matmul_shape,
     .eval = fused_matmul_eval,
     .flops = fused_matmul_flops,
     .traits = TRAIT_CONTRACTS | TRAIT_COMPOSITE},
    {0},
};
