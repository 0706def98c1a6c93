/* Shapes, new tensors, joining, splitting and padding. */
#include "core/formats/tensorflow/ops.h"

static void shape(SourceOp *op) {
    DType dtype = take_dtype(op, "out_type", DT_INT32);
    EACH(x, op->in) give(op, build_cast(op->b, BUILD(op->b, op->mapping->becomes, *x), dtype));
}

static void rank(SourceOp *op) {
    give(op, build_cast(op->b, BUILD(op->b, "Size", BUILD(op->b, "Shape", op->in.at[0])), DT_INT32));
}

static bool may_hold_zero(const Value *sizes) {
    int length = sizes ? type_length(&sizes->type) : 0;
    for (int i = 0; i < length; i++) {
        Dim size = type_item(&sizes->type, i);
        if (!dim_is_number(size) || size.number == 0) return true;
    }
    return length < 0;
}

/* A size of 0 means 0 in TensorFlow. */
static void reshape(SourceOp *op) {
    Value *sizes = tf_index_list(op->b, op->in.at[1]);
    give(op, build(op->b, "Reshape", VALUES(op->in.at[0], sizes),
                   may_hold_zero(sizes) ? ATTRS(int_attr("allowzero", 1)) : NO_ATTRS));
}

static void with_index_list(SourceOp *op) {
    give(op, BUILD(op->b, op->mapping->becomes, op->in.at[0], tf_index_list(op->b, op->in.at[1])));
}

static void squeeze(SourceOp *op) {
    Ints axes = take_ints(op, "squeeze_dims", NO_INTS);
    give(op, BUILD(op->b, "Squeeze", op->in.at[0], axes.count ? build_ints(op->b, axes) : NULL));
}

static void transpose(SourceOp *op) {
    Ints order = known_ints(op, op->in.at[1], "perm");
    for (int i = 0; i < order.count; i++) ((int64_t *)order.at)[i] += order.at[i] < 0 ? order.count : 0;
    give(op, build_transpose(op->b, op->in.at[0], order));
}

static void fill(SourceOp *op) { give(op, BUILD(op->b, "Expand", op->in.at[1], tf_index_list(op->b, op->in.at[0]))); }

/* `variant` is the value. */
static void filled_like(SourceOp *op) {
    give(op, filled_with(op->b, BUILD(op->b, "Shape", op->in.at[0]), op->in.at[0]->type.dtype, op->mapping->variant));
}

/* The last number is exactly the end, unless it is also the first. */
static void evenly_spaced(SourceOp *op) {
    Builder *b = op->b;
    Value *start = op->in.at[0], *end = op->in.at[1], *count = tf_indices(b, op->in.at[2]), *one = build_int(b, 1);
    Value *numbers = tf_count_to(b, count), *steps = BUILD(b, "Max", BUILD(b, "Sub", count, one), one);
    Value *step = BUILD(b, "Div", BUILD(b, "Sub", end, start), build_cast(b, steps, start->type.dtype));
    Value *spaced = BUILD(b, "Add", start, BUILD(b, "Mul", step, build_cast(b, numbers, start->type.dtype)));
    give(op, BUILD(b, "Where", BUILD(b, "Equal", numbers, steps), end, spaced));
}

static void broadcast_args(SourceOp *op) {
    Builder *b = op->b;
    Value *both =
        BUILD(b, "Expand", filled_with(b, tf_indices(b, op->in.at[0]), DT_BOOL, 0), tf_indices(b, op->in.at[1]));
    give(op, build_cast(b, BUILD(b, "Shape", both), op->in.at[0]->type.dtype));
}

/* `variant` says whether the axis comes first. */
static void concat(SourceOp *op) {
    int axis_first = op->mapping->variant;
    int64_t axis = known_int(op, op->in.at[axis_first ? 0 : op->in.count - 1], "axis");
    give(op, build(op->b, "Concat", (Values){op->in.at + axis_first, op->in.count - 1}, ATTRS(int_attr("axis", axis))));
}

static void pack(SourceOp *op) {
    int64_t axis = take_int(op, "axis", 0);
    Values parts = {0};
    EACH(x, op->in) PUSH(op->cx, parts, with_axes(op->b, *x, INTS(axis)));
    give(op, build_concat(op->b, parts, (int)axis));
}

static void unpack(SourceOp *op) {
    int64_t axis = take_int(op, "axis", 0);
    for (int i = 0, count = take_count(op, "num"); i < count; i++)
        give(op, pick_along(op->b, op->in.at[0], axis, build_int(op->b, i)));
}

static void split_evenly(SourceOp *op) {
    int count = take_count(op, "num_split");
    Attrs attrs = ATTRS(int_attr("axis", known_int(op, op->in.at[0], "split_dim")), int_attr("num_outputs", count));
    give_all(op, build_node(op->b, "Split", VALUES(op->in.at[1]), attrs, count));
}

/* One size may be -1, for the rest. */
static void split_by_sizes(SourceOp *op) {
    Builder *b = op->b;
    int64_t axis = known_int(op, op->in.at[2], "split_dim");
    int count = take_count(op, "num_split");
    Value *x = op->in.at[0], *sizes = tf_index_list(b, op->in.at[1]);
    bool all_given = sizes != NULL;
    for (int i = 0; i < count && all_given; i++)
        all_given = type_length(&sizes->type) == count && dim_lowest(type_item(&sizes->type, i)) >= 0;
    if (!all_given) {
        Value *rest = BUILD(b, "Sub", tf_size(b, x, axis), BUILD(b, "ReduceSum", sizes));
        sizes = BUILD(b, "Add", sizes, BUILD(b, "Mul", rest, tf_indices(b, BUILD(b, "Less", sizes, build_int(b, 0)))));
    }
    give_all(op, build_node(b, "Split", VALUES(x, sizes), ATTRS(int_attr("axis", axis)), count));
}

static void pad(SourceOp *op) {
    give(op, BUILD(op->b, "Pad", op->in.at[0], tf_pads(op->b, op->in.at[1]), input_or_null(op, 2)));
}

/* ONNX has no mode that repeats the edge as it mirrors. */
static Value *pad_symmetrically(SourceOp *op, Value *x, Ints pairs) {
    Builder *b = op->b;
    for (int axis = 0; axis < pairs.count / 2; axis++) {
        int64_t before = pairs.at[2L * axis], after = pairs.at[2L * axis + 1];
        Values parts = {0};
        if (before > 0) PUSH(op->cx, parts, tf_slice(b, x, axis, before - 1, INT64_MIN, -1));
        PUSH(op->cx, parts, x);
        if (after > 0) PUSH(op->cx, parts, tf_slice(b, x, axis, -1, -1 - after, -1));
        x = build_concat(b, parts, axis);
    }
    return x;
}

static void mirror_pad(SourceOp *op) {
    if (take_choice(op, "mode", "REFLECT SYMMETRIC"))
        give(op, pad_symmetrically(op, op->in.at[0], known_ints(op, op->in.at[1], "paddings")));
    else
        give(op, build(op->b, "Pad", VALUES(op->in.at[0], tf_pads(op->b, op->in.at[1])),
                       ATTRS(string_attr("mode", "reflect"))));
}

/* ONNX's OneHot counts a negative index from the end, where TensorFlow sets nothing. */
static void one_hot(SourceOp *op) {
    Builder *b = op->b;
    Value **in = op->in.at;
    int64_t axis = take_int(op, "axis", -1);
    Value *classes = tf_count_to(b, tf_indices(b, in[1]));
    if (axis >= 0) {
        int rank = known_rank(op, in[0]) + 1;
        classes = with_axes(b, classes, axis_range(op->cx, 1, rank - axis_within(op, axis, rank)));
    }
    give(op,
         BUILD(b, "Where", BUILD(b, "Equal", with_axes(b, tf_indices(b, in[0]), INTS(axis)), classes), in[2], in[3]));
}

/* A negative count keeps that whole triangle. */
static void band_part(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int64_t below = known_int(op, op->in.at[1], "num_lower"), above = known_int(op, op->in.at[2], "num_upper");
    if (below >= 0) x = build(b, "Trilu", VALUES(x, build_int(b, -below)), ATTRS(int_attr("upper", 1)));
    if (above >= 0) x = build(b, "Trilu", VALUES(x, build_int(b, above)), ATTRS(int_attr("upper", 0)));
    give(op, x);
}

const Mapping tf_shape_ops[] = {
    {"Shape", shape, "Shape", 1},
    {"ShapeN", shape, "Shape", 1},
    {"VariableShape", shape, "Shape", 1},
    {"Size", shape, "Size", 1},
    {"Rank", rank, "Shape, Size", 1},
    {"BroadcastArgs", broadcast_args, "Expand, Shape", 2},
    {"Reshape", reshape, "Reshape", 2},
    {"ExpandDims", with_index_list, "Unsqueeze", 2},
    {"Squeeze", squeeze, "Squeeze", 1},
    {"Transpose", transpose, "Transpose", 2},
    {"Tile", with_index_list, "Tile", 2},
    {"BroadcastTo", with_index_list, "Expand", 2},
    {"Fill", fill, "Expand", 2, "index_type"},
    {"ZerosLike", filled_like, "ConstantOfShape", 1, .variant = 0},
    {"OnesLike", filled_like, "ConstantOfShape", 1, .variant = 1},
    {"Range", translate_same, "Range", 3},
    {"LinSpace", evenly_spaced, "Range and arithmetic", 3},
    {"Concat", concat, "Concat", 2, .variant = true},
    {"ConcatV2", concat, "Concat", 2},
    {"Pack", pack, "Unsqueeze, Concat", 1},
    {"Unpack", unpack, "Gather", 1},
    {"Split", split_evenly, "Split", 2},
    {"SplitV", split_by_sizes, "Split", 3},
    {"Pad", pad, "Pad", 2},
    {"PadV2", pad, "Pad", 3},
    {"MirrorPad", mirror_pad, "Pad, or Slice and Concat", 2},
    {"OneHot", one_hot, "Range, Equal, Where", 4},
    {"MatrixBandPart", band_part, "Trilu", 3},
    {0},
};
