/* What ONNX Runtime's quantiser makes of the operators between its products. Each is run as it is defined: its operands
 * are dequantised, a standard operator runs in float, and the result is quantised. */
#include "core/ops/contrib/channels_last.h"
#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/nn/window.h"

/* A quantised tensor is three operands in a row. */
enum { VALUES, SCALE, ZERO_POINT, TRIPLE };

typedef struct {
    const char *op_type;
    int first;        /* the first triple; the others follow it */
    bool scale_leads; /* the result's scale and zero point are the first two operands, and else the last two */
} Meaning;

static const Meaning *meaning_of(const Node *n) { return n->op->detail; }

static int result_scale(const Node *n) { return meaning_of(n)->scale_leads ? 0 : operand_count(n) - 2; }

static int triple_count(const Node *n) { return (operand_count(n) - 2) / TRIPLE; }

/* Where's condition comes before the triples, and is handed on as it is. */
static int plain_count(const Node *n) { return meaning_of(n)->scale_leads ? 0 : meaning_of(n)->first; }

static bool parameters_fit(Ctx *cx, const Type parameters[2], DType quantized) {
    const Type *scale = &parameters[0], *zero = &parameters[1];
    if (!type_present(scale) || (scale->dtype && scale->dtype != DT_FLOAT) ||
        (quantized && type_present(zero) && zero->dtype && zero->dtype != quantized))
        return fail(cx, E_BAD_MODEL, "each tensor needs a float scale, and a zero point of its own type");
    return expect_single(cx, scale, "a scale") && expect_single(cx, zero, "a zero point");
}

static bool is_implemented(Ctx *cx, const Node *n, const Type in[]) {
    if (!attr_of(n, "opset") || attr_int(n, "opset") >= 13) return true;
    int64_t axis = attr_int(n, "axis");
    return axis == -1 || !type_has_rank(&in[0]) || axis == in[0].rank - 1 ||
           fail(cx, E_UNSUPPORTED, "a Softmax over several axes is not implemented");
}

static bool qlinear_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Meaning *meaning = meaning_of(n);
    if (meaning->scale_leads && (operand_count(n) - 2) % TRIPLE)
        return fail(cx, E_BAD_MODEL, "its inputs must come in threes: a tensor, its scale and its zero point");
    DType quantized = in[meaning->first].dtype;
    if (quantized == DT_FLOAT) return fail(cx, E_UNSUPPORTED, "it takes quantised tensors only");
    Type *floats = TEMP(cx, Type, plain_count(n) + triple_count(n));
    int count = 0;
    for (; count < plain_count(n); count++) floats[count] = in[count];
    for (int i = 0; i < triple_count(n); i++) {
        const Type *triple = &in[meaning->first + i * TRIPLE];
        if (!type_present(triple) || (quantized && triple->dtype && triple->dtype != quantized))
            return fail(cx, E_BAD_MODEL, "its tensors must all be given, and have one type");
        if (!parameters_fit(cx, &triple[SCALE], quantized)) return false;
        floats[count] = triple[VALUES];
        floats[count].dtype = DT_FLOAT;
        floats[count].data = NULL;
        floats[count++].items = NULL;
    }
    if (attr_int(n, "channels_last")) floats[0] = type_with_channels_moved(floats[0], CHANNELS_FORWARD);
    if (!is_implemented(cx, n, in) || !parameters_fit(cx, &in[result_scale(n)], quantized) ||
        !delegate_shape(cx, n, meaning->op_type, delegate_attrs(cx, n, meaning->op_type), floats, count, &out[0]))
        return false;
    if (attr_int(n, "channels_last")) out[0] = type_with_channels_moved(out[0], CHANNELS_BACK);
    out[0].dtype = quantized;
    return true;
}

/* An omitted zero point is 0, of the tensor's type. */
static Tensor as_scalar(Tensor parameter, DType dtype) {
    static const uint8_t zero;
    if (!tensor_present(&parameter)) return (Tensor){KIND_TENSOR, dtype, .data = (void *)&zero};
    parameter.rank = 0;
    return parameter;
}

static bool rescale(Ctx *cx, const Node *n, const char *op_type, Tensor values, const Tensor parameters[2],
                    DType quantized, Tensor *result) {
    return DELEGATE(cx, n, op_type, NO_ATTRS, result, values, as_scalar(parameters[0], DT_FLOAT),
                    as_scalar(parameters[1], quantized));
}

static bool qlinear_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Meaning *meaning = meaning_of(n);
    DType quantized = in[meaning->first].dtype;
    Tensor *floats = TEMP(cx, Tensor, plain_count(n) + triple_count(n)), exact = {0};
    int count = 0;
    for (; count < plain_count(n); count++) floats[count] = tensor_share(&in[count]);
    for (int i = 0; i < triple_count(n) && ok(cx); i++) {
        const Tensor *triple = &in[meaning->first + i * TRIPLE];
        rescale(cx, n, "DequantizeLinear", triple[VALUES], &triple[SCALE], quantized, &floats[count++]);
    }
    bool moves = attr_int(n, "channels_last");
    if (ok(cx) && (!moves || move_channels(cx, n, &floats[0], CHANNELS_FORWARD)) &&
        delegate_run(cx, n, meaning->op_type, delegate_attrs(cx, n, meaning->op_type), floats, count, &exact) &&
        (!moves || move_channels(cx, n, &exact, CHANNELS_BACK)))
        rescale(cx, n, "QuantizeLinear", exact, &in[result_scale(n)], quantized, &out[0]);
    for (int i = 0; i < count; i++) tensor_release(&floats[i]);
    tensor_release(&exact);
    return ok(cx);
}

#define QLINEAR(op_type, ...)                                                                                      \
    .name = "QLinear" op_type, .domain = MICROSOFT, .types = BYTES, .flags = OP_ALLOCATES, .shape = qlinear_shape, \
    .traits = TRAIT_QUANTISES | TRAIT_NEVER_FOLDED, .eval = qlinear_eval,                                          \
    .detail = (&(const Meaning){op_type, __VA_ARGS__})
// clang-format off
#define PARAMETERS(name) {name "_scale", ONLY(FLOAT)}, {name "_zero_point", 0, OPTIONAL}
#define QUANTIZED(name) {name}, PARAMETERS(name)
// clang-format on

static const Operand unary[] = {QUANTIZED("X"), PARAMETERS("Y"), {0}};
static const Operand binary[] = {QUANTIZED("A"), QUANTIZED("B"), PARAMETERS("C"), {0}};

const OpDef qlinear_ops[] = {
    {QLINEAR("Add"), .operands = binary},
    {QLINEAR("Mul"), .operands = binary},
    {QLINEAR("Sigmoid"), .operands = unary},
    {QLINEAR("LeakyRelu"), .operands = unary, .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 0.01F))},
    {QLINEAR("Softmax"), .operands = unary, .attrs = ATTR_DEFS(INT_ATTR("axis", -1), REQUIRED_ATTR("opset", INT))},
    {QLINEAR("GlobalAveragePool"), .operands = unary, .attrs = ATTR_DEFS(INT_ATTR("channels_last", 0))},
    {QLINEAR("AveragePool"), .operands = unary,
     .attrs = ATTR_DEFS(WINDOW_ATTRS, REQUIRED_ATTR("kernel_shape", INTS), INT_ATTR("ceil_mode", 0),
                        INT_ATTR("count_include_pad", 0), INT_ATTR("channels_last", 0))},
    {QLINEAR("Where", .first = 1),
     .operands = OPERANDS({"condition", ONLY(BOOL)}, QUANTIZED("X"), QUANTIZED("Y"), PARAMETERS("Z"))},
    {QLINEAR("Concat", .first = 2, .scale_leads = true),
     .operands = OPERANDS({"Y_scale", ONLY(FLOAT)}, {"Y_zero_point"}, {"inputs", BYTES | ONLY(FLOAT), VARIADIC}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("axis", INT))},
    {0},
};
