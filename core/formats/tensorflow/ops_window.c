/* Convolutions, pools and patches. A mapping's `variant` is its number of spatial axes. */
#include <assert.h>

#include "core/formats/tensorflow/ops.h"

enum { MOST_AXES = 3, LARGEST_EXTENT = 1 << 24 };

typedef enum { VALID, SAME, EXPLICIT } Padding;

typedef struct {
    int count; /* of spatial axes */
    bool channels_last;
    Padding padding;
    int64_t kernel[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], pads[2 * MOST_AXES];
    AttrList attrs;
} Window;

/* From a list for every axis, which has `width` numbers for each and must be `neutral` for batch and channels. */
static void take_spatial(SourceOp *op, const Window *w, const char *what, Ints all, int width, int neutral,
                         int64_t out[]) {
    int first = w->channels_last ? 1 : 2;
    for (int i = 0; i < w->count * width; i++) out[i] = neutral;
    if (all.count && all.count != (w->count + 2) * width)
        fail(op->cx, E_BAD_MODEL, "its %s is of the wrong length", what);
    for (int i = 0; i < all.count && ok(op->cx); i++) {
        int axis = i / width - first;
        if (all.at[i] < neutral || all.at[i] > LARGEST_EXTENT)
            fail(op->cx, E_BAD_MODEL, "its %s, %s, is out of range", what, ints_text(op->cx, all));
        else if (axis >= 0 && axis < w->count)
            out[i % width * w->count + axis] = all.at[i];
        else if (all.at[i] != neutral)
            unsupported(op, "its %s across the batch or the channels", what);
    }
}

static Window take_window(SourceOp *op, Ints strides) {
    Window w = {op->mapping->variant, take_channels_last(op), take_choice(op, "padding", "VALID SAME EXPLICIT")};
    take_spatial(op, &w, "strides", strides, 1, 1, w.strides);
    take_spatial(op, &w, "dilations", take_ints(op, "dilations", NO_INTS), 1, 1, w.dilations);
    take_spatial(op, &w, "explicit_paddings", take_ints(op, "explicit_paddings", NO_INTS), 2, 0, w.pads);
    return w;
}

static Window take_filter_window(SourceOp *op, const Value *filter) {
    Window w = take_window(op, take_ints(op, "strides", NO_INTS));
    for (int axis = 0; axis < w.count; axis++) {
        int64_t size = known_size(op, filter, axis);
        w.kernel[axis] = size <= LARGEST_EXTENT ? size : unsupported(op, "so large a filter");
    }
    return w;
}

static int64_t extent_of(const Window *w, int axis) { return (w->kernel[axis] - 1) * w->dilations[axis] + 1; }

static void split_padding(Window *w, int axis, int64_t total) {
    w->pads[axis] = total > 0 ? total / 2 : 0;
    w->pads[w->count + axis] = total > 0 ? total - total / 2 : 0;
}

/* SAME as numbers, unless those depend on a size that is not known. `x` has its channels first. */
static bool resolve_same(Window *w, const Value *x) {
    for (int axis = 0; axis < w->count; axis++) {
        Dim size = x && x->type.rank == w->count + 2 ? x->type.dims[2 + axis] : dim_unknown();
        int64_t stride = w->strides[axis], extent = extent_of(w, axis);
        assert(stride > 0);
        if (!dim_is_number(size) && stride > 1 && extent > 2) return false;
        /* The most that any size needs is right for all, as long as it does not move the first window. */
        int64_t last_step = !dim_is_number(size) ? 1 : size.number % stride ? size.number % stride : stride;
        split_padding(w, axis, extent - last_step);
    }
    return true;
}

/* Runtimes disagree on a padding that comes out negative. */
static void pad_at_run_time(SourceOp *op, Window *w) {
    for (int axis = 0; axis < w->count; axis++)
        if (w->strides[axis] > extent_of(w, axis))
            fail(op->cx, E_UNSUPPORTED,
                 "SAME padding with a stride beyond the window needs fixed sizes; give them with the option shapes");
    PUSH(op->cx, w->attrs, string_attr("auto_pad", "SAME_UPPER"));
}

static void add_list(Ctx *cx, Window *w, const char *name, const int64_t list[], int count, int64_t usual) {
    for (int i = 0; i < count; i++) {
        if (list[i] == usual) continue;
        PUSH(cx, w->attrs, ints_attr(name, (Ints){list, count}));
        return;
    }
}

static Attrs window_attrs(SourceOp *op, Window *w, const Value *x) {
    Ctx *cx = op->cx;
    add_list(cx, w, "kernel_shape", w->kernel, w->count, -1);
    add_list(cx, w, "strides", w->strides, w->count, 1);
    add_list(cx, w, "dilations", w->dilations, w->count, 1);
    if (w->padding == SAME && !resolve_same(w, x))
        pad_at_run_time(op, w);
    else
        add_list(cx, w, "pads", w->pads, 2 * w->count, 0);
    return (Attrs){w->attrs.at, w->attrs.count};
}

static void finish(SourceOp *op, Window *w, const char *op_type, Values operands) {
    Value *y = build(op->b, op_type, operands, window_attrs(op, w, operands.at[0]));
    give(op, tf_channels_back(op->b, y, w->count + 2, w->channels_last));
}

static Value *to_onnx_order(SourceOp *op, const Window *w, Value *x) {
    return tf_channels_first(op->b, x, w->count + 2, w->channels_last);
}

static Value *filter_in_onnx_order(SourceOp *op, const Window *w, Value *filter) {
    return build_transpose(op->b, filter, w->count == 3 ? INTS(4, 3, 0, 1, 2) : INTS(3, 2, 0, 1));
}

/* A filter with fewer channels than the input makes groups. */
static void convolution(SourceOp *op) {
    Window w = take_filter_window(op, op->in.at[1]);
    Value *x = to_onnx_order(op, &w, op->in.at[0]), *filter = filter_in_onnx_order(op, &w, op->in.at[1]);
    Dim groups = filter ? dim_div(op->cx, x->type.dims[1], filter->type.dims[1]) : dim_unknown();
    if (dim_is_number(groups) && groups.number > 1) PUSH(op->cx, w.attrs, int_attr("group", groups.number));
    finish(op, &w, "Conv", VALUES(x, filter));
}

static void depthwise_convolution(SourceOp *op) {
    Window w = take_filter_window(op, op->in.at[1]);
    Value *filter = build_reshape(op->b, op->in.at[1], INTS(w.kernel[0], w.kernel[1], 1, -1));
    PUSH(op->cx, w.attrs, int_attr("group", known_size(op, op->in.at[1], 2)));
    finish(op, &w, "Conv", VALUES(to_onnx_order(op, &w, op->in.at[0]), filter_in_onnx_order(op, &w, filter)));
}

/* How much longer an unpadded transposed convolution is than the size that is wanted. */
static Dim excess_of(Ctx *cx, const Window *w, int axis, Dim given, Dim wanted) {
    Dim stride = dim_of(w->strides[axis]), extent = dim_of(extent_of(w, axis));
    if (dim_is_number(wanted) && !dim_is_number(given)) {
        Dim spanned = dim_add(cx, wanted, dim_of(w->pads[axis] + w->pads[w->count + axis] - extent.number + 1));
        given = dim_ceil_div(cx, w->padding == SAME ? wanted : spanned, stride);
    }
    return dim_sub(cx, dim_add(cx, dim_mul(cx, dim_sub(cx, given, dim_of(1)), stride), extent), wanted);
}

/* With sizes that are known only at run time, the longest result is made and then cut. */
static Value *cut_to_size(SourceOp *op, const Window *w, Value *longest, Value *wanted) {
    Builder *b = op->b;
    int first = w->channels_last ? 1 : 2;
    Value *starts = build_ints(b, (Ints){w->pads, w->count});
    wanted = tf_slice(b, wanted, 0, first, first + w->count, 1);
    if (w->padding == SAME) {
        Value *made =
            build(b, "Shape", VALUES(longest), ATTRS(int_attr("start", first), int_attr("end", first + w->count)));
        Value *added = BUILD(b, "Sub", build_ints(b, (Ints){w->strides, w->count}), build_int(b, 1));
        Value *excess = BUILD(b, "Sub", BUILD(b, "Sub", made, added), wanted);
        starts = BUILD(b, "Div", BUILD(b, "Max", excess, build_int(b, 0)), build_int(b, 2));
    }
    return BUILD(b, "Slice", longest, starts, BUILD(b, "Add", starts, wanted),
                 build_ints(b, axis_range(op->cx, first, first + w->count)));
}

/* The operands are the result's shape, the filter and the input. */
static void transposed_convolution(SourceOp *op) {
    Ctx *cx = op->cx;
    const Window given = take_filter_window(op, op->in.at[1]);
    Window w = given;
    Value *wanted = tf_indices(op->b, op->in.at[0]), *x = to_onnx_order(op, &w, op->in.at[2]);
    if (known_size(op, wanted, 0) != w.count + 2 || known_rank(op, x) != w.count + 2)
        unsupported(op, "an input_sizes that lacks axes");
    if (!ok(cx)) return;
    int64_t added[MOST_AXES];
    bool fixed = true;
    for (int axis = 0; axis < w.count && fixed; axis++) {
        Dim excess =
            excess_of(cx, &w, axis, x->type.dims[2 + axis], type_item(&wanted->type, axis + (w.channels_last ? 1 : 2)));
        if (!(fixed = dim_is_number(excess) && excess.number > -LARGEST_EXTENT && excess.number < LARGEST_EXTENT))
            break;
        if (w.padding == SAME) split_padding(&w, axis, excess.number);
        int64_t after = excess.number - w.pads[axis];
        w.pads[w.count + axis] = after > 0 ? after : 0;
        added[axis] = after > 0 ? 0 : -after;
    }
    for (int axis = 0; axis < w.count && !fixed; axis++) {
        w.pads[axis] = w.pads[w.count + axis] = 0;
        added[axis] = w.strides[axis] - 1;
    }
    w.padding = EXPLICIT;
    add_list(cx, &w, "output_padding", added, w.count, 0);
    Value *filter = filter_in_onnx_order(op, &w, op->in.at[1]);
    Dim groups = filter ? dim_div(cx, type_item(&wanted->type, w.channels_last ? w.count + 1 : 1), filter->type.dims[1])
                        : dim_unknown();
    if (dim_is_number(groups) && groups.number > 1) PUSH(cx, w.attrs, int_attr("group", groups.number));
    finish(op, &w, "ConvTranspose", VALUES(x, filter));
    if (!fixed) op->out.at[0] = cut_to_size(op, &given, op->out.at[0], wanted);
}

static void pool(SourceOp *op) {
    bool by_inputs = op->in.count == 3;
    Window w = take_window(op, by_inputs ? known_ints(op, op->in.at[2], "strides") : take_ints(op, "strides", NO_INTS));
    take_spatial(op, &w, "ksize", by_inputs ? known_ints(op, op->in.at[1], "ksize") : take_ints(op, "ksize", NO_INTS),
                 1, 1, w.kernel);
    finish(op, &w, op->mapping->becomes, VALUES(to_onnx_order(op, &w, op->in.at[0])));
}

/* ONNX counts the places with the channels first, and TensorFlow with them last. */
static void pool_with_places(SourceOp *op) {
    Builder *b = op->b;
    Window w = take_window(op, take_ints(op, "strides", NO_INTS));
    take_spatial(op, &w, "ksize", take_ints(op, "ksize", NO_INTS), 1, 1, w.kernel);
    Value *x = to_onnx_order(op, &w, op->in.at[0]), *channels = tf_extent(b, x, 1);
    const Node *n = build_node(b, "MaxPool", VALUES(x), window_attrs(op, &w, x), 2);
    if (!n) return;
    Value *area = BUILD(b, "Mul", tf_extent(b, x, 2), tf_extent(b, x, 3));
    Value *pixel = BUILD(b, "Mod", tf_channels_back(b, n->out[1], 4, true), area);
    if (take_int(op, "include_batch_in_index", 0)) {
        Value *image = with_axes(b, tf_count_to(b, tf_extent(b, x, 0)), INTS(1, 2, 3));
        pixel = BUILD(b, "Add", pixel, BUILD(b, "Mul", image, area));
    }
    Value *place = BUILD(b, "Add", BUILD(b, "Mul", pixel, channels), tf_count_to(b, channels));
    give(op, tf_channels_back(b, n->out[0], 4, true));
    give(op, build_cast(b, place, take_dtype(op, "Targmax", DT_INT64)));
}

/* [windows, taps]: where each tap reads along one spatial axis, which SAME may put outside the image. */
static Value *window_places(Builder *b, const Window *w, int axis, Value *size) {
    Value *zero = build_int(b, 0), *end = size;
    int64_t extent = extent_of(w, axis);
    if (w->padding == VALID) { /* cropping, unlike subtracting, fails on too small an image, as a convolution does */
        Value *spare = BUILD(b, "Pad", tf_count_to(b, size), build_ints(b, INTS(0, -extent)));
        end = BUILD(b, "Add", tf_extent(b, spare, 0), build_int(b, 1));
    }
    Value *starts = BUILD(b, "Range", zero, end, build_int(b, w->strides[axis]));
    if (w->padding == SAME) {
        Value *span = BUILD(b, "Mul", tf_extent(b, starts, 0), build_int(b, w->strides[axis]));
        Value *excess = BUILD(b, "Sub", BUILD(b, "Add", span, build_int(b, extent - w->strides[axis])), size);
        starts = BUILD(b, "Sub", starts, BUILD(b, "Div", BUILD(b, "Max", excess, zero), build_int(b, 2)));
    }
    Value *taps = BUILD(b, "Range", zero, build_int(b, extent), build_int(b, w->dilations[axis]));
    return BUILD(b, "Add", with_axes(b, starts, INTS(1)), taps);
}

/* Turns each spatial axis of `x` into two, of windows and of taps. `inside` gets the taps that lie in the image, in a
 * shape that broadcasts against the result; it stays NULL if all do. */
static Value *unfolded(SourceOp *op, const Window *w, Value *x, Value **inside) {
    Builder *b = op->b;
    if (w->padding == EXPLICIT) unsupported(op, "padding = EXPLICIT");
    for (int axis = w->count - 1; axis >= 0; axis--) {
        Value *size = tf_extent(b, op->in.at[0], 1 + axis), *places = window_places(b, w, axis, size);
        if (w->padding == SAME) {
            Value *nearest =
                BUILD(b, "Max", BUILD(b, "Min", places, BUILD(b, "Sub", size, build_int(b, 1))), build_int(b, 0));
            Value *own =
                with_axes(b, BUILD(b, "Equal", places, nearest), axis_range(op->cx, 2, 2 * (w->count - axis) + 1));
            *inside = *inside ? BUILD(b, "And", own, *inside) : own;
            places = nearest;
        }
        x = pick_along(b, x, 1 + axis, places);
    }
    return x;
}

static void take_rates(SourceOp *op, Window *w) {
    take_spatial(op, w, "rates", take_ints(op, "rates", NO_INTS), 1, 1, w->dilations);
}

static void patches(SourceOp *op) {
    Builder *b = op->b;
    Window w = take_window(op, take_ints(op, "strides", NO_INTS));
    take_spatial(op, &w, "ksizes", take_ints(op, "ksizes", NO_INTS), 1, 1, w.kernel);
    take_rates(op, &w);
    Value *inside = NULL, *x = unfolded(op, &w, op->in.at[0], &inside);
    if (inside) x = tf_where(b, inside, x, scalar_like(op, x, 0));
    x = build_transpose(b, x, w.count == 3 ? INTS(0, 1, 3, 5, 2, 4, 6, 7) : INTS(0, 1, 3, 2, 4, 5));
    if (!x) return;
    Value *depth = BUILD(b, "Mul", tf_size(b, x, -1), build_int(b, ints_product((Ints){w.kernel, w.count})));
    give(op, tf_reshape(b, x, VALUES(build(b, "Shape", VALUES(x), ATTRS(int_attr("end", 1 + w.count))), depth)));
}

/* The greatest sum of a pixel and the filter, channel by channel. */
static void morphological_dilation(SourceOp *op) {
    Builder *b = op->b;
    Window w = take_filter_window(op, op->in.at[1]);
    take_rates(op, &w);
    Value *inside = NULL, *taps = unfolded(op, &w, op->in.at[0], &inside);
    Value *sums = BUILD(b, "Add", taps, with_axes(b, op->in.at[1], INTS(1)));
    if (inside) sums = BUILD(b, "Where", inside, sums, tf_extreme(b, op->in.at[0]->type.dtype, false));
    give(op, reduce_axes(b, "ReduceMax", sums, INTS(2, 4), false));
}

const Mapping tf_window_ops[] = {
    {"Conv2D", convolution, "Conv", 2, "use_cudnn_on_gpu", 2},
    {"Conv3D", convolution, "Conv", 2, NULL, 3},
    {"DepthwiseConv2dNative", depthwise_convolution, "Conv", 2, NULL, 2},
    {"Conv2DBackpropInput", transposed_convolution, "ConvTranspose", 3, "use_cudnn_on_gpu", 2},
    {"Conv3DBackpropInputV2", transposed_convolution, "ConvTranspose", 3, NULL, 3},
    {"MaxPool", pool, "MaxPool", 1, NULL, 2},
    {"MaxPoolV2", pool, "MaxPool", 3, NULL, 2},
    {"MaxPool3D", pool, "MaxPool", 1, NULL, 3},
    {"AvgPool", pool, "AveragePool", 1, NULL, 2},
    {"AvgPool3D", pool, "AveragePool", 1, NULL, 3},
    {"MaxPoolWithArgmax", pool_with_places, "MaxPool and arithmetic", 1, NULL, 2},
    {"ExtractImagePatches", patches, "Gather, Where, Transpose, Reshape", 1, NULL, 2},
    {"ExtractVolumePatches", patches, "Gather, Where, Transpose, Reshape", 1, NULL, 3},
    {"Dilation2D", morphological_dilation, "Gather, Add, Where, ReduceMax", 2, NULL, 2},
    {0},
};
