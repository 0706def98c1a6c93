/* Reductions, products, normalisation and spectra. */
#include "core/formats/import/layers.h"
#include "core/formats/tensorflow/ops.h"

/* In TensorFlow no axes means none, and not all. */
static Value *reduced(Builder *b, const char *op_type, Value *x, Value *axes, bool keeps) {
    axes = tf_index_list(b, axes);
    int count = axes ? type_length(&axes->type) : 0;
    if (count == 0) return BUILD(b, same(op_type, "ReduceL2") ? "Abs" : "Identity", x);
    Attrs attrs = ATTRS(int_attr("keepdims", keeps), int_attr("noop_with_empty_axes", 1));
    if (count > 0) attrs.count = 1;
    return build(b, op_type, VALUES(x, axes), attrs);
}

static void reduce(SourceOp *op) {
    give(op, reduced(op->b, op->mapping->becomes, op->in.at[0], op->in.at[1], take_int(op, "keep_dims", 0)));
}

/* By counting, which is right for no elements too. */
static Value *any_of(SourceOp *op, Value *x) {
    Value *count =
        reduced(op->b, "ReduceSum", build_cast(op->b, x, DT_INT32), op->in.at[1], take_int(op, "keep_dims", 0));
    return build_cast(op->b, count, DT_BOOL);
}

static void any(SourceOp *op) { give(op, any_of(op, op->in.at[0])); }
static void all(SourceOp *op) { give(op, BUILD(op->b, "Not", any_of(op, BUILD(op->b, "Not", op->in.at[0])))); }

static void arg_extreme(SourceOp *op) {
    Attrs attrs = ATTRS(int_attr("axis", known_int(op, op->in.at[1], "dimension")), int_attr("keepdims", 0));
    Value *place = build(op->b, op->mapping->becomes, VALUES(op->in.at[0]), attrs);
    give(op, build_cast(op->b, place, take_dtype(op, "output_type", DT_INT64)));
}

/* ONNX has CumProd only from opset 26, and a sum of logarithms would lose signs, zeros and integers. */
static void cumulative_product(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int64_t axis = axis_within(op, known_int(op, op->in.at[1], "axis"), known_rank(op, x));
    Ints backwards = INTS(take_int(op, "reverse", 0) != 0);
    bool exclusive = take_int(op, "exclusive", 0);
    if (type_length(&x->type) == 0) {
        give(op, x);
        return;
    }
    /* ONNX Runtime cannot scan an empty axis, so one that may be gets one more step. */
    bool may_be_empty = ok(op->cx) && dim_lowest(x->type.dims[axis]) < 1;
    if (may_be_empty)
        x = BUILD(b, "Pad", x, build_ints(b, INTS(0, 1)), scalar_like(op, x, 1), build_ints(b, INTS(axis)));
    Value *shape = BUILD(b, "Shape", x);
    shape = build_concat(b, VALUES(slice_axis(b, shape, 0, 0, axis), slice_axis(b, shape, 0, axis + 1, INT64_MAX)), 0);
    Value *ones = filled_with(b, shape, op->in.at[0]->type.dtype, 1);
    Graph *outer = b->graph, *body = import_open_body(op->import, "step");
    Value *before = import_input_like(op->import, x, (int)axis);
    Value *after = BUILD(b, "Mul", before, import_input_like(op->import, x, (int)axis));
    import_close_graph(op->import, body, VALUES(after, exclusive ? before : after));
    b->graph = outer;
    Attrs attrs = ATTRS(graph_attr("body", body), int_attr("num_scan_inputs", 1),
                        ints_attr("scan_input_axes", INTS(axis)), ints_attr("scan_output_axes", INTS(axis)),
                        ints_attr("scan_input_directions", backwards), ints_attr("scan_output_directions", backwards));
    const Node *scan = build_node(b, "Scan", VALUES(ones, x), attrs, 2);
    if (scan) give(op, may_be_empty ? slice_axis(b, scan->out[1], axis, 0, -1) : scan->out[1]);
}

static void top_k(SourceOp *op) {
    Builder *b = op->b;
    Value *count = op->in.count > 1 ? tf_index_list(b, op->in.at[1]) : build_ints(b, INTS(take_int(op, "k", 0)));
    Node *n = build_node(b, "TopK", VALUES(op->in.at[0], count), NO_ATTRS, 2);
    DType index_type = take_dtype(op, "index_type", DT_INT32);
    if (!n) return;
    give(op, n->out[0]);
    give(op, build_cast(b, n->out[1], index_type));
}

static void unique(SourceOp *op) {
    Node *n = build_node(op->b, "Unique", op->in, ATTRS(int_attr("sorted", 0)), 3);
    DType index_type = take_dtype(op, "out_idx", DT_INT32);
    if (!n) return;
    give(op, n->out[0]);
    give(op, build_cast(op->b, n->out[2], index_type));
}

static Value *last_two_swapped(SourceOp *op, Value *x, bool batched) {
    int rank = batched ? known_rank(op, x) : 2;
    if (rank < 2) fail(op->cx, E_BAD_MODEL, "an operand is not a matrix");
    if (!ok(op->cx)) return NULL;
    Ints order = axis_range(op->cx, 0, rank);
    ((int64_t *)order.at)[rank - 2] = rank - 1;
    ((int64_t *)order.at)[rank - 1] = rank - 2;
    return build_transpose(op->b, x, order);
}

/* `variant` says whether it is batched. */
static void matmul(SourceOp *op) {
    static const char *const flags[2][2] = {{"transpose_a", "transpose_b"}, {"adj_x", "adj_y"}};
    bool batched = op->mapping->variant;
    Value *operands[2];
    for (int i = 0; i < 2; i++) {
        operands[i] = build_cast(op->b, op->in.at[i], take_dtype(op, "Tout", op->in.at[i]->type.dtype));
        if (take_int(op, flags[batched][i], 0)) operands[i] = last_two_swapped(op, operands[i], batched);
    }
    give(op, BUILD(op->b, "MatMul", operands[0], operands[1]));
}

static void einsum(SourceOp *op) {
    give(op, build(op->b, "Einsum", op->in, ATTRS(string_attr("equation", take_string(op, "equation", "")))));
}

/* Keras spells layer normalisation this way, so it occurs at inference too. Gives the mean and variance as well. */
static Value *normalize_by_batch(SourceOp *op, Value *x, int rank, float epsilon, Value *moments[2]) {
    Builder *b = op->b;
    Value *axes = build_ints(b, rank == 5 ? INTS(0, 2, 3, 4) : INTS(0, 2, 3));
    Value *mean = BUILD(b, "ReduceMean", x, axes), *centred = BUILD(b, "Sub", x, mean);
    Value *variance = BUILD(b, "ReduceMean", BUILD(b, "Mul", centred, centred), axes);
    Value *y = BUILD(b, "Div", centred, BUILD(b, "Sqrt", BUILD(b, "Add", variance, scalar_like(op, x, epsilon))));
    Ints spatial = axis_range(op->cx, 1, rank - 1);

    Value *count = build_cast(b, BUILD(b, "Div", BUILD(b, "Size", x), BUILD(b, "Size", mean)), DT_FLOAT),
          *one = scalar_like(op, x, 1);
    Value *unbiased =
        BUILD(b, "Mul", variance, BUILD(b, "Div", count, BUILD(b, "Max", BUILD(b, "Sub", count, one), one)));
    bool averaged = take_float(op, "exponential_avg_factor", 1) != 1;
    moments[0] = averaged ? NULL : build_reshape(b, mean, INTS(-1));
    moments[1] = averaged ? NULL : build_reshape(b, unbiased, INTS(-1));
    return BUILD(b, "Add", BUILD(b, "Mul", y, with_axes(b, op->in.at[1], spatial)),
                 with_axes(b, op->in.at[2], spatial));
}

static void batch_norm(SourceOp *op) {
    Builder *b = op->b;
    Value **in = op->in.at, *moments[2] = {in[3], in[4]};
    int rank = strlen(take_string(op, "data_format", "")) == 5 ? 5 : 4;
    bool channels_last = take_channels_last(op);
    float epsilon = take_float(op, "epsilon", 1e-4F);
    Value *x = build_cast(b, tf_channels_first(b, in[0], rank, channels_last), in[1]->type.dtype);
    Value *y = take_int(op, "is_training", 1) ? normalize_by_batch(op, x, rank, epsilon, moments)
                                              : build(b, "BatchNormalization", VALUES(x, in[1], in[2], in[3], in[4]),
                                                      ATTRS(float_attr("epsilon", epsilon)));
    give(op, tf_channels_back(b, build_cast(b, y, in[0]->type.dtype), rank, channels_last));
    give(op, moments[0]);
    give(op, moments[1]);
}

static void local_response_norm(SourceOp *op) {
    int64_t radius = take_int(op, "depth_radius", 5), size = 2 * (radius & INT32_MAX) + 1;
    Attrs attrs =
        ATTRS(int_attr("size", size), float_attr("alpha", take_float(op, "alpha", 1) * (float)size),
              float_attr("beta", take_float(op, "beta", 0.5F)), float_attr("bias", take_float(op, "bias", 1)));
    give(op, tf_channels_back(
                 op->b, build(op->b, "LRN", VALUES(tf_channels_first(op->b, op->in.at[0], 4, true)), attrs), 4, true));
}

/* ONNX's DFT wants a batch axis, and a last one for the parts of a number. */
static void real_fft(SourceOp *op) {
    Builder *b = op->b;
    int rank = known_rank(op, op->in.at[0]);
    Value *signal = with_axes(b, op->in.at[0], rank == 1 ? INTS(0, -1) : INTS(-1));
    Value *spectrum = build(b, "DFT", VALUES(signal, build_reshape(b, tf_indices(b, op->in.at[1]), NO_INTS)),
                            ATTRS(int_attr("axis", rank == 1 ? 1 : rank - 1), int_attr("onesided", 1)));
    if (rank == 1) spectrum = BUILD(b, "Squeeze", spectrum, build_ints(b, INTS(0)));
    give(op, tf_mean(translator_of(op), spectrum, (Meaning){SPECTRUM}));
}

enum { REAL_PART, IMAGINARY_PART, MAGNITUDE };

static void of_spectrum(SourceOp *op) {
    Builder *b = op->b;
    const Meaning *meaning = tf_meaning(translator_of(op), op->in.at[0]);
    if (!meaning || meaning->kind != SPECTRUM) unsupported(op, "an operand that does not come from RFFT");
    if (op->mapping->variant == MAGNITUDE)
        give(op, reduced(b, "ReduceL2", op->in.at[0], build_ints(b, INTS(-1)), false));
    else
        give(op, pick_along(b, op->in.at[0], -1, build_int(b, op->mapping->variant)));
}

bool tf_takes_spectrum(const Mapping *mapping) { return mapping->translate == of_spectrum || !*mapping->becomes; }

#define BATCH_NORM_NOTES "U exponential_avg_factor"

const Mapping tf_math_ops[] = {
    {"Sum", reduce, "ReduceSum", 2},
    {"Mean", reduce, "ReduceMean", 2},
    {"Max", reduce, "ReduceMax", 2},
    {"Min", reduce, "ReduceMin", 2},
    {"Prod", reduce, "ReduceProd", 2},
    {"EuclideanNorm", reduce, "ReduceL2", 2},
    {"All", all, "Cast, ReduceSum", 2},
    {"Any", any, "Cast, ReduceSum", 2},
    {"ArgMax", arg_extreme, "ArgMax", 2},
    {"ArgMin", arg_extreme, "ArgMin", 2},
    {"Cumsum", translate_cumulative_sum, "CumSum", 2},
    {"Cumprod", cumulative_product, "Scan", 2},
    {"TopK", top_k, "TopK", 1, "sorted"},
    {"TopKV2", top_k, "TopK", 2, "sorted"},
    {"Unique", unique, "Unique", 1},
    {"Softmax", translate_same, "Softmax", 1},
    {"LogSoftmax", translate_same, "LogSoftmax", 1},
    {"MatMul", matmul, "MatMul", 2, "grad_a grad_b"},
    {"BatchMatMul", matmul, "MatMul", 2, "grad_x grad_y", true},
    {"BatchMatMulV2", matmul, "MatMul", 2, "grad_x grad_y", true},
    {"BatchMatMulV3", matmul, "MatMul", 2, "grad_x grad_y", true},
    {"Einsum", einsum, "Einsum", 1},
    {"FusedBatchNorm", batch_norm, "BatchNormalization", 5, BATCH_NORM_NOTES},
    {"FusedBatchNormV2", batch_norm, "BatchNormalization", 5, BATCH_NORM_NOTES},
    {"FusedBatchNormV3", batch_norm, "BatchNormalization", 5, BATCH_NORM_NOTES},
    {"LRN", local_response_norm, "LRN", 1},
    {"RFFT", real_fft, "DFT", 2},
    {"Real", of_spectrum, "Gather or ReduceL2, after RFFT only", 1, .variant = REAL_PART},
    {"Imag", of_spectrum, "Gather or ReduceL2, after RFFT only", 1, .variant = IMAGINARY_PART},
    {"ComplexAbs", of_spectrum, "Gather or ReduceL2, after RFFT only", 1, .variant = MAGNITUDE},
    {0},
};
