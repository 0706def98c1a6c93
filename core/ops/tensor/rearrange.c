/* Operators whose result is a strided view of their input. */
#include <inttypes.h>

#include "core/ops/expect.h"
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"

Ints transpose_perm(Ctx *cx, const Node *n, int rank) {
    if (attr_of(n, "perm")) return attr_ints(n, "perm");
    int64_t *reversal = TEMP(cx, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) reversal[axis] = rank - 1 - axis;
    return (Ints){reversal, rank};
}

static bool transpose_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!type_has_rank(in) && !attr_of(n, "perm")) return true;
    Ints perm = transpose_perm(cx, n, in->rank);
    Axes axes;
    if (!expect_rank(cx, in, perm.count, "its input") || !set_rank(cx, out, perm.count) ||
        !axes_of_ints(cx, perm, perm.count, &axes))
        return false;
    EACH(axis, perm)
        if (*axis < 0) return fail(cx, E_BAD_MODEL, "its perm %s has a negative axis", ints_text(cx, perm));
    for (int axis = 0; axis < in->rank; axis++) out->dims[axis] = in->dims[axes.at[axis]];
    return true;
}

static bool transpose_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    tensor_copy_transposed(out, in, transpose_perm(cx, n, in->rank));
    return true;
}

static bool expand_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    return shape_from_operand(cx, &in[1], out) && broadcast_with(cx, out, in);
}

static bool expand_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    tensor_copy_broadcast(out, in);
    return true;
}

static bool tile_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!type_has_rank(in)) return set_rank(cx, out, type_length(&in[1]));
    if (!expect_length(cx, &in[1], in->rank, "repeats") || !shape_from_operand(cx, &in[1], out)) return false;
    out->rank = in->rank;
    for (int axis = 0; axis < in->rank; axis++) out->dims[axis] = dim_mul(cx, out->dims[axis], in->dims[axis]);
    return true;
}

static bool tile_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t strides[MAX_RANK];
    tensor_strides(in, strides);
    Strided walk = {0};
    for (int axis = 0; axis < in->rank; axis++) {
        strided_add_axis(&walk, tensor_int(&in[1], axis), 0, 0);
        strided_add_axis(&walk, in->dims[axis], 0, strides[axis]);
    }
    strided_write_densely(&walk);
    strided_copy(out->data, in->data, dtype_size(in->dtype), walk);
    return true;
}

static bool divide_evenly(Ctx *cx, Dim *size, Dim divisor) {
    if (!expect_size(cx, dim_mod(cx, *size, divisor), dim_of(0), "the remainder of a size by its blocks")) return false;
    *size = dim_floor_div(cx, *size, divisor);
    return true;
}

static bool start_block_shape(Ctx *cx, const Node *n, const Type in[], Type out[], Dim *block) {
    const char *mode = attr_string(n, "mode");
    if (*mode && !same(mode, "DCR") && !same(mode, "CRD"))
        return fail(cx, E_BAD_MODEL, "its mode is '%s', and must be DCR or CRD", mode);
    *block = dim_of(attr_int(n, "blocksize"));
    if (block->number < 1 || block->number > INT32_MAX)
        return fail(cx, E_BAD_MODEL, "its blocksize is %" PRId64 ", and must be positive and small", block->number);
    if (type_has_rank(in)) *out = *in;
    return expect_rank(cx, in, 4, "its input") && (type_has_rank(in) || set_rank(cx, out, 4));
}

static bool depth_to_space_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim block;
    if (!start_block_shape(cx, n, in, out, &block)) return false;
    out->dims[2] = dim_mul(cx, out->dims[2], block);
    out->dims[3] = dim_mul(cx, out->dims[3], block);
    return divide_evenly(cx, &out->dims[1], dim_mul(cx, block, block));
}

static bool space_to_depth_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim block;
    if (!start_block_shape(cx, n, in, out, &block)) return false;
    out->dims[1] = dim_mul(cx, out->dims[1], dim_mul(cx, block, block));
    return divide_evenly(cx, &out->dims[2], block) && divide_evenly(cx, &out->dims[3], block);
}

static bool transpose_as(Tensor *to, const Tensor *from, Ints dims, Ints perm) {
    Tensor view = *from;
    view.rank = dims.count;
    memcpy(view.dims, dims.at, dims.count * sizeof *dims.at);
    tensor_copy_transposed(to, &view, perm);
    return true;
}

static bool depth_to_space_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t block = attr_int(n, "blocksize"), depth = out->dims[1], height = in->dims[2], width = in->dims[3];
    if (same(attr_string(n, "mode"), "CRD"))
        return transpose_as(out, in, INTS(in->dims[0], depth, block, block, height, width), INTS(0, 1, 4, 2, 5, 3));
    return transpose_as(out, in, INTS(in->dims[0], block, block, depth, height, width), INTS(0, 3, 4, 1, 5, 2));
}

static bool space_to_depth_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t block = attr_int(n, "blocksize");
    return transpose_as(out, in, INTS(in->dims[0], in->dims[1], out->dims[2], block, out->dims[3], block),
                        same(attr_string(n, "mode"), "CRD") ? INTS(0, 1, 3, 5, 2, 4) : INTS(0, 3, 5, 1, 2, 4));
}

static bool reverse_sequence_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t batch_axis = attr_int(n, "batch_axis");
    if ((batch_axis != 0 && batch_axis != 1) || attr_int(n, "time_axis") != 1 - batch_axis)
        return fail(cx, E_BAD_MODEL, "its batch_axis and time_axis must be 0 and 1, in either order");
    *out = *in;
    if (!type_has_rank(in)) return true;
    if (in->rank < 2) return fail(cx, E_BAD_MODEL, "its input must have rank 2 or more");
    return expect_size(cx, type_count(cx, &in[1]), in->dims[batch_axis], "the number of sequence_lens");
}

static bool reverse_sequence_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t strides[MAX_RANK], batch_axis = attr_int(n, "batch_axis"), steps = in->dims[1 - batch_axis];
    tensor_strides(in, strides);
    for (int64_t batch = 0; batch < in->dims[batch_axis]; batch++) {
        int64_t length = tensor_int(&in[1], batch), start = batch * strides[batch_axis];
        if (length < 0 || length > steps)
            return fail(cx, E_BAD_DATA, "the length %" PRId64 " is not from 0 to %" PRId64, length, steps);
        for (int64_t step = 0; step < steps; step++)
            memcpy(tensor_at(out, start + step * strides[1 - batch_axis]),
                   tensor_at(in, start + (step < length ? length - 1 - step : step) * strides[1 - batch_axis]),
                   strides[1] * dtype_size(in->dtype));
    }
    return true;
}

const OpDef rearrange_ops[] = {
    {"Transpose", WITH_EVERY_TYPE(21), .attrs = ATTR_DEFS(OPTIONAL_ATTR("perm", INTS)), .flags = MOVES_BYTES,
     .shape = transpose_shape, .eval = transpose_eval, LAYOUT_RULE(PERMUTES),
     .traits = TRAIT_MOVES | TRAIT_MOVES_ALONG_AXES | TRAIT_STRICT_RANK},
    {"Expand", .since = 8, WITH_BFLOAT16, .operands = OPERANDS({"input"}, {"shape", ONLY(INT64), .role = OPERAND_SIZE}),
     .flags = MOVES_BYTES, .shape = expand_shape, .eval = expand_eval, .traits = TRAIT_MOVES | TRAIT_MOVES_ALONG_AXES},
    {"Tile", .since = 6, WITH_BFLOAT16, .operands = OPERANDS({"input"}, {"repeats", ONLY(INT64), .role = OPERAND_SIZE}),
     .flags = MOVES_BYTES, .shape = tile_shape, .eval = tile_eval,
     LAYOUT_RULE(AXES, .axes_operand = 2, .per_axis_operand = 1, .neutral = 1), .traits = TRAIT_MOVES},
    {"DepthToSpace", WITH_BFLOAT16,
     .attrs = ATTR_DEFS(REQUIRED_ATTR("blocksize", INT), STRING_ATTR("mode", "DCR", .since = 11)), .flags = MOVES_BYTES,
     .shape = depth_to_space_shape, .eval = depth_to_space_eval, .traits = TRAIT_MOVES},
    {"SpaceToDepth", WITH_BFLOAT16,
     .attrs = ATTR_DEFS(REQUIRED_ATTR("blocksize", INT), STRING_ATTR("mode", "DCR", .since = 28)), .flags = MOVES_BYTES,
     .shape = space_to_depth_shape, .eval = space_to_depth_eval, .traits = TRAIT_MOVES},
    {"ReverseSequence", .since = 10, .types = PLAIN_TYPES, BFLOAT16_SINCE(28),
     .operands = OPERANDS({"input"}, {"sequence_lens", ONLY(INT64), .role = OPERAND_LENGTH}),
     .attrs = ATTR_DEFS(INT_ATTR("batch_axis", 1), INT_ATTR("time_axis", 0)), .flags = MOVES_BYTES,
     .shape = reverse_sequence_shape, .eval = reverse_sequence_eval},
    {0},
};
