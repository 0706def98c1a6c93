/* Functions of one element. Each is one expression in `x`, and in `alpha` and `beta`, its first two attributes. */
#include "core/base/simd.h"

#include <tgmath.h>

#include "core/base/parallel.h"
#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"

typedef struct {
    double alpha, beta;
} Parameters;

/* For floats, `count` is a multiple of LANES. */
typedef void UnaryLoop(void *out, const void *in, int64_t count, Parameters parameters);

typedef struct {
    UnaryLoop *floats, *doubles;
    uint64_t (*integers)(uint64_t x, bool negative); /* or NULL to take integers through doubles */
} Unary;

#define LOOP(name, Element, block, expression)                                           \
    static void name(void *out, const void *in, int64_t count, Parameters given) {       \
        typedef Element Real;                                                            \
        __attribute__((unused)) Real alpha = (Real)given.alpha, beta = (Real)given.beta; \
        for (int64_t done = 0; done < count; done += block) {                            \
            SIMD for (int i = 0; i < block; i++) {                                       \
                Real x = ((const Real *)in)[done + i];                                   \
                ((Real *)out)[done + i] = expression;                                    \
            }                                                                            \
        }                                                                                \
    }
#define FUNCTION(name, expression, ...)                            \
    VECTORISED LOOP(name##_floats, float, LANES, expression) LOOP( \
        name##_doubles, double, 1, expression) static const Unary name = {name##_floats, name##_doubles, __VA_ARGS__}

/* Each is written so that NaN passes through, and nothing overflows on the way to a finite result. */
#define DECAY(x) _Generic(x, float : exp_nonpositive(-fabsf((float)(x))), default : exp(-fabs(x)))
#define AT_LEAST(bound, x) ((x) < (bound) ? (bound) : (x))
#define AT_MOST(bound, x) ((x) > (bound) ? (bound) : (x))
#define UNIT_CLAMP(x) AT_MOST(1, AT_LEAST(0, x))
#define SIGMOID(x)                           \
    ({                                       \
        Real small = DECAY(x);               \
        ((x) < 0 ? small : 1) / (1 + small); \
    })
#define SOFTPLUS(x) (AT_LEAST(0, x) + log1p(DECAY(x)))
#define ELU(scale) (AT_LEAST(0, x) + alpha * expm1(AT_MOST(0, x) / (scale)))

static uint64_t integer_abs(uint64_t x, bool negative) { return negative ? -x : x; }
static uint64_t integer_neg(uint64_t x, bool negative) { return -x; }
static uint64_t integer_sign(uint64_t x, bool negative) { return negative ? UINT64_MAX : x != 0; }
static uint64_t integer_relu(uint64_t x, bool negative) { return negative ? 0 : x; }
static uint64_t integer_not(uint64_t x, bool negative) { return ~x; }

FUNCTION(absolute, fabs(x), integer_abs);
FUNCTION(negation, -x, integer_neg);
FUNCTION(sign, x > 0 ? 1 : x < 0 ? -1 : x, integer_sign);
FUNCTION(round_down, floor(x));
FUNCTION(round_up, ceil(x));
FUNCTION(round_to_even, rint(x));
FUNCTION(square_root, sqrt(x));
FUNCTION(reciprocal, 1 / x);
FUNCTION(exponential, exp(x));
FUNCTION(logarithm, log(x));
FUNCTION(exponential_less_one, expm1(x));
FUNCTION(logarithm_of_next, log1p(x));
FUNCTION(error_function, erf(x));
FUNCTION(sine, sin(x));
FUNCTION(cosine, cos(x));
FUNCTION(tangent, tan(x));
FUNCTION(arc_sine, asin(x));
FUNCTION(arc_cosine, acos(x));
FUNCTION(arc_tangent, atan(x));
FUNCTION(hyperbolic_sine, sinh(x));
FUNCTION(hyperbolic_cosine, cosh(x));
FUNCTION(hyperbolic_tangent, tanh(x));
FUNCTION(area_sine, asinh(x));
FUNCTION(area_cosine, acosh(x));
FUNCTION(area_tangent, atanh(x));

FUNCTION(relu, AT_LEAST(0, x), integer_relu);
FUNCTION(leaky_relu, x < 0 ? alpha * x : x);
FUNCTION(thresholded_relu, x > alpha ? x : 0);
FUNCTION(elu, ELU(1));
FUNCTION(selu, ELU(1) * beta);
FUNCTION(celu, ELU(alpha));
FUNCTION(sigmoid, SIGMOID(x));
FUNCTION(hard_sigmoid, UNIT_CLAMP(x *alpha + beta));
FUNCTION(hard_swish, UNIT_CLAMP(x *((Real)1 / 6) + 0.5F) * x);
FUNCTION(softplus, SOFTPLUS(x));
FUNCTION(softsign, x / (1 + fabs(x)));
FUNCTION(swish, SIGMOID(alpha *x) * x);
FUNCTION(mish, tanh(SOFTPLUS(x)) * x);
FUNCTION(gelu, x / 2 * (1 + erf(x * (Real)M_SQRT1_2)));
FUNCTION(gelu_by_tanh, x / 2 * (1 + tanh((Real)(M_2_SQRTPI * M_SQRT1_2) * (x + (Real)0.044715 * x * x * x))));
FUNCTION(shrink, (x < -alpha) ? x + beta : (x > alpha) ? x - beta : 0);
FUNCTION(clamp, AT_MOST(beta, AT_LEAST(alpha, x)));

static const Unary complement = {.integers = integer_not};

typedef struct {
    UnaryLoop *loop;
    Parameters parameters;
    const float *in;
    float *out;
} Blocks;

static void map_blocks(const void *job, int64_t begin, int64_t end) {
    const Blocks *blocks = job;
    blocks->loop(blocks->out + begin * LANES, blocks->in + begin * LANES, (end - begin) * LANES, blocks->parameters);
}

/* The last few go through the vector code too, so that a result does not depend on its place. */
static void map_floats(const Blocks *blocks, int64_t count) {
    parallel_for(count / LANES, 4 * LANES, map_blocks, blocks);
    int64_t rest = count % LANES;
    if (rest == 0) return;
    float last[LANES];
    for (int i = 0; i < LANES; i++) last[i] = blocks->in[count - rest + (i < rest ? i : 0)];
    blocks->loop(last, last, LANES, blocks->parameters);
    memcpy(blocks->out + count - rest, last, rest * sizeof *last);
}

static void map_elements(const Unary *function, Parameters parameters, const Tensor *x, Tensor *out) {
    int64_t count = tensor_count(x);
    if (x->dtype == DT_FLOAT) {
        map_floats(&(Blocks){function->floats, parameters, x->data, out->data}, count);
    } else if (x->dtype == DT_DOUBLE) {
        function->doubles(out->data, x->data, count, parameters);
    } else if (function->integers) {
        const int64_t *in = x->data;
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)out->data)[i] = function->integers(in[i], x->dtype == DT_INT64 && in[i] < 0);
    } else {
        for (int64_t i = 0; i < count; i++) {
            double value = tensor_real(x, i);
            function->doubles(&value, &value, 1, parameters);
            tensor_set_real(out, i, value);
        }
    }
}

static bool unary_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const AttrDef *attrs = n->op->attrs;
    Parameters parameters = {attrs ? attr_float(n, attrs[0].attr.name) : 0,
                             attrs && attrs[1].attr.name ? attr_float(n, attrs[1].attr.name) : 0};
    map_elements(n->op->detail, parameters, &in[0], &out[0]);
    return true;
}

static bool gelu_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const char *mode = attr_string(n, "approximate");
    if (!same(mode, "none") && !same(mode, "tanh")) return fail(cx, E_BAD_MODEL, "'approximate' must be none or tanh");
    map_elements(same(mode, "tanh") ? &gelu_by_tanh : &gelu, (Parameters){0}, &in[0], &out[0]);
    return true;
}

static bool clip_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return expect_size(cx, type_count(cx, &in[1]), dim_of(1), "the size of 'min'") &&
           expect_size(cx, type_count(cx, &in[2]), dim_of(1), "the size of 'max'");
}

static bool clip_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    bool has_low = tensor_present(&in[1]), has_high = tensor_present(&in[2]);
    if (dtype_is_float(in[0].dtype)) {
        Parameters bounds = {has_low ? tensor_real(&in[1], 0) : -INFINITY,
                             has_high ? tensor_real(&in[2], 0) : INFINITY};
        map_elements(&clamp, bounds, &in[0], &out[0]);
        return true;
    }
    int64_t flip = in[0].dtype == DT_UINT64 ? INT64_MIN : 0; /* makes unsigned numbers sort as signed ones */
    int64_t low = has_low ? tensor_int(&in[1], 0) ^ flip : INT64_MIN;
    int64_t high = has_high ? tensor_int(&in[2], 0) ^ flip : INT64_MAX;
    for (int64_t i = 0, count = tensor_count(&in[0]); i < count; i++) {
        int64_t x = ((const int64_t *)in[0].data)[i] ^ flip;
        ((int64_t *)out[0].data)[i] = AT_MOST(high, AT_LEAST(low, x)) ^ flip;
    }
    return true;
}

static bool test_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    out[0].dtype = DT_BOOL;
    return true;
}

static bool is_nan_or_inf_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    bool nan = node_is(n, ONNX_IsNaN), positive = attr_int(n, "detect_positive"),
         negative = attr_int(n, "detect_negative");
    uint8_t *result = out[0].data;
    for (int64_t i = 0, count = tensor_count(&in[0]); i < count; i++) {
        double x = in[0].dtype == DT_FLOAT ? ((const float *)in[0].data)[i] : ((const double *)in[0].data)[i];
        result[i] = (nan && isnan(x)) || (positive && x == INFINITY) || (negative && x == -INFINITY);
    }
    return true;
}

static bool not_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const uint8_t *x = in[0].data;
    uint8_t *result = out[0].data;
    for (int64_t i = 0, count = tensor_count(&in[0]); i < count; i++) result[i] = !x[i];
    return true;
}

enum {
    ROUNDS = OP_ELEMENTWISE | WIDENED,
    EXACT = ROUNDS | OP_EXACT,
};

#define APPLIES(function, how) .flags = how, .shape = shape_of_first, .eval = unary_eval, .detail = &function
#define STEPS .jumps = {.steps = FIRST_OPERAND}
#define HAS_POLE .jumps = {.poles = FIRST_OPERAND}
#define ALPHA(value) .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", value))

const OpDef unary_ops[] = {
    {"Abs", TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 13), APPLIES(absolute, EXACT)},
    {"Neg", TYPES_THEN_BFLOAT16(IEEE_FLOATS | SIGNED, 13), APPLIES(negation, EXACT)},
    {"Sign", .since = 9, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 13), APPLIES(sign, EXACT), STEPS,
     .traits = TRAIT_SCALES_SIZES},
    {"Floor", FLOATS_THEN_BFLOAT16(13), APPLIES(round_down, EXACT), STEPS, .traits = TRAIT_SCALES_SIZES},
    {"Ceil", FLOATS_THEN_BFLOAT16(13), APPLIES(round_up, EXACT), STEPS, .traits = TRAIT_SCALES_SIZES},
    {"Round", .since = 11, FLOATS_THEN_BFLOAT16(22), APPLIES(round_to_even, EXACT), STEPS,
     .traits = TRAIT_SCALES_SIZES},
    {"Sqrt", FLOATS_THEN_BFLOAT16(13), APPLIES(square_root, ROUNDS), HAS_POLE},
    {"Reciprocal", FLOATS_THEN_BFLOAT16(13), APPLIES(reciprocal, ROUNDS), HAS_POLE, .traits = TRAIT_INFINITE_AT_POLE},
    {"Exp", FLOATS_THEN_BFLOAT16(13), APPLIES(exponential, ROUNDS | OP_POSITIVE), .traits = TRAIT_UNDERFLOWS},
    {"Log", FLOATS_THEN_BFLOAT16(13), APPLIES(logarithm, ROUNDS), HAS_POLE, .traits = TRAIT_INFINITE_AT_POLE},
    {"Expm1", .since = 29, .types = FLOATS, APPLIES(exponential_less_one, ROUNDS), .traits = TRAIT_COMPOSITE},
    {"Log1p", .since = 29, .types = FLOATS, APPLIES(logarithm_of_next, ROUNDS), HAS_POLE, .traits = TRAIT_COMPOSITE},
    {"Erf", .since = 9, .until = 13, .types = IEEE_FLOATS | INTEGERS, APPLIES(error_function, ROUNDS)},
    {"Erf", .since = 13, .types = FLOATS, APPLIES(error_function, ROUNDS)},
    {"Sin", .since = 7, FLOATS_THEN_BFLOAT16(22), APPLIES(sine, ROUNDS)},
    {"Cos", .since = 7, FLOATS_THEN_BFLOAT16(22), APPLIES(cosine, ROUNDS)},
    {"Tan", .since = 7, FLOATS_THEN_BFLOAT16(22), APPLIES(tangent, ROUNDS), HAS_POLE},
    {"Asin", .since = 7, FLOATS_THEN_BFLOAT16(22), APPLIES(arc_sine, ROUNDS), HAS_POLE},
    {"Acos", .since = 7, FLOATS_THEN_BFLOAT16(22), APPLIES(arc_cosine, ROUNDS), HAS_POLE},
    {"Atan", .since = 7, FLOATS_THEN_BFLOAT16(22), APPLIES(arc_tangent, ROUNDS)},
    {"Sinh", .since = 9, FLOATS_THEN_BFLOAT16(22), APPLIES(hyperbolic_sine, ROUNDS)},
    {"Cosh", .since = 9, FLOATS_THEN_BFLOAT16(22), APPLIES(hyperbolic_cosine, ROUNDS | OP_POSITIVE)},
    {"Tanh", FLOATS_THEN_BFLOAT16(13), APPLIES(hyperbolic_tangent, ROUNDS), .traits = TRAIT_DECOMPOSES_AROUND_ONE},
    {"Asinh", .since = 9, FLOATS_THEN_BFLOAT16(22), APPLIES(area_sine, ROUNDS)},
    {"Acosh", .since = 9, FLOATS_THEN_BFLOAT16(22), APPLIES(area_cosine, ROUNDS), HAS_POLE},
    {"Atanh", .since = 9, FLOATS_THEN_BFLOAT16(22), APPLIES(area_tangent, ROUNDS), HAS_POLE,
     .traits = TRAIT_INFINITE_AT_POLE},

    {"Relu", .types = IEEE_FLOATS, .more_types = {{13, ONLY(BFLOAT16)}, {14, SIGNED}}, APPLIES(relu, EXACT)},
    {"LeakyRelu", FLOATS_THEN_BFLOAT16(16), ALPHA(0.01F), APPLIES(leaky_relu, ROUNDS), .traits = TRAIT_COMPOSITE},
    {"ThresholdedRelu", .since = 10, FLOATS_THEN_BFLOAT16(22), ALPHA(1), APPLIES(thresholded_relu, EXACT), STEPS,
     .traits = TRAIT_COMPOSITE},
    {"Elu", FLOATS_THEN_BFLOAT16(22), ALPHA(1), APPLIES(elu, ROUNDS),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {"Selu", .since = 6, FLOATS_THEN_BFLOAT16(22), APPLIES(selu, ROUNDS),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1.67326319F), FLOAT_ATTR("gamma", 1.05070102F)),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {"Celu", .since = 12, .types = ONLY(FLOAT), .more_types = {{28, FLOATS}}, ALPHA(1), APPLIES(celu, ROUNDS),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {"Sigmoid", FLOATS_THEN_BFLOAT16(13), APPLIES(sigmoid, ROUNDS | OP_POSITIVE),
     .traits = TRAIT_UNDERFLOWS | TRAIT_DECOMPOSES_AROUND_ONE},
    {"HardSigmoid", FLOATS_THEN_BFLOAT16(22), APPLIES(hard_sigmoid, ROUNDS),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 0.2F), FLOAT_ATTR("beta", 0.5F)), .traits = TRAIT_COMPOSITE},
    {"HardSwish", .since = 14, FLOATS_THEN_BFLOAT16(22), APPLIES(hard_swish, ROUNDS), .traits = TRAIT_COMPOSITE},
    {"Softplus", FLOATS_THEN_BFLOAT16(22), APPLIES(softplus, ROUNDS | OP_POSITIVE),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {"Softsign", FLOATS_THEN_BFLOAT16(22), APPLIES(softsign, ROUNDS), .traits = TRAIT_COMPOSITE},
    {"Swish", .since = 24, .types = FLOATS, ALPHA(1), APPLIES(swish, ROUNDS), .traits = TRAIT_COMPOSITE},
    {"Mish", .since = 18, FLOATS_THEN_BFLOAT16(22), APPLIES(mish, ROUNDS),
     .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {"Gelu", .since = 20, .types = FLOATS, .attrs = ATTR_DEFS(STRING_ATTR("approximate", "none")), .flags = ROUNDS,
     .shape = shape_of_first, .eval = gelu_eval, .traits = TRAIT_COMPOSITE | TRAIT_DECOMPOSES_AROUND_ONE},
    {"Shrink", .since = 9, .types = IEEE_FLOATS | INTEGERS, APPLIES(shrink, ROUNDS), STEPS,
     .attrs = ATTR_DEFS(FLOAT_ATTR("lambd", 0.5F), FLOAT_ATTR("bias", 0)), .traits = TRAIT_COMPOSITE},
    {"Clip", .types = IEEE_FLOATS, .more_types = {{12, INTEGERS}, {13, ONLY(BFLOAT16)}},
     .operands = OPERANDS({"input"}, {"min", 0, OPTIONAL, 11, "min"}, {"max", 0, OPTIONAL, 11, "max"}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("min", FLOAT, .until = 11), OPTIONAL_ATTR("max", FLOAT, .until = 11)),
     .flags = EXACT, .shape = clip_shape, .eval = clip_eval},

    {"IsNaN", .since = 9, .types = IEEE_FLOATS, .more_types = {{13, ONLY(BFLOAT16)}, {20, FLOAT8S}}, .flags = EXACT,
     .shape = test_shape, .eval = is_nan_or_inf_eval, .traits = TRAIT_TESTS_FINITENESS},
    {"IsInf", .since = 10, .types = ONLY(FLOAT) | ONLY(DOUBLE), .more_types = {{20, FLOATS | FLOAT8S}},
     .attrs = ATTR_DEFS(INT_ATTR("detect_negative", 1), INT_ATTR("detect_positive", 1)), .flags = EXACT,
     .shape = test_shape, .eval = is_nan_or_inf_eval, .traits = TRAIT_TESTS_FINITENESS},
    {"Not", .types = ONLY(BOOL), .flags = EXACT, .shape = shape_of_first, .eval = not_eval},
    {"BitwiseNot", .since = 18, .types = INTEGERS, APPLIES(complement, EXACT)},
    {0},
};
