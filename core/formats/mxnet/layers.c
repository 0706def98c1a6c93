/* MXNet's layers. Their channels are on axis 1. */
#include "core/formats/mxnet/symbol.h"

Ints take_sizes(SourceOp *op, const char *name, int rank, int64_t fallback) {
    Ints given = take_ints(op, name, NO_INTS);
    int64_t *sizes = NEW(op->cx, int64_t, rank);
    if (given.count && given.count < rank) fail(op->cx, E_BAD_MODEL, "'%s' needs %d numbers", name, rank);
    for (int axis = 0; axis < rank; axis++) sizes[axis] = axis < given.count ? given.at[axis] : fallback;
    EACH(size, given)
        if (*size < 0 || *size > INT32_MAX) fail(op->cx, E_BAD_MODEL, "'%s' is out of range", name);
    return ok(op->cx) ? (Ints){sizes, rank} : (Ints){memset(sizes, 0, rank * sizeof *sizes), rank};
}

static int spatial_rank(SourceOp *op) {
    int rank = known_rank(op, op->in.at[0]) - 2;
    take_choice(op, "layout", "NCHW NCW NCDHW");
    return rank < 0 ? 0 : rank;
}

static void convolution(SourceOp *op) {
    int rank = spatial_rank(op);
    bool transposed = same(op->mapping->becomes, "ConvTranspose");
    Ints target = take_ints(op, "target_shape", NO_INTS);
    if (target.count && target.at[0]) unsupported(op, "its attribute 'target_shape'");
    Attrs attrs = ATTRS(ints_attr("kernel_shape", take_sizes(op, "kernel", rank, 1)),
                        ints_attr("strides", take_sizes(op, "stride", rank, 1)),
                        ints_attr("dilations", take_sizes(op, "dilate", rank, 1)),
                        ints_attr("pads", both_sides(op->cx, take_sizes(op, "pad", rank, 0))),
                        int_attr("group", take_int(op, "num_group", 1)),
                        ints_attr("output_padding", take_sizes(op, "adj", rank, 0)));
    attrs.count -= !transposed;
    give(op, build(op->b, op->mapping->becomes, op->in, attrs));
}

/* "full" rounds the number of windows up. */
static void pooling(SourceOp *op) {
    enum { MAX, AVERAGE, SUM };
    Value *x = op->in.at[0];
    int kind = take_choice(op, "pool_type", "max avg sum");
    PoolLayer pool = {spatial_rank(op), .counts_padding = take_int(op, "count_include_pad", 1) || kind == SUM};
    bool rounds_up = take_choice(op, "pooling_convention", "valid full");
    if (take_int(op, "global_pool", 0)) {
        give(op, kind == SUM ? reduce_axes(op->b, "ReduceSum", x, axis_range(op->cx, 2, 2 + pool.rank), true)
                             : BUILD(op->b, kind == MAX ? "GlobalMaxPool" : "GlobalAveragePool", x));
        return;
    }
    Ints kernel = take_sizes(op, "kernel", pool.rank, 1), strides = take_sizes(op, "stride", pool.rank, 1),
         pads = take_sizes(op, "pad", pool.rank, 0);
    for (int axis = 0; axis < pool.rank; axis++) {
        pool.kernel[axis] = kernel.at[axis];
        pool.strides[axis] = strides.at[axis];
        pool.pads[axis] = pads.at[axis];
        pool.overhang[axis] = rounds_up ? strides.at[axis] - 1 : 0;
    }
    if (kind == SUM && rounds_up) unsupported(op, "a sum under the convention 'full'");
    Value *y = pool_layer(op, kind == MAX ? "MaxPool" : "AveragePool", x, &pool);
    give(op, kind == SUM ? BUILD(op->b, "Mul", y, scalar_like(op, x, (double)ints_product(kernel))) : y);
}

static void fully_connected(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *bias = input_or_null(op, 2);
    if (take_int(op, "flatten", 1) && x->type.rank != 2) x = BUILD(b, "Flatten", x);
    Value *y = BUILD(b, "MatMul", x, build_transpose(b, op->in.at[1], INTS(1, 0)));
    give(op, bias ? BUILD(b, "Add", y, bias) : y);
}

Value *batch_norm_along(SourceOp *op, Value *x, int64_t axis, Value *gamma, Value *beta, Values statistics,
                        float epsilon) {
    Builder *b = op->b;
    Value *mean = statistics.at[0], *variance = statistics.at[1];
    if (!gamma) gamma = BUILD(b, "Expand", scalar_like(op, mean, 1), BUILD(b, "Shape", mean));
    if (!beta) beta = BUILD(b, "Expand", scalar_like(op, mean, 0), BUILD(b, "Shape", mean));
    if (axis_within(op, axis, known_rank(op, x)) == 1)
        return build(b, "BatchNormalization", VALUES(x, gamma, beta, mean, variance),
                     ATTRS(float_attr("epsilon", epsilon)));
    Value *scale = BUILD(b, "Div", gamma, BUILD(b, "Sqrt", BUILD(b, "Add", variance, scalar_like(op, x, epsilon))));
    Value *shift = BUILD(b, "Sub", beta, BUILD(b, "Mul", mean, scale));
    return BUILD(b, "Add", BUILD(b, "Mul", x, aligned_at(op, scale, x, axis)), aligned_at(op, shift, x, axis));
}

/* Before 0.9 the statistics are no inputs, and are found by name. */
static Value *statistic(SourceOp *op, int index, const char *ending) {
    if (input_or_null(op, index)) return op->in.at[index];
    const char *name = format(op->cx, "%s_%s", op->name, ending);
    const Tensor *array = map_get(&((const Symbol *)op->reader)->arrays, name);
    if (!array) fail(op->cx, E_BAD_MODEL, "the .params file has no array '%s'", name);
    return import_weight(op->import, name, array);
}

static void batch_norm(SourceOp *op) {
    Values statistics = VALUES(statistic(op, 3, "moving_mean"), statistic(op, 4, "moving_var"));
    Value *gamma = take_int(op, "fix_gamma", 1) ? NULL : op->in.at[1];
    if (ok(op->cx))
        give(op, batch_norm_along(op, op->in.at[0], take_int(op, "axis", 1), gamma, op->in.at[2], statistics,
                                  take_float(op, "eps", 1e-3F)));
}

static void instance_norm(SourceOp *op) {
    give(op, build(op->b, "InstanceNormalization", op->in, ATTRS(float_attr("epsilon", take_float(op, "eps", 1e-3F)))));
}

/* Over one axis, wherever that is. */
static void layer_norm(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int64_t axis = take_int(op, "axis", -1);
    Value *centred = BUILD(b, "Sub", x, reduce_axes(b, "ReduceMean", x, INTS(axis), true));
    Value *variance = reduce_axes(b, "ReduceMean", BUILD(b, "Mul", centred, centred), INTS(axis), true);
    Value *y = BUILD(b, "Div", centred,
                     BUILD(b, "Sqrt", BUILD(b, "Add", variance, scalar_like(op, x, take_float(op, "eps", 1e-5F)))));
    give(op, BUILD(b, "Add", BUILD(b, "Mul", y, aligned_at(op, op->in.at[1], x, axis)),
                   aligned_at(op, op->in.at[2], x, axis)));
}

static void l2_normalization(SourceOp *op) {
    enum { INSTANCE, CHANNEL, SPATIAL };
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int mode = take_choice(op, "mode", "instance channel spatial");
    Value *squares =
        reduce_axes(b, "ReduceSumSquare", x,
                    axis_range(op->cx, mode == SPATIAL ? 2 : 1, mode == CHANNEL ? 2 : known_rank(op, x)), true);
    give(op, BUILD(b, "Div", x,
                   BUILD(b, "Sqrt", BUILD(b, "Add", squares, scalar_like(op, x, take_float(op, "eps", 1e-10F))))));
}

static void local_response(SourceOp *op) {
    give(op,
         build(op->b, "LRN", op->in,
               ATTRS(int_attr("size", take_int(op, "nsize", 0)), float_attr("alpha", take_float(op, "alpha", 1e-4F)),
                     float_attr("beta", take_float(op, "beta", 0.75F)),
                     float_attr("bias", take_float(op, "knorm", 2)))));
}

/* Over the channels, the last axis, or else all of an item. */
static void class_softmax(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    bool by_channel = take_int(op, "multi_output", 0) || take_choice(op, "mode", "instance channel");
    bool by_last = take_int(op, "preserve_shape", 0) || x->type.rank <= 2 || same(op->type, "SoftmaxActivation");
    if (by_channel || by_last)
        give(op, build(b, "Softmax", VALUES(x), ATTRS(int_attr("axis", by_channel ? 1 : -1))));
    else
        give(op, BUILD(b, "Reshape", BUILD(b, "Softmax", BUILD(b, "Flatten", x)), BUILD(b, "Shape", x)));
}

/* "bilinear" is a deconvolution of each channel, with weights of its own. */
static void upsampling(SourceOp *op) {
    int64_t scale = take_sizes(op, "scale", 1, 1).at[0], pad = scale / 2;
    if (take_choice(op, "sample_type", "nearest bilinear"))
        give(op, build(op->b, "ConvTranspose", op->in,
                       ATTRS(ints_attr("strides", INTS(scale, scale)), ints_attr("pads", INTS(pad, pad, pad, pad)),
                             int_attr("group", take_int(op, "num_filter", 1)))));
    else if (op->in.count == 1)
        give(op, repeat_pixels(op->b, op->in.at[0], scale, scale));
    else
        unsupported(op, "upsampling several inputs at once");
}

static void bilinear_resize(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *lead = build(b, "Shape", VALUES(x), ATTRS(int_attr("end", 2)));
    bool like = take_choice(op, "mode", "size like");
    Value *sizes = like ? build(b, "Shape", VALUES(input_or_null(op, 1)), ATTRS(int_attr("start", 2)))
                        : build_ints(b, INTS(take_int(op, "height", 1), take_int(op, "width", 1)));
    const char *coordinates = take_int(op, "align_corners", 1) ? "align_corners" : "half_pixel";
    give(op, build(b, "Resize", VALUES(x, NULL, NULL, build_concat(b, VALUES(lead, sizes), 0)),
                   ATTRS(string_attr("mode", "linear"), string_attr("coordinate_transformation_mode", coordinates))));
}

static void crop(SourceOp *op) {
    Ints offset = take_sizes(op, "offset", 2, 0), size = take_sizes(op, "h_w", 2, 0);
    Value *y = op->in.at[0];
    take_only(op, "center_crop", 0);
    for (int axis = 0; axis < 2 && op->in.count == 1; axis++)
        y = slice_axis(op->b, y, 2 + axis, offset.at[axis], offset.at[axis] + size.at[axis]);
    give(op, op->in.count == 1 ? y : crop_like(op, y, op->in.at[1], 2, offset));
}

#define FOR_THE_LOSS "grad_scale ignore_label use_ignore normalization out_grad smooth_alpha"

const Mapping mxnet_layers[] = {
    {"Convolution", convolution, "Conv", 2, "num_filter no_bias"},
    {"Convolution_v1", convolution, "Conv", 2, "num_filter no_bias"},
    {"Deconvolution", convolution, "ConvTranspose", 2, "num_filter no_bias"},
    {"Pooling", pooling, "MaxPool, AveragePool, or a global one", 1, "kernel stride pad"},
    {"Pooling_v1", pooling, "MaxPool, AveragePool, or a global one", 1, "kernel stride pad"},
    {"FullyConnected", fully_connected, "MatMul, Add", 2, "num_hidden no_bias"},
    {"BatchNorm", batch_norm, "BatchNormalization", 3, "momentum use_global_stats output_mean_var"},
    {"BatchNorm_v1", batch_norm, "BatchNormalization", 3, "momentum use_global_stats output_mean_var"},
    {"InstanceNorm", instance_norm, "InstanceNormalization", 3},
    {"LayerNorm", layer_norm, "ReduceMean, Sub, Div", 3, "output_mean_var"},
    {"L2Normalization", l2_normalization, "ReduceSumSquare, Div", 1},
    {"LRN", local_response, "LRN", 1},
    {"SoftmaxOutput", class_softmax, "Softmax", 1, FOR_THE_LOSS},
    {"Softmax", class_softmax, "Softmax", 1, FOR_THE_LOSS},
    {"SoftmaxActivation", class_softmax, "Softmax", 1},
    {"UpSampling", upsampling, "Resize, or ConvTranspose", 1, "num_filter multi_input_mode"},
    {"_contrib_BilinearResize2D", bilinear_resize, "Resize", 1},
    {"Crop", crop, "Slice", 1},
    {0},
};
