#include <math.h>

#include "core/formats/caffe/caffe.h"

static int take_axis(SourceOp *op, const char *name, int64_t fallback) {
    return axis_within(op, take_int(op, name, fallback), known_rank(op, op->in.at[0]));
}

/* Every size in a Caffe net is a number. */
static Ints sizes_of(SourceOp *op, const Value *x, int begin, int end) {
    VEC(int64_t) sizes = {0};
    for (int axis = begin; axis < end && ok(op->cx); axis++) PUSH(op->cx, sizes, known_size(op, x, axis));
    return (Ints){sizes.at, sizes.count};
}

/* `x` with `middle` in the place of its axes from `begin` up to `end`. */
static Value *reshape_between(SourceOp *op, Value *x, int begin, int end, Ints middle) {
    VEC(int64_t) shape = {0};
    Ints parts[] = {sizes_of(op, x, 0, begin), middle, sizes_of(op, x, end, known_rank(op, x))};
    for (int i = 0; i < COUNT_OF(parts); i++)
        EACH(size, parts[i]) PUSH(op->cx, shape, *size);
    return build_reshape(op->b, x, (Ints){shape.at, shape.count});
}

static Value *with_number(SourceOp *op, const char *op_type, Value *x, double number, double neutral) {
    return number == neutral ? x : BUILD(op->b, op_type, x, scalar_like(op, x, number));
}

static Value *scaled_and_shifted(SourceOp *op) {
    return with_number(op, "Add", with_number(op, "Mul", op->in.at[0], take_float(op, "scale", 1), 1),
                       take_float(op, "shift", 0), 0);
}

static double log_of_base(SourceOp *op) {
    double base = take_float(op, "base_", -1);
    return base == -1 ? 1 : log(base);
}

static void power(SourceOp *op) {
    give(op, with_number(op, "Pow", scaled_and_shifted(op), take_float(op, "power", 1), 1));
}

static void exponential(SourceOp *op) {
    give(op, BUILD(op->b, "Exp", with_number(op, "Mul", scaled_and_shifted(op), log_of_base(op), 1)));
}

static void logarithm(SourceOp *op) {
    give(op, with_number(op, "Div", BUILD(op->b, "Log", scaled_and_shifted(op)), log_of_base(op), 1));
}

static void relu(SourceOp *op) {
    float slope = take_float(op, "negative_slope", 0);
    give(op, slope ? build(op->b, "LeakyRelu", op->in, ATTRS(float_attr("alpha", slope)))
                   : BUILD(op->b, "Relu", op->in.at[0]));
}

static void clip(SourceOp *op) {
    Value *x = op->in.at[0];
    give(op, BUILD(op->b, "Clip", x, scalar_like(op, x, take_float(op, "min", 0)),
                   scalar_like(op, x, take_float(op, "max", 6))));
}

static void elu(SourceOp *op) {
    give(op, build(op->b, "Elu", op->in, ATTRS(float_attr("alpha", take_float(op, "alpha", 1)))));
}

static void swish(SourceOp *op) {
    Value *x = op->in.at[0];
    give(op, BUILD(op->b, "Mul", x, BUILD(op->b, "Sigmoid", with_number(op, "Mul", x, take_float(op, "beta", 1), 1))));
}

static void threshold(SourceOp *op) {
    Value *x = op->in.at[0];
    give(op,
         build_cast(op->b, BUILD(op->b, "Greater", x, scalar_like(op, x, take_float(op, "threshold", 0))), DT_FLOAT));
}

static void prelu(SourceOp *op) {
    give(op, BUILD(op->b, "PRelu", op->in.at[0], aligned_at(op, layer_blob(op, 0, INTS(-1)), op->in.at[0], 1)));
}

static void softmax(SourceOp *op) {
    give(op, build(op->b, "Softmax", op->in, ATTRS(int_attr("axis", take_axis(op, "axis", 1)))));
}

static void eltwise(SourceOp *op) {
    static const char *const operators[] = {"Add", "Mul", "Max"};
    const char *op_type = operators[take_choice(op, "operation", "SUM PROD MAX")];
    Floats factors = take_floats(op, "coeff");
    if (factors.count && factors.count != op->in.count)
        fail(op->cx, E_BAD_MODEL, "it needs one 'coeff' for each bottom");
    Value *y = NULL;
    for (int i = 0; i < op->in.count && ok(op->cx); i++) {
        Value *term =
            with_number(op, "Mul", op->in.at[i], factors.count && same(op_type, "Add") ? factors.at[i] : 1, 1);
        y = i ? BUILD(op->b, op_type, y, term) : term;
    }
    give(op, y);
}

/* The factor is the second bottom, or else a blob with `num_axes` of the input's axes. */
static void scale_or_bias(SourceOp *op) {
    Value *x = op->in.at[0], *other = input_or_null(op, 1);
    int rank = known_rank(op, x), axis = take_axis(op, "axis", 1);
    int64_t axes = take_int(op, "num_axes", 1);
    Ints sizes = other ? sizes_of(op, other, 0, known_rank(op, other))
                       : sizes_of(op, x, axis, axes < 0 || axes > rank - axis ? rank : axis + (int)axes);
    Value *y = BUILD(op->b, same(op->type, "Scale") ? "Mul" : "Add", x,
                     aligned_at(op, other ? other : layer_blob(op, 0, sizes), x, axis));
    give(op, take_int(op, "bias_term", 0)
                 ? BUILD(op->b, "Add", y, aligned_at(op, layer_blob(op, !other, sizes), x, axis))
                 : y);
}

/* a * x + y, where `a` has a number for each channel of each item. */
static void axpy(SourceOp *op) {
    Value **in = op->in.at;
    give(op, BUILD(op->b, "Add", BUILD(op->b, "Mul", in[1], aligned_at(op, in[0], in[1], 0)), in[2]));
}

/* The statistics are stored as sums, and the third blob is what to divide them by. */
static void batch_norm(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    take_only(op, "use_global_stats", 1);
    Ints channels = INTS(known_size(op, x, 1));
    const Tensor *total = known_tensor(op, layer_blob(op, 2, INTS(1)), "its third blob");
    double share = total && tensor_real(total, 0) ? 1 / tensor_real(total, 0) : 0;
    Value *mean = with_number(op, "Mul", layer_blob(op, 0, channels), share, 1),
          *variance = with_number(op, "Mul", layer_blob(op, 1, channels), share, 1);
    Value *ones = BUILD(b, "Expand", scalar_like(op, x, 1), build_ints(b, channels)),
          *zeros = BUILD(b, "ConstantOfShape", build_ints(b, channels));
    give(op, build(b, "BatchNormalization", VALUES(x, ones, zeros, mean, variance),
                   ATTRS(float_attr("epsilon", take_float(op, "eps", 1e-5F)))));
}

static void mean_variance(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    Ints axes = axis_range(op->cx, take_int(op, "across_channels", 0) ? 1 : 2, known_rank(op, x));
    Value *centred = BUILD(b, "Sub", x, reduce_axes(b, "ReduceMean", x, axes, true)),
          *guard = scalar_like(op, x, take_float(op, "eps", 1e-9F));
    if (!take_int(op, "normalize_variance", 1))
        give(op, centred);
    else
        give(op,
             BUILD(b, "Div", centred,
                   BUILD(b, "Add",
                         BUILD(b, "Sqrt", reduce_axes(b, "ReduceMean", BUILD(b, "Mul", centred, centred), axes, true)),
                         guard)));
}

static void normalize(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    Ints axes = axis_range(op->cx, 1, take_int(op, "across_spatial", 1) ? known_rank(op, x) : 2);
    Value *squares =
        with_number(op, "Add", reduce_axes(b, "ReduceSumSquare", x, axes, true), take_float(op, "eps", 1e-10F), 0);
    give(op, BUILD(b, "Mul", BUILD(b, "Div", x, BUILD(b, "Sqrt", squares)),
                   aligned_at(op, layer_blob(op, 0, INTS(-1)), x, 1)));
}

static void inner_product(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int rank = known_rank(op, x), axis = take_axis(op, "axis", 1);
    int64_t inputs = ints_product(sizes_of(op, x, axis, rank)), outputs = take_int(op, "num_output", 0);
    bool transposed = take_int(op, "transpose", 0);
    Value *weights = layer_blob(op, 0, transposed ? INTS(inputs, outputs) : INTS(outputs, inputs));
    Value *bias = take_int(op, "bias_term", 1) ? layer_blob(op, 1, INTS(outputs)) : NULL;
    Value *rows = reshape_between(op, x, axis, rank, INTS(inputs));
    Value *y = BUILD(b, "MatMul", rows, transposed ? weights : build_transpose(b, weights, INTS(1, 0)));
    give(op, bias ? BUILD(b, "Add", y, bias) : y);
}

static void embed(SourceOp *op) {
    int64_t width = take_int(op, "num_output", 0);
    Value *y = BUILD(op->b, "Gather", layer_blob(op, 0, INTS(take_int(op, "input_dim", 0), width)),
                     build_cast(op->b, op->in.at[0], DT_INT64));
    give(op, take_int(op, "bias_term", 1) ? BUILD(op->b, "Add", y, layer_blob(op, 1, INTS(width))) : y);
}

static void reduction(SourceOp *op) {
    static const char *const operators[] = {"ReduceSum", "ReduceL1", "ReduceSumSquare", "ReduceMean"};
    Ints axes = axis_range(op->cx, take_axis(op, "axis", 0), known_rank(op, op->in.at[0]));
    Value *y =
        reduce_axes(op->b, operators[take_choice(op, "operation", "SUM ASUM SUMSQ MEAN")], op->in.at[0], axes, false);
    give(op, with_number(op, "Mul", y, take_float(op, "coeff", 1), 1));
}

/* With no axis it looks at each whole item, and gives [batch, 1, k], or [batch, 2, k] with the values too. */
static void arg_max(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int rank = known_rank(op, x);
    bool has_axis = take_attr(op, "axis"), gives_values = take_int(op, "out_max_val", 0);
    Value *searched = has_axis ? x : reshape_between(op, x, 1, rank, INTS(1, -1));
    const Node *top = build_node(b, "TopK", VALUES(searched, build_ints(b, INTS(take_int(op, "top_k", 1)))),
                                 ATTRS(int_attr("axis", has_axis ? take_axis(op, "axis", 1) : 2)), 2);
    if (!top) return;
    Value *y = has_axis && gives_values ? top->out[0] : build_cast(b, top->out[1], DT_FLOAT);
    if (!has_axis && gives_values) y = build_concat(b, VALUES(y, top->out[0]), 1);
    give(op, has_axis || rank <= 3 ? y : BUILD(b, "Unsqueeze", y, build_ints(b, axis_range(op->cx, 3, rank))));
}

static void concat(SourceOp *op) {
    give(op, build_concat(op->b, op->in, take_axis(op, "axis", take_int(op, "concat_dim", 1))));
}

static void slice(SourceOp *op) {
    int axis = take_axis(op, "axis", take_int(op, "slice_dim", 1)), parts = ((const Layer *)op->reader)->tops.count;
    int64_t size = known_size(op, op->in.at[0], axis), *sizes = NEW(op->cx, int64_t, parts), start = 0;
    Ints points = take_ints(op, "slice_point", NO_INTS);
    if (points.count && points.count != parts - 1)
        fail(op->cx, E_BAD_MODEL, "it needs one 'slice_point' fewer than it has tops");
    for (int i = 0; i < parts && ok(op->cx); start += sizes[i++])
        sizes[i] = !points.count ? size / parts : (i < points.count ? points.at[i] : size) - start;
    give_all(op, build_node(op->b, "Split", VALUES(op->in.at[0], build_ints(op->b, (Ints){sizes, parts})),
                            ATTRS(int_attr("axis", axis)), parts));
}

static void copy_to_tops(SourceOp *op) {
    EACH(top, ((const Layer *)op->reader)->tops) give(op, op->in.at[0]);
}

static void flatten(SourceOp *op) {
    give(op, reshape_between(op, op->in.at[0], take_axis(op, "axis", 1), take_axis(op, "end_axis", -1) + 1, INTS(-1)));
}

/* A 0 copies the size at its place in the input, as it does in ONNX. */
static void reshape(SourceOp *op) {
    int rank = known_rank(op, op->in.at[0]), begin = axis_within(op, take_int(op, "axis", 0), rank + 1);
    int64_t axes = take_int(op, "num_axes", -1);
    int end = axes < 0 ? rank : axis_within(op, begin + axes, rank + 1);
    give(op, reshape_between(op, op->in.at[0], begin, end, take_ints(op, "shape", NO_INTS)));
}

/* The axes that it does not list follow in their order. */
static void permute(SourceOp *op) {
    Ints listed = take_ints(op, "order", NO_INTS);
    VEC(int64_t) order = {0};
    EACH(axis, listed) PUSH(op->cx, order, *axis);
    for (int axis = 0, rank = known_rank(op, op->in.at[0]); axis < rank; axis++) {
        bool placed = false;
        EACH(each, listed) placed |= *each == axis;
        if (!placed) PUSH(op->cx, order, axis);
    }
    give(op, build_transpose(op->b, op->in.at[0], (Ints){order.at, order.count}));
}

static void shuffle_channels(SourceOp *op) {
    Value *x = op->in.at[0];
    Value *groups =
        reshape_between(op, x, 1, known_rank(op, x),
                        INTS(take_int(op, "group", 1), -1, ints_product(sizes_of(op, x, 2, known_rank(op, x)))));
    give(op, BUILD(op->b, "Reshape", build_transpose(op->b, groups, INTS(0, 2, 1, 3)), BUILD(op->b, "Shape", x)));
}

static void tile(SourceOp *op) {
    int64_t repeats[MAX_RANK];
    int rank = known_rank(op, op->in.at[0]), tiled = take_axis(op, "axis", 1);
    for (int axis = 0; axis < rank; axis++) repeats[axis] = axis == tiled ? take_int(op, "tiles", 1) : 1;
    give(op, BUILD(op->b, "Tile", op->in.at[0], build_ints(op->b, (Ints){repeats, rank})));
}

static void crop(SourceOp *op) {
    int first = take_axis(op, "axis", 2), count = known_rank(op, op->in.at[0]) - first;
    Ints given = take_ints(op, "offset", INTS(0));
    int64_t offsets[MAX_RANK];
    for (int i = 0; i < count; i++) offsets[i] = given.at[0];
    give(op, crop_like(op, op->in.at[0], op->in.at[1], first, given.count > 1 ? given : (Ints){offsets, count}));
}

const Mapping caffe_layers[] = {
    {"AbsVal", translate_same, "Abs", 1},
    {"BNLL", translate_same, "Softplus", 1},
    {"Sigmoid", translate_same, "Sigmoid", 1},
    {"TanH", translate_same, "Tanh", 1},
    {"ReLU", relu, "Relu or LeakyRelu", 1},
    {"ReLU6", clip, "Clip", 1},
    {"Clip", clip, "Clip", 1},
    {"ELU", elu, "Elu", 1},
    {"PReLU", prelu, "PRelu", 1, "channel_shared"},
    {"Swish", swish, "Sigmoid, Mul", 1},
    {"Threshold", threshold, "Greater, Cast", 1},
    {"Power", power, "Mul, Add, Pow", 1},
    {"Exp", exponential, "Exp", 1},
    {"Log", logarithm, "Log", 1},
    {"Softmax", softmax, "Softmax", 1},
    {"Eltwise", eltwise, "Add, Mul or Max", 1, "stable_prod_grad"},
    {"Scale", scale_or_bias, "Mul, Add", 1},
    {"Bias", scale_or_bias, "Add", 1},
    {"Axpy", axpy, "Mul, Add", 3},
    {"BatchNorm", batch_norm, "BatchNormalization", 1, "moving_average_fraction"},
    {"MVN", mean_variance, "ReduceMean, Sub, Div", 1},
    {"Normalize", normalize, "ReduceSumSquare, Div, Mul", 1, "channel_shared"},
    {"InnerProduct", inner_product, "MatMul, Add", 1},
    {"Embed", embed, "Gather, Add", 1},
    {"Reduction", reduction, "a Reduce operator", 1},
    {"ArgMax", arg_max, "TopK", 1},
    {"Concat", concat, "Concat", 1},
    {"Slice", slice, "Split", 1},
    {"Flatten", flatten, "Reshape", 1},
    {"Reshape", reshape, "Reshape", 1},
    {"Permute", permute, "Transpose", 1},
    {"ShuffleChannel", shuffle_channels, "Reshape, Transpose", 1},
    {"Tile", tile, "Tile", 1},
    {"Crop", crop, "Slice", 2},
    {"Split", copy_to_tops, "", 1},
    {"Dropout", copy_to_tops, "", 1, "dropout_ratio"},
    {"Silence", copy_to_tops, "", 1},
    {0},
};
