/* Convolutions and pools. A mapping's `variant` is its number of spatial axes. */
#include "core/formats/mindir/mindir.h"

enum { MOST_AXES = 3, LARGEST_EXTENT = 1 << 24 };

typedef enum { VALID, SAME, PAD } PadMode;

typedef struct {
    int count; /* of spatial axes */
    PadMode mode;
    int64_t kernel[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], pads[2 * MOST_AXES];
} Window;

static int64_t within_range(SourceOp *op, const char *what, int64_t number, int least) {
    if (number >= least && number <= LARGEST_EXTENT) return number;
    fail(op->cx, E_BAD_MODEL, "its %s is out of range", what);
    return least;
}

/* A list may start with a 0 or a 1 for the batch and for the channels, and one number serves every axis. */
static void take_spatial(SourceOp *op, const char *name, int least, int64_t out[]) {
    Ints all = take_ints(op, name, INTS(least));
    /* MaxPoolWithArgmax lists its window as if the channels came last. */
    if (same(op->type, "MaxPoolWithArgmax") && all.count == 4 && all.at[3] == least) all = (Ints){all.at + 1, 2};
    int count = op->mapping->variant, extra = all.count == 1 ? 0 : all.count - count;
    if (extra != 0 && extra != 2)
        fail(op->cx, E_BAD_MODEL, "its %s is of the wrong length", name);
    else if (extra && (all.at[0] > 1 || all.at[1] > 1))
        unsupported(op, "its %s across the batch or the channels", name);
    for (int axis = 0; axis < count; axis++)
        out[axis] = ok(op->cx) ? within_range(op, name, all.at[all.count == 1 ? 0 : extra + axis], least) : least;
}

/* The file also lists what SAME came to, which is worked out anew here, since sizes may be open. */
static void take_padding(SourceOp *op, Window *w) {
    w->mode = take_choice(op, "pad_mode", "VALID SAME PAD");
    Ints pairs = take_ints(op, "pad_list", take_ints(op, "pad", NO_INTS));
    if (w->mode != PAD) return;
    if (pairs.count != 1 && pairs.count != 2 * w->count)
        fail(op->cx, E_BAD_MODEL, "its padding is of the wrong length");
    for (int i = 0; i < 2 * w->count && ok(op->cx); i++)
        w->pads[i % 2 * w->count + i / 2] = within_range(op, "padding", pairs.at[i % pairs.count], 0);
}

static Window take_window(SourceOp *op, const char *strides, const char *dilations) {
    Window w = {op->mapping->variant};
    ms_take_channels_first(op);
    take_spatial(op, "kernel_size", 1, w.kernel);
    take_spatial(op, strides, 1, w.strides);
    take_spatial(op, dilations, 1, w.dilations);
    take_padding(op, &w);
    if (known_rank(op, op->in.at[0]) != w.count + 2)
        fail(op->cx, E_BAD_MODEL, "its input must have %d axes", w.count + 2);
    return w;
}

static int64_t extent_of(const Window *w, int axis) { return (w->kernel[axis] - 1) * w->dilations[axis] + 1; }

/* Turns SAME into numbers, unless those depend on a size that is open. */
static void resolve_same(SourceOp *op, Window *w) {
    if (w->mode != SAME || !ok(op->cx)) return;
    bool open = false, sparse = false;
    for (int axis = 0; axis < w->count; axis++) {
        Dim size = op->in.at[0]->type.dims[2 + axis];
        int64_t stride = w->strides[axis], extent = extent_of(w, axis);
        int64_t total = extent - (!dim_is_number(size) ? 1 : size.number % stride ? size.number % stride : stride);
        open |= !dim_is_number(size) && stride > 1 && extent > 2;
        sparse |= stride > extent;
        w->pads[axis] = total > 0 ? total / 2 : 0;
        w->pads[w->count + axis] = total > 0 ? total - total / 2 : 0;
    }
    if (open && sparse)
        fail(op->cx, E_UNSUPPORTED,
             "SAME padding with a stride beyond the window needs fixed sizes; give them with the option shapes");
    if (!open) w->mode = PAD;
}

static Value *windowed(SourceOp *op, const Window *w, const char *op_type, Attrs more) {
    AttrList attrs = {0};
    PUSH(op->cx, attrs, ints_attr("kernel_shape", (Ints){w->kernel, w->count}));
    PUSH(op->cx, attrs, ints_attr("strides", (Ints){w->strides, w->count}));
    PUSH(op->cx, attrs,
         w->mode == SAME ? string_attr("auto_pad", "SAME_UPPER") : ints_attr("pads", (Ints){w->pads, 2 * w->count}));
    if (!same(op_type, "AveragePool")) PUSH(op->cx, attrs, ints_attr("dilations", (Ints){w->dilations, w->count}));
    EACH(attr, more) PUSH(op->cx, attrs, *attr);
    return build(op->b, op_type, (Values){op->in.at, op->in.count > 1 ? 2 : 1}, (Attrs){attrs.at, attrs.count});
}

/* Convolutions */

static Window take_filter_window(SourceOp *op) {
    bool flat = op->mapping->variant == 2;
    take_only(op, "mode", 1);
    take_only(op, "offset_x", 0);
    return take_window(op, flat ? "stride" : "strides", flat ? "dilation" : "dilations");
}

static Attr take_group(SourceOp *op) { return int_attr("group", take_int(op, "group", take_int(op, "groups", 1))); }

static void convolution(SourceOp *op) {
    Window w = take_filter_window(op);
    resolve_same(op, &w);
    give(op, windowed(op, &w, "Conv", ATTRS(take_group(op))));
}

/* How much longer the unpadded result is than the one that is wanted. Only the 2-D operator is told its size. */
static int64_t excess_of(SourceOp *op, const Window *w, int axis, int64_t output_padding) {
    Ctx *cx = op->cx;
    int64_t stride = w->strides[axis], extent = extent_of(w, axis);
    if (op->in.count < 3)
        return w->mode == SAME ? extent - stride : w->pads[axis] + w->pads[w->count + axis] - output_padding;
    Dim whole = dim_add(cx, dim_mul(cx, op->in.at[0]->type.dims[2 + axis], dim_of(stride)), dim_of(extent - stride));
    Dim excess = dim_sub(cx, whole, type_item(&op->in.at[2]->type, 2 + axis));
    if (dim_is_number(excess) && excess.number > -LARGEST_EXTENT && excess.number < LARGEST_EXTENT)
        return excess.number;
    return unsupported(op, "an output size that does not follow from the input's");
}

static void transposed_convolution(SourceOp *op) {
    Window w = take_filter_window(op);
    int64_t added[MOST_AXES] = {0};
    take_spatial(op, "output_padding", 0, added);
    if (op->in.count > 2 && type_length(&op->in.at[2]->type) != w.count + 2)
        fail(op->cx, E_BAD_MODEL, "its output size is of the wrong length");
    for (int axis = 0; axis < w.count && ok(op->cx); axis++) {
        int64_t excess = excess_of(op, &w, axis, added[axis]);
        if (w.mode == SAME) w.pads[axis] = excess > 0 ? excess / 2 : 0;
        int64_t after = excess - w.pads[axis];
        w.pads[w.count + axis] = after > 0 ? after : 0;
        added[axis] = after > 0 ? 0 : -after;
    }
    w.mode = PAD;
    give(op,
         windowed(op, &w, "ConvTranspose", ATTRS(take_group(op), ints_attr("output_padding", (Ints){added, w.count}))));
}

/* Pools */

/* With ceil_mode a last, partial window counts if it starts before the padding at the end. */
static int64_t overhang_of(SourceOp *op, const Window *w, int axis) {
    int64_t stride = w->strides[axis], extent = extent_of(w, axis), after = w->pads[w->count + axis];
    if (stride == 1) return 0;
    int64_t size = within_range(op, "input's size", known_size(op, op->in.at[0], 2 + axis), 0);
    int64_t left_over = (size + w->pads[axis] + after - extent) % stride, overhang = left_over ? stride - left_over : 0;
    return overhang + after < extent ? overhang : 0;
}

/* A padding that an average counts is as good as data, and may be uneven. */
static Value *with_zeros_around(SourceOp *op, const Window *w) {
    Builder *b = op->b;
    Ints pads = {w->pads, 2 * w->count};
    if (ints_equal(pads, (Ints){(const int64_t[2 * MOST_AXES]){0}, pads.count})) return op->in.at[0];
    return BUILD(b, "Pad", op->in.at[0], build_ints(b, pads), NULL, build_ints(b, axis_range(op->cx, 2, 2 + w->count)));
}

static Value *pooled(SourceOp *op, Window *w, const char *op_type) {
    bool rounds_up = take_int(op, "ceil_mode", 0) > 0 && w->mode != SAME;
    bool counts_padding = take_int(op, "count_include_pad", 0);
    take_only(op, "divisor_override", 0);
    resolve_same(op, w);
    if (counts_padding && w->mode == SAME) unsupported(op, "counting a SAME padding of open sizes");
    PoolLayer layer = {w->count};
    Value *x = counts_padding ? with_zeros_around(op, w) : op->in.at[0];
    bool dilated = false;
    for (int axis = 0; axis < w->count && ok(op->cx); axis++) {
        int64_t *after = &w->pads[w->count + axis], overhang = rounds_up ? overhang_of(op, w, axis) : 0;
        if (counts_padding) w->pads[axis] = *after = 0;
        *after += overhang;
        layer.kernel[axis] = w->kernel[axis];
        layer.strides[axis] = w->strides[axis];
        layer.pads[axis] = w->pads[axis];
        layer.overhang[axis] = *after - w->pads[axis];
        dilated |= w->dilations[axis] > 1;
    }
    if (dilated && same(op_type, "AveragePool")) unsupported(op, "a dilation");
    if (!ok(op->cx)) return NULL;
    return dilated || w->mode == SAME ? windowed(op, w, op_type, NO_ATTRS) : pool_layer(op, op_type, x, &layer);
}

static void pool(SourceOp *op) {
    Window w = take_window(op, "strides", "dilation");
    give(op, pooled(op, &w, op->mapping->becomes));
}

/* nn.MaxPool2d uses one of these when it has padding. The positions are left out. */
static void pool_with_positions(SourceOp *op) {
    Window w = take_window(op, "strides", "dilation");
    take_spatial(op, "pads", 0, w.pads);
    for (int axis = 0; axis < w.count; axis++) w.pads[w.count + axis] = w.pads[axis];
    ms_give_part(op, pooled(op, &w, "MaxPool"));
}

/* Windows of several sizes are a product with a matrix of their shares. */
static Value *averaged_unevenly(SourceOp *op, Value *x, int axis, int64_t size, int64_t wanted) {
    Tensor shares;
    DType dtype = op->in.at[0]->type.dtype;
    if (!dtype_in(dtype, FLOATS)) unsupported(op, "an input of type %s", dtype_name(dtype));
    if (!import_expand(op->import, &shares, dtype, axis == -1 ? INTS(size, wanted) : INTS(wanted, size))) return NULL;
    memset(shares.data, 0, tensor_bytes(&shares));
    for (int64_t to = 0; to < wanted; to++) {
        int64_t begin = to * size / wanted, end = ((to + 1) * size + wanted - 1) / wanted;
        for (int64_t from = begin; from < end; from++)
            tensor_set_real(&shares, axis == -1 ? from * wanted + to : to * size + from, 1 / (double)(end - begin));
    }
    Value *matrix = build_constant(op->b, &shares);
    tensor_release(&shares);
    return axis == -1 ? BUILD(op->b, "MatMul", x, matrix) : BUILD(op->b, "MatMul", matrix, x);
}

/* An output size of -1 keeps the input's. */
static void adaptive_average(SourceOp *op) {
    Value *x = op->in.at[0];
    int64_t sizes[MOST_AXES], wanted[MOST_AXES] = {0};
    take_spatial(op, "output_size", -1, wanted);
    if (wanted[0] == 1 && wanted[1] == 1) {
        give(op, reduce_axes(op->b, "ReduceMean", x, INTS(-2, -1), true));
        return;
    }
    PoolLayer layer = {2};
    bool even = known_rank(op, x) == 4;
    for (int axis = 0; axis < 2; axis++) {
        sizes[axis] = within_range(op, "input's size", known_size(op, x, axis - 2), 1);
        wanted[axis] = wanted[axis] < 0 ? sizes[axis] : within_range(op, "output_size", wanted[axis], 1);
        layer.kernel[axis] = layer.strides[axis] = sizes[axis] / wanted[axis];
        even &= sizes[axis] % wanted[axis] == 0;
    }
    for (int axis = 0; axis < 2 && !even; axis++) x = averaged_unevenly(op, x, axis - 2, sizes[axis], wanted[axis]);
    give(op, even ? pool_layer(op, "AveragePool", x, &layer) : x);
}

#define REPEATED_3D "out_channel stride dilation"

const Mapping ms_window_ops[] = {
    {"Conv2D", convolution, "Conv", 2, "out_channel offset_a", 2},
    {"Conv3D", convolution, "Conv", 2, REPEATED_3D, 3},
    {"Conv2DTranspose", transposed_convolution, "ConvTranspose", 3, "out_channel", 2},
    {"Conv2DBackpropInput", transposed_convolution, "ConvTranspose", 3, "out_channel", 2},
    {"Conv3DTranspose", transposed_convolution, "ConvTranspose", 2, REPEATED_3D " in_channel input_size", 3},
    {"MaxPool", pool, "MaxPool", 1, NULL, 2},
    {"MaxPool3D", pool, "MaxPool", 1, NULL, 3},
    {"MaxPoolWithArgmax", pool_with_positions, "MaxPool", 1, NULL, 2},
    {"MaxPoolWithArgmaxV2", pool_with_positions, "MaxPool", 1, "argmax_type", 2},
    {"MaxPool3DWithArgmax", pool_with_positions, "MaxPool", 1, "argmax_type", 3},
    {"AvgPool", pool, "AveragePool", 1, NULL, 2},
    {"AvgPool3D", pool, "AveragePool", 1, NULL, 3},
    {"AdaptiveAvgPool2D", adaptive_average, "ReduceMean, AveragePool or MatMul", 1, NULL, 2},
    {0},
};
