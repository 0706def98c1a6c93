/* Operators that reshape, slice, join and reduce. */
#include "core/formats/import/layers.h"
#include "core/formats/mxnet/symbol.h"

#define LEFT_OPEN INT64_MAX

static Value *size_of(Builder *b, Value *x, int64_t axis) {
    return BUILD(b, "Gather", BUILD(b, "Shape", x), build_ints(b, INTS(axis)));
}

/* In a target 0 copies a size, -1 is inferred, -2 copies the rest, -3 joins two, and -4 splits one into the next two.
 */
static Values reshape_target(SourceOp *op, Ints codes, bool reversed) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    Values sizes = {0};
    int rank = known_rank(op, x), read = 0;
    int64_t *axes = TEMP(op->cx, int64_t, rank + 2 * (size_t)codes.count + 1),
            *in_order = TEMP(op->cx, int64_t, codes.count + 2);
    for (int i = 0; i < rank + 2 * codes.count + 1; i++) axes[i] = i >= rank ? rank : reversed ? rank - 1 - i : i;
    for (int i = 0; i < codes.count; i++) in_order[i] = codes.at[reversed ? codes.count - 1 - i : i];
    for (const int64_t *code = in_order; code < in_order + codes.count && ok(op->cx); code++) {
        if (*code == -2) {
            while (read < rank) PUSH(op->cx, sizes, size_of(b, x, axes[read++]));
            continue;
        }
        if (*code == -3) PUSH(op->cx, sizes, BUILD(b, "Mul", size_of(b, x, axes[read]), size_of(b, x, axes[read + 1])));
        for (int part = 1; part <= 2 && *code == -4; part++)
            PUSH(op->cx, sizes,
                 code[part] == -1 ? BUILD(b, "Div", size_of(b, x, axes[read]), build_ints(b, INTS(code[3 - part])))
                                  : build_ints(b, INTS(code[part])));
        if (*code > -2) PUSH(op->cx, sizes, *code ? build_ints(b, INTS(*code)) : size_of(b, x, axes[read]));
        read += *code == -3 ? 2 : 1;
        code += *code == -4 ? 2 : 0;
    }
    return sizes;
}

static void reshape(SourceOp *op) {
    Ints codes = take_ints(op, "shape", NO_INTS);
    bool reversed = take_int(op, "reverse", 0);
    if (!codes.count || codes.count > 3 * MAX_RANK) {
        unsupported(op, "a reshape without a 'shape' of its own");
        return;
    }
    Values sizes = reshape_target(op, codes, reversed), ordered = {0};
    for (int i = 0; i < sizes.count; i++) PUSH(op->cx, ordered, sizes.at[reversed ? sizes.count - 1 - i : i]);
    give(op, BUILD(op->b, "Reshape", op->in.at[0], build_concat(op->b, ordered, 0)));
}

static void to_shape_of_second(SourceOp *op) {
    give(op, BUILD(op->b, op->mapping->becomes, op->in.at[0], BUILD(op->b, "Shape", op->in.at[1])));
}

static void transpose(SourceOp *op) {
    Ints axes = take_ints(op, "axes", NO_INTS);
    give(op, axes.count ? build_transpose(op->b, op->in.at[0], axes) : BUILD(op->b, "Transpose", op->in.at[0]));
}

static Value *swap_axes_of(SourceOp *op, Value *x, int64_t one, int64_t other) {
    int rank = known_rank(op, x), a = axis_within(op, one, rank), b = axis_within(op, other, rank);
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) perm[axis] = axis == a ? b : axis == b ? a : axis;
    return build_transpose(op->b, x, (Ints){perm, rank});
}

static void swap_axes(SourceOp *op) {
    give(op, swap_axes_of(op, op->in.at[0], take_int(op, "dim1", 0), take_int(op, "dim2", 0)));
}

static void expand_dims(SourceOp *op) {
    int axis = axis_within(op, take_int(op, "axis", 0), known_rank(op, op->in.at[0]) + 1);
    int added = axis_within(op, take_int(op, "num_newaxis", 1), MAX_RANK);
    give(op, BUILD(op->b, "Unsqueeze", op->in.at[0], build_ints(op->b, axis_range(op->cx, axis, axis + added))));
}

static void concat(SourceOp *op) {
    give(op, build_concat(op->b, op->in, (int)take_int(op, "dim", take_int(op, "axis", 1))));
}

static void stack(SourceOp *op) {
    int64_t axis = take_int(op, "axis", 0);
    Values parts = {0};
    EACH(x, op->in) PUSH(op->cx, parts, BUILD(op->b, "Unsqueeze", *x, build_ints(op->b, INTS(axis))));
    give(op, build_concat(op->b, parts, (int)axis));
}

static void split_evenly(SourceOp *op, int64_t parts, int64_t axis) {
    enum { MOST_PARTS = 100000 };
    if (parts < 1 || parts > MOST_PARTS) fail(op->cx, E_BAD_MODEL, "it must have from 1 to %d outputs", MOST_PARTS);
    give_all(op, build_node(op->b, "Split", op->in, ATTRS(int_attr("axis", axis), int_attr("num_outputs", parts)),
                            (int)parts));
}

static void slice_channel(SourceOp *op) {
    int64_t axis = take_int(op, "axis", 1);
    split_evenly(op, take_int(op, "num_outputs", 0), axis);
    if (take_int(op, "squeeze_axis", 0))
        EACH(part, op->out) *part = BUILD(op->b, "Squeeze", *part, build_ints(op->b, INTS(axis)));
}

/* NNVM's: a number of equal parts, or a tuple of the places to cut at. */
static void split(SourceOp *op) {
    const Attr *given = take_attr(op, "indices_or_sections");
    int64_t axis = take_int(op, "axis", 1);
    if (!given || given->kind != ATTR_INTS) {
        split_evenly(op, take_int(op, "indices_or_sections", 0), axis);
        return;
    }
    for (int i = 0; i <= given->ints.count; i++)
        give(op, slice_axis(op->b, op->in.at[0], axis, i ? given->ints.at[i - 1] : 0,
                            i < given->ints.count ? given->ints.at[i] : INT64_MAX));
}

static void slice(SourceOp *op) {
    Ints begin = take_ints(op, "begin", NO_INTS), end = take_ints(op, "end", NO_INTS),
         step = take_ints(op, "step", NO_INTS);
    if (begin.count != end.count) fail(op->cx, E_BAD_MODEL, "'begin' and 'end' must be equally long");
    int count = ok(op->cx) ? begin.count : 0;
    int64_t *starts = TEMP(op->cx, int64_t, count), *ends = TEMP(op->cx, int64_t, count),
            *steps = TEMP(op->cx, int64_t, count);
    for (int i = 0; i < count; i++) {
        steps[i] = i < step.count && step.at[i] != LEFT_OPEN ? step.at[i] : 1;
        starts[i] = begin.at[i] != LEFT_OPEN ? begin.at[i] : steps[i] < 0 ? -1 : 0;
        ends[i] = end.at[i] == LEFT_OPEN && steps[i] < 0 ? INT64_MIN : end.at[i];
    }
    Builder *b = op->b;
    give(op, BUILD(b, "Slice", op->in.at[0], build_ints(b, (Ints){starts, count}), build_ints(b, (Ints){ends, count}),
                   NULL, build_ints(b, (Ints){steps, count})));
}

static void slice_one_axis(SourceOp *op) {
    give(op, slice_axis(op->b, op->in.at[0], take_int(op, "axis", 0), take_int(op, "begin", 0),
                        take_int(op, "end", INT64_MAX)));
}

static void slice_like(SourceOp *op) {
    Builder *b = op->b;
    Ints given = take_ints(op, "axes", NO_INTS),
         axes = given.count ? given : axis_range(op->cx, 0, known_rank(op, op->in.at[0]));
    Value *ends = BUILD(b, "Gather", BUILD(b, "Shape", op->in.at[1]), build_ints(b, axes));
    give(op, BUILD(b, "Slice", op->in.at[0], build_ints(b, (Ints){TEMP(op->cx, int64_t, axes.count), axes.count}), ends,
                   build_ints(b, axes)));
}

static void reverse(SourceOp *op) {
    Builder *b = op->b;
    Value *y = op->in.at[0], *back = build_ints(b, INTS(-1));
    Ints axes = take_ints(op, "axis", INTS(0));
    EACH(axis, axes) y = BUILD(b, "Slice", y, back, build_ints(b, INTS(INT64_MIN)), build_ints(b, INTS(*axis)), back);
    give(op, y);
}

/* A 0 keeps the size. */
static void broadcast_to(SourceOp *op) {
    Ints given = take_ints(op, "shape", NO_INTS);
    int64_t *shape = TEMP(op->cx, int64_t, given.count);
    for (int axis = 0; axis < given.count; axis++) shape[axis] = given.at[axis] ? given.at[axis] : 1;
    give(op, BUILD(op->b, "Expand", op->in.at[0], build_ints(op->b, (Ints){shape, given.count})));
}

static void broadcast_axes(SourceOp *op) {
    Ints axes = take_ints(op, "axis", NO_INTS), sizes = take_ints(op, "size", NO_INTS);
    int rank = known_rank(op, op->in.at[0]);
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++) shape[axis] = 1;
    for (int i = 0; i < axes.count && i < sizes.count; i++) shape[axis_within(op, axes.at[i], rank)] = sizes.at[i];
    give(op, BUILD(op->b, "Expand", op->in.at[0], build_ints(op->b, (Ints){shape, rank})));
}

/* The shorter of the shape and the repeats gets ones before it. */
static void tile(SourceOp *op) {
    Ints given = take_ints(op, "reps", NO_INTS);
    int rank = known_rank(op, op->in.at[0]);
    VEC(int64_t) repeats = {0};
    for (int i = given.count - rank < 0 ? given.count - rank : 0; i < given.count; i++)
        PUSH(op->cx, repeats, i < 0 ? 1 : given.at[i]);
    Value *x = with_axes(op->b, op->in.at[0], axis_range(op->cx, 0, given.count - rank));
    give(op, BUILD(op->b, "Tile", x, build_ints(op->b, (Ints){repeats.at, repeats.count})));
}

/* The widths come as a pair for each axis. */
static void pad(SourceOp *op) {
    static const char *const modes[] = {"constant", "edge", "reflect"};
    Ints pairs = take_ints(op, "pad_width", NO_INTS);
    int64_t *pads = TEMP(op->cx, int64_t, pairs.count + 1);
    for (int i = 0; i < pairs.count; i++) pads[i / 2 + i % 2 * (pairs.count / 2)] = pairs.at[i];
    Value *fill = scalar_like(op, op->in.at[0], take_float(op, "constant_value", take_float(op, "pad_value", 0)));
    give(op, build(op->b, "Pad", VALUES(op->in.at[0], build_ints(op->b, (Ints){pads, pairs.count}), fill),
                   ATTRS(string_attr("mode", modes[take_choice(op, "mode", "constant edge reflect")]))));
}

static void fill_like(SourceOp *op) {
    Value *x = op->in.at[0];
    give(op, BUILD(op->b, "Expand", scalar_like(op, x, take_float(op, "fill_value", (float)op->mapping->variant)),
                   BUILD(op->b, "Shape", x)));
}

/* A size of 0 stands for the batch, which broadcasting supplies. */
static void fill(SourceOp *op) {
    Value *value = build_scalar(op->b, take_type_flag(op, "dtype", DT_FLOAT),
                                take_float(op, "fill_value", take_float(op, "value", (float)op->mapping->variant)));
    op->in = (Values){COPY(op->cx, &value, 1), 1};
    if (value) broadcast_to(op);
}

/* Neither framework has tensors of rank 0. */
static Value *at_least_vector(Builder *b, Value *y) {
    return y && y->type.rank == 0 ? build_reshape(b, y, INTS(1)) : y;
}

static void reduce(SourceOp *op) {
    Ints axes = take_ints(op, "axis", NO_INTS);
    int rank = known_rank(op, op->in.at[0]);
    bool listed[MAX_RANK] = {0}, excludes = take_int(op, "exclude", 0) && axes.count;
    VEC(int64_t) reduced = {0};
    EACH(axis, axes) listed[axis_within(op, *axis, rank)] = true;
    for (int axis = 0; axis < rank; axis++)
        if (!axes.count || listed[axis] != excludes) PUSH(op->cx, reduced, axis);
    const char *op_type = same(op->type, "norm") && take_int(op, "ord", 2) == 1 ? "ReduceL1" : op->mapping->becomes;
    bool keeps = take_int(op, "keepdims", 0);
    give(op, reduced.count ? at_least_vector(op->b, reduce_axes(op->b, op_type, op->in.at[0],
                                                                (Ints){reduced.at, reduced.count}, keeps))
                           : op->in.at[0]);
}

static void arg_extreme(SourceOp *op) {
    Value *x = op->in.at[0], *searched = take_attr(op, "axis") ? x : build_reshape(op->b, x, INTS(-1));
    Value *y =
        build(op->b, op->mapping->becomes, VALUES(searched),
              ATTRS(int_attr("axis", take_int(op, "axis", 0)), int_attr("keepdims", take_int(op, "keepdims", 0))));
    give(op, build_cast(op->b, at_least_vector(op->b, y), x->type.dtype));
}

static void softmax(SourceOp *op) {
    Value *x = op->in.at[0];
    float temperature = take_float(op, "temperature", 1);
    take_only(op, "use_length", 0);
    if (temperature != 1) x = BUILD(op->b, "Div", x, scalar_like(op, x, temperature));
    give(op, build(op->b, op->mapping->becomes, VALUES(x), ATTRS(int_attr("axis", take_int(op, "axis", -1)))));
}

static void product(SourceOp *op) {
    Value *left = op->in.at[0], *right = op->in.at[1];
    bool batched = op->mapping->variant, turns_left = take_int(op, "transpose_a", 0),
         turns_right = take_int(op, "transpose_b", 0);
    if (!batched && (known_rank(op, right) > 2 || (turns_left && known_rank(op, left) > 2)))
        unsupported(op, "a product over an outer axis of a tensor of rank 3 or more");
    give(op, at_least_vector(op->b, BUILD(op->b, "MatMul", turns_left ? swap_axes_of(op, left, -1, -2) : left,
                                          turns_right ? swap_axes_of(op, right, -1, -2) : right)));
}

/* An index out of range is moved to the nearest end, or else wraps. */
static Value *gather(SourceOp *op, Value *table, Value *given, int64_t axis, bool wraps) {
    Builder *b = op->b;
    Value *size = BUILD(b, "Gather", BUILD(b, "Shape", table), build_int(b, axis)),
          *indices = build_cast(b, given, DT_INT64);
    indices = wraps ? BUILD(b, "Mod", indices, size)
                    : BUILD(b, "Clip", indices, build_int(b, 0), BUILD(b, "Sub", size, build_int(b, 1)));
    return build(b, "Gather", VALUES(table, indices), ATTRS(int_attr("axis", axis)));
}

static void take(SourceOp *op) {
    give(op, gather(op, op->in.at[0], op->in.at[1], take_int(op, "axis", 0), take_choice(op, "mode", "clip wrap")));
}

static void embedding(SourceOp *op) { give(op, gather(op, op->in.at[1], op->in.at[0], 0, false)); }

static void blocks(SourceOp *op) {
    give(op, build(op->b, op->mapping->becomes, op->in, ATTRS(int_attr("blocksize", take_int(op, "block_size", 1)))));
}

const Mapping shared_tensor[] = {
    {"flatten", translate_same, "Flatten", 1},
    {"reshape", reshape, "Reshape", 1},
    {"reshape_like", to_shape_of_second, "Reshape", 2},
    {"transpose", transpose, "Transpose", 1},
    {"expand_dims", expand_dims, "Unsqueeze", 1},
    {"squeeze", translate_squeeze, "Squeeze", 1},
    {"flip", reverse, "Slice", 1},
    {"broadcast_to", broadcast_to, "Expand", 1},
    {"pad", pad, "Pad", 1},
    {"zeros_like", fill_like, "Expand", 1, .variant = 0},
    {"ones_like", fill_like, "Expand", 1, .variant = 1},
    {"sum", reduce, "ReduceSum", 1},
    {"max", reduce, "ReduceMax", 1},
    {"min", reduce, "ReduceMin", 1},
    {"softmax", softmax, "Softmax", 1},
    {"log_softmax", softmax, "LogSoftmax", 1},
    {0},
};

const Mapping mxnet_tensor[] = {
    {"Flatten", translate_same, "Flatten", 1},
    {"Reshape", reshape, "Reshape", 1, "target_shape keep_highest"},
    {"SwapAxis", swap_axes, "Transpose", 1},
    {"Concat", concat, "Concat", 1},
    {"stack", stack, "Unsqueeze, Concat", 1},
    {"SliceChannel", slice_channel, "Split", 1},
    {"slice", slice, "Slice", 1},
    {"slice_axis", slice_one_axis, "Slice", 1},
    {"slice_like", slice_like, "Slice", 2},
    {"reverse", reverse, "Slice", 1},
    {"broadcast_like", to_shape_of_second, "Expand", 2},
    {"broadcast_axis", broadcast_axes, "Expand", 1},
    {"tile", tile, "Tile", 1},
    {"Pad", pad, "Pad", 1},
    {"_zeros", fill, "Expand", 0, "ctx", 0},
    {"_ones", fill, "Expand", 0, "ctx", 1},
    {"_full", fill, "Expand", 0, "ctx"},
    {"mean", reduce, "ReduceMean", 1},
    {"prod", reduce, "ReduceProd", 1},
    {"norm", reduce, "ReduceL2", 1},
    {"argmax", arg_extreme, "ArgMax", 1},
    {"argmin", arg_extreme, "ArgMin", 1},
    {"dot", product, "MatMul", 2},
    {"batch_dot", product, "MatMul", 2, .variant = true},
    {"take", take, "Gather", 2},
    {"Embedding", embedding, "Gather", 2, "input_dim output_dim dtype"},
    {"depth_to_space", blocks, "DepthToSpace", 1},
    {"space_to_depth", blocks, "SpaceToDepth", 1},
    {0},
};

const Mapping nnvm_tensor[] = {
    {"concatenate", concat, "Concat", 1},   {"split", split, "Split, or Slice", 1},
    {"matmul", product, "MatMul", 2},       {"zeros", fill, "Expand", .variant = 0},
    {"ones", fill, "Expand", .variant = 1}, {"full", fill, "Expand"},
    {"full_like", fill_like, "Expand", 1},  {0},
};
