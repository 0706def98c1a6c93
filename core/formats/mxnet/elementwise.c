#include <math.h>

#include "core/formats/mxnet/symbol.h"

DType take_type_flag(SourceOp *op, const char *name, DType fallback) {
    const Attr *attr = take_attr(op, name);
    if (!attr) return fallback;
    return dtype_of_flag(attr->kind == ATTR_INT
                             ? attr->i
                             : take_choice(op, name, "float32 float64 float16 uint8 int32 int8 int64 bool"));
}

enum { PLAIN, SWAPPED, NEGATED };

/* A comparison gives 0 and 1 in its operands' type. */
static void give_binary(SourceOp *op, Value *a, Value *b) {
    int variant = op->mapping->variant;
    Value *y = BUILD(op->b, op->mapping->becomes, variant == SWAPPED ? b : a, variant == SWAPPED ? a : b);
    give(op, build_cast(op->b, variant == NEGATED ? BUILD(op->b, "Not", y) : y, a->type.dtype));
}

static void binary(SourceOp *op) { give_binary(op, op->in.at[0], op->in.at[1]); }

static void with_scalar(SourceOp *op) {
    give_binary(op, op->in.at[0], scalar_like(op, op->in.at[0], take_float(op, "scalar", 0)));
}

static void square(SourceOp *op) { give(op, BUILD(op->b, "Mul", op->in.at[0], op->in.at[0])); }

static void inverse_root(SourceOp *op) { give(op, BUILD(op->b, "Reciprocal", BUILD(op->b, "Sqrt", op->in.at[0]))); }

static void logarithm(SourceOp *op) {
    give(op, BUILD(op->b, "Div", BUILD(op->b, "Log", op->in.at[0]),
                   scalar_like(op, op->in.at[0], log(op->mapping->variant))));
}

static void clip(SourceOp *op) {
    Value *x = op->in.at[0];
    give(op, BUILD(op->b, "Clip", x, scalar_like(op, x, take_float(op, "a_min", -INFINITY)),
                   scalar_like(op, x, take_float(op, "a_max", INFINITY))));
}

static void cast(SourceOp *op) { give(op, build_cast(op->b, op->in.at[0], take_type_flag(op, "dtype", DT_FLOAT))); }

static void hard_sigmoid(SourceOp *op) {
    give(op, build(op->b, "HardSigmoid", op->in,
                   ATTRS(float_attr("alpha", take_float(op, "alpha", 0.2F)),
                         float_attr("beta", take_float(op, "beta", 0.5F)))));
}

/* A condition of rank 1 chooses whole rows. */
static void where(SourceOp *op) {
    Value *condition = aligned_at(op, build_cast(op->b, op->in.at[0], DT_BOOL), op->in.at[1], 0);
    give(op, BUILD(op->b, "Where", condition, op->in.at[1], op->in.at[2]));
}

static void activation(SourceOp *op) {
    static const char *const operators[] = {"Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"};
    give(op, BUILD(op->b, operators[take_choice(op, "act_type", "relu sigmoid tanh softrelu softsign")], op->in.at[0]));
}

static void leaky_relu(SourceOp *op) {
    enum { LEAKY, PRELU, RRELU, ELU, SELU, GELU };
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int kind = take_choice(op, "act_type", "leaky prelu rrelu elu selu gelu");
    float slope = take_float(op, "slope", 0.25F),
          middle = (take_float(op, "lower_bound", 0.125F) + take_float(op, "upper_bound", 0.334F)) / 2;
    if (kind == PRELU) {
        Value *gamma = input_or_null(op, 1);
        give(op, BUILD(b, "PRelu", x,
                       gamma && gamma->type.rank == 1 && x->type.rank > 1 ? aligned_at(op, gamma, x, 1) : gamma));
    } else if (kind == GELU) {
        Value *share =
            BUILD(b, "Add", BUILD(b, "Erf", BUILD(b, "Div", x, scalar_like(op, x, M_SQRT2))), scalar_like(op, x, 1));
        give(op, BUILD(b, "Mul", BUILD(b, "Mul", x, share), scalar_like(op, x, 0.5)));
    } else {
        Attrs attrs = ATTRS(float_attr("alpha", kind == RRELU ? middle : slope));
        give(op, kind == SELU ? BUILD(b, "Selu", x) : build(b, kind == ELU ? "Elu" : "LeakyRelu", VALUES(x), attrs));
    }
}

static void dropout(SourceOp *op) {
    take_choice(op, "mode", "training");
    give(op, op->in.at[0]);
}

#define SAME(type, becomes) \
    { type, translate_same, becomes, 1 }
#define BINARY(type, becomes, ...) \
    { type, binary, becomes, 2, __VA_ARGS__ }
#define SCALAR(type, becomes, ...) \
    { type, with_scalar, becomes, 1, "is_int", __VA_ARGS__ }

const Mapping shared_elementwise[] = {
    SAME("relu", "Relu"),
    SAME("sigmoid", "Sigmoid"),
    SAME("tanh", "Tanh"),
    SAME("exp", "Exp"),
    SAME("log", "Log"),
    SAME("sqrt", "Sqrt"),
    SAME("negative", "Neg"),
    BINARY("elemwise_add", "Add"),
    BINARY("elemwise_sub", "Sub"),
    BINARY("elemwise_mul", "Mul"),
    BINARY("elemwise_div", "Div"),
    BINARY("broadcast_add", "Add"),
    BINARY("broadcast_sub", "Sub"),
    BINARY("broadcast_mul", "Mul"),
    BINARY("broadcast_div", "Div"),
    {"clip", clip, "Clip", 1},
    {"cast", cast, "Cast", 1},
    {0},
};

const Mapping mxnet_elementwise[] = {
    SAME("abs", "Abs"),
    SAME("sign", "Sign"),
    SAME("ceil", "Ceil"),
    SAME("floor", "Floor"),
    SAME("reciprocal", "Reciprocal"),
    SAME("sin", "Sin"),
    SAME("cos", "Cos"),
    SAME("tan", "Tan"),
    SAME("arctan", "Atan"),
    SAME("erf", "Erf"),
    SAME("softsign", "Softsign"),
    SAME("add_n", "Sum"),
    SAME("ElementWiseSum", "Sum"),
    {"square", square, "Mul", 1},
    {"rsqrt", inverse_root, "Sqrt, Reciprocal", 1},
    {"log2", logarithm, "Log, Div", 1, .variant = 2},
    {"log10", logarithm, "Log, Div", 1, .variant = 10},
    BINARY("_Plus", "Add"),
    BINARY("_plus", "Add"),
    BINARY("_Minus", "Sub"),
    BINARY("_minus", "Sub"),
    BINARY("_Mul", "Mul"),
    BINARY("_mul", "Mul"),
    BINARY("_Div", "Div"),
    BINARY("_div", "Div"),
    BINARY("_power", "Pow"),
    BINARY("_maximum", "Max"),
    BINARY("_minimum", "Min"),
    BINARY("broadcast_power", "Pow"),
    BINARY("broadcast_maximum", "Max"),
    BINARY("broadcast_minimum", "Min"),
    BINARY("broadcast_equal", "Equal"),
    BINARY("broadcast_not_equal", "Equal", .variant = NEGATED),
    BINARY("broadcast_greater", "Greater"),
    BINARY("broadcast_greater_equal", "GreaterOrEqual"),
    BINARY("broadcast_lesser", "Less"),
    BINARY("broadcast_lesser_equal", "LessOrEqual"),
    SCALAR("_plus_scalar", "Add"),
    SCALAR("_PlusScalar", "Add"),
    SCALAR("_minus_scalar", "Sub"),
    SCALAR("_MinusScalar", "Sub"),
    SCALAR("_rminus_scalar", "Sub", SWAPPED),
    SCALAR("_mul_scalar", "Mul"),
    SCALAR("_MulScalar", "Mul"),
    SCALAR("_div_scalar", "Div"),
    SCALAR("_DivScalar", "Div"),
    SCALAR("_rdiv_scalar", "Div", SWAPPED),
    SCALAR("_power_scalar", "Pow"),
    SCALAR("_rpower_scalar", "Pow", SWAPPED),
    SCALAR("_maximum_scalar", "Max"),
    SCALAR("_minimum_scalar", "Min"),
    SCALAR("_equal_scalar", "Equal"),
    SCALAR("_not_equal_scalar", "Equal", NEGATED),
    SCALAR("_greater_scalar", "Greater"),
    SCALAR("_greater_equal_scalar", "GreaterOrEqual"),
    SCALAR("_lesser_scalar", "Less"),
    SCALAR("_lesser_equal_scalar", "LessOrEqual"),
    {"Cast", cast, "Cast", 1},
    {"hard_sigmoid", hard_sigmoid, "HardSigmoid", 1},
    {"where", where, "Where", 3},
    {"Activation", activation, "that activation", 1},
    {"LeakyReLU", leaky_relu, "that activation", 1},
    {"Dropout", dropout, "", 1, "p axes"},
    {"BlockGrad", translate_vanishing, "", 1},
    {"_copy", translate_vanishing, "", 1},
    {"make_loss", translate_vanishing, "", 1},
    {"LinearRegressionOutput", translate_vanishing, "", 1, "grad_scale"},
    {"MAERegressionOutput", translate_vanishing, "", 1, "grad_scale"},
    {"LogisticRegressionOutput", translate_same, "Sigmoid", 1, "grad_scale"},
    {0},
};

const Mapping nnvm_elementwise[] = {
    SAME("elemwise_sum", "Sum"),
    BINARY("greater", "Greater"),
    BINARY("less", "Less"),
    SCALAR("__add_scalar__", "Add"),
    SCALAR("__sub_scalar__", "Sub"),
    SCALAR("__rsub_scalar__", "Sub", SWAPPED),
    SCALAR("__mul_scalar__", "Mul"),
    SCALAR("__div_scalar__", "Div"),
    SCALAR("__rdiv_scalar__", "Div", SWAPPED),
    SCALAR("__pow_scalar__", "Pow"),
    SCALAR("__rpow_scalar__", "Pow", SWAPPED),
    {"copy", translate_vanishing, "", 1},
    {"block_grad", translate_vanishing, "", 1},
    {"dropout", translate_vanishing, "", 1, "rate"},
    {0},
};
