/* Matrix products and convolutions of quantised operands. Their sums are exact. */
#include "core/ops/broadcast.h"
#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/math/matmul.h"
#include "core/ops/nn/conv.h"
#include "core/ops/quant/byte_product.h"
#include "core/types/convert.h"

enum { NONE = -1 };

/* Where an operator keeps each operand. The first factor is always operand 0. */
typedef struct {
    bool convolves;
    int a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero, bias;
} Roles;

static const Roles matmul_integer = {false, NONE, 2, 1, NONE, 3, NONE, NONE, NONE};
static const Roles conv_integer = {true, NONE, 2, 1, NONE, 3, NONE, NONE, NONE};
static const Roles qlinear_matmul = {false, 1, 2, 3, 4, 5, 6, 7, NONE};
static const Roles qlinear_conv = {true, 1, 2, 3, 4, 5, 6, 7, 8};
static const Roles matmul_to_float = {false, 2, 4, 1, 3, 5, NONE, NONE, 6};
static const Roles qgemm = {false, 1, 2, 3, 4, 5, 7, 8, 6};
/* Its first factor is float, and is quantised first. */
static const Roles dynamic_matmul = {false, NONE, NONE, 1, 2, 3, NONE, NONE, 4};

static bool product_shape(Ctx *cx, const Node *n, const Type in[], Type *out) {
    const Roles *roles = n->op->detail;
    Type no_bias = type_of_tensor(&(Tensor){0});
    if (!roles->convolves) return matmul_result_shape(cx, &in[0], &in[roles->b], out);
    return conv_result_shape(cx, n, &in[0], &in[roles->b], roles->bias == NONE ? &no_bias : &in[roles->bias], out);
}

static bool integer_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Roles *roles = n->op->detail;
    out[0].dtype = roles->b_scale == NONE ? DT_INT32 : in[roles->y_zero == NONE ? roles->b_scale : roles->y_zero].dtype;
    if (roles->y_zero != NONE &&
        !(expect_single(cx, &in[roles->y_scale], "y_scale") && expect_single(cx, &in[roles->y_zero], "y_zero_point")))
        return false;
    return product_shape(cx, n, in, &out[0]);
}

static Dim integer_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    const Roles *roles = n->op->detail;
    return roles->convolves ? conv_flop_count(cx, &in[roles->b], &out[0]) : matmul_flop_count(cx, &in[0], &out[0]);
}

/* Combines `*t` with a scale, a zero point or a bias of `owner`, if that is present. A list of them runs along the axis
 * that has `axes_after` others after it. */
static bool combine_for(Ctx *cx, const Node *n, const Tensor *owner, const char *op_type, Tensor *t, Tensor parameter,
                        int axes_after) {
    if (!tensor_present(&parameter)) return true;
    if (tensor_count(&parameter) == 1) parameter.rank = 0;
    if (parameter.rank == 1)
        while (parameter.rank <= axes_after) parameter.dims[parameter.rank++] = 1;
    Type whole = type_of_tensor(owner), part = type_of_tensor(&parameter);
    if (!type_broadcasts_into(cx, &part, &whole))
        return fail(cx, E_BAD_MODEL, "a parameter of shape %s does not fit %s", ints_text(cx, tensor_dims(&parameter)),
                    ints_text(cx, tensor_dims(owner)));
    Tensor cast = {0};
    bool done = tensor_cast(cx, &parameter, t->dtype, &cast) && DELEGATE(cx, n, op_type, NO_ATTRS, t, *t, cast);
    tensor_release(&cast);
    return done;
}

static bool combine(Ctx *cx, const Node *n, const char *op_type, Tensor *t, Tensor parameter, int axes_after) {
    return combine_for(cx, n, t, op_type, t, parameter, axes_after);
}

/* The tensors of one run; the first three are borrowed and the rest are references. */
typedef struct {
    Tensor given, given_scale, given_zero;
    Tensor a, b, sums, scales;
} Steps;

static Tensor in_role(const Tensor in[], int role) { return role == NONE ? (Tensor){0} : in[role]; }

/* A bias of integers is added to the sums, and one of floats after they are scaled. */
static Tensor bias_of(const Tensor in[], const Roles *roles, bool integers) {
    Tensor bias = in_role(in, roles->bias);
    return (bias.dtype == DT_INT32) == integers ? bias : (Tensor){0};
}

/* The zero points of `count` rows or columns; TEMP memory. NULL unless there is one for all, or a list of as many. */
static const int32_t *zeros_for(Ctx *cx, const Tensor *given, int64_t count) {
    int64_t listed = tensor_present(given) ? tensor_count(given) : 0;
    if (tensor_present(given) && listed != 1 && !(given->rank == 1 && listed == count)) return NULL;
    int32_t *zeros = TEMP(cx, int32_t, count);
    for (int64_t i = 0; i < count && listed; i++) zeros[i] = (int32_t)tensor_int(given, listed == 1 ? 0 : i);
    return zeros;
}

/* These two return false for operands that the byte kernel does not suit. */

static bool multiply_bytes(Ctx *cx, const Steps *s, const Tensor *b, const Tensor *b_zero) {
    const Tensor *a = &s->given;
    if (a->rank < 2 || b->rank < 2) return false;
    Ints batches[] = {{a->dims, a->rank - 2}, {b->dims, b->rank - 2}};
    Broadcast plan = broadcast_plan((Ints){s->sums.dims, s->sums.rank - 2}, 2, batches);
    bool one_product = b->rank == 2 && s->given_zero.rank == 0;
    int64_t rows = a->dims[a->rank - 2] * (one_product ? plan.count : 1), columns = b->dims[b->rank - 1];
    ByteProduct p = {rows, columns, a->dims[a->rank - 1],
                     .a = {NULL, a->dtype == DT_INT8, zeros_for(cx, &s->given_zero, rows)},
                     .b = {NULL, b->dtype == DT_INT8, zeros_for(cx, b_zero, columns)}};
    if (!p.a.zeros || !p.b.zeros) return false;
    for (int64_t batch = 0; batch < (one_product ? 1 : plan.count); batch++) {
        p.a.at = tensor_at(a, broadcast_offset(&plan, 0, batch) * rows * p.depth);
        p.b.at = tensor_at(b, broadcast_offset(&plan, 1, batch) * p.depth * columns);
        p.c = tensor_at(&s->sums, batch * rows * columns);
        bytes_multiply(cx, &p, fastest_byte_instructions());
    }
    return true;
}

static bool convolve_bytes(Ctx *cx, const Node *n, const Steps *s, const Tensor *weights, const Tensor *weight_zero) {
    const Tensor *x = &s->given;
    int64_t groups = attr_int(n, "group"), channels = weights->dims[1], maps = weights->dims[0] / groups;
    const int32_t *x_zero = zeros_for(cx, &s->given_zero, 1), *zeros = zeros_for(cx, weight_zero, weights->dims[0]);
    if (!x_zero || !zeros || (channels == 1 && groups > 1)) return false;
    Window window = window_of(n, x, weights, &s->sums);
    Unfolding unfolding = {&window, .element_size = 1, .padding = *x_zero};
    int64_t positions = window.output_size, depth = channels * window.taps;
    ByteProduct p = {maps, positions, depth, .make_panel = unfold_panel,
                     .b = {&unfolding, x->dtype == DT_INT8, zeros_for(cx, &s->given_zero, positions)}};
    for (int64_t index = 0; index < x->dims[0] * groups; index++) {
        int64_t first_map = index % groups * maps;
        unfolding.planes = tensor_at(x, index * channels * window.input_size);
        p.a = (ByteFactor){tensor_at(weights, first_map * depth), weights->dtype == DT_INT8, zeros + first_map};
        p.c = tensor_at(&s->sums, index * maps * positions);
        bytes_multiply(cx, &p, fastest_byte_instructions());
    }
    return true;
}

/* A float holds any sum of 256 products of bytes, and a double any sum at all. */
static bool sum_in_floats(Ctx *cx, const Node *n, const Tensor in[], const Tensor *y, bool of_bytes, Steps *s) {
    const Roles *roles = n->op->detail;
    const Tensor *b = &in[roles->b];
    int rank = s->given.rank;
    DType dtype = of_bytes && roles->convolves && tensor_span(b, 1, rank) <= 256 ? DT_FLOAT : DT_DOUBLE;
    tensor_release(&s->sums);
    if (!tensor_cast(cx, &s->given, dtype, &s->a) || !tensor_cast(cx, b, dtype, &s->b) ||
        !combine(cx, n, "Sub", &s->a, s->given_zero, roles->convolves ? rank - 2 : 1) ||
        !combine(cx, n, "Sub", &s->b, in[roles->b_zero], roles->convolves ? rank - 1 : 0) ||
        !tensor_alloc(cx, &s->sums, dtype, tensor_dims(y)))
        return false;
    if (!roles->convolves)
        matmul(&s->a, &s->b, &s->sums);
    else if (!convolve(cx, n, &s->a, &s->b, &(Tensor){0}, &s->sums))
        return false;
    return dtype == DT_DOUBLE || DELEGATE(cx, n, "Cast", ATTRS(int_attr("to", DT_INT32)), &s->sums, s->sums);
}

static bool sum_products(Ctx *cx, const Node *n, const Tensor in[], const Tensor *y, Steps *s) {
    const Roles *roles = n->op->detail;
    const Tensor *b = &in[roles->b], *b_zero = &in[roles->b_zero];
    bool of_bytes = dtype_in(s->given.dtype, BYTES) && dtype_in(b->dtype, BYTES);
    if (!tensor_alloc(cx, &s->sums, DT_INT32, tensor_dims(y))) return false;
    bool done = of_bytes && (roles->convolves ? convolve_bytes(cx, n, s, b, b_zero) : multiply_bytes(cx, s, b, b_zero));
    return (done || sum_in_floats(cx, n, in, y, of_bytes, s)) &&
           combine(cx, n, "Add", &s->sums, bias_of(in, roles, true), roles->convolves ? s->given.rank - 2 : 0);
}

/* In float, with the scales multiplied together first, as runtimes do: the result is rounded to whole steps, so the
 * last bit shows. */
static bool scale_sums(Ctx *cx, const Node *n, const Tensor in[], Steps *s) {
    const Roles *roles = n->op->detail;
    int spatial = s->given.rank - 2;
    static const float one = 1;
    s->scales = (Tensor){KIND_TENSOR, DT_FLOAT, .data = (void *)&one};
    return combine_for(cx, n, &s->sums, "Mul", &s->scales, s->given_scale, roles->convolves ? spatial : 1) &&
           combine_for(cx, n, &s->sums, "Mul", &s->scales, in[roles->b_scale], roles->convolves ? spatial : 0) &&
           combine(cx, n, "Div", &s->scales, in_role(in, roles->y_scale), 0) &&
           DELEGATE(cx, n, "CastLike", NO_ATTRS, &s->sums, s->sums, s->scales) &&
           DELEGATE(cx, n, "Mul", NO_ATTRS, &s->sums, s->sums, s->scales);
}

static bool finish_sums(Ctx *cx, const Node *n, const Tensor in[], Steps *s) {
    const Roles *roles = n->op->detail;
    if (roles->b_scale == NONE) return true;
    if (!scale_sums(cx, n, in, s)) return false;
    if (roles->y_zero == NONE || !tensor_present(&in[roles->y_zero]))
        return combine(cx, n, "Add", &s->sums, bias_of(in, roles, false), 0);
    Tensor one = {KIND_TENSOR, DT_FLOAT, .data = &(float){1}};
    return DELEGATE(cx, n, "QuantizeLinear", NO_ATTRS, &s->sums, s->sums, one, in[roles->y_zero]);
}

static bool run_steps(Ctx *cx, const Node *n, const Tensor in[], Steps s, Tensor *y) {
    if (sum_products(cx, n, in, y, &s) && finish_sums(cx, n, in, &s))
        convert(y->data, y->dtype, s.sums.data, s.sums.dtype, tensor_count(y));
    Tensor *held[] = {&s.a, &s.b, &s.sums, &s.scales};
    for (int i = 0; i < COUNT_OF(held); i++) tensor_release(held[i]);
    return ok(cx);
}

static bool integer_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Roles *roles = n->op->detail;
    return run_steps(cx, n, in, (Steps){in[0], in_role(in, roles->a_scale), in[roles->a_zero]}, &out[0]);
}

static bool dynamic_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Node quantizer = *delegate_node(cx, n, "DynamicQuantizeLinear", NO_ATTRS, 1);
    quantizer.out = (Value *[]){n->out[0], &(Value){0}, &(Value){0}};
    quantizer.out_count = 3;
    Tensor parts[3];
    bool done =
        op_run(cx, &quantizer, in, parts) && run_steps(cx, n, in, (Steps){parts[0], parts[1], parts[2]}, &out[0]);
    for (int i = 0; i < COUNT_OF(parts); i++) tensor_release(&parts[i]);
    return done;
}

static bool qgemm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Type *y_scale = &in[qgemm.y_scale], *y_zero = &in[qgemm.y_zero];
    if (type_present(y_scale) != type_present(y_zero))
        return fail(cx, E_UNSUPPORTED, "it needs both y_scale and y_zero_point, or neither");
    if (!expect_rank(cx, &in[0], 2, "A") || !expect_single(cx, &in[qgemm.a_scale], "a_scale") ||
        !expect_single(cx, y_scale, "y_scale") || !expect_single(cx, y_zero, "y_zero_point") ||
        !delegate_shape(cx, n, "Gemm", delegate_attrs(cx, n, "Gemm"), (Type[]){in[0], in[qgemm.b], in[qgemm.bias]}, 3,
                        out))
        return false;
    out[0].dtype = type_present(y_zero) ? y_zero->dtype : DT_FLOAT;
    return true;
}

static Dim qgemm_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return delegate_flops(cx, n, "Gemm", delegate_attrs(cx, n, "Gemm"), (Type[]){in[0], in[qgemm.b]}, 2, out);
}

static bool qgemm_factor(Ctx *cx, const Node *n, const char *transposed, const Tensor *given, Tensor *factor) {
    *factor = tensor_share(given);
    return !attr_int(n, transposed) || DELEGATE(cx, n, "Transpose", NO_ATTRS, factor, *factor);
}

static bool qgemm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor *operands = memcpy(TEMP(cx, Tensor, operand_count(n)), in, operand_count(n) * sizeof *in), a = {0}, b = {0};
    float scale = attr_float(n, "alpha") * *(const float *)in[qgemm.a_scale].data;
    if (qgemm_factor(cx, n, "transA", &in[0], &a) && qgemm_factor(cx, n, "transB", &in[qgemm.b], &b)) {
        operands[qgemm.b] = b;
        run_steps(cx, n, operands, (Steps){a, {KIND_TENSOR, DT_FLOAT, .data = &scale}, in[qgemm.a_zero]}, &out[0]);
    }
    tensor_release(&a);
    tensor_release(&b);
    return ok(cx);
}

#define PRODUCT(roles) .shape = integer_shape, .flops = integer_flops, .detail = &roles
#define QLINEAR_OPERANDS(a, b, quantized)                                                     \
    {a, quantized}, {a "_scale"}, {a "_zero_point", quantized}, {b, quantized}, {b "_scale"}, \
        {b "_zero_point", quantized}, {"y_scale"}, {                                          \
        "y_zero_point", quantized                                                             \
    }

const OpDef integer_ops[] = {
    {.name = "MatMulInteger",
     .since = 10,
     .types = BYTES,
     .operands = OPERANDS({"A"}, {"B", BYTES, .role = OPERAND_WEIGHT}, {"a_zero_point", 0, OPTIONAL},
                          {"b_zero_point", BYTES, OPTIONAL}),
     .eval = integer_eval,
     PRODUCT(matmul_integer),
     .traits = TRAIT_CONTRACTS},
    {.name = "ConvInteger",
     .since = 10,
     .types = BYTES,
     .operands = OPERANDS({"x"}, {"w", BYTES, .role = OPERAND_WEIGHT}, {"x_zero_point", 0, OPTIONAL},
                          {"w_zero_point", BYTES, OPTIONAL}),
     .attrs = ATTR_DEFS(CONV_ATTRS),
     .eval = integer_eval,
     PRODUCT(conv_integer),
     LAYOUT_RULE(CONVOLVES, .roles = "xw", .kernel = "OI"),
     .traits = TRAIT_CONTRACTS},
    {.name = "QLinearMatMul",
     .since = 10,
     .until = 21,
     .types = ONLY(FLOAT),
     .operands = OPERANDS(QLINEAR_OPERANDS("a", "b", BYTES)),
     .eval = integer_eval,
     PRODUCT(qlinear_matmul),
     .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {.name = "QLinearMatMul",
     .since = 21,
     .types = SINGLE_AND_HALVES,
     .operands = OPERANDS(QLINEAR_OPERANDS("a", "b", BYTES | FLOAT8S)),
     .eval = integer_eval,
     PRODUCT(qlinear_matmul),
     .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {.name = "QLinearConv",
     .since = 10,
     .types = ONLY(FLOAT),
     .operands = OPERANDS(QLINEAR_OPERANDS("x", "w", BYTES), {"B", ONLY(INT32), OPTIONAL}),
     .attrs = ATTR_DEFS(CONV_ATTRS),
     .eval = integer_eval,
     PRODUCT(qlinear_conv),
     LAYOUT_RULE(CONVOLVES, .roles = "x..w....c", .kernel = "OI"),
     .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {.name = "MatMulIntegerToFloat",
     .domain = MICROSOFT,
     .types = ONLY(FLOAT) | ONLY(FLOAT16),
     .operands = OPERANDS({"A", BYTES}, {"B", BYTES, .role = OPERAND_WEIGHT}, {"a_scale"}, {"b_scale"},
                          {"a_zero_point", BYTES, OPTIONAL}, {"b_zero_point", BYTES, OPTIONAL}, {"bias", 0, OPTIONAL}),
     .eval = integer_eval,
     PRODUCT(matmul_to_float),
     .traits = TRAIT_CONTRACTS},
    {.name = "DynamicQuantizeMatMul",
     .domain = MICROSOFT,
     .types = ONLY(FLOAT),
     .operands = OPERANDS({"A"}, {"B", BYTES, .role = OPERAND_WEIGHT}, {"b_scale"}, {"b_zero_point", BYTES, OPTIONAL},
                          {"bias", 0, OPTIONAL}),
     .eval = dynamic_eval,
     PRODUCT(dynamic_matmul),
     .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {.name = "QGemm",
     .domain = MICROSOFT,
     .types = ONLY(FLOAT),
     .operands = OPERANDS({"A", BYTES}, {"a_scale"}, {"a_zero_point", BYTES}, {"B", BYTES, .role = OPERAND_WEIGHT},
                          {"b_scale"}, {"b_zero_point", BYTES}, {"C", ONLY(INT32), OPTIONAL}, {"y_scale", 0, OPTIONAL},
                          {"y_zero_point", BYTES, OPTIONAL}),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1), INT_ATTR("transA", 0), INT_ATTR("transB", 0)),
     .jumps = {.steps = FIRST_OPERAND},
     .shape = qgemm_shape,
     .eval = qgemm_eval,
     .flops = qgemm_flops,
     .detail = &qgemm,
     .traits = TRAIT_CONTRACTS},
    {0},
};
