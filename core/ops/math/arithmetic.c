/* Integers wrap, so signed ones are added and multiplied as unsigned ones. */
#include "core/ops/expect.h"
#include "core/ops/math/pairwise.h"
#include "core/ops/vec.h"

#define REAL_LOOPS(name, expression)                          \
    VECTOR_PAIR_LOOP(name##_floats, float, float, expression) \
    PAIR_LOOP(name##_doubles, double, double, expression)
#define LOOPS(name, for_reals, for_signed, for_unsigned)         \
    REAL_LOOPS(name, for_reals)                                  \
    PAIR_LOOP(name##_signed, int64_t, int64_t, for_signed)       \
    PAIR_LOOP(name##_unsigned, uint64_t, uint64_t, for_unsigned) \
    static const PairLoops name = {name##_floats, name##_doubles, name##_signed, name##_unsigned}
#define WRAPPING_LOOPS(name, expression)                       \
    REAL_LOOPS(name, expression)                               \
    PAIR_LOOP(name##_integers, uint64_t, uint64_t, expression) \
    static const PairLoops name = {name##_floats, name##_doubles, name##_integers, name##_integers}

static int64_t wrapping_product(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

/* The lowest number over -1 overflows, and the processor would raise a signal. */
static int64_t signed_quotient(int64_t a, int64_t b) { return b == -1 ? wrapping_product(a, b) : a / b; }
static int64_t signed_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

static int64_t signed_modulo(int64_t a, int64_t b) {
    int64_t rest = signed_remainder(a, b);
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double real_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t signed_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = wrapping_product(base, base))
        if (bits & 1) result = wrapping_product(result, base);
    return result;
}

WRAPPING_LOOPS(sum, a + b);
WRAPPING_LOOPS(difference, a - b);
WRAPPING_LOOPS(product, (a) * (b));
LOOPS(quotient, a / b, signed_quotient(a, b), a / b);
LOOPS(truncated_rest, fmod((double)a, (double)b), signed_remainder(a, b), a % b);
LOOPS(floored_rest, real_modulo(a, b), signed_modulo(a, b), a % b);
LOOPS(smaller, (a < b) | isunordered(a, a) ? a : b, a < b ? a : b, a < b ? a : b);
LOOPS(larger, (a > b) | isunordered(a, a) ? a : b, a > b ? a : b, a > b ? a : b);
LOOPS(leaky, a < 0 ? a * b : a, a < 0 ? wrapping_product(a, b) : a, ((void)b, a));

PAIR_LOOP(power_floats, float, float, powf(a, b))
PAIR_LOOP(power_doubles, double, double, pow(a, b))
PAIR_LOOP(power_integers, int64_t, int64_t, signed_power(a, b))
static const PairLoops power = {power_floats, power_doubles, power_integers};

static bool check_divisor(Ctx *cx, const Tensor *divisor) {
    for (int64_t i = 0, count = dtype_is_integer(divisor->dtype) ? tensor_count(divisor) : 0; i < count; i++)
        if (((const int64_t *)divisor->data)[i] == 0) return fail(cx, E_BAD_DATA, "it divides an integer by zero");
    return true;
}

static bool div_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return check_divisor(cx, &in[1]) && pairwise_eval(cx, n, in, out);
}

static bool mod_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    if (!check_divisor(cx, &in[1])) return false;
    pairwise_apply(attr_int(n, "fmod") ? &truncated_rest : &floored_rest, &in[0], &in[1], &out[0]);
    return true;
}

static bool mean_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    pairwise_eval(cx, n, in, out);
    vec_scale(vec_whole(&out[0]), 1.0 / operand_count(n));
    return true;
}

static bool power_in_doubles(Ctx *cx, const Tensor *base, const Tensor *exponent, Tensor *out) {
    Tensor a = {0}, b = {0}, result = {0};
    if (tensor_cast(cx, base, DT_DOUBLE, &a) && tensor_cast(cx, exponent, DT_DOUBLE, &b) &&
        tensor_alloc(cx, &result, DT_DOUBLE, tensor_dims(out))) {
        pairwise_apply(&power, &a, &b, &result);
        tensor_release(out);
        *out = result; /* the caller converts it */
    }
    tensor_release(&a);
    tensor_release(&b);
    return ok(cx);
}

static bool pow_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor exponent = aligned_operand(n, in);
    double only = tensor_count(&exponent) == 1 ? tensor_real(&exponent, 0) : 0;
    if (only == 2 || only == 3) {
        pairwise_apply(&product, &in[0], &in[0], &out[0]);
        if (only == 3) pairwise_apply(&product, &out[0], &in[0], &out[0]);
        return true;
    }
    if (exponent.dtype != in[0].dtype) return power_in_doubles(cx, &in[0], &exponent, &out[0]);
    pairwise_apply(&power, &in[0], &exponent, &out[0]);
    return true;
}

/* The slope broadcasts to the input, and never the other way. */
static bool prelu_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type joint;
    out[0] = in[0];
    return aligned_shape(cx, n, in, &joint) && expect_broadcast_into(cx, &joint, &in[0]);
}

static bool many_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    for (int i = 1; i < n->in_count && n->opset < 8 && type_has_rank(in); i++) {
        bool fits = !type_has_rank(&in[i]) || in[i].rank == in->rank;
        for (int axis = 0; fits && axis < in[i].rank; axis++) fits = dim_equal(in[i].dims[axis], in->dims[axis]) != NO;
        if (!fits)
            return fail(cx, E_UNSUPPORTED, "before opset 8 it does not broadcast, but its inputs are %s and %s",
                        type_text(cx, in), type_text(cx, &in[i]));
    }
    return shape_of_broadcast(cx, n, in, out);
}

#define ARITHMETIC(name, loops, kernel, more_flags, pole, its_traits)                                                 \
    {name,                                                                                                            \
     BEFORE_BROADCASTING,                                                                                             \
     .types = IEEE_FLOATS | WIDE_INTEGERS,                                                                            \
     .shape = aligned_shape,                                                                                          \
     .eval = kernel,                                                                                                  \
     .traits = its_traits,                                                                                            \
     .jumps = {.poles = pole},                                                                                        \
     .detail = &loops},                                                                                               \
    {                                                                                                                 \
        name, .since = 7, .types = IEEE_FLOATS | WIDE_INTEGERS, .more_types = {{13, ONLY(BFLOAT16)}, {14, INTEGERS}}, \
              TWO_OPERANDS, .flags = OP_ELEMENTWISE | OP_ROUNDS_CORRECTLY | WIDENED | more_flags,                     \
              .shape = shape_of_broadcast, .eval = kernel, .traits = its_traits, .jumps = {.poles = pole},            \
              .detail = &loops                                                                                        \
    }
#define OF_MANY(loops, more_flags)                                                                             \
    .operands = OPERANDS({"data", 0, VARIADIC}), .flags = OP_ELEMENTWISE | OP_COMMUTES | WIDENED | more_flags, \
    .shape = many_shape, .detail = &loops
#define ORDERED_TYPES .types = IEEE_FLOATS, .more_types = {{12, INTEGERS}, {13, ONLY(BFLOAT16)}}

const OpDef arithmetic_ops[] = {
    ARITHMETIC("Add", sum, pairwise_eval, OP_COMMUTES, 0, 0),
    ARITHMETIC("Sub", difference, pairwise_eval, 0, 0, 0),
    ARITHMETIC("Mul", product, pairwise_eval, OP_COMMUTES, 0, TRAIT_SCALES_SIZES),
    ARITHMETIC("Div", quotient, div_eval, 0, SECOND_OPERAND, TRAIT_SCALES_SIZES | TRAIT_INFINITE_AT_POLE),
    {"Mod", .since = 10, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 13), TWO_OPERANDS,
     .attrs = ATTR_DEFS(INT_ATTR("fmod", 0)), .flags = OP_ELEMENTWISE | WIDENED, .shape = shape_of_broadcast,
     .eval = mod_eval, .jumps = {.steps = EVERY_OPERAND}},
    {"Pow", BEFORE_BROADCASTING, .types = IEEE_FLOATS, .shape = aligned_shape, .eval = pow_eval,
     .jumps = {.poles = FIRST_OPERAND}},
    {"Pow", .since = 7, .until = 12, .types = IEEE_FLOATS, .operands = OPERANDS({"X"}, {"Y"}),
     .flags = OP_ELEMENTWISE | WIDENED, .shape = shape_of_broadcast, .eval = pow_eval,
     .jumps = {.poles = FIRST_OPERAND}},
    {"Pow", .since = 12, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INDICES, 13), .operands = OPERANDS({"X"}, {"Y", NUMBERS}),
     .flags = OP_ELEMENTWISE | WIDENED, .shape = shape_of_broadcast, .eval = pow_eval,
     .jumps = {.poles = FIRST_OPERAND}},
    {"PRelu", .until = 7, .types = IEEE_FLOATS, .operands = OPERANDS({"X"}, {"slope"}), .flags = WIDENED,
     .shape = prelu_shape, .eval = pairwise_eval, .detail = &leaky, .traits = TRAIT_COMPOSITE},
    {"PRelu", .since = 7, .types = IEEE_FLOATS, .more_types = {{9, WIDE_INTEGERS}, {16, ONLY(BFLOAT16)}},
     .operands = OPERANDS({"X"}, {"slope"}), .flags = OP_ELEMENTWISE | WIDENED, .shape = prelu_shape,
     .eval = pairwise_eval, .detail = &leaky, .traits = TRAIT_COMPOSITE},
    {"Min", ORDERED_TYPES, OF_MANY(smaller, OP_EXACT), .eval = pairwise_eval},
    {"Max", ORDERED_TYPES, OF_MANY(larger, OP_EXACT), .eval = pairwise_eval},
    {"Sum", FLOATS_THEN_BFLOAT16(13), OF_MANY(sum, 0), .eval = pairwise_eval, .traits = TRAIT_COMPOSITE},
    {"Mean", FLOATS_THEN_BFLOAT16(13), OF_MANY(sum, 0), .eval = mean_eval, .traits = TRAIT_COMPOSITE},
    {0},
};
