/* Convolutions, pools, upsampling and local normalisation. */
#include "core/formats/caffe/caffe.h"

/* A setting for each spatial axis: NAME_h and NAME_w, or a list, or one number for all. */
static void take_sizes(SourceOp *op, const char *list, const char *stem, int64_t fallback, int rank, int64_t sizes[]) {
    Ints given = take_ints(op, list, INTS(fallback));
    if (given.count != 1 && given.count != rank) fail(op->cx, E_BAD_MODEL, "'%s' needs 1 or %d numbers", list, rank);
    for (int axis = 0; axis < rank; axis++) sizes[axis] = ok(op->cx) ? given.at[given.count > 1 ? axis : 0] : 1;
    for (int axis = 0; axis < 2 && rank == 2; axis++)
        sizes[axis] = take_int(op, format(op->cx, "%s_%c", stem, "hw"[axis]), sizes[axis]);
}

static int spatial_rank(SourceOp *op) {
    int rank = known_rank(op, op->in.at[0]) - 2;
    if (rank < 1) fail(op->cx, E_BAD_MODEL, "its input needs a batch, channels and at least one more axis");
    return rank < 1 ? 1 : rank;
}

/* Every bottom gets the same weights. */
static void convolution(SourceOp *op) {
    int rank = spatial_rank(op);
    int64_t dims[MAX_RANK], strides[MAX_RANK], pads[MAX_RANK], dilations[MAX_RANK];
    take_sizes(op, "kernel_size", "kernel", 0, rank, dims + 2);
    take_sizes(op, "stride", "stride", 1, rank, strides);
    take_sizes(op, "pad", "pad", 0, rank, pads);
    take_sizes(op, "dilation", "dilation", 1, rank, dilations);
    take_only(op, "axis", 1);
    int64_t inputs = known_size(op, op->in.at[0], 1), outputs = take_int(op, "num_output", 0),
            groups = take_int(op, "group", 1);
    bool transposed = same(op->mapping->becomes, "ConvTranspose");
    dims[0] = transposed ? inputs : outputs;
    dims[1] = groups > 0 ? (transposed ? outputs : inputs) / groups : 0;
    Value *weights = layer_blob(op, 0, (Ints){dims, rank + 2});
    Value *bias = take_int(op, "bias_term", 1) ? layer_blob(op, 1, INTS(outputs)) : NULL;
    Attrs attrs = ATTRS(ints_attr("kernel_shape", (Ints){dims + 2, rank}), ints_attr("strides", (Ints){strides, rank}),
                        ints_attr("pads", both_sides(op->cx, (Ints){pads, rank})),
                        ints_attr("dilations", (Ints){dilations, rank}), int_attr("group", groups));
    EACH(x, op->in) give(op, build(op->b, op->mapping->becomes, VALUES(*x, weights, bias), attrs));
}

/* Caffe rounds the number of windows up, but drops a last one that would start in the padding. */
static int64_t overhang_of(const PoolLayer *pool, int axis, int64_t size) {
    int64_t pad = pool->pads[axis], stride = pool->strides[axis], room = size + 2 * pad - pool->kernel[axis];
    if (stride <= 0) return 0;
    int64_t last_start = room < 0 ? 0 : (room + stride - 1) / stride * stride;
    return (pool->pads[0] || pool->pads[1]) && last_start >= size + pad ? 0 : last_start - room;
}

static void pooling(SourceOp *op) {
    Value *x = op->in.at[0];
    bool averages = take_choice(op, "pool", "MAX AVE");
    bool rounds_up = !take_choice(op, "round_mode", "CEIL FLOOR") && take_int(op, "ceil_mode", 1);
    PoolLayer pool = {.rank = 2, .counts_padding = true};
    take_sizes(op, "kernel_size", "kernel", 0, 2, pool.kernel);
    take_sizes(op, "stride", "stride", 1, 2, pool.strides);
    take_sizes(op, "pad", "pad", 0, 2, pool.pads);
    for (int axis = 0; axis < 2 && rounds_up; axis++)
        pool.overhang[axis] = overhang_of(&pool, axis, known_size(op, x, 2 + axis));
    if (take_int(op, "global_pooling", 0)) {
        give(op, BUILD(op->b, averages ? "GlobalAveragePool" : "GlobalMaxPool", x));
        return;
    }
    /* A second top is the mask: the place of each maximum within its plane, as a float. */
    pool.gives_places = !averages && ((const Layer *)op->reader)->tops.count > 1;
    Value *y = pool_layer(op, averages ? "AveragePool" : "MaxPool", x, &pool);
    give(op, y);
    if (!y || !pool.gives_places) return;
    Value *area = build_int(op->b, ints_product(INTS(known_size(op, x, 2), known_size(op, x, 3))));
    give(op, build_cast(op->b, BUILD(op->b, "Mod", y->producer->out[1], area), DT_FLOAT));
}

static int64_t whole_scale(SourceOp *op, float fallback) {
    float scale = take_float(op, "scale", fallback);
    return scale >= 1 && scale <= UINT16_MAX && scale == (float)(int)scale ? (int)scale
                                                                           : unsupported(op, "a scale of %g", scale);
}

/* SegNet's layer puts each element back where a pool's mask says that it came from, among zeros. */
static void unpool(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int64_t scale = whole_scale(op, 2), sizes[4] = {known_size(op, x, 0), known_size(op, x, 1)};
    for (int axis = 2; axis < 4; axis++) {
        char letter = "hw"[axis - 2];
        int64_t factor = take_int(op, format(op->cx, "scale_%c", letter), scale);
        int64_t scaled =
            ints_product(INTS(known_size(op, x, axis), factor)) - take_int(op, format(op->cx, "pad_out_%c", letter), 0);
        sizes[axis] = take_int(op, format(op->cx, "upsample_%c", letter), scaled);
    }
    Value *zeros =
        BUILD(b, "ConstantOfShape", build_ints(b, INTS(sizes[0], sizes[1], ints_product((Ints){sizes + 2, 2}))));
    Value *places = build_cast(b, build_reshape(b, op->in.at[1], INTS(0, 0, -1)), DT_INT64);
    Value *planes = build(b, "ScatterElements", VALUES(zeros, places, build_reshape(b, x, INTS(0, 0, -1))),
                          ATTRS(int_attr("axis", 2)));
    give(op, build_reshape(b, planes, (Ints){sizes, 4}));
}

/* With one bottom it repeats pixels: `scale` times, or as in Darknet `stride` times, with `scale` as a factor. */
static void upsample(SourceOp *op) {
    if (op->in.count > 1) {
        unpool(op);
        return;
    }
    bool strided = take_attr(op, "stride") || take_attr(op, "stride_h");
    int64_t times[2];
    if (strided) take_sizes(op, "stride", "stride", 2, 2, times);
    for (int axis = 0; axis < 2 && !strided; axis++)
        times[axis] = take_int(op, axis ? "scale_w" : "scale_h", whole_scale(op, 1));
    Value *y = repeat_pixels(op->b, op->in.at[0], times[0], times[1]);
    float factor = strided ? take_float(op, "scale", 1) : 1;
    give(op, factor == 1 ? y : BUILD(op->b, "Mul", y, scalar_like(op, y, factor)));
}

static void local_response(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int64_t size = take_int(op, "local_size", 5);
    float alpha = take_float(op, "alpha", 1), beta = take_float(op, "beta", 0.75F), bias = take_float(op, "k", 1);
    if (!take_choice(op, "norm_region", "ACROSS_CHANNELS WITHIN_CHANNEL")) {
        give(op, build(b, "LRN", VALUES(x),
                       ATTRS(int_attr("size", size), float_attr("alpha", alpha), float_attr("beta", beta),
                             float_attr("bias", bias))));
        return;
    }
    /* Within a channel Caffe takes 1 in the place of k. */
    PoolLayer around = {2, {size, size}, {1, 1}, {size / 2, size / 2}, .counts_padding = true};
    Value *energy =
        BUILD(b, "Mul", pool_layer(op, "AveragePool", BUILD(b, "Mul", x, x), &around), scalar_like(op, x, alpha));
    give(op, BUILD(b, "Mul", x,
                   BUILD(b, "Pow", BUILD(b, "Add", energy, scalar_like(op, x, 1)), scalar_like(op, x, -beta))));
}

const Mapping caffe_window_layers[] = {
    {"Convolution", convolution, "Conv", 1, "force_nd_im2col"},
    {"ConvolutionDepthwise", convolution, "Conv", 1, "force_nd_im2col"},
    {"DepthwiseConvolution", convolution, "Conv", 1, "force_nd_im2col"},
    {"Deconvolution", convolution, "ConvTranspose", 1, "force_nd_im2col"},
    {"Pooling", pooling, "MaxPool, AveragePool, or a global one", 1},
    {"Upsample", upsample, "Resize, or ScatterElements with a pool's mask", 1},
    {"LRN", local_response, "LRN, or AveragePool and Pow", 1},
    {0},
};
