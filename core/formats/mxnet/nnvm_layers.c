/* NNVM's layers. Each says the layout of its data, which goes to NCHW for ONNX's operator and back afterwards. */
#include "core/formats/mxnet/symbol.h"
#include "core/types/layout.h"

#define UNDEFINED "__undef__"

/* Transposes `x` from one layout to another, which has the same letters and blocks. */
static Value *permute(SourceOp *op, Value *x, const Layout *from, const Layout *to) {
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++)
        perm[axis] = layout_find(from, to->axes[axis].letter, to->axes[axis].block);
    return build_transpose(op->b, x, (Ints){perm, to->rank});
}

/* The axes of `layout` in the order of `letters`, each followed by its block. */
static Layout blocks_beside(const Layout *layout, const Layout *letters) {
    Layout beside = {0};
    for (int i = 0; i < 2 * letters->rank; i++) {
        int at = letters->axes[i / 2].block ? -1 : layout_find(layout, letters->axes[i / 2].letter, i % 2);
        if (at >= 0) beside.axes[beside.rank++] = layout->axes[at];
    }
    return beside;
}

/* Joins the blocks of `from` to their axes and splits off those of `to`. NNVM has no padded blocks. */
static Value *regroup(SourceOp *op, Value *x, const Layout *from, const Layout *to) {
    Builder *b = op->b;
    Values sizes = {0};
    for (const LayoutAxis *axis = to->axes; axis < to->axes + to->rank; axis++) {
        int old_block = layout_find(from, axis->letter, true), new_block = layout_find(to, axis->letter, true);
        Value *size =
            BUILD(b, "Gather", BUILD(b, "Shape", x), build_ints(b, INTS(layout_find(from, axis->letter, false))));
        if (old_block >= 0) size = BUILD(b, "Mul", size, build_ints(b, INTS(from->axes[old_block].block)));
        if (new_block >= 0) size = BUILD(b, "Div", size, build_ints(b, INTS(to->axes[new_block].block)));
        PUSH(op->cx, sizes, axis->block ? build_ints(b, INTS(axis->block)) : size);
    }
    return BUILD(b, "Reshape", x, build_concat(b, sizes, 0));
}

static Value *change_layout(SourceOp *op, Value *x, const char *from_text, const char *to_text) {
    Layout from, to;
    if (!ok(op->cx) || !layout_parse(op->cx, from_text, &from) || !layout_parse(op->cx, to_text, &to)) return NULL;
    if (!layout_same_letters(&from, &to) || known_rank(op, x) != from.rank) {
        fail(op->cx, E_BAD_MODEL, "%s cannot go from the layout %s to %s", type_text(op->cx, &x->type), from_text,
             to_text);
        return NULL;
    }
    Layout joined = blocks_beside(&from, &to), split = blocks_beside(&to, &to);
    x = permute(op, x, &from, &joined);
    return permute(op, layout_equal(&joined, &split) ? x : regroup(op, x, &joined, &split), &split, &to);
}

static const char *data_layout(SourceOp *op) { return take_string(op, "layout", "NCHW"); }
static Value *planar_input(SourceOp *op) { return change_layout(op, op->in.at[0], data_layout(op), "NCHW"); }

static void give_in_layout(SourceOp *op, Value *y) {
    const char *own = take_string(op, "out_layout", UNDEFINED);
    give(op, change_layout(op, y, "NCHW", same(own, UNDEFINED) ? data_layout(op) : own));
}

static void layout_transform(SourceOp *op) {
    give(op, change_layout(op, op->in.at[0], take_string(op, "src_layout", UNDEFINED),
                           take_string(op, "dst_layout", UNDEFINED)));
}

/* The bias is in the blocks of the result's channels, which flatten to their plain order. */
static void convolution(SourceOp *op) {
    Builder *b = op->b;
    Value *kernel = change_layout(op, op->in.at[1], take_string(op, "kernel_layout", "OIHW"), "OIHW"),
          *bias = input_or_null(op, 2);
    Attrs attrs = ATTRS(ints_attr("kernel_shape", take_sizes(op, "kernel_size", 2, 1)),
                        ints_attr("strides", take_sizes(op, "strides", 2, 1)),
                        ints_attr("dilations", take_sizes(op, "dilation", 2, 1)),
                        ints_attr("pads", both_sides(op->cx, take_sizes(op, "padding", 2, 0))),
                        int_attr("group", take_int(op, "groups", 1)),
                        ints_attr("output_padding", take_sizes(op, "output_padding", 2, 0)));
    attrs.count -= same(op->mapping->becomes, "Conv");
    const char *result = take_string(op, "out_layout", UNDEFINED),
               *layout = same(result, UNDEFINED) ? data_layout(op) : result;
    const char *block = strchr(layout, 'c');
    if (bias && block && block < strchr(layout, 'C')) bias = build_transpose(b, bias, INTS(1, 0));
    give_in_layout(op, build(b, op->mapping->becomes,
                             VALUES(planar_input(op), kernel, bias ? build_reshape(b, bias, INTS(-1)) : NULL), attrs));
}

/* With ceil_mode the padding after each axis grows by the stride less one. */
static void pool(SourceOp *op) {
    Ints kernel = take_sizes(op, "pool_size", 2, 1), strides = take_sizes(op, "strides", 2, 1),
         pads = take_sizes(op, "padding", 2, 0);
    bool rounds_up = take_int(op, "ceil_mode", 0), counts = take_int(op, "count_include_pad", 0);
    if (rounds_up && counts) unsupported(op, "'count_include_pad' together with 'ceil_mode'");
    PoolLayer layer = {2,
                       {kernel.at[0], kernel.at[1]},
                       {strides.at[0], strides.at[1]},
                       {pads.at[0], pads.at[1]},
                       {rounds_up ? strides.at[0] - 1 : 0, rounds_up ? strides.at[1] - 1 : 0},
                       counts};
    give_in_layout(op, pool_layer(op, op->mapping->becomes, planar_input(op), &layer));
}

static void global_pool(SourceOp *op) { give_in_layout(op, BUILD(op->b, op->mapping->becomes, planar_input(op))); }

static void upsampling(SourceOp *op) {
    int64_t scale = take_sizes(op, "scale", 1, 1).at[0];
    give_in_layout(op, repeat_pixels(op->b, planar_input(op), scale, scale));
}

static void dense(SourceOp *op) {
    Value *y = BUILD(op->b, "MatMul", op->in.at[0], build_transpose(op->b, op->in.at[1], INTS(1, 0)));
    give(op, input_or_null(op, 2) ? BUILD(op->b, "Add", y, op->in.at[2]) : y);
}

static void batch_norm(SourceOp *op) {
    Value *gamma = take_int(op, "scale", 1) ? op->in.at[1] : NULL,
          *beta = take_int(op, "center", 1) ? op->in.at[2] : NULL;
    give(op, batch_norm_along(op, op->in.at[0], take_int(op, "axis", 1), gamma, beta, (Values){op->in.at + 3, 2},
                              take_float(op, "epsilon", 1e-5F)));
}

static void leaky_relu(SourceOp *op) {
    give(op, build(op->b, "LeakyRelu", op->in, ATTRS(float_attr("alpha", take_float(op, "alpha", 0.25F)))));
}

static void prelu(SourceOp *op) {
    give(op, BUILD(op->b, "PRelu", op->in.at[0], aligned_at(op, op->in.at[1], op->in.at[0], take_int(op, "axis", 1))));
}

const Mapping nnvm_layers[] = {
    {"conv2d", convolution, "Conv", 2, "channels use_bias"},
    {"conv2d_transpose", convolution, "ConvTranspose", 2, "channels use_bias"},
    {"max_pool2d", pool, "MaxPool", 1},
    {"avg_pool2d", pool, "AveragePool", 1},
    {"global_max_pool2d", global_pool, "GlobalMaxPool", 1},
    {"global_avg_pool2d", global_pool, "GlobalAveragePool", 1},
    {"upsampling", upsampling, "Resize", 1},
    {"dense", dense, "MatMul, Add", 2, "units use_bias"},
    {"batch_norm", batch_norm, "BatchNormalization", 5, "momentum"},
    {"leaky_relu", leaky_relu, "LeakyRelu", 1},
    {"prelu", prelu, "PRelu", 2},
    {"__layout_transform__", layout_transform, "Transpose, Reshape", 1},
    {0},
};
