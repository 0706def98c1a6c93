/* Operators that change or report a shape, and leave the elements where they are. */

#include "core/ops/expect.h"
#include "core/ops/random/stream.h"
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"
#include "core/types/poly.h"

static bool is_size_of(Dim d, const Type *t) {
    for (int axis = 0; axis < t->rank; axis++)
        if (dim_same(d, t->dims[axis])) return true;
    return false;
}

/* The size that an entry other than the number -1 asks for. A computed entry may still turn out to be -1 or 0. */
static Dim requested_size(Ctx *cx, const Node *n, const Type *data, int axis, Dim entry, bool has_wildcard) {
    if (dim_lowest(entry) < 0 && !has_wildcard && !is_size_of(entry, data)) return dim_unknown();
    if (!dim_may_be(entry, 0) || attr_int(n, "allowzero")) return entry;
    if (!type_has_rank(data)) return dim_unknown();
    if (axis < data->rank) return dim_nonzero_or(cx, entry, data->dims[axis]);
    if (dim_is(entry, 0)) fail(cx, E_BAD_MODEL, "a 0 in its shape copies axis %d, which its input lacks", axis);
    return entry;
}

static Dim product_without(Ctx *cx, const Type *t, int axis) {
    return dim_mul(cx, type_span(cx, t, 0, axis), type_span(cx, t, axis + 1, t->rank));
}

static bool does_not_hold(Ctx *cx, const Type *data, const Type *target) {
    return fail(cx, E_BAD_MODEL, "%s cannot be reshaped to %s", type_text(cx, data), type_text(cx, target));
}

static bool solve_wildcard(Ctx *cx, const Type *data, Type *result, int axis) {
    Dim count = type_count(cx, data), others = product_without(cx, result, axis);
    bool numbers = dim_is_number(count) && dim_is_number(others);
    if (dim_is(others, 0) || (numbers && count.number % others.number)) return does_not_hold(cx, data, result);
    result->dims[axis] = dim_floor_div(cx, count, others);
    return true;
}

/* Where the other sizes cannot be 0, the count of elements settles a size that the entry left in doubt. */
static void settle_doubt(Ctx *cx, const Type *data, Type *result) {
    for (int axis = 0; axis < result->rank; axis++) {
        Dim *size = &result->dims[axis];
        if (!dim_is_unknown(*size) && !dim_atom(*size, ATOM_NONZERO_OR)) continue;
        Dim others = product_without(cx, result, axis);
        Dim quotient = dim_lowest(others) > 0 ? dim_floor_div(cx, type_count(cx, data), others) : dim_unknown();
        if (!dim_is_unknown(quotient)) *size = quotient;
    }
}

static bool reshape_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!set_rank(cx, out, type_length(&in[1]))) return false;
    int wildcard = -1;
    for (int axis = 0; axis < out->rank; axis++) {
        Dim entry = out->dims[axis] = type_item(&in[1], axis);
        if (dim_highest(entry) < -1 || (dim_is(entry, -1) && wildcard >= 0))
            return fail(cx, E_BAD_MODEL, "its shape may hold one -1, and no other negative size");
        if (dim_is(entry, -1)) wildcard = axis;
    }
    for (int axis = 0; axis < out->rank; axis++)
        if (axis != wildcard) out->dims[axis] = requested_size(cx, n, in, axis, out->dims[axis], wildcard >= 0);
    if (!ok(cx)) return false;
    if (wildcard >= 0) return solve_wildcard(cx, in, out, wildcard);
    settle_doubt(cx, in, out);
    return dim_equal(type_count(cx, in), type_count(cx, out)) != NO || does_not_hold(cx, in, out);
}

static bool flatten_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t given = attr_int(n, "axis");
    int axis = in->rank;
    set_rank(cx, out, 2);
    if (given == 0) out->dims[0] = dim_of(1);
    if (!type_has_rank(in)) return true;
    if (given != in->rank && !wrap_axis(cx, given, in->rank, &axis)) return false;
    out->dims[0] = type_span(cx, in, 0, axis);
    out->dims[1] = type_span(cx, in, axis, in->rank);
    return true;
}

static bool squeeze_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Axes axes;
    if (!type_has_rank(in)) return true;
    if (!absent_or_constant(&in[1])) {
        int count = type_length(&in[1]);
        return count <= 0 || set_rank(cx, out, in->rank - count);
    }
    if (!axes_of_operand(cx, &in[1], in->rank, 0, &axes)) return false;
    out->rank = 0;
    for (int axis = 0; axis < in->rank; axis++) {
        Truth is_one = dim_equal(in->dims[axis], dim_of(1));
        if (axes.count == 0 && is_one == UNSURE) return set_rank(cx, out, RANK_UNKNOWN);
        if (axes.has[axis] && !expect_size(cx, in->dims[axis], dim_of(1), "the size of a squeezed axis")) return false;
        if (axes.count ? !axes.has[axis] : is_one == NO) out->dims[out->rank++] = in->dims[axis];
    }
    return true;
}

static bool unsqueeze_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Axes axes;
    int count = type_length(&in[1]);
    if (!type_has_rank(in) || count < 0) return true;
    if (!set_rank(cx, out, (int64_t)in->rank + count)) return false;
    if (!in[1].data) return true;
    if (!axes_of_operand(cx, &in[1], out->rank, 0, &axes)) return false;
    for (int axis = 0, own = 0; axis < out->rank; axis++)
        out->dims[axis] = axes.has[axis] ? dim_of(1) : in->dims[own++];
    return true;
}

static int clamp_axis(int64_t axis, int rank) {
    if (axis < 0) axis += rank;
    return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

void shape_node_axes(const Node *n, int rank, int *begin, int *end) {
    *begin = clamp_axis(attr_int(n, "start"), rank);
    *end = attr_of(n, "end") ? clamp_axis(attr_int(n, "end"), rank) : rank;
    if (*end < *begin) *end = *begin;
}

static bool shape_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    *out = type_tensor(DT_INT64, 1);
    if (!type_has_rank(in)) return true;
    int begin, end;
    shape_node_axes(n, in->rank, &begin, &end);
    out->dims[0] = dim_of(end - begin);
    return true;
}

static bool shape_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int begin, end;
    shape_node_axes(n, in->rank, &begin, &end);
    memcpy(out->data, in->dims + begin, tensor_bytes(out));
    return true;
}

static bool size_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    *out = type_tensor(DT_INT64, 0);
    return true;
}

static bool size_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    tensor_set_int(out, 0, tensor_count(in));
    return true;
}

static bool dropout_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = out[1] = in[0];
    if (n->opset >= 10) out[1].dtype = DT_BOOL;
    return (!type_present(&in[1]) || expect_length(cx, &in[1], 1, "ratio")) &&
           (!type_present(&in[2]) || expect_length(cx, &in[2], 1, "training_mode"));
}

static bool dropout_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    bool training = tensor_present(&in[2]) && tensor_int(&in[2], 0);
    double ratio = !training ? 0 : tensor_present(&in[1]) ? tensor_real(&in[1], 0) : 0.5;
    if (!(ratio >= 0 && ratio < 1))
        return fail(cx, E_BAD_DATA, "its ratio is %g, and must be from 0 to below 1", ratio);
    Tensor *mask = tensor_present(&out[1]) ? &out[1] : NULL;
    if (ratio == 0) {
        memcpy(out->data, in->data, tensor_bytes(in));
        if (mask) tensor_set_int(mask, 0, 1);
        if (mask) tensor_fill(mask, mask->data);
        return true;
    }
    Random random = node_random_stream(n);
    for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
        bool stays = random_uniform(&random) >= ratio;
        tensor_set_real(out, i, tensor_real(in, i) * stays / (1 - ratio));
        if (mask) tensor_set_int(mask, i, stays);
    }
    return true;
}

const OpDef view_ops[] = {
    {"Identity", WITH_EVERY_TYPE(19), .operands = OPERANDS({"input", .kind = KIND_OTHER}), .flags = OP_VIEW | OP_EXACT,
     .shape = shape_of_first, LAYOUT_RULE(ANY), .traits = TRAIT_MOVES},
    {"Reshape", .since = 5, WITH_EVERY_TYPE(19),
     .operands = OPERANDS({"data"}, {"shape", ONLY(INT64), .role = OPERAND_SIZE}),
     .attrs = ATTR_DEFS(INT_ATTR("allowzero", 0, .since = 14)), .flags = OP_VIEW | OP_EXACT, .shape = reshape_shape,
     LAYOUT_RULE(REGROUPS), .traits = TRAIT_MOVES},
    {"Flatten", .until = 9, .types = IEEE_FLOATS, .attrs = ATTR_DEFS(INT_ATTR("axis", 1)), .flags = OP_VIEW | OP_EXACT,
     .shape = flatten_shape, LAYOUT_RULE(REGROUPS), .traits = TRAIT_MOVES},
    {"Flatten", .since = 9, WITH_EVERY_TYPE(21), .attrs = ATTR_DEFS(INT_ATTR("axis", 1)), .flags = OP_VIEW | OP_EXACT,
     .shape = flatten_shape, LAYOUT_RULE(REGROUPS), .traits = TRAIT_MOVES},
    {"Squeeze", WITH_EVERY_TYPE(21),
     .operands = OPERANDS({"data"}, {"axes", ONLY(INT64), OPTIONAL, 13, "axes", .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("axes", INTS, .until = 13)), .flags = OP_VIEW | OP_EXACT, .shape = squeeze_shape,
     LAYOUT_RULE(AXES, .axes_operand = 1, .drops_axes = true), .traits = TRAIT_MOVES},
    {"Unsqueeze", WITH_EVERY_TYPE(21),
     .operands = OPERANDS({"data"}, {"axes", ONLY(INT64), REQUIRED, 13, "axes", .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("axes", INTS, .until = 13)), .flags = OP_VIEW | OP_EXACT,
     .shape = unsqueeze_shape, LAYOUT_RULE(REGROUPS), .traits = TRAIT_MOVES},
    {"Shape", WITH_EVERY_TYPE(19),
     .attrs = ATTR_DEFS(INT_ATTR("start", 0, .since = 15), OPTIONAL_ATTR("end", INT, .since = 15)),
     .flags = MOVES_BYTES, .shape = shape_shape, .eval = shape_eval, LAYOUT_RULE(MEASURES),
     .traits = TRAIT_READS_SHAPE},
    {"Size", WITH_EVERY_TYPE(19), .flags = MOVES_BYTES, .shape = size_shape, .eval = size_eval,
     .traits = TRAIT_READS_SHAPE},
    {"Dropout", .since = 6, .types = IEEE_FLOATS, .more_types = {{13, ONLY(BFLOAT16)}, {22, FLOAT8S}},
     .operands = OPERANDS({"data"}, {"ratio", FLOATS | FLOAT8S, OPTIONAL, 12, "ratio"},
                          {"training_mode", ONLY(BOOL), OPTIONAL, 12}),
     .attrs = ATTR_DEFS(INT_ATTR("is_test", 0, .until = 7), FLOAT_ATTR("ratio", 0.5F, .until = 12),
                        OPTIONAL_ATTR("seed", INT, .since = 12)),
     .outputs = 2, .flags = OP_UNALIGNED, .shape = dropout_shape, .eval = dropout_eval,
     .traits = TRAIT_OPTIONAL_OUTPUTS},
    {0},
};
