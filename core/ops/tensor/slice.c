/* Slice, Split and Concat. */
#include "core/ops/expect.h"
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"

static bool is_far(Dim bound, Dim size, int sign) {
    return dim_is_number(bound) && !dim_is_number(size) &&
           (sign > 0 ? bound.number >= OPEN_SIZE_LIMIT : bound.number <= -OPEN_SIZE_LIMIT);
}

/* Counts a negative bound from the end, and clamps it. Unknown if its sign is. */
static Dim clamped_bound(Ctx *cx, Dim bound, Dim size, int64_t lowest, Dim highest) {
    if (is_far(bound, size, 1)) return highest;
    if (is_far(bound, size, -1)) return dim_of(lowest);
    if (dim_same(bound, size)) return highest;
    if (dim_is(bound, 0) && lowest == 0) return bound;
    if (dim_lowest(bound) >= 0) return dim_min(cx, bound, highest);
    return dim_highest(bound) < 0 ? dim_max(cx, dim_add(cx, bound, size), dim_of(lowest)) : dim_unknown();
}

SliceRange slice_range(Ctx *cx, Dim size, Dim start, Dim end, int64_t step) {
    Dim first, span, last = dim_sub(cx, size, dim_of(1));
    if (step > 0) {
        first = clamped_bound(cx, start, size, 0, size);
        Dim stop = clamped_bound(cx, end, size, 0, size);
        span = dim_sub(cx, stop, first);
        if (!dim_is(first, 0) && !dim_same(stop, size)) span = dim_max(cx, span, dim_of(0));
        if (span.poly && dim_at_most(cx, span, dim_of(0)) == YES) span = dim_of(0);
    } else {
        /* ONNX Runtime reads these as "to the end" when going backwards too, and models rely on that. */
        if (dim_is(end, INT32_MAX) || dim_is(end, INT64_MAX)) end = dim_of(INT64_MIN);
        first = dim_is(start, -1) ? last : dim_min(cx, clamped_bound(cx, start, size, 0, last), last);
        span = dim_max(cx, dim_sub(cx, first, clamped_bound(cx, end, size, -1, last)), dim_of(0));
    }
    int64_t stride = step > 0 ? step : step == INT64_MIN ? INT64_MAX : -step;
    return (SliceRange){first, dim_ceil_div(cx, span, dim_of(stride)), step};
}

bool slice_ranges(Ctx *cx, const Type in[], SliceRange ranges[]) {
    const Type *starts = &in[1], *ends = &in[2], *given_axes = &in[3], *steps = &in[4];
    const SliceRange unknown = {dim_unknown(), dim_unknown()};
    bool axes_known = type_present(given_axes) ? given_axes->data != NULL : type_length(starts) >= 0;
    for (int axis = 0; axis < in->rank; axis++)
        ranges[axis] = axes_known ? (SliceRange){dim_of(0), in->dims[axis], 1} : unknown;
    if (!axes_known) return true;
    Axes axes;
    if (!axes_of_operand(cx, given_axes, in->rank, type_length(starts), &axes) ||
        !expect_length(cx, starts, axes.count, "starts") || !expect_length(cx, ends, axes.count, "ends") ||
        !expect_length(cx, steps, axes.count, "steps"))
        return false;
    for (int i = 0; i < axes.count; i++) {
        Dim step = type_present(steps) ? type_item(steps, i) : dim_of(1), size = in->dims[axes.at[i]];
        if (dim_is(step, 0)) return fail(cx, E_BAD_MODEL, "a step cannot be 0");
        ranges[axes.at[i]] = dim_is_number(step)
                                 ? slice_range(cx, size, type_item(starts, i), type_item(ends, i), step.number)
                                 : unknown;
    }
    return true;
}

static bool slice_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    SliceRange ranges[MAX_RANK];
    if (!type_has_rank(in)) return true;
    if (!slice_ranges(cx, in, ranges)) return false;
    out->rank = in->rank;
    for (int axis = 0; axis < in->rank; axis++) out->dims[axis] = ranges[axis].count;
    return true;
}

static bool slice_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Type types[5];
    SliceRange ranges[MAX_RANK];
    for (int i = 0; i < COUNT_OF(types); i++) types[i] = type_of_tensor(&in[i]);
    if (!slice_ranges(cx, types, ranges)) return false;
    int64_t strides[MAX_RANK], offset = 0;
    tensor_strides(in, strides);
    Strided walk = {0};
    for (int axis = 0; axis < in->rank; axis++) {
        offset += ranges[axis].first.number * strides[axis];
        if (out->dims[axis] > 1) strided_add_axis(&walk, out->dims[axis], 0, ranges[axis].step * strides[axis]);
    }
    strided_write_densely(&walk);
    strided_copy(out->data, tensor_at(in, offset), dtype_size(in->dtype), walk);
    return true;
}

static bool split_as_listed(Ctx *cx, const Node *n, const Type in[], Type out[], int axis) {
    if (!expect_length(cx, &in[1], n->out_count, "split")) return false;
    Dim total = dim_of(0);
    for (int i = 0; i < n->out_count; i++) {
        Dim size = out[i].dims[axis] = type_item(&in[1], i);
        if (dim_highest(size) < 0) return fail(cx, E_BAD_MODEL, "the size of a part cannot be negative");
        total = dim_add(cx, total, size);
    }
    if (in[1].data && dim_is_unknown(total)) return fail(cx, E_BAD_MODEL, "the sum of its parts overflows");
    return expect_size(cx, total, in->dims[axis], "the sum of its parts");
}

static bool split_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axis;
    if (!type_has_rank(in)) return true;
    if (!wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis)) return false;
    for (int i = 0; i < n->out_count; i++) out[i] = *in;
    if (type_present(&in[1]) && type_length(&in[1]) != 0) return split_as_listed(cx, n, in, out, axis);
    Dim parts = dim_of(n->out_count), whole = in->dims[axis];
    bool uneven = attr_of(n, "num_outputs"); /* the last part may then be smaller */
    if (uneven ? !expect_size(cx, dim_of(attr_int(n, "num_outputs")), parts, "num_outputs")
               : !expect_size(cx, dim_mod(cx, whole, parts), dim_of(0), "the remainder of the size by its parts"))
        return false;
    Dim size = uneven ? dim_ceil_div(cx, whole, parts) : dim_floor_div(cx, whole, parts);
    Dim last = uneven ? dim_sub(cx, whole, dim_mul(cx, size, dim_of(n->out_count - 1))) : size;
    for (int i = 0; i < n->out_count; i++) out[i].dims[axis] = i < n->out_count - 1 ? size : last;
    return dim_highest(last) >= 0 ||
           fail(cx, E_BAD_MODEL, "an axis of size %s has no %d parts", dim_text(cx, whole), n->out_count);
}

/* `rows` runs of `width` elements. */
static void copy_rows(void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows, int64_t width,
                      DType dtype) {
    strided_copy(to, from, dtype_size(dtype), (Strided){2, {{rows, to_stride, from_stride}, {width, 1, 1}}});
}

static bool split_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis);
    int64_t rows = tensor_span(in, 0, axis), inner = tensor_span(in, axis + 1, in->rank), offset = 0;
    bool listed = tensor_present(&in[1]) && tensor_count(&in[1]) > 0;
    for (int i = 0; i < n->out_count; i++) {
        int64_t width = tensor_present(&out[i]) ? out[i].dims[axis] * inner : 0;
        copy_rows(out[i].data, width, tensor_at(in, offset), in->dims[axis] * inner, rows, width, in->dtype);
        if (i < n->out_count - 1) offset += (listed ? tensor_int(&in[1], i) : out->dims[axis]) * inner;
    }
    return true;
}

/* Runtimes let an operand that adds nothing differ in its other sizes, so those of a fuller one say more. */
static int fullness(const Type *t, int axis) {
    return dim_is(t->dims[axis], 0) ? 0 : dim_lowest(t->dims[axis]) > 0 ? 2 : 1;
}

static bool join_other_sizes(Ctx *cx, Type *joint, const Type *part, int axis, bool prefer_part) {
    for (int other = 0; other < joint->rank; other++) {
        Dim *size = &joint->dims[other], own = part->dims[other];
        if (other == axis) continue;
        if (!expect_size(cx, own, *size, "the size of an axis that is not joined")) return false;
        if (dim_is_unknown(*size) || (prefer_part && dim_is_number(own))) *size = own;
    }
    return true;
}

/* If every operand may be empty, [a, n] joined with [b, m] may have n columns or m. So has [a, n] joined with [b, 3],
 * if it is the user who chooses n. */
static void forget_sizes_of_empty_parts(Type *joint, const Type *part) {
    for (int axis = 0; axis < part->rank; axis++) {
        Dim *size = &joint->dims[axis], own = part->dims[axis];
        if (dim_is_number(*size) ? dim_name(own) != NULL : !dim_same(*size, own)) *size = dim_unknown();
    }
}

static bool concat_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Type *end = in + operand_count(n), *fullest = NULL;
    int axis = 0;
    for (const Type *part = in; part < end; part++) {
        if (!out->dtype) out->dtype = part->dtype;
        if (!type_has_rank(part)) continue;
        if (fullest ? !expect_rank(cx, part, fullest->rank, "each input")
                    : !wrap_axis(cx, attr_int(n, "axis"), part->rank, &axis))
            return false;
        if (!fullest || fullness(part, axis) > fullness(fullest, axis)) fullest = part;
    }
    if (!fullest) return true;
    out->rank = fullest->rank;
    memcpy(out->dims, fullest->dims, fullest->rank * sizeof *out->dims);
    Dim total = dim_of(0);
    for (const Type *part = in; part < end; part++) {
        total = dim_add(cx, total, type_has_rank(part) ? part->dims[axis] : dim_unknown());
        if (type_has_rank(part) && fullness(part, axis) &&
            !join_other_sizes(cx, out, part, axis, fullness(part, axis) == fullness(fullest, axis)))
            return false;
    }
    for (const Type *part = in; part < end && fullness(fullest, axis) == 1; part++)
        if (type_has_rank(part) && fullness(part, axis)) forget_sizes_of_empty_parts(out, part);
    out->dims[axis] = total;
    return true;
}

static bool concat_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    wrap_axis(cx, attr_int(n, "axis"), out->rank, &axis);
    int64_t rows = tensor_span(out, 0, axis), stride = tensor_span(out, axis, out->rank), offset = 0;
    for (const Tensor *part = in, *end = in + operand_count(n); part < end; part++) {
        int64_t width = tensor_span(part, axis, part->rank);
        copy_rows(tensor_at(out, offset), stride, part->data, width, rows, width, out->dtype);
        offset += width;
    }
    return true;
}

const OpDef slice_ops[] = {
    {"Slice", WITH_BFLOAT16,
     .operands = OPERANDS({"data"}, {"starts", INDICES, REQUIRED, 10, "starts", .role = OPERAND_SETTING},
                          {"ends", INDICES, REQUIRED, 10, "ends", .role = OPERAND_SETTING},
                          {"axes", INDICES, OPTIONAL, 10, "axes", .role = OPERAND_SETTING},
                          {"steps", INDICES, OPTIONAL, 10, .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("starts", INTS, .until = 10), REQUIRED_ATTR("ends", INTS, .until = 10),
                        OPTIONAL_ATTR("axes", INTS, .until = 10)),
     .flags = MOVES_BYTES, .shape = slice_shape, .eval = slice_eval, LAYOUT_RULE(AXES, .axes_operand = 3),
     .traits = TRAIT_MOVES | TRAIT_MOVES_ALONG_AXES},
    {"Split", .since = 2, WITH_BFLOAT16,
     .operands = OPERANDS({"input"}, {"split", ONLY(INT64), OPTIONAL, 13, "split", .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 0), OPTIONAL_ATTR("split", INTS, .until = 13),
                        OPTIONAL_ATTR("num_outputs", INT, .since = 18)),
     .outputs = ANY_OUTPUTS, .flags = MOVES_BYTES, .shape = split_shape, .eval = split_eval,
     LAYOUT_RULE(AXES, .whole_blocks = true), .traits = TRAIT_MOVES | TRAIT_MOVES_ALONG_AXES},
    {"Concat", .since = 4, WITH_BFLOAT16, .operands = OPERANDS({"inputs", .arity = VARIADIC}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("axis", INT)), .flags = MOVES_BYTES, .shape = concat_shape, .eval = concat_eval,
     LAYOUT_RULE(AXES, .whole_blocks = true), .traits = TRAIT_MOVES | TRAIT_MOVES_ALONG_AXES},
    {0},
};
