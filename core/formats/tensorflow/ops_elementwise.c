#include <math.h>

#include "core/formats/import/layers.h"
#include "core/formats/tensorflow/ops.h"

static Value *first(const SourceOp *op) { return op->in.at[0]; }
static Value *second(const SourceOp *op) { return op->in.at[1]; }
static Value *number(SourceOp *op, double value) { return scalar_like(op, first(op), value); }
static bool on_floats(const SourceOp *op) { return dtype_is_float(first(op)->type.dtype); }

static void rsqrt(SourceOp *op) { give(op, BUILD(op->b, "Reciprocal", BUILD(op->b, "Sqrt", first(op)))); }
static void square(SourceOp *op) { give(op, BUILD(op->b, "Mul", first(op), first(op))); }
static void log_of_one_more(SourceOp *op) {
    give(op, BUILD(op->b, "Log", BUILD(op->b, "Add", first(op), number(op, 1))));
}
static void exp_less_one(SourceOp *op) { give(op, BUILD(op->b, "Sub", BUILD(op->b, "Exp", first(op)), number(op, 1))); }
static void erf_complement(SourceOp *op) {
    give(op, BUILD(op->b, "Sub", number(op, 1), BUILD(op->b, "Erf", first(op))));
}
static void relu6(SourceOp *op) { give(op, BUILD(op->b, "Clip", first(op), number(op, 0), number(op, 6))); }
static void not_equal(SourceOp *op) { give(op, BUILD(op->b, "Not", BUILD(op->b, "Equal", first(op), second(op)))); }

static void leaky_relu(SourceOp *op) {
    give(op, build(op->b, "LeakyRelu", op->in, ATTRS(float_attr("alpha", take_float(op, "alpha", 0.2F)))));
}

static void cast(SourceOp *op) {
    if (tf_attr(node_of(op), "Truncate")->b) unsupported(op, "Truncate = true");
    give(op, build_cast(op->b, first(op), take_dtype(op, "DstT", DT_UNDEFINED)));
}

static void squared_difference(SourceOp *op) {
    Value *difference = BUILD(op->b, "Sub", first(op), second(op));
    give(op, BUILD(op->b, "Mul", difference, difference));
}

static Value *remainder_of(SourceOp *op, bool like_c) {
    return build(op->b, "Mod", op->in, ATTRS(int_attr("fmod", like_c)));
}

static void truncating_mod(SourceOp *op) { give(op, remainder_of(op, true)); }

static void floor_mod(SourceOp *op) {
    Builder *b = op->b;
    Value *rest = remainder_of(op, on_floats(op));
    if (on_floats(op)) {
        Value *wrong_side = BUILD(b, "Less", BUILD(b, "Mul", rest, BUILD(b, "Sign", second(op))), number(op, 0));
        rest = BUILD(b, "Where", wrong_side, BUILD(b, "Add", rest, second(op)), rest);
    }
    give(op, rest);
}

static void floor_div(SourceOp *op) {
    Builder *b = op->b;
    if (on_floats(op))
        give(op, BUILD(b, "Floor", BUILD(b, "Div", first(op), second(op))));
    else
        give(op, BUILD(b, "Div", BUILD(b, "Sub", first(op), remainder_of(op, false)), second(op)));
}

static void truncating_div(SourceOp *op) {
    if (on_floats(op)) unsupported(op, "a float operand");
    translate_same(op);
}

static void zero_where_zero(SourceOp *op, Value *tested, Value *otherwise) {
    give(op, BUILD(op->b, "Where", BUILD(op->b, "Equal", tested, number(op, 0)), number(op, 0), otherwise));
}

static void div_no_nan(SourceOp *op) { zero_where_zero(op, second(op), BUILD(op->b, "Div", first(op), second(op))); }
static void mul_no_nan(SourceOp *op) { zero_where_zero(op, second(op), BUILD(op->b, "Mul", first(op), second(op))); }
static void x_div_y(SourceOp *op) { zero_where_zero(op, first(op), BUILD(op->b, "Div", first(op), second(op))); }

static void x_log_y(SourceOp *op) {
    zero_where_zero(op, first(op), BUILD(op->b, "Mul", first(op), BUILD(op->b, "Log", second(op))));
}

/* True for -0 too, whose reciprocal is -infinity. */
static Value *has_minus_sign(SourceOp *op, Value *x) {
    return BUILD(op->b, "Less", BUILD(op->b, "Add", x, BUILD(op->b, "Reciprocal", x)), number(op, 0));
}

/* The angle in the first quadrant, mirrored by the signs. Two zeros and two infinities have no quotient. */
static void arc_tangent_of_pair(SourceOp *op) {
    Builder *b = op->b;
    Value *rise = BUILD(b, "Abs", first(op)), *run = BUILD(b, "Abs", second(op));
    Value *slope = BUILD(b, "Where", BUILD(b, "Equal", rise, run), BUILD(b, "Sign", rise), BUILD(b, "Div", rise, run));
    Value *angle = BUILD(b, "Atan", slope);
    angle = BUILD(b, "Where", has_minus_sign(op, second(op)), BUILD(b, "Sub", number(op, M_PI), angle), angle);
    give(op, BUILD(b, "Where", has_minus_sign(op, first(op)), BUILD(b, "Neg", angle), angle));
}

/* Sum takes only floats. */
static void add_n(SourceOp *op) {
    Value *sum = first(op);
    for (int i = 1; i < op->in.count; i++) sum = BUILD(op->b, "Add", sum, op->in.at[i]);
    give(op, sum);
}

static void bias_add(SourceOp *op) {
    Value *bias = second(op);
    if (!take_channels_last(op)) bias = with_axes(op->b, bias, axis_range(op->cx, 1, known_rank(op, first(op)) - 1));
    give(op, BUILD(op->b, "Add", first(op), bias));
}

static void clip_by_value(SourceOp *op) {
    give(op, BUILD(op->b, "Max", BUILD(op->b, "Min", first(op), op->in.at[2]), second(op)));
}

static void choose(SourceOp *op, Value *condition) { give(op, tf_where(op->b, condition, op->in.at[1], op->in.at[2])); }

static void select_broadcast(SourceOp *op) { choose(op, first(op)); }

/* A vector chooses whole rows. */
static void select_rows(SourceOp *op) {
    Ints added = known_rank(op, first(op)) == 1 ? axis_range(op->cx, 1, known_rank(op, second(op))) : NO_INTS;
    choose(op, with_axes(op->b, first(op), added));
}

/* Rounds to the levels of an integer type, whose range is moved a little so that zero is one of them. */
static void fake_quantize(SourceOp *op, Value *low, Value *high) {
    Builder *b = op->b;
    int64_t bits = take_int(op, "num_bits", 8);
    if (bits < 2 || bits > 16) bits = unsupported(op, "a num_bits outside 2 to 16");
    double least = take_int(op, "narrow_range", 0) != 0, most = (double)((1 << bits) - 1);
    Value *step = BUILD(b, "Div", BUILD(b, "Sub", high, low), number(op, most - least));
    Value *zero = BUILD(b, "Clip", BUILD(b, "Sub", number(op, least), BUILD(b, "Div", low, step)), number(op, least),
                        number(op, most));
    zero = BUILD(b, "Floor", BUILD(b, "Add", zero, number(op, 0.5)));
    low = BUILD(b, "Mul", BUILD(b, "Sub", number(op, least), zero), step);
    high = BUILD(b, "Mul", BUILD(b, "Sub", number(op, most), zero), step);
    Value *shifted = BUILD(b, "Sub", BUILD(b, "Max", BUILD(b, "Min", first(op), high), low), low);
    Value *level = BUILD(b, "Floor", BUILD(b, "Add", BUILD(b, "Div", shifted, step), number(op, 0.5)));
    give(op, BUILD(b, "Add", BUILD(b, "Mul", level, step), low));
}

static void fake_quantize_by_inputs(SourceOp *op) { fake_quantize(op, second(op), op->in.at[2]); }

static void fake_quantize_by_attrs(SourceOp *op) {
    fake_quantize(op, number(op, take_float(op, "min", -6)), number(op, take_float(op, "max", 6)));
}

static Value *rounded_away_from_zero(Builder *b, Value *x) {
    Value *size = BUILD(b, "Floor", BUILD(b, "Add", BUILD(b, "Abs", x), build_scalar(b, DT_FLOAT, 0.5)));
    return BUILD(b, "Mul", BUILD(b, "Sign", x), size);
}

/* Not DequantizeLinear, whose zero must be a level, and around which runtimes quantise the activations too. */
static void dequantize(SourceOp *op) {
    enum { MIN_COMBINED, MIN_FIRST, SCALED };
    Builder *b = op->b;
    Value *low = second(op), *high = op->in.at[2], *y = build_cast(b, first(op), DT_FLOAT);
    int mode = take_choice(op, "mode", "MIN_COMBINED MIN_FIRST SCALED");
    int64_t axis = take_int(op, "axis", -1);
    bool narrow = take_int(op, "narrow_range", 0);
    double least = dtypes[first(op)->type.dtype].lowest, most = dtypes[first(op)->type.dtype].highest;
    if (axis != -1) {
        low = aligned_at(op, low, y, axis);
        high = aligned_at(op, high, y, axis);
    }
    if (mode == SCALED) {
        Value *step = BUILD(b, "Div", high, scalar_like(op, y, most));
        if (least < 0) step = BUILD(b, "Max", step, BUILD(b, "Div", low, scalar_like(op, y, least + narrow)));
        y = BUILD(b, "Mul", y, step);
    } else {
        Value *step = BUILD(b, "Div", BUILD(b, "Sub", high, low), scalar_like(op, y, most - least));
        if (mode == MIN_FIRST)
            low = BUILD(b, "Where", BUILD(b, "Equal", low, high), low,
                        BUILD(b, "Mul", rounded_away_from_zero(b, BUILD(b, "Div", low, step)), step));
        if (least < 0) y = BUILD(b, "Sub", y, scalar_like(op, y, least));
        y = BUILD(b, "Add", BUILD(b, "Mul", y, step), low);
    }
    give(op, build_cast(b, y, take_dtype(op, "dtype", DT_FLOAT)));
}

#define UNARY(name) \
    { #name, translate_same, #name, 1 }
#define BINARY(name) \
    { #name, translate_same, #name, 2 }

const Mapping tf_elementwise_ops[] = {
    UNARY(Abs),
    UNARY(Acos),
    UNARY(Acosh),
    UNARY(Asin),
    UNARY(Asinh),
    UNARY(Atan),
    UNARY(Atanh),
    UNARY(Ceil),
    UNARY(Cos),
    UNARY(Cosh),
    UNARY(Elu),
    UNARY(Erf),
    UNARY(Exp),
    UNARY(Floor),
    UNARY(IsInf),
    UNARY(Log),
    UNARY(Neg),
    UNARY(Reciprocal),
    UNARY(Relu),
    UNARY(Round),
    UNARY(Selu),
    UNARY(Sigmoid),
    UNARY(Sign),
    UNARY(Sin),
    UNARY(Sinh),
    UNARY(Softplus),
    UNARY(Softsign),
    UNARY(Sqrt),
    UNARY(Tan),
    UNARY(Tanh),
    {"Inv", translate_same, "Reciprocal", 1},
    {"Invert", translate_same, "BitwiseNot", 1},
    {"IsNan", translate_same, "IsNaN", 1},
    {"LogicalNot", translate_same, "Not", 1},
    {"Rint", translate_same, "Round", 1},
    {"Cast", cast, "Cast", 1, "SrcT"},
    {"Erfc", erf_complement, "Erf, Sub", 1},
    {"Expm1", exp_less_one, "Exp, Sub", 1},
    {"IsFinite", translate_is_finite, "IsNaN, IsInf, Or, Not", 1},
    {"LeakyRelu", leaky_relu, "LeakyRelu", 1},
    {"Log1p", log_of_one_more, "Add, Log", 1},
    {"Relu6", relu6, "Clip", 1},
    {"Rsqrt", rsqrt, "Sqrt, Reciprocal", 1},
    {"Square", square, "Mul", 1},

    BINARY(Add),
    BINARY(BitwiseAnd),
    BINARY(BitwiseOr),
    BINARY(BitwiseXor),
    BINARY(Div),
    BINARY(Greater),
    BINARY(Less),
    BINARY(Mul),
    BINARY(Pow),
    BINARY(Sub),
    {"AddV2", translate_same, "Add", 2},
    {"Equal", translate_same, "Equal", 2, "incompatible_shape_error"},
    {"GreaterEqual", translate_same, "GreaterOrEqual", 2},
    {"LessEqual", translate_same, "LessOrEqual", 2},
    {"LogicalAnd", translate_same, "And", 2},
    {"LogicalOr", translate_same, "Or", 2},
    {"Maximum", translate_same, "Max", 2},
    {"Minimum", translate_same, "Min", 2},
    {"RealDiv", translate_same, "Div", 2},
    {"AddN", add_n, "Add", 1},
    {"AccumulateNV2", add_n, "Add", 1, "shape"},
    {"Atan2", arc_tangent_of_pair, "Div, Atan, Where", 2},
    {"BiasAdd", bias_add, "Add", 2},
    {"BiasAddV1", bias_add, "Add", 2},
    {"ClipByValue", clip_by_value, "Min, Max", 3},
    {"DivNoNan", div_no_nan, "Div, Equal, Where", 2},
    {"FloorDiv", floor_div, "Div, with Floor or Mod", 2},
    {"FloorMod", floor_mod, "Mod", 2},
    {"Mod", truncating_mod, "Mod", 2},
    {"MulNoNan", mul_no_nan, "Mul, Equal, Where", 2},
    {"NotEqual", not_equal, "Equal, Not", 2, "incompatible_shape_error"},
    {"Select", select_rows, "Where", 3},
    {"SelectV2", select_broadcast, "Where", 3},
    {"SquaredDifference", squared_difference, "Sub, Mul", 2},
    {"TruncateDiv", truncating_div, "Div", 2},
    {"TruncateMod", truncating_mod, "Mod", 2},
    {"Xdivy", x_div_y, "Div, Equal, Where", 2},
    {"Xlogy", x_log_y, "Log, Mul, Equal, Where", 2},
    {"FakeQuantWithMinMaxArgs", fake_quantize_by_attrs, "Min, Max, Floor and arithmetic", 1},
    {"FakeQuantWithMinMaxVars", fake_quantize_by_inputs, "Min, Max, Floor and arithmetic", 3},
    {"FakeQuantWithMinMaxVarsPerChannel", fake_quantize_by_inputs, "Min, Max, Floor and arithmetic", 3},
    {"Dequantize", dequantize, "Cast, Mul, Add", 3},
    {0},
};

bool tf_is_elementwise(const Mapping *mapping) {
    return (uintptr_t)mapping - (uintptr_t)tf_elementwise_ops < sizeof tf_elementwise_ops;
}
