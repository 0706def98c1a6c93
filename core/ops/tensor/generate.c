/* Operators that make a tensor from a description of it. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/expect.h"
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"
#include "core/types/convert.h"

Tensor constant_node_tensor(const Node *n) {
    return attr_as_tensor(n->attrs.count == 1 && !n->attrs.at->reference ? n->attrs.at : NULL);
}

static bool constant_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (n->attrs.count != 1) return fail(cx, E_BAD_MODEL, "it must have one value, and has %d", n->attrs.count);
    Tensor value = constant_node_tensor(n);
    if (tensor_present(&value)) *out = type_of_tensor(&value);
    return true;
}

static bool constant_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor value = constant_node_tensor(n);
    *out = tensor_share(&value);
    return tensor_present(out) || fail(cx, E_UNSUPPORTED, "the interpreter has no sparse tensors");
}

static bool constant_of_shape_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Tensor *value = attr_tensor(n, "value");
    if (value && tensor_count(value) != 1) return fail(cx, E_BAD_MODEL, "its value must have one element");
    out->dtype = value ? value->dtype : DT_FLOAT;
    return shape_from_operand(cx, in, out);
}

static bool constant_of_shape_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *value = attr_tensor(n, "value");
    tensor_fill(out, value ? value->data : zero_element(DT_FLOAT));
    return true;
}

static bool range_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    set_rank(cx, out, 1);
    for (int i = 0; i < 3; i++) {
        if (!expect_length(cx, &in[i], 1, operand_def(n->op, i)->name)) return false;
        if (!out->dtype) out->dtype = in[i].dtype;
    }
    if (in[2].data && tensor_real(in[2].data, 0) == 0) return fail(cx, E_BAD_MODEL, "its delta cannot be 0");
    if (dtype_is_float(out->dtype) && in[0].data && in[1].data && in[2].data) {
        double span = tensor_real(in[1].data, 0) - tensor_real(in[0].data, 0);
        double count = ceil((out->dtype == DT_DOUBLE ? span : round_to(DT_FLOAT, span)) / tensor_real(in[2].data, 0));
        if (count < 0x1p62) out->dims[0] = dim_of(count > 0 ? (int64_t)count : 0);
        return true;
    }
    Dim span = dim_sub(cx, type_item(&in[1], 0), type_item(&in[0], 0));
    out->dims[0] = dim_max(cx, dim_ceil_div(cx, span, type_item(&in[2], 0)), dim_of(0));
    return true;
}

static bool range_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    if (out->dtype == DT_INT64) {
        uint64_t *to = out->data, start = tensor_int(&in[0], 0), delta = tensor_int(&in[2], 0);
        for (int64_t i = 0; i < out->dims[0]; i++) to[i] = start + i * delta;
    } else {
        double *to = out->data, start = tensor_real(&in[0], 0), delta = tensor_real(&in[2], 0);
        for (int64_t i = 0; i < out->dims[0]; i++) to[i] = start + (double)i * delta;
    }
    return true;
}

static bool eye_like_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t dtype = attr_of(n, "dtype") ? attr_int(n, "dtype") : in->dtype;
    if (attr_of(n, "dtype") && !(dtype_exists(dtype) && dtype_in(dtype, NUMBERS | ONLY(BOOL))))
        return fail(cx, E_BAD_MODEL, "its dtype %" PRId64 " is not a type of number", dtype);
    *out = type_has_rank(in) ? *in : type_tensor(DT_UNDEFINED, 2);
    out->dtype = (DType)dtype;
    return expect_rank(cx, in, 2, "its input");
}

static bool eye_like_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t diagonal = attr_int(n, "k"), width = out->dims[1];
    tensor_fill(out, zero_element(out->dtype));
    for (int64_t row = 0; row < out->dims[0]; row++)
        if (diagonal >= -row && diagonal < width - row) tensor_set_int(out, row * width + row + diagonal, 1);
    return true;
}

static bool one_hot_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axis;
    out->dtype = in[2].dtype;
    if (!expect_length(cx, &in[1], 1, "depth") || !expect_length(cx, &in[2], 2, "values")) return false;
    if (!type_has_rank(in)) return true;
    if (!set_rank(cx, out, in->rank + 1) || !wrap_axis(cx, attr_int(n, "axis"), out->rank, &axis)) return false;
    for (int own = 0; own < in->rank; own++) out->dims[own + (own >= axis)] = in->dims[own];
    out->dims[axis] = in[1].data ? dim_of(tensor_int(in[1].data, 0)) : type_item(&in[1], 0);
    return dim_highest(out->dims[axis]) >= 0 || fail(cx, E_BAD_MODEL, "its depth cannot be negative");
}

static bool one_hot_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    wrap_axis(cx, attr_int(n, "axis"), out->rank, &axis);
    int64_t depth = out->dims[axis], inner = tensor_span(out, axis + 1, out->rank);
    Ints indices = tensor_ints(cx, in);
    tensor_fill(out, in[2].data);
    for (int i = 0; i < indices.count; i++) {
        int64_t index = indices.at[i] < 0 ? indices.at[i] + depth : indices.at[i];
        if (index < 0 || index >= depth) continue;
        void *place = tensor_at(out, (i / inner * depth + index) * inner + i % inner);
        copy_element(place, tensor_at(&in[2], 1), dtype_size(out->dtype));
    }
    return true;
}

static bool non_zero_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    *out = type_tensor(DT_INT64, 2);
    if (in->rank > 0) out->dims[0] = dim_of(in->rank); /* runtimes differ on a scalar */
    return true;
}

static bool is_non_zero(const Tensor *t, int64_t index) {
    const void *element = tensor_at(t, index);
    switch (t->dtype) {
    case DT_BOOL: return *(const uint8_t *)element;
    case DT_STRING: return ((const Str *)element)->size;
    case DT_COMPLEX64: return ((const float *)element)[0] != 0 || ((const float *)element)[1] != 0;
    case DT_COMPLEX128: return ((const double *)element)[0] != 0 || ((const double *)element)[1] != 0;
    default: return tensor_real(t, index) != 0;
    }
}

static bool non_zero_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t count = tensor_count(in), found = 0;
    for (int64_t i = 0; i < count; i++) found += is_non_zero(in, i);
    if (!tensor_alloc(cx, out, DT_INT64, INTS(in->rank ? in->rank : 1, found))) return false;
    int64_t *column = out->data;
    for (int64_t i = 0; i < count; i++) {
        if (!is_non_zero(in, i)) continue;
        int64_t rest = i;
        for (int axis = in->rank - 1; axis > 0; rest /= in->dims[axis--]) column[axis * found] = rest % in->dims[axis];
        *column++ = rest;
    }
    return true;
}

const OpDef generate_ops[] = {
    {"Constant", WITH_EVERY_TYPE(19), .operands = (const Operand[]){{0}},
     .attrs = ATTR_DEFS(
         OPTIONAL_ATTR("value", TENSOR), OPTIONAL_ATTR("sparse_value", OTHER, .since = 11),
         OPTIONAL_ATTR("value_int", INT, .since = 12), OPTIONAL_ATTR("value_ints", INTS, .since = 12),
         OPTIONAL_ATTR("value_float", FLOAT, .since = 12), OPTIONAL_ATTR("value_floats", FLOATS, .since = 12),
         OPTIONAL_ATTR("value_string", STRING, .since = 12), OPTIONAL_ATTR("value_strings", STRINGS, .since = 12)),
     .flags = MOVES_BYTES | OP_ALLOCATES, .shape = constant_shape, .eval = constant_eval},
    {"ConstantOfShape", .since = 9, .types = ONLY(INT64), .operands = OPERANDS({"input", .role = OPERAND_SIZE}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("value", TENSOR)), .flags = MOVES_BYTES, .shape = constant_of_shape_shape,
     .eval = constant_of_shape_eval},
    {"Range", .since = 11, .types = ONLY(FLOAT) | ONLY(DOUBLE) | ONLY(INT16) | INDICES, .more_types = {{27, FLOATS}},
     .operands =
         OPERANDS({"start", .role = OPERAND_SIZE}, {"limit", .role = OPERAND_SIZE}, {"delta", .role = OPERAND_SIZE}),
     .attrs = ATTR_DEFS(INT_ATTR("stash_type", 1, .since = 27)), .flags = OP_FLOATS_AS_DOUBLE | OP_INTEGERS_AS_INT64,
     .shape = range_shape, .eval = range_eval, .jumps = {.steps = EVERY_OPERAND}, .traits = TRAIT_SCALES_SIZES},
    {"EyeLike", .since = 9, .types = IEEE_FLOATS | INTEGERS | ONLY(BOOL), .more_types = {{22, ONLY(BFLOAT16)}},
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("dtype", INT), INT_ATTR("k", 0)), .flags = MOVES_BYTES, .shape = eye_like_shape,
     .eval = eye_like_eval},
    {"OneHot", .since = 9, .types = PLAIN_TYPES, BFLOAT16_SINCE(28),
     .operands = OPERANDS({"indices", IEEE_FLOATS | INTEGERS, .role = OPERAND_INDEX},
                          {"depth", IEEE_FLOATS | INTEGERS, .role = OPERAND_SIZE}, {"values"}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", -1)), .flags = MOVES_BYTES, .shape = one_hot_shape, .eval = one_hot_eval,
     .jumps = {.steps = FIRST_OPERAND | SECOND_OPERAND}},
    {"NonZero", .since = 9, WITH_BFLOAT16, .flags = OP_EXACT | OP_ALLOCATES, .shape = non_zero_shape,
     .eval = non_zero_eval, .jumps = {.steps = FIRST_OPERAND}},
    {0},
};
