/* Normalization, padding, resizing and the LSTM. */
#include "core/formats/mindir/mindir.h"

static void bias_add(SourceOp *op) {
    ms_take_channels_first(op);
    give(op, BUILD(op->b, "Add", op->in.at[0], aligned_at(op, op->in.at[1], op->in.at[0], 1)));
}

static void batch_norm(SourceOp *op) {
    ms_take_channels_first(op);
    if (take_int(op, "is_training", 0))
        fail(op->cx, E_UNSUPPORTED, "it is in training mode; call set_train(False) before the export");
    Attrs attrs = ATTRS(float_attr("epsilon", take_float(op, "epsilon", 1e-5F)));
    ms_give_part(op, build(op->b, "BatchNormalization", op->in, attrs));
}

static void layer_norm(SourceOp *op) {
    int rank = known_rank(op, op->in.at[0]), axis = axis_within(op, take_int(op, "begin_norm_axis", 1), rank);
    if (axis_within(op, take_int(op, "begin_params_axis", 1), rank) != axis)
        unsupported(op, "a begin_params_axis other than its begin_norm_axis");
    Attrs attrs = ATTRS(int_attr("axis", axis), float_attr("epsilon", take_float(op, "epsilon", 1e-7F)));
    for (int i = 1; i < op->in.count; i++) op->in.at[i] = build_cast(op->b, op->in.at[i], op->in.at[0]->type.dtype);
    ms_give_part(op, build(op->b, "LayerNormalization", op->in, attrs));
}

static void group_norm(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int64_t groups = known_int(op, op->in.at[1], "num_groups");
    Value *each = build_ints(b, INTS(groups));
    Values operands = VALUES(build_reshape(b, x, INTS(0, groups, -1)), filled_with(b, each, x->type.dtype, 1),
                             filled_with(b, each, x->type.dtype, 0));
    Value *y =
        build(b, "InstanceNormalization", operands, ATTRS(float_attr("epsilon", take_float(op, "epsilon", 1e-5F))));
    y = BUILD(b, "Reshape", y, BUILD(b, "Shape", x));
    if (input_or_null(op, 2)) y = BUILD(b, "Mul", y, aligned_at(op, op->in.at[2], x, 1));
    ms_give_part(op, input_or_null(op, 3) ? BUILD(b, "Add", y, aligned_at(op, op->in.at[3], x, 1)) : y);
}

static void l2_normalize(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *sum = reduce_axes(b, "ReduceSumSquare", x, take_ints(op, "axis", INTS(0)), true);
    give(op, BUILD(b, "Div", x,
                   BUILD(b, "Sqrt", BUILD(b, "Max", sum, scalar_like(op, x, take_float(op, "epsilon", 1e-4F))))));
}

/* ONNX divides alpha by the window's size. */
static void local_response_norm(SourceOp *op) {
    int64_t radius = take_int(op, "depth_radius", 5);
    int64_t size = radius >= 0 && radius < INT32_MAX ? 2 * radius + 1 : unsupported(op, "such a depth_radius");
    take_choice(op, "norm_region", "ACROSS_CHANNELS");
    give(op,
         build(op->b, "LRN", op->in,
               ATTRS(int_attr("size", size), float_attr("alpha", take_float(op, "alpha", 1) * (float)size),
                     float_attr("beta", take_float(op, "beta", 0.5F)), float_attr("bias", take_float(op, "bias", 1)))));
}

/* Padding */

/* From pairs of before and after, to ONNX's list. */
static Value *pads_of(SourceOp *op, Value *pairs) {
    Builder *b = op->b;
    return build_reshape(b, build_transpose(b, build_reshape(b, ms_indices(op, pairs), INTS(-1, 2)), INTS(1, 0)),
                         INTS(-1));
}

static Value *known_pads(SourceOp *op, Ints pairs) {
    int count = pairs.count / 2;
    int64_t *pads = NEW(op->cx, int64_t, pairs.count);
    if (pairs.count % 2) fail(op->cx, E_BAD_MODEL, "its paddings must be pairs");
    for (int i = 0; i < 2 * count; i++) pads[i % 2 * count + i / 2] = pairs.at[i];
    return build_ints(op->b, (Ints){pads, pairs.count});
}

static void pad_with_zeros(SourceOp *op) {
    give(op, BUILD(op->b, "Pad", op->in.at[0], known_pads(op, take_ints(op, "paddings", NO_INTS))));
}

/* The pairs start at the last axis. */
static void pad_last_axes(SourceOp *op) {
    static const char *const modes[] = {"constant", "reflect", "edge"};
    Builder *b = op->b;
    Value *x = op->in.at[0], *pairs = op->in.at[1], *filler = input_or_null(op, 2);
    int mode = take_choice(op, "mode", "constant reflect edge"), count = type_length(&pairs->type) / 2;
    take_only(op, "paddings_contiguous", 1);
    if (count < 1 || count > MAX_RANK) count = unsupported(op, "a list of paddings of that length");
    int64_t axes[MAX_RANK];
    for (int i = 0; i < count; i++) axes[i] = -1 - i;
    Value *pads = pairs->type.data ? known_pads(op, known_ints(op, pairs, "paddings")) : pads_of(op, pairs);
    filler = filler && !mode ? build_cast(b, filler, x->type.dtype) : NULL;
    give(op, build(b, "Pad", VALUES(x, pads, filler, build_ints(b, (Ints){axes, count})),
                   ATTRS(string_attr("mode", modes[mode]))));
}

static Value *backwards(Builder *b, Value *x, int axis, int64_t from, int64_t before) {
    return BUILD(b, "Slice", x, build_ints(b, INTS(from)), build_ints(b, INTS(before)), build_ints(b, INTS(axis)),
                 build_ints(b, INTS(-1)));
}

/* SYMMETRIC repeats the edge, for which ONNX has no mode. */
static void pad_with_mirror(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    Ints pairs = known_ints(op, op->in.at[1], "paddings");
    if (take_choice(op, "mode", "REFLECT SYMMETRIC") == 0) {
        give(op, build(b, "Pad", VALUES(x, known_pads(op, pairs)), ATTRS(string_attr("mode", "reflect"))));
        return;
    }
    for (int i = 0; i + 1 < pairs.count && ok(op->cx); i += 2) {
        int64_t before = pairs.at[i], after = pairs.at[i + 1];
        if (before < 0 || after < 0) fail(op->cx, E_BAD_MODEL, "its paddings must not be negative");
        Values parts = {0};
        if (before > 0) PUSH(op->cx, parts, backwards(b, x, i / 2, before - 1, INT64_MIN));
        PUSH(op->cx, parts, x);
        if (after > 0) PUSH(op->cx, parts, backwards(b, x, i / 2, -1, -1 - after));
        if (parts.count > 1) x = build_concat(b, parts, i / 2);
    }
    give(op, x);
}

/* Resizing */

enum { NEAREST, LINEAR };

static void resize_by(SourceOp *op, bool corners, bool centres) {
    Builder *b = op->b;
    ms_take_channels_first(op);
    Ints listed = take_ints(op, "size", NO_INTS);
    Value *x = op->in.at[0], *size = input_or_null(op, 1) ? ms_indices(op, op->in.at[1]) : build_ints(b, listed);
    Value *sizes = build_concat(b, VALUES(build(b, "Shape", VALUES(x), ATTRS(int_attr("end", 2))), size), 0);
    Attrs attrs = ATTRS(string_attr("coordinate_transformation_mode", corners   ? "align_corners"
                                                                      : centres ? "half_pixel"
                                                                                : "asymmetric"),
                        string_attr("mode", op->mapping->variant == LINEAR ? "linear" : "nearest"),
                        string_attr("nearest_mode", corners || centres ? "round_prefer_ceil" : "floor"));
    give(op, build(b, "Resize", VALUES(x, NULL, NULL, sizes), attrs));
}

static void resize(SourceOp *op) {
    resize_by(op, take_int(op, "align_corners", 0), take_int(op, "half_pixel_centers", 0));
}

static void resize_line(SourceOp *op) {
    int mode = take_choice(op, "coordinate_transformation_mode", "align_corners half_pixel asymmetric");
    resize_by(op, mode == 0, mode == 1);
}

static void grid_sample(SourceOp *op) {
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    Attrs attrs =
        ATTRS(string_attr("mode", take_choice(op, "interpolation_mode", "bilinear nearest") ? "nearest" : "bilinear"),
              string_attr("padding_mode", paddings[take_choice(op, "padding_mode", "zeros border reflection")]),
              int_attr("align_corners", take_int(op, "align_corners", 0)));
    give(op, build(op->b, "GridSample", op->in, attrs));
}

/* LSTM */

/* The next four blocks of the flat weights, from MindSpore's order of gates, i f g o, to ONNX's, i o f g. */
static Value *next_gates(Builder *b, Value *flat, int64_t *offset, int64_t hidden, int64_t width) {
    Value *blocks = slice_axis(b, flat, 0, *offset, *offset + 4 * hidden * width);
    *offset += 4 * hidden * width;
    blocks = pick_along(b, build_reshape(b, blocks, INTS(4, -1)), 0, build_ints(b, INTS(0, 3, 1, 2)));
    return build_reshape(b, blocks, INTS(1, 4 * hidden, width));
}

/* nn.LSTM makes a node for each layer and direction. The weights end with one bias on a CPU, and two on a GPU. */
static void lstm(SourceOp *op) {
    Builder *b = op->b;
    take_only(op, "num_layers", 1);
    take_only(op, "bidirectional", 0);
    take_only(op, "proj_size", 0);
    int64_t hidden = take_int(op, "hidden_size", 0), width = take_int(op, "input_size", 0), offset = 0;
    if (hidden < 1 || width < 1 || hidden > 1 << 24 || width > 1 << 24)
        fail(op->cx, E_BAD_MODEL, "its sizes are out of range");
    if (!ok(op->cx)) return;
    Value *flat = build_reshape(b, op->in.at[3], INTS(-1)), *bias = NULL;
    Value *weights = next_gates(b, flat, &offset, hidden, width),
          *recurrent = next_gates(b, flat, &offset, hidden, hidden);
    if (take_int(op, "has_bias", 1)) {
        Value *first = next_gates(b, flat, &offset, hidden, 1);
        Value *second = offset < known_size(op, flat, 0)
                            ? next_gates(b, flat, &offset, hidden, 1)
                            : filled_with(b, build_ints(b, INTS(1, 4 * hidden, 1)), ms_result_dtype(op), 0);
        bias = build_reshape(b, build_concat(b, VALUES(first, second), 1), INTS(1, -1));
    }
    if (offset != known_size(op, flat, 0)) fail(op->cx, E_BAD_MODEL, "its weights do not fit its sizes");
    Values operands = VALUES(op->in.at[0], weights, recurrent, bias, NULL, op->in.at[1], op->in.at[2]);
    const Node *n = build_node(b, "LSTM", operands, ATTRS(int_attr("hidden_size", hidden)), 3);
    if (!n) return;
    ms_give_part(op, BUILD(b, "Squeeze", n->out[0], build_ints(b, INTS(1))));
    ms_give_part(op, n->out[1]);
    ms_give_part(op, n->out[2]);
}

const Mapping ms_layer_ops[] = {
    {"BiasAdd", bias_add, "Add", 2},
    {"BatchNorm", batch_norm, "BatchNormalization", 5, "momentum"},
    {"LayerNorm", layer_norm, "LayerNormalization", 3},
    {"GroupNorm", group_norm, "InstanceNormalization, Mul, Add", 2},
    {"L2Normalize", l2_normalize, "ReduceSumSquare, Max, Sqrt, Div", 1},
    {"LRN", local_response_norm, "LRN", 1},
    {"Pad", pad_with_zeros, "Pad", 1},
    {"PadV3", pad_last_axes, "Pad", 2},
    {"MirrorPad", pad_with_mirror, "Pad, or Slice and Concat", 2},
    {"ResizeNearestNeighbor", resize, "Resize", 1, NULL, NEAREST},
    {"ResizeNearestNeighborV2", resize, "Resize", 1, NULL, NEAREST},
    {"ResizeBilinearV2", resize, "Resize", 1, NULL, LINEAR},
    {"ResizeLinear1D", resize_line, "Resize", 2, NULL, LINEAR},
    {"GridSampler2D", grid_sample, "GridSample", 2},
    {"LSTM", lstm, "LSTM", 4, "dropout"},
    {0},
};
