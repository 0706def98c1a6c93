/* Resizing, and moving blocks between axes. */
#include "core/formats/tensorflow/ops.h"

enum { NEAREST, BILINEAR, BICUBIC, LARGEST_SCALE = 16 };

/* 0 unless the new size is provably a small multiple of the old. */
static float whole_scale(Ctx *cx, Dim before, Dim after) {
    for (int scale = 1; scale <= LARGEST_SCALE; scale++)
        if (dim_same(dim_mul(cx, before, dim_of(scale)), after)) return (float)scale;
    return 0;
}

static void resize(SourceOp *op) {
    static const char *const modes[] = {[NEAREST] = "nearest", [BILINEAR] = "linear", [BICUBIC] = "cubic"};
    Ctx *cx = op->cx;
    Builder *b = op->b;
    int kind = op->mapping->variant;
    bool corners = take_int(op, "align_corners", 0), centres = take_int(op, "half_pixel_centers", 0);
    Value *x = tf_channels_first(b, kind == NEAREST ? op->in.at[0] : build_cast(b, op->in.at[0], DT_FLOAT), 4, true);
    Value *sizes = tf_indices(b, op->in.at[1]);
    if (!ok(cx) || known_size(op, sizes, 0) != 2) {
        fail(cx, E_BAD_MODEL, "its size must be two numbers");
        return;
    }
    AttrList attrs = {0};
    PUSH(cx, attrs, string_attr("mode", modes[kind]));
    PUSH(cx, attrs,
         string_attr("coordinate_transformation_mode", corners   ? "align_corners"
                                                       : centres ? "half_pixel"
                                                                 : "asymmetric"));
    if (kind == NEAREST)
        PUSH(cx, attrs, string_attr("nearest_mode", corners || centres ? "round_prefer_ceil" : "floor"));
    if (kind == BICUBIC && centres) {
        PUSH(cx, attrs, float_attr("cubic_coeff_a", -0.5F));
        PUSH(cx, attrs, int_attr("exclude_outside", 1));
    }
    float scales[4] = {1, 1};
    for (int axis = 2; axis < 4; axis++)
        scales[axis] = whole_scale(cx, x->type.dims[axis], type_item(&sizes->type, axis - 2));
    Values operands = VALUES(x, NULL, NULL, NULL);
    if (scales[2] && scales[3])
        operands.at[2] = build_constant(b, tensor_small(cx, DT_FLOAT, INTS(4), scales, DT_FLOAT));
    else
        operands.at[3] = build_concat(b, VALUES(build(b, "Shape", VALUES(x), ATTRS(int_attr("end", 2))), sizes), 0);
    give(op, tf_channels_back(b, build(b, "Resize", operands, (Attrs){attrs.at, attrs.count}), 4, true));
}

/* Each new pixel is the mean of the stretch that it covers, where a pixel that is partly covered counts by that part,
 * and the last pixel goes on for ever. */
static Value *average_along(Builder *b, Value *x, int axis, Value *count, bool corners) {
    Value *one = build_int(b, 1), *unit = build_scalar(b, DT_FLOAT, 1), *size = tf_extent(b, x, axis);
    Value *spared = corners ? BUILD(b, "Min", BUILD(b, "Sub", count, one), one) : build_int(b, 0);
    Value *from = BUILD(b, "Sub", size, spared), *to = BUILD(b, "Sub", count, spared);
    Value *scale = BUILD(b, "Div", build_cast(b, from, DT_FLOAT), build_cast(b, to, DT_FLOAT));
    Value *pixel = build_cast(b, with_axes(b, tf_count_to(b, count), INTS(1)), DT_FLOAT);
    Value *begin = BUILD(b, "Mul", pixel, scale), *end = BUILD(b, "Mul", BUILD(b, "Add", pixel, unit), scale);
    Value *taps = tf_count_to(b, BUILD(b, "Add", BUILD(b, "Div", from, to), build_int(b, 2)));
    Value *places = BUILD(b, "Add", tf_indices(b, begin), taps), *edges = build_cast(b, places, DT_FLOAT);
    Value *covered = BUILD(b, "Sub", BUILD(b, "Min", BUILD(b, "Add", edges, unit), end), BUILD(b, "Max", edges, begin));
    Value *weights = with_axes(b, BUILD(b, "Div", BUILD(b, "Relu", covered), scale), axis_range(b->cx, 2, 5 - axis));
    Value *last = BUILD(b, "Sub", BUILD(b, "Min", tf_indices(b, BUILD(b, "Ceil", end)), size), one);
    Value *pixels = pick_along(b, x, axis, BUILD(b, "Min", places, last));
    return reduce_axes(b, "ReduceSum", BUILD(b, "Mul", pixels, weights), INTS(axis + 1), false);
}

static void resize_by_area(SourceOp *op) {
    Builder *b = op->b;
    Value *x = build_cast(b, op->in.at[0], DT_FLOAT), *sizes = tf_indices(b, op->in.at[1]);
    bool corners = take_int(op, "align_corners", 0);
    if (known_rank(op, x) != 4 || known_size(op, sizes, 0) != 2) {
        fail(op->cx, E_BAD_MODEL, "it needs an image of rank 4, and a size of two numbers");
        return;
    }
    int64_t block[2];
    for (int i = 0; i < 2; i++)
        block[i] = (int64_t)whole_scale(op->cx, type_item(&sizes->type, i), x->type.dims[1 + i]);
    if (block[0] && block[1] && !corners) {
        Attrs attrs = ATTRS(ints_attr("kernel_shape", (Ints){block, 2}), ints_attr("strides", (Ints){block, 2}));
        x = tf_channels_back(b, build(b, "AveragePool", VALUES(tf_channels_first(b, x, 4, true)), attrs), 4, true);
    } else {
        for (int i = 0; i < 2; i++) x = average_along(b, x, 1 + i, pick_along(b, sizes, 0, build_int(b, i)), corners);
    }
    give(op, x);
}

static void move_blocks(SourceOp *op) {
    bool channels_last = take_channels_last(op);
    Value *x = tf_channels_first(op->b, op->in.at[0], 4, channels_last);
    x = build(op->b, op->mapping->becomes, VALUES(x), ATTRS(int_attr("blocksize", take_int(op, "block_size", 0))));
    give(op, tf_channels_back(op->b, x, 4, channels_last));
}

/* The block's sizes, for the axes from 1 on; none on failure. */
static Ints block_of(SourceOp *op) {
    Ints block = known_ints(op, op->in.at[1], "block_shape");
    int rank = known_rank(op, op->in.at[0]);
    for (int i = 0; i < block.count; i++)
        if (block.at[i] < 1 || block.at[i] > UINT16_MAX) fail(op->cx, E_BAD_MODEL, "its block_shape is out of range");
    if (block.count < 1 || block.count >= rank) fail(op->cx, E_BAD_MODEL, "its block_shape does not fit its operand");
    return ok(op->cx) ? block : NO_INTS;
}

static Value *pad_axes(Builder *b, Value *x, Value *pairs, int first, int count) {
    return BUILD(b, "Pad", x, tf_pads(b, pairs), NULL, build_ints(b, axis_range(b->cx, first, first + count)));
}

/* To `sizes`, followed by the sizes of `like` beyond its spatial axes. */
static Value *reshape_front(Builder *b, Value *x, Values sizes, Value *like, int count) {
    PUSH(b->cx, sizes, build(b, "Shape", VALUES(like), ATTRS(int_attr("start", 1 + count))));
    return tf_reshape(b, x, sizes);
}

/* From [batch, outer 1, inner 1, outer 2, inner 2, ..., rest] to [inner..., batch, outer..., rest], or back. */
static Value *move_inner_axes(Builder *b, Value *x, int count, bool back) {
    int64_t order[MAX_RANK];
    if (!x || !type_has_rank(&x->type)) return x;
    for (int to = 0; to < x->type.rank; to++) {
        int from = to < count ? 2 * to + 2 : to == count ? 0 : to <= 2 * count ? 2 * (to - count) - 1 : to;
        order[back ? from : to] = back ? to : from;
    }
    return build_transpose(b, x, (Ints){order, x->type.rank});
}

static void space_to_batch(SourceOp *op) {
    Ctx *cx = op->cx;
    Builder *b = op->b;
    Ints block = block_of(op);
    Value *padded = pad_axes(b, op->in.at[0], op->in.at[2], 1, block.count);
    Values split = {0}, joined = {0};
    PUSH(cx, split, tf_size(b, padded, 0));
    PUSH(cx, joined, BUILD(b, "Mul", split.at[0], build_int(b, ints_product(block))));
    for (int i = 0; i < block.count; i++) {
        PUSH(cx, joined, BUILD(b, "Div", tf_size(b, padded, 1 + i), build_int(b, block.at[i])));
        PUSH(cx, split, joined.at[1 + i]);
        PUSH(cx, split, build_ints(b, INTS(block.at[i])));
    }
    Value *moved = move_inner_axes(b, reshape_front(b, padded, split, padded, block.count), block.count, false);
    give(op,
         tf_mean(translator_of(op), reshape_front(b, moved, joined, padded, block.count), (Meaning){BATCHED, op->in}));
}

static bool has_only(const Node *n, const char *attr, int64_t value) {
    Ints list = attr_ints(n, attr);
    EACH(item, list)
        if (*item != value) return false;
    return true;
}

/* Takes a step back along the first input, if the value is made by that operator. */
static Node *step_back(Value **v, Opcode opcode) {
    Node *n = made_by(*v, opcode);
    if (n) *v = n->in[0];
    return n;
}

/* A convolution of one dimension is one of two, with an axis of size 1 put first. */
static bool adds_first_axis(const Node *n) {
    Dim axis =
        n && node_input(n, 1) && type_length(&n->in[1]->type) == 1 ? type_item(&n->in[1]->type, 0) : dim_unknown();
    return dim_is(axis, 1) || dim_is(axis, -3);
}

/* TensorFlow spells a dilated convolution as a plain one between SpaceToBatchND and BatchToSpaceND. NULL otherwise. */
static Value *as_dilated_convolution(SourceOp *op, Ints block) {
    Builder *b = op->b;
    Value *v = op->in.at[0];
    Node *squeeze = step_back(&v, ONNX_Squeeze), *back = step_back(&v, ONNX_Transpose),
         *conv = step_back(&v, ONNX_Conv);
    Node *forth = step_back(&v, ONNX_Transpose), *unsqueeze = step_back(&v, ONNX_Unsqueeze);
    const Meaning *batched = tf_meaning(translator_of(op), v);
    if (!back || !conv || !forth || !batched || batched->kind != BATCHED) return NULL;
    int rank = block.count + 2 + (squeeze != NULL);
    Ints channels_first = rank == 5 ? INTS(0, 4, 1, 2, 3) : INTS(0, 3, 1, 2),
         channels_last = rank == 5 ? INTS(0, 2, 3, 4, 1) : INTS(0, 2, 3, 1);
    if (forth->out[0]->type.rank != rank || !ints_equal(attr_ints(forth, "perm"), channels_first) ||
        !ints_equal(attr_ints(back, "perm"), channels_last) ||
        ((squeeze || unsqueeze) && !(rank == 4 && adds_first_axis(squeeze) && adds_first_axis(unsqueeze))) ||
        !has_only(conv, "strides", 1) || !has_only(conv, "dilations", 1) || !has_only(conv, "pads", 0) ||
        !same(attr_string(conv, "auto_pad"), "NOTSET") ||
        !ints_equal(known_ints(op, batched->parts.at[1], "block_shape"), block))
        return NULL;
    Value *margins = BUILD(b, "Sub", tf_indices(b, batched->parts.at[2]), tf_indices(b, op->in.at[2]));
    Value *x = with_axes(b, batched->parts.at[0], squeeze ? INTS(1) : NO_INTS);
    x = pad_axes(b, x, margins, squeeze ? 2 : 1, block.count);
    x = build(b, "Conv", VALUES(build_transpose(b, x, channels_first), conv->in[1]),
              ATTRS(ints_attr("dilations", squeeze ? INTS(1, block.at[0]) : block),
                    int_attr("group", attr_int(conv, "group"))));
    x = build_transpose(b, x, channels_last);
    return squeeze ? BUILD(b, "Squeeze", x, build_ints(b, INTS(1))) : x;
}

static void batch_to_space(SourceOp *op) {
    Ctx *cx = op->cx;
    Builder *b = op->b;
    Ints block = block_of(op);
    Value *x = op->in.at[0], *dilated = block.count ? as_dilated_convolution(op, block) : NULL;
    if (dilated || !ok(cx)) {
        give(op, dilated);
        return;
    }
    Values split = {0}, joined = {0};
    PUSH(cx, joined, BUILD(b, "Div", tf_size(b, x, 0), build_int(b, ints_product(block))));
    PUSH(cx, split, build_ints(b, block));
    PUSH(cx, split, joined.at[0]);
    for (int i = 0; i < block.count; i++) {
        PUSH(cx, split, tf_size(b, x, 1 + i));
        PUSH(cx, joined, BUILD(b, "Mul", split.at[2 + i], build_int(b, block.at[i])));
    }
    Value *moved = move_inner_axes(b, reshape_front(b, x, split, x, block.count), block.count, true);
    give(op,
         pad_axes(b, reshape_front(b, moved, joined, x, block.count), BUILD(b, "Neg", op->in.at[2]), 1, block.count));
}

const Mapping tf_image_ops[] = {
    {"ResizeNearestNeighbor", resize, "Resize", 2, .variant = NEAREST},
    {"ResizeBilinear", resize, "Resize", 2, .variant = BILINEAR},
    {"ResizeBicubic", resize, "Resize", 2, .variant = BICUBIC},
    {"ResizeArea", resize_by_area, "AveragePool, or Gather, Mul and ReduceSum", 2},
    {"DepthToSpace", move_blocks, "DepthToSpace", 1},
    {"SpaceToDepth", move_blocks, "SpaceToDepth", 1},
    {"SpaceToBatchND", space_to_batch, "a dilated Conv if one is between them, else Pad, Reshape, Transpose", 3},
    {"BatchToSpaceND", batch_to_space, "a dilated Conv if one is between them, else Pad, Reshape, Transpose", 3},
    {0},
};
