/* Arithmetic, comparisons and activations. MindSpore promotes mixed operands to the type of the result. */
#include <math.h>

#include "core/formats/import/layers.h"
#include "core/formats/mindir/mindir.h"

static Value *promoted(SourceOp *op, int index) {
    Value *v = input_or_null(op, index);
    return v ? build_cast(op->b, v, ms_result_dtype(op)) : NULL;
}

static Value *times(SourceOp *op, Value *x, double factor) {
    return BUILD(op->b, "Mul", x, scalar_like(op, x, factor));
}

static Value *plus(SourceOp *op, Value *x, double term) { return BUILD(op->b, "Add", x, scalar_like(op, x, term)); }

static void unary(SourceOp *op) { give(op, BUILD(op->b, op->mapping->becomes, promoted(op, 0))); }

static void binary(SourceOp *op) { give(op, BUILD(op->b, op->mapping->becomes, promoted(op, 0), promoted(op, 1))); }

static void with_scaled_second(SourceOp *op) {
    Value *second = promoted(op, 1);
    if (input_or_null(op, 2)) second = BUILD(op->b, "Mul", second, promoted(op, 2));
    give(op, BUILD(op->b, op->mapping->becomes, promoted(op, 0), second));
}

static void add_all(SourceOp *op) {
    Values parts = ms_parts(op);
    Value *sum = op->in.at[0];
    for (int i = 1; i < parts.count; i++) sum = BUILD(op->b, "Add", sum, parts.at[i]);
    give(op, sum);
}

static void squared(SourceOp *op) {
    Value *x = op->in.count > 1 ? BUILD(op->b, "Sub", promoted(op, 0), promoted(op, 1)) : promoted(op, 0);
    give(op, BUILD(op->b, "Mul", x, x));
}

static void truncated_remainder(SourceOp *op) {
    give(op, build(op->b, "Mod", VALUES(promoted(op, 0), promoted(op, 1)), ATTRS(int_attr("fmod", 1))));
}

enum { QUOTIENT, REMAINDER };

static void floored_division(SourceOp *op) {
    Builder *b = op->b;
    Value *x = promoted(op, 0), *y = promoted(op, 1);
    bool quotient = op->mapping->variant == QUOTIENT;
    if (dtype_is_float(ms_result_dtype(op))) {
        Value *whole = BUILD(b, "Floor", BUILD(b, "Div", x, y));
        give(op, quotient ? whole : BUILD(b, "Sub", x, BUILD(b, "Mul", whole, y)));
    } else {
        Value *rest = BUILD(b, "Mod", x, y);
        give(op, quotient ? BUILD(b, "Div", BUILD(b, "Sub", x, rest), y) : rest);
    }
}

/* A comparison's result says nothing of its operands. A Python number yields to a tensor of its own family. */
static DType compared_as(const SourceOp *op) {
    DType x = op->in.at[0]->type.dtype, y = op->in.at[1]->type.dtype;
    if (dtype_is_float(x) != dtype_is_float(y)) return dtype_is_float(x) ? x : y;
    if (dtype_is_float(x) && step_of(op)->operands.at[1]->kind == ITEM_NUMBER) return x;
    return dtype_holds(x, y) ? x : dtype_holds(y, x) ? y : dtype_is_float(x) ? DT_FLOAT : DT_INT64;
}

static Value *compared(SourceOp *op, const char *op_type) {
    DType dtype = compared_as(op);
    return BUILD(op->b, op_type, build_cast(op->b, op->in.at[0], dtype), build_cast(op->b, op->in.at[1], dtype));
}

static void compare(SourceOp *op) { give(op, compared(op, op->mapping->becomes)); }

static void not_equal(SourceOp *op) { give(op, BUILD(op->b, "Not", compared(op, "Equal"))); }

static void select_where(SourceOp *op) {
    give(op, BUILD(op->b, "Where", op->in.at[0], promoted(op, 1), promoted(op, 2)));
}

static void masked_fill(SourceOp *op) {
    give(op, BUILD(op->b, "Where", op->in.at[1], promoted(op, 2), promoted(op, 0)));
}

static void clamp_by_scalars(SourceOp *op) {
    give(op, BUILD(op->b, "Clip", promoted(op, 0), promoted(op, 1), promoted(op, 2)));
}

static void clamp_by_tensors(SourceOp *op) {
    Value *x = promoted(op, 0);
    if (input_or_null(op, 1)) x = BUILD(op->b, "Max", x, promoted(op, 1));
    give(op, input_or_null(op, 2) ? BUILD(op->b, "Min", x, promoted(op, 2)) : x);
}

static void cast(SourceOp *op) { give(op, promoted(op, 0)); }

/* A base of -1 stands for e. */
static void exp_or_log(SourceOp *op) {
    if (take_float(op, "base", -1) != -1 || take_float(op, "scale", 1) != 1 || take_float(op, "shift", 0) != 0)
        unsupported(op, "a base, scale or shift");
    unary(op);
}

static void round_to_even(SourceOp *op) {
    take_only(op, "decimals", 0);
    unary(op);
}

static void exp_less_one(SourceOp *op) { give(op, plus(op, BUILD(op->b, "Exp", promoted(op, 0)), -1)); }

static void log_one_plus(SourceOp *op) { give(op, BUILD(op->b, "Log", plus(op, promoted(op, 0), 1))); }

static void inverse_root(SourceOp *op) { give(op, BUILD(op->b, "Reciprocal", BUILD(op->b, "Sqrt", promoted(op, 0)))); }

static void erf_complement(SourceOp *op) {
    Value *x = promoted(op, 0);
    give(op, BUILD(op->b, "Sub", scalar_like(op, x, 1), BUILD(op->b, "Erf", x)));
}

static void with_alpha(SourceOp *op) {
    float alpha = take_float(op, "alpha", 1);
    give(op, build(op->b, op->mapping->becomes, op->in, ATTRS(float_attr("alpha", alpha))));
}

static void relu6(SourceOp *op) {
    Value *x = op->in.at[0];
    give(op, BUILD(op->b, "Clip", x, scalar_like(op, x, 0), scalar_like(op, x, 6)));
}

static void hard_sigmoid(SourceOp *op) {
    give(op, build(op->b, "HardSigmoid", op->in, ATTRS(float_attr("alpha", 1.F / 6))));
}

static void silu(SourceOp *op) { give(op, BUILD(op->b, "Mul", op->in.at[0], BUILD(op->b, "Sigmoid", op->in.at[0]))); }

static void fast_gelu(SourceOp *op) {
    give(op, BUILD(op->b, "Mul", op->in.at[0], BUILD(op->b, "Sigmoid", times(op, op->in.at[0], 1.702))));
}

/* The operator is always the approximation by tanh. */
static void gelu(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *cube = BUILD(b, "Pow", x, scalar_like(op, x, 3));
    Value *inner = times(op, BUILD(b, "Add", x, times(op, cube, 0.044715)), sqrt(2 / M_PI));
    give(op, BUILD(b, "Mul", times(op, x, 0.5), plus(op, BUILD(b, "Tanh", inner), 1)));
}

static void prelu(SourceOp *op) {
    Value *x = op->in.at[0], *slope = op->in.at[1];
    give(op, BUILD(op->b, "PRelu", x, known_rank(op, x) > 2 ? aligned_at(op, slope, x, 1) : slope));
}

const Mapping ms_elementwise_ops[] = {
    {"Abs", unary, "Abs", 1},
    {"ACos", unary, "Acos", 1},
    {"Acosh", unary, "Acosh", 1},
    {"Asin", unary, "Asin", 1},
    {"Asinh", unary, "Asinh", 1},
    {"Atan", unary, "Atan", 1},
    {"Atanh", unary, "Atanh", 1},
    {"Ceil", unary, "Ceil", 1},
    {"Cos", unary, "Cos", 1},
    {"Cosh", unary, "Cosh", 1},
    {"Erf", unary, "Erf", 1},
    {"Floor", unary, "Floor", 1},
    {"HSwish", unary, "HardSwish", 1},
    {"LogicalNot", unary, "Not", 1},
    {"Mish", unary, "Mish", 1},
    {"Neg", unary, "Neg", 1},
    {"ScalarUsub", unary, "Neg", 1},
    {"Reciprocal", unary, "Reciprocal", 1},
    {"ReLU", unary, "Relu", 1},
    {"SeLU", unary, "Selu", 1},
    {"Sigmoid", unary, "Sigmoid", 1},
    {"Sign", unary, "Sign", 1},
    {"Sin", unary, "Sin", 1},
    {"Sinh", unary, "Sinh", 1},
    {"Softplus", unary, "Softplus", 1},
    {"Softsign", unary, "Softsign", 1},
    {"Sqrt", unary, "Sqrt", 1},
    {"Tan", unary, "Tan", 1},
    {"Tanh", unary, "Tanh", 1},
    {"IsInf", translate_same, "IsInf", 1},
    {"IsNan", translate_same, "IsNaN", 1},
    {"Add", binary, "Add", 2},
    {"ScalarAdd", binary, "Add", 2},
    {"Sub", binary, "Sub", 2},
    {"ScalarSub", binary, "Sub", 2},
    {"Mul", binary, "Mul", 2},
    {"Muls", binary, "Mul", 2},
    {"ScalarMul", binary, "Mul", 2},
    {"Div", binary, "Div", 2},
    {"RealDiv", binary, "Div", 2},
    {"ScalarDiv", binary, "Div", 2},
    {"Pow", binary, "Pow", 2},
    {"Maximum", binary, "Max", 2},
    {"Minimum", binary, "Min", 2},
    {"LogicalAnd", binary, "And", 2},
    {"LogicalOr", binary, "Or", 2},
    {"LogicalXor", binary, "Xor", 2},
    {"BitwiseAnd", binary, "BitwiseAnd", 2},
    {"BitwiseOr", binary, "BitwiseOr", 2},
    {"BitwiseXor", binary, "BitwiseXor", 2},
    {"AddExt", with_scaled_second, "Add", 2},
    {"SubExt", with_scaled_second, "Sub", 2},
    {"AddN", add_all, "Add", 1, "n"},
    {"Square", squared, "Mul", 1},
    {"SquaredDifference", squared, "Sub, Mul", 2},
    {"Mod", truncated_remainder, "Mod", 2},
    {"FloorDiv", floored_division, "Div, with Floor or Mod", 2, NULL, QUOTIENT},
    {"ScalarFloorDiv", floored_division, "Div, with Floor or Mod", 2, NULL, QUOTIENT},
    {"FloorMod", floored_division, "Mod", 2, NULL, REMAINDER},
    {"RemainderTensorScalar", floored_division, "Mod", 2, NULL, REMAINDER},
    {"RemainderTensorTensor", floored_division, "Mod", 2, NULL, REMAINDER},
    {"ScalarMod", floored_division, "Mod", 2, NULL, REMAINDER},
    {"Equal", compare, "Equal", 2},
    {"EqScalar", compare, "Equal", 2},
    {"Greater", compare, "Greater", 2},
    {"GreaterEqual", compare, "GreaterOrEqual", 2},
    {"Less", compare, "Less", 2},
    {"LessScalar", compare, "Less", 2},
    {"LessEqual", compare, "LessOrEqual", 2},
    {"ScalarEq", compare, "Equal", 2},
    {"ScalarGt", compare, "Greater", 2},
    {"ScalarGe", compare, "GreaterOrEqual", 2},
    {"ScalarLt", compare, "Less", 2},
    {"ScalarLe", compare, "LessOrEqual", 2},
    {"NotEqual", not_equal, "Equal, Not", 2},
    {"IsFinite", translate_is_finite, "IsNaN, IsInf, Or, Not", 1},
    {"Select", select_where, "Where", 3},
    {"MaskedFill", masked_fill, "Where", 3},
    {"ClampScalar", clamp_by_scalars, "Clip", 1},
    {"ClampTensor", clamp_by_tensors, "Max, Min", 1},
    {"Cast", cast, "Cast", 1},
    {"ScalarToTensor", cast, "Cast", 1},
    {"TupleToTensor", cast, "Cast", 1},
    {"Exp", exp_or_log, "Exp", 1},
    {"Log", exp_or_log, "Log", 1},
    {"Round", round_to_even, "Round", 1},
    {"Rint", round_to_even, "Round", 1},
    {"Expm1", exp_less_one, "Exp, Add", 1},
    {"Log1p", log_one_plus, "Add, Log", 1},
    {"Rsqrt", inverse_root, "Sqrt, Reciprocal", 1},
    {"Erfc", erf_complement, "Erf, Sub", 1},
    {"CeLU", with_alpha, "Celu", 1},
    {"Elu", with_alpha, "Elu", 1},
    {"ReLU6", relu6, "Clip", 1},
    {"HSigmoid", hard_sigmoid, "HardSigmoid", 1},
    {"SiLU", silu, "Sigmoid, Mul", 1},
    {"FastGeLU", fast_gelu, "Sigmoid, Mul", 1},
    {"GeLU", gelu, "Pow, Tanh, Mul, Add", 1},
    {"PReLU", prelu, "PRelu", 2},
    {0},
};
