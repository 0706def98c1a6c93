/* Each component maps rows to rows, and behaves as in test mode. */
#include "core/formats/kaldi/kaldi.h"

static Value *number(SourceOp *op, double value) { return build_scalar(op->b, DT_FLOAT, value); }

static const Tensor *take_matrix(SourceOp *op, const char *token) {
    static const Tensor none = {KIND_TENSOR, DT_FLOAT, 2, .data = ""};
    const Attr *attr = take_attr(op, token);
    if (!attr || attr->kind != ATTR_TENSOR) fail(op->cx, E_BAD_MODEL, "it lacks the matrix <%s>", token);
    return ok(op->cx) ? attr->tensor : &none;
}

static Value *matrix(SourceOp *op, const char *token) {
    return import_weight(op->import, format(op->cx, "%s.%s", op->name, token), take_matrix(op, token));
}

static Value *vector(SourceOp *op, const char *token) {
    Tensor flat = *take_matrix(op, token);
    flat.dims[0] = tensor_count(&flat);
    flat.rank = 1;
    return import_weight(op->import, format(op->cx, "%s.%s", op->name, token), &flat);
}

static int64_t length_of(const Value *v) { return v ? type_length(&v->type) : 0; }

/* Many components treat each block of a row as a row of its own: [rows, blocks, block]. */
static Value *in_blocks(SourceOp *op, int64_t block) {
    int64_t width = known_size(op, op->in.at[0], 1);
    if (block <= 0 || width % block)
        fail(op->cx, E_BAD_MODEL, "blocks of %d do not divide its input of %d", (int)block, (int)width);
    return ok(op->cx) ? build_reshape(op->b, op->in.at[0], INTS(0, width / block, block)) : NULL;
}

static Value *in_blocks_if_several(SourceOp *op, int64_t block) {
    return block == known_size(op, op->in.at[0], 1) ? op->in.at[0] : in_blocks(op, block);
}

static void give_rows(SourceOp *op, Value *y) { give(op, y && y->type.rank > 2 ? BUILD(op->b, "Flatten", y) : y); }

static Value *reduce_last(SourceOp *op, const char *reduction, Value *x) {
    return BUILD(op->b, reduction, x, build_ints(op->b, INTS(-1)));
}

static Value *product(SourceOp *op, Value *x, Value *weights, Value *bias) {
    return build(op->b, "Gemm", VALUES(x, weights, bias), ATTRS(int_attr("transB", 1)));
}

static void affine(SourceOp *op) {
    Value *weights = matrix(op, "LinearParams");
    bool biased = tensor_count(take_matrix(op, "BiasParams")) > 0;
    give(op, product(op, op->in.at[0], weights, biased ? vector(op, "BiasParams") : NULL));
}

static void linear(SourceOp *op) { give(op, product(op, op->in.at[0], matrix(op, "Params"), NULL)); }

static void repeated_affine(SourceOp *op) {
    Value *weights = build_transpose(op->b, matrix(op, "LinearParams"), INTS(1, 0));
    Value *y = BUILD(op->b, "MatMul", in_blocks(op, known_size(op, weights, 0)), weights);
    give_rows(op, BUILD(op->b, "Add", y, vector(op, "BiasParams")));
}

static void block_affine(SourceOp *op) {
    Builder *b = op->b;
    Value *last_axis = build_ints(b, INTS(2)), *weights = BUILD(b, "Unsqueeze", matrix(op, "LinearParams"), last_axis);
    Values operands = VALUES(BUILD(b, "Unsqueeze", op->in.at[0], last_axis), weights, vector(op, "BiasParams"));
    give_rows(op, build(b, "Conv", operands, ATTRS(int_attr("group", take_int(op, "NumBlocks", 1)))));
}

static const char *const vector_tokens[] = {"Params", "Scales", "Bias", "Offsets"};
enum { PARAMS, SCALES, BIAS, OFFSETS };

static void with_vector(SourceOp *op) {
    Value *v = vector(op, vector_tokens[op->mapping->variant]);
    give_rows(op, BUILD(op->b, op->mapping->becomes, in_blocks_if_several(op, length_of(v)), v));
}

static void scale_and_offset(SourceOp *op) {
    const double smallest_scale = 1e-4;
    Builder *b = op->b;
    Value *scales = vector(op, "Scales"), *size = BUILD(b, "Max", BUILD(b, "Abs", scales), number(op, smallest_scale));
    scales = BUILD(b, "Where", BUILD(b, "Less", scales, number(op, 0)), BUILD(b, "Neg", size), size);
    give_rows(op, BUILD(b, "Add", BUILD(b, "Mul", in_blocks_if_several(op, length_of(scales)), scales),
                        vector(op, "Offsets")));
}

static void batch_norm(SourceOp *op) {
    Builder *b = op->b;
    if (take_float(op, "Count", 1) == 0) unsupported(op, "a BatchNorm that has no statistics");
    Value *mean = vector(op, "StatsMean"), *variance = BUILD(b, "Relu", vector(op, "StatsVar"));
    Value *deviation = BUILD(b, "Sqrt", BUILD(b, "Add", variance, number(op, take_float(op, "Epsilon", 1e-3F))));
    Value *scale = BUILD(b, "Div", number(op, take_float(op, "TargetRms", 1)), deviation);
    give_rows(op, BUILD(b, "Mul", BUILD(b, "Sub", in_blocks_if_several(op, length_of(mean)), mean), scale));
}

static void normalize(SourceOp *op) {
    const double smallest_square = 0x1p-66;
    Builder *b = op->b;
    double target = take_float(op, "TargetRms", 1);
    Value *x = in_blocks_if_several(op, take_int(op, "BlockDim", known_size(op, op->in.at[0], 1)));
    Value *square = BUILD(b, "Div", reduce_last(op, "ReduceMean", BUILD(b, "Mul", x, x)), number(op, target * target));
    Value *root = BUILD(b, "Sqrt", BUILD(b, "Max", square, number(op, smallest_square))), *y = BUILD(b, "Div", x, root);
    if (take_int(op, "AddLogStddev", 0))
        y = build_concat(b, VALUES(y, BUILD(b, "Log", BUILD(b, "Mul", root, number(op, target)))), -1);
    give_rows(op, y);
}

static void give_scaled(SourceOp *op, Value *x, double scale) {
    give(op, scale == 1 ? x : BUILD(op->b, "Mul", x, number(op, scale)));
}

static void dropout(SourceOp *op) { give_scaled(op, op->in.at[0], 1 - take_float(op, "DropoutProportion", 0)); }

static void scaled(SourceOp *op) { give_scaled(op, op->in.at[0], take_float(op, "Scale", 1)); }

static void dropout_mask(SourceOp *op) {
    double kept = 1 - (take_int(op, "Continuous", 0) ? 0 : take_float(op, "DropoutProportion", 0));
    give(op, BUILD(op->b, "Expand", number(op, kept), build_ints(op->b, INTS(1, take_int(op, "OutputDim", 0)))));
}

static void constant(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0],
          *rows = x ? build(b, "Shape", VALUES(x), ATTRS(int_attr("end", 1))) : build_ints(b, INTS(1));
    give(op, BUILD(b, "Expand", vector(op, "Output"), build_concat(b, VALUES(rows, build_ints(b, INTS(1))), 0)));
}

static void p_norm(SourceOp *op) {
    int64_t groups = take_int(op, "OutputDim", 0), width = known_size(op, op->in.at[0], 1);
    give_rows(op, reduce_last(op, "ReduceL2", in_blocks(op, groups > 0 ? width / groups : 0)));
}

/* Combines the blocks of a row, element by element. */
static void across_blocks(SourceOp *op) {
    Values operands = VALUES(in_blocks(op, take_int(op, "OutputDim", 0)), build_ints(op->b, INTS(1)));
    give_scaled(op, build(op->b, op->mapping->becomes, operands, ATTRS(int_attr("keepdims", 0))),
                take_float(op, "Scale", 1));
}

static void sum_groups(SourceOp *op) {
    Ints sizes = take_ints(op, "Sizes", NO_INTS);
    int64_t width = known_size(op, op->in.at[0], 1), row = 0;
    Tensor members;
    if (!import_expand(op->import, &members, DT_FLOAT, INTS(width, sizes.count))) return;
    memset(members.data, 0, tensor_bytes(&members));
    for (int group = 0; group < sizes.count; group++)
        for (int64_t i = 0; i < sizes.at[group] && row <= width; i++, row++)
            if (row < width) tensor_set_real(&members, row * sizes.count + group, 1);
    if (row != width) fail(op->cx, E_BAD_MODEL, "its groups do not add up to its input");
    give(op, BUILD(op->b, "MatMul", op->in.at[0], import_weight(op->import, op->name, &members)));
}

static void permute(SourceOp *op) {
    give(op, build(op->b, "Gather", VALUES(op->in.at[0], build_ints(op->b, take_ints(op, "ColumnMap", NO_INTS))),
                   ATTRS(int_attr("axis", 1))));
}

static Values split_columns(SourceOp *op, Ints widths) {
    const Node *split = build_node(op->b, "Split", VALUES(op->in.at[0], build_ints(op->b, widths)),
                                   ATTRS(int_attr("axis", 1)), widths.count);
    return (Values){split ? split->out : NEW(op->cx, Value *, widths.count), widths.count};
}

/* Reads the four gates' parts, the last cell, and perhaps a dropout scale for three gates. Gives cell and output. */
static void lstm(SourceOp *op) {
    enum { IN, FORGET, CANDIDATE, OUT, CELL, SCALES_FROM };
    Builder *b = op->b;
    Value *peepholes = matrix(op, "Params"), *gates[3];
    int64_t width = known_size(op, peepholes, 1);
    Ints widths = INTS(width, width, width, width, width, 1, 1, 1);
    if (!take_int(op, "UseDropout", 0)) widths.count = SCALES_FROM;
    Values parts = split_columns(op, widths);
    Value *cell = parts.at[CELL];
    for (int i = 0; i < COUNT_OF(gates); i++) {
        if (i == 2)
            cell = BUILD(b, "Add", BUILD(b, "Mul", gates[FORGET], cell),
                         BUILD(b, "Mul", gates[IN], BUILD(b, "Tanh", parts.at[CANDIDATE])));
        Value *peep = BUILD(b, "Mul", cell, BUILD(b, "Gather", peepholes, build_int(b, i)));
        gates[i] = BUILD(b, "Sigmoid", BUILD(b, "Add", parts.at[i == 2 ? OUT : i], peep));
        if (parts.count > SCALES_FROM) gates[i] = BUILD(b, "Mul", gates[i], parts.at[SCALES_FROM + i]);
    }
    give(op, build_concat(b, VALUES(cell, BUILD(b, "Mul", gates[2], BUILD(b, "Tanh", cell))), 1));
}

static void give_gru_step(SourceOp *op, Value *update, Value *own, Value *recurrent, Value *cell) {
    Builder *b = op->b;
    Value *candidate = BUILD(b, "Tanh", BUILD(b, "Add", own, recurrent));
    cell = BUILD(b, "Add", candidate, BUILD(b, "Mul", update, BUILD(b, "Sub", cell, candidate)));
    give(op, build_concat(b, VALUES(candidate, cell), 1));
}

/* Reads the update and reset gates, the candidate's own part, the last cell and, if it is narrower, its projection. */
static void gru(SourceOp *op) {
    int64_t width = take_int(op, "CellDim", 0), projected = take_int(op, "RecurrentDim", width);
    Ints widths = INTS(width, projected, width, width, projected);
    widths.count -= projected == width;
    Values parts = split_columns(op, widths);
    Value *reset = BUILD(op->b, "Mul", parts.at[1], parts.at[parts.count - 1]);
    give_gru_step(op, parts.at[0], parts.at[2], product(op, reset, matrix(op, "w_h"), NULL), parts.at[3]);
}

static void output_gru(SourceOp *op) {
    int64_t width = take_int(op, "CellDim", 0);
    Values parts = split_columns(op, INTS(width, width, width));
    give_gru_step(op, parts.at[0], parts.at[1], BUILD(op->b, "Mul", parts.at[2], vector(op, "w_h")), parts.at[2]);
}

static Ints list_in(const Component *component, const char *token) {
    const Attr *attr = attrs_find(component->attrs, token);
    return attr && attr->kind == ATTR_INTS ? attr->ints : NO_INTS;
}

/* A convolution lists pairs of time and height, sorted by time. */
Ints component_offsets(Ctx *cx, const Component *component, Ints *required) {
    Ints pairs = list_in(component, "Offsets");
    *required = list_in(component, pairs.count ? "RequiredTimeOffsets" : "TimeOffsets");
    if (!pairs.count) return *required;
    VEC(int64_t) times = {0};
    for (int i = 0; i + 1 < pairs.count; i += 2)
        if (i == 0 || pairs.at[i] != pairs.at[i - 2]) PUSH(cx, times, pairs.at[i]);
    return (Ints){times.at, times.count};
}

/* From [out, pair, in] to [out, time * in, height], with zeros where no pair is listed. */
static Value *convolution_kernel(SourceOp *op, Ints pairs, int times, int64_t lowest, int64_t heights) {
    const Tensor *given = take_matrix(op, "LinearParams");
    int64_t outputs = given->dims[0], inputs = take_int(op, "NumFiltersIn", 0);
    Tensor kernel;
    if (inputs <= 0 || given->dims[1] != inputs * (pairs.count / 2))
        fail(op->cx, E_BAD_MODEL, "its weights do not fit its offsets");
    if (!import_expand(op->import, &kernel, DT_FLOAT, INTS(outputs, times * inputs, heights))) return NULL;
    memset(kernel.data, 0, tensor_bytes(&kernel));
    for (int64_t pair = 0, time = 0; pair < pairs.count / 2; pair++) {
        time += pair > 0 && pairs.at[2 * pair] != pairs.at[2 * pair - 2];
        for (int64_t i = 0; i < outputs * inputs; i++) {
            int64_t out = i / inputs, in = i % inputs,
                    place = ((out * times + time) * inputs + in) * heights + pairs.at[2 * pair + 1] - lowest;
            tensor_set_real(&kernel, place, tensor_real(given, out * given->dims[1] + pair * inputs + in));
        }
    }
    return import_weight(op->import, format(op->cx, "%s.LinearParams", op->name), &kernel);
}

/* The frames come side by side, each as [height, filters]. They become channels of a Conv along the height. */
static void time_height_convolution(SourceOp *op) {
    Builder *b = op->b;
    Ints pairs = take_ints(op, "Offsets", NO_INTS);
    int times = component_offsets(op->cx, op->reader, &(Ints){0}).count;
    int64_t height = take_int(op, "HeightIn", 0), stride = take_int(op, "HeightSubsampleOut", 1), lowest = 0,
            highest = 0;
    for (int i = 1; i < pairs.count; i += 2) {
        if (i == 1 || pairs.at[i] < lowest) lowest = pairs.at[i];
        if (i == 1 || pairs.at[i] > highest) highest = pairs.at[i];
    }
    int64_t last_start = (take_int(op, "HeightOut", 0) - 1) * stride;
    if (highest >= height || last_start + lowest < 0) {
        fail(op->cx, E_BAD_MODEL, "one of its offsets lies outside its input at every height");
        return;
    }
    Value *kernel = convolution_kernel(op, pairs, times, lowest, highest - lowest + 1);
    Value *x = build_transpose(b, build_reshape(b, op->in.at[0], INTS(0, times, height, -1)), INTS(0, 1, 3, 2));
    int64_t beyond = last_start + highest + 1 - height;
    x = BUILD(b, "Pad", build_reshape(b, x, INTS(0, -1, height)), build_ints(b, INTS(0, 0, -lowest, 0, 0, beyond)));
    Value *y = build(b, "Conv", VALUES(x, kernel, vector(op, "BiasParams")), ATTRS(ints_attr("strides", INTS(stride))));
    give_rows(op, build_transpose(b, y, INTS(0, 2, 1)));
}

static int64_t number_in(const Component *component, const char *token) {
    const Attr *attr = attrs_find(component->attrs, token);
    return !attr ? 0 : attr->kind == ATTR_TENSOR ? tensor_count(attr->tensor) : attr->kind == ATTR_INT ? attr->i : 0;
}

int64_t component_width(const Component *component) {
    static const char *const stated[] = {"OutputDim", "Dim", "InputDim", "BiasParams", "Params", "Scales", "Bias"};
    const Attr *params = attrs_find(component->attrs, "Params");
    if (params && params->kind == ATTR_TENSOR && same(component->type, "LinearComponent"))
        return params->tensor->dims[0];
    if (same(component->type, "LstmNonlinearityComponent")) return 2 * number_in(component, "Params") / 3;
    int64_t width = 2 * number_in(component, "CellDim");
    for (int i = 0; i < COUNT_OF(stated) && !width; i++) width = number_in(component, stated[i]);
    return width + number_in(component, "AddLogStddev");
}

#define SIZES "Dim BlockDim InputDim"

const Mapping kaldi_components[] = {
    {"AffineComponent", affine, "Gemm", 1},
    {"FixedAffineComponent", affine, "Gemm", 1},
    {"NaturalGradientAffineComponent", affine, "Gemm", 1},
    {"LinearComponent", linear, "Gemm", 1},
    {"TdnnComponent", affine, "Slice, Concat, Gemm", 1, "TimeOffsets"},
    {"RepeatedAffineComponent", repeated_affine, "MatMul, Add", 1, "NumRepeats"},
    {"NaturalGradientRepeatedAffineComponent", repeated_affine, "MatMul, Add", 1, "NumRepeats"},
    {"BlockAffineComponent", block_affine, "Conv", 1},
    {"TimeHeightConvolutionComponent", time_height_convolution, "Conv", 1,
     "NumFiltersOut RequiredTimeOffsets MaxMemoryMb"},
    {"PerElementScaleComponent", with_vector, "Mul", 1, .variant = PARAMS},
    {"NaturalGradientPerElementScaleComponent", with_vector, "Mul", 1, .variant = PARAMS},
    {"FixedScaleComponent", with_vector, "Mul", 1, .variant = SCALES},
    {"FixedBiasComponent", with_vector, "Add", 1, .variant = BIAS},
    {"PerElementOffsetComponent", with_vector, "Add", 1, SIZES, OFFSETS},
    {"ScaleAndOffsetComponent", scale_and_offset, "Mul, Add", 1, SIZES},
    {"BatchNormComponent", batch_norm, "Sub, Mul", 1, SIZES},
    {"NormalizeComponent", normalize, "ReduceMean, Sqrt, Div", 1, SIZES},
    {"RectifiedLinearComponent", translate_same, "Relu", 1, SIZES},
    {"SigmoidComponent", translate_same, "Sigmoid", 1, SIZES},
    {"TanhComponent", translate_same, "Tanh", 1, SIZES},
    {"SoftmaxComponent", translate_same, "Softmax", 1, SIZES},
    {"LogSoftmaxComponent", translate_same, "LogSoftmax", 1, SIZES},
    {"PnormComponent", p_norm, "ReduceL2", 1, SIZES},
    {"ElementwiseProductComponent", across_blocks, "ReduceProd", 1, SIZES},
    {"SumBlockComponent", across_blocks, "ReduceSum", 1, SIZES},
    {"SumGroupComponent", sum_groups, "MatMul", 1},
    {"PermuteComponent", permute, "Gather", 1},
    {"LstmNonlinearityComponent", lstm, "Sigmoid, Tanh, Mul, Add", 1},
    {"GruNonlinearityComponent", gru, "Tanh, Mul, Add", 1},
    {"OutputGruNonlinearityComponent", output_gru, "Tanh, Mul, Add", 1},
    {"ConstantComponent", constant, "Expand"},
    {"ConstantFunctionComponent", constant, "Expand", 1, SIZES},
    {"DropoutMaskComponent", dropout_mask, "Expand", 0, "DropoutProportion"},
    {"DropoutComponent", dropout, "Mul", 1, SIZES " DropoutPerFrame"},
    {"BackpropTruncationComponent", scaled, "Mul", 1, SIZES " Clipping* Zeroing* RecurrenceInterval Num*"},
    {"NoOpComponent", translate_vanishing, "", 1, SIZES " BackpropScale"},
    {"ClipGradientComponent", translate_vanishing, "", 1, SIZES " ClippingThreshold NormBasedClipping Num*"},
    {"GeneralDropoutComponent", translate_vanishing, "", 1,
     SIZES " TimePeriod DropoutProportion SpecAugment* Continuous"},
    {"SpecAugmentTimeMaskComponent", translate_vanishing, "", 1, SIZES " ZeroedProportion TimeMaskMaxFrames"},
    {0},
};
