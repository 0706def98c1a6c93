/* ONNX Runtime's MoE and QMoE: each token passes through the two-layer networks that a router likes best for it. */
#include <math.h>

#include "core/ops/delegate.h"
#include "core/ops/expect.h"

enum { INPUT, ROUTER, FIRST_LAYER, FIRST_ZERO_POINTS = 11 };

/* They are fc1, fc2 and fc3. */
enum { GATE, DOWN, UP, LAYERS };

enum { RELU, GELU, SILU, SWIGLU, IDENTITY };

/* Places among the operands; -1 for those that MoE lacks. */
typedef struct {
    int weights, scales, bias, zero_points;
} Layer;

static Layer layer_of(const Node *n, int layer) {
    if (node_is(n, MS_MoE)) return (Layer){FIRST_LAYER + 2 * layer, -1, FIRST_LAYER + 2 * layer + 1, -1};
    int first = FIRST_LAYER + 3 * layer;
    return (Layer){first, first + 1, first + 2, FIRST_ZERO_POINTS + layer};
}

static int activation_of(Ctx *cx, const Node *n) {
    return attr_choice(cx, n, "activation_type", CHOICES("relu", "gelu", "silu", "swiglu", "identity"));
}

/* How many weights an element holds. */
static int64_t packing_of(const Node *n) { return node_is(n, MS_MoE) ? 1 : 8 / attr_int(n, "expert_weight_bits"); }

static bool form_is_implemented(Ctx *cx, const Node *n, const Type in[]) {
    if (attr_int(n, "use_sparse_mixer")) return fail(cx, E_UNSUPPORTED, "use_sparse_mixer is not implemented");
    if (same(attr_string(n, "activation_type"), "geglu") || same(attr_string(n, "activation_type"), "relu2"))
        return fail(cx, E_UNSUPPORTED, "this activation is not implemented");
    if (node_is(n, MS_MoE)) return true;
    int64_t bits = attr_int(n, "expert_weight_bits");
    if ((bits != 2 && bits != 4 && bits != 8) || !same(attr_string(n, "quant_type"), "int") ||
        attr_int(n, "weights_prepacked") > 0)
        return fail(cx, E_UNSUPPORTED, "only plain integers of 2, 4 and 8 bits are implemented");
    for (int layer = GATE; layer < LAYERS; layer++) {
        Layer at = layer_of(n, layer);
        if (type_present(&in[at.weights]) != type_present(&in[at.scales]) || in[at.zero_points].rank == 2)
            return fail(cx, E_UNSUPPORTED, "a layer needs scales, and may have zero points only by blocks");
    }
    return true;
}

static bool layer_fits(Ctx *cx, const Node *n, const Type in[], int layer, Dim depth, Dim width) {
    Layer at = layer_of(n, layer);
    Dim experts = size_at(&in[ROUTER], 1), packing = dim_of(packing_of(n));
    Dim stored = dim_ceil_div(cx, depth, packing), count = type_count(cx, &in[at.weights]);
    if (dim_equal(size_at(&in[at.weights], 1), width) == NO &&
        dim_equal(count, dim_mul(cx, experts, dim_mul(cx, width, stored))) != NO)
        return fail(cx, E_UNSUPPORTED, "weights in the order of early versions are not implemented");
    if (!expect_shape(cx, &in[at.weights], SHAPE(experts, width, stored), "a layer's weights") ||
        !expect_shape(cx, &in[at.bias], SHAPE(experts, width), "a layer's bias"))
        return false;
    if (at.scales < 0 || !type_present(&in[at.scales]) || !type_has_rank(&in[at.scales])) return true;
    Dim blocks = in[at.scales].rank == 2 ? dim_of(1) : size_at(&in[at.scales], 2);
    if (!expect_shape(cx, &in[at.scales],
                      in[at.scales].rank == 2 ? SHAPE(experts, width) : SHAPE(experts, width, blocks),
                      "a layer's scales") ||
        !expect_at_least(cx, blocks, 1, "the number of blocks"))
        return false;
    if (dim_is_number(depth) && dim_is_number(blocks) &&
        (depth.number % (8 * blocks.number) || depth.number < 16 * blocks.number))
        return fail(cx, E_UNSUPPORTED, "only whole blocks of 16 or more weights, in eights, are implemented");
    return expect_shape(cx, &in[at.zero_points], SHAPE(experts, width, dim_ceil_div(cx, blocks, packing)),
                        "a layer's zero points");
}

static bool experts_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!form_is_implemented(cx, n, in)) return false;
    Dim hidden = size_at(&in[INPUT], -1), k = dim_of(attr_int(n, "k")), tokens = size_at(&in[ROUTER], 0);
    Dim inner = dim_mul(cx, size_at(&in[layer_of(n, DOWN).weights], 2), dim_of(packing_of(n)));
    bool is_fused = activation_of(cx, n) == SWIGLU && !type_present(&in[layer_of(n, UP).weights]);
    out[0] = type_tensor(in[INPUT].dtype, in[INPUT].rank);
    memcpy(out[0].dims, in[INPUT].dims, sizeof out->dims);
    return ok(cx) && expect_least_rank(cx, &in[INPUT], 2, "input") && expect_rank(cx, &in[ROUTER], 2, "router_probs") &&
           expect_at_least(cx, hidden, 1, "the width of input") && expect_at_least(cx, inner, 1, "an expert's width") &&
           expect_size(cx, type_count(cx, &in[INPUT]), dim_mul(cx, tokens, hidden), "the size of input") &&
           expect_at_least(cx, k, 1, "k") &&
           expect_at_least(cx, dim_sub(cx, size_at(&in[ROUTER], 1), k), 0, "the number of experts beyond k") &&
           layer_fits(cx, n, in, DOWN, inner, hidden) && layer_fits(cx, n, in, UP, hidden, inner) &&
           layer_fits(cx, n, in, GATE, hidden, is_fused ? dim_add(cx, inner, inner) : inner);
}

static Dim experts_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Dim each = dim_of(0);
    for (int layer = GATE; layer < LAYERS; layer++) {
        const Type *weights = &in[layer_of(n, layer).weights];
        if (type_present(weights)) each = dim_add(cx, each, dim_mul(cx, size_at(weights, 1), size_at(weights, 2)));
    }
    Dim visits = dim_mul(cx, size_at(&in[ROUTER], 0), dim_of(attr_int(n, "k")));
    return dim_mul(cx, dim_mul(cx, visits, each), dim_of(2 * packing_of(n)));
}

/* One token's share for each expert: a softmax for the `k` best, and -1 for the others. */
static void route(const Node *n, const float *logits, int64_t experts, float *shares) {
    double top = -INFINITY, total = 0;
    for (int64_t e = 0; e < experts; e++) {
        top = fmax(top, logits[e]);
        shares[e] = -1;
    }
    for (int64_t taken = 0, k = attr_int(n, "k"); taken < k; taken++) {
        int64_t best = -1;
        for (int64_t e = 0; e < experts; e++)
            if (shares[e] < 0 && (best < 0 || logits[e] > logits[best])) best = e;
        shares[best] = 0;
    }
    bool among_chosen = attr_int(n, "normalize_routing_weights");
    for (int64_t e = 0; e < experts; e++)
        if (!among_chosen || shares[e] == 0) total += exp(logits[e] - top);
    for (int64_t e = 0; e < experts; e++)
        if (shares[e] == 0) shares[e] = (float)(exp(logits[e] - top) / total);
}

/* Borrowed; absent if the operand is. */
static Tensor part_for(const Tensor in[], int operand, int64_t expert) {
    return operand < 0 ? (Tensor){0} : tensor_entry(&in[operand], expert);
}

static bool apply_layer(Ctx *cx, const Node *n, const Tensor in[], int layer, int64_t expert, const Tensor *x,
                        Tensor *y) {
    Layer at = layer_of(n, layer);
    Tensor weights = part_for(in, at.weights, expert), scales = part_for(in, at.scales, expert),
           bias = part_for(in, at.bias, expert);
    if (at.scales < 0) return DELEGATE(cx, n, "Gemm", ATTRS(int_attr("transB", 1)), y, *x, weights, bias);
    return DELEGATE(cx, n, MICROSOFT ".MatMulNBits",
                    ATTRS(int_attr("K", x->dims[1]), int_attr("N", weights.dims[0]),
                          int_attr("bits", 8 / packing_of(n)),
                          int_attr("block_size", x->dims[1] / (scales.rank == 2 ? scales.dims[1] : 1))),
                    y, *x, weights, scales, part_for(in, at.zero_points, expert), (Tensor){0}, bias);
}

static double activated(int activation, double x) {
    switch (activation) {
    case RELU: return x < 0 ? 0 : x;
    case GELU: return x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
    case SILU: return x / (1 + exp(-x));
    default: return x;
    }
}

/* Without `up`, SwiGLU finds both of its operands in `gate`: by turns, or with `swiglu_fusion` 2 in halves. */
static void activate(Ctx *cx, const Node *n, const Tensor *gate, const Tensor *up, Tensor *y) {
    int activation = activation_of(cx, n);
    const float *gates = gate->data, *ups = up->data;
    double limit = attr_of(n, "swiglu_limit") ? attr_float(n, "swiglu_limit") : INFINITY,
           alpha = attr_float(n, "activation_alpha"), beta = attr_float(n, "activation_beta");
    bool is_fused = activation == SWIGLU && !ups, in_halves = attr_int(n, "swiglu_fusion") == 2;
    for (int64_t i = 0, width = y->dims[1], count = tensor_count(y); i < count; i++) {
        int64_t at = !is_fused ? i : in_halves ? 2 * i - i % width : 2 * i;
        double g = gates[at], linear = is_fused ? gates[at + (in_halves ? width : 1)] : ups ? ups[i] : 1;
        if (activation == SWIGLU) {
            g = g > limit ? limit : g;
            linear = (fabs(linear) > limit ? copysign(limit, linear) : linear) + beta;
        }
        tensor_set_real(y, i, (activation == SWIGLU ? g / (1 + exp(-alpha * g)) : activated(activation, g)) * linear);
    }
}

static bool run_expert(Ctx *cx, const Node *n, const Tensor in[], int64_t expert, Tensor *x) {
    Tensor gate = {0}, up = {0}, inner = {0};
    int64_t width = in[layer_of(n, DOWN).weights].dims[2] * packing_of(n);
    if (apply_layer(cx, n, in, GATE, expert, x, &gate) &&
        (!tensor_present(&in[layer_of(n, UP).weights]) || apply_layer(cx, n, in, UP, expert, x, &up)) &&
        tensor_alloc(cx, &inner, DT_FLOAT, INTS(x->dims[0], width))) {
        activate(cx, n, &gate, &up, &inner);
        apply_layer(cx, n, in, DOWN, expert, &inner, x);
    }
    tensor_release(&gate);
    tensor_release(&up);
    tensor_release(&inner);
    return ok(cx);
}

static bool experts_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t tokens = in[ROUTER].dims[0], experts = in[ROUTER].dims[1], hidden = in[INPUT].dims[in[INPUT].rank - 1];
    int64_t *visitors = TEMP(cx, int64_t, tokens);
    float *shares = TEMP(cx, float, tensor_count(&in[ROUTER])), *y = out->data;
    for (int64_t t = 0; t < tokens && in_time(cx); t++)
        route(n, tensor_at(&in[ROUTER], t * experts), experts, shares + t * experts);
    for (int64_t i = 0; i < tokens * hidden; i++) y[i] = 0;
    for (int64_t e = 0; e < experts && tokens && in_time(cx); e++) {
        int64_t count = 0;
        Tensor rows = {0};
        for (int64_t t = 0; t < tokens; t++)
            if (!(shares[t * experts + e] < 0)) visitors[count++] = t;
        if (!count || !tensor_alloc(cx, &rows, DT_FLOAT, INTS(count, hidden))) continue;
        for (int64_t i = 0; i < count; i++)
            memcpy(tensor_at(&rows, i * hidden), tensor_at(&in[INPUT], visitors[i] * hidden), hidden * sizeof *y);
        if (run_expert(cx, n, in, e, &rows))
            for (int64_t i = 0; i < count * hidden; i++) {
                int64_t t = visitors[i / hidden];
                y[t * hidden + i % hidden] += shares[t * experts + e] * ((const float *)rows.data)[i];
            }
        tensor_release(&rows);
    }
    return ok(cx);
}

#define EXPERT_ATTRS                                                                                             \
    STRING_ATTR("activation_type", "relu"), FLOAT_ATTR("activation_alpha", 1), FLOAT_ATTR("activation_beta", 0), \
        INT_ATTR("k", 1), INT_ATTR("normalize_routing_weights", 0), INT_ATTR("swiglu_fusion", 0),                \
        OPTIONAL_ATTR("swiglu_limit", FLOAT), INT_ATTR("use_sparse_mixer", 0)
#define EXPERTS                                                                                         \
    .domain = MICROSOFT, .types = SINGLE_AND_HALVES, .flags = OP_HALF_AS_FLOAT, .shape = experts_shape, \
    .eval = experts_eval, .flops = experts_flops, .jumps = {.steps = SECOND_OPERAND}, .traits = TRAIT_CONTRACTS

const OpDef experts_ops[] = {
    {.name = "MoE",
     .operands =
         OPERANDS({"input"}, {"router_probs"}, {"fc1_experts_weights", .role = OPERAND_WEIGHT},
                  {"fc1_experts_bias", 0, OPTIONAL}, {"fc2_experts_weights", .role = OPERAND_WEIGHT},
                  {"fc2_experts_bias", 0, OPTIONAL}, {"fc3_experts_weights", 0, OPTIONAL, .role = OPERAND_WEIGHT},
                  {"fc3_experts_bias", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(EXPERT_ATTRS),
     EXPERTS},
    {.name = "QMoE",
     .operands = OPERANDS({"input"}, {"router_probs"}, {"fc1_experts_weights", ONLY(UINT8), .role = OPERAND_WEIGHT},
                          {"fc1_scales", SINGLE_AND_HALVES, OPTIONAL}, {"fc1_experts_bias", 0, OPTIONAL},
                          {"fc2_experts_weights", ONLY(UINT8), .role = OPERAND_WEIGHT},
                          {"fc2_scales", SINGLE_AND_HALVES, OPTIONAL}, {"fc2_experts_bias", 0, OPTIONAL},
                          {"fc3_experts_weights", ONLY(UINT8), OPTIONAL, .role = OPERAND_WEIGHT},
                          {"fc3_scales", SINGLE_AND_HALVES, OPTIONAL}, {"fc3_experts_bias", 0, OPTIONAL},
                          {"fc1_zero_points", ONLY(UINT8), OPTIONAL}, {"fc2_zero_points", ONLY(UINT8), OPTIONAL},
                          {"fc3_zero_points", ONLY(UINT8), OPTIONAL}),
     .attrs = ATTR_DEFS(EXPERT_ATTRS, INT_ATTR("expert_weight_bits", 4), OPTIONAL_ATTR("block_size", INT),
                        STRING_ATTR("quant_type", "int"), INT_ATTR("weights_prepacked", -1)),
     EXPERTS},
    {0},
};
