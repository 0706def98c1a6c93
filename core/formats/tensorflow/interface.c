/* The model's inputs. TensorFlow lets one have any rank, and ONNX does not, so the rank is taken from what reads it. */
#include "core/formats/tensorflow/ops.h"

enum { MOST_GUESSED = 256 }; /* each guess walks the graph */

static const struct {
    const char *op;
    int rank;
} fixed_ranks[] = {
    {"MatMul", 2},
    {"Conv2D", 4},
    {"DepthwiseConv2dNative", 4},
    {"MaxPool", 4},
    {"AvgPool", 4},
    {"FusedBatchNorm", 4},
    {"FusedBatchNormV3", 4},
    {"ResizeBilinear", 4},
    {"LRN", 4},
    {"ResizeNearestNeighbor", 4},
    {"DepthToSpace", 4},
    {"SpaceToDepth", 4},
    {"Conv3D", 5},
    {"MaxPool3D", 5},
    {"AvgPool3D", 5},
};

static int rank_that_fits(const TfNode *user, int operand) {
    if ((tf_is(user, "Switch") && operand == 1) || (tf_attr(user, "then_branch")->func && operand == 0)) return 0;
    for (int i = 0; i < COUNT_OF(fixed_ranks); i++)
        if (tf_is(user, fixed_ranks[i].op) && operand == 0) return fixed_ranks[i].rank;
    return RANK_UNKNOWN;
}

static bool is_constant(Port port) {
    const TfNode *node = tf_origin(port).node;
    return tf_is(node, "Const") || strstr(node->op, "Variable");
}

static bool keeps_shape(const Translator *t, const TfNode *node) {
    const Mapping *mapping = import_mapping(t->import, node->op);
    return tf_is(node, "Identity") || (mapping && tf_is_elementwise(mapping));
}

/* Follows the input through elementwise arithmetic with itself and constants, to an operator that fixes the rank.
 * If it only ever meets other computed tensors in such arithmetic, as a dropout rate does, it is a scalar. */
static int rank_from_readers(Translator *t, const TfNode *input) {
    Map alike = {0};
    *map_slot_by_address(t->cx, &alike, input) = &alike;
    bool only_modifies = input->users.count > 0;
    EACH(each, t->graph->nodes) {
        const TfNode *node = *each;
        bool reads = false, mixes = false;
        for (int i = 0; i < node->in.count; i++) {
            bool own = map_get_by_address(&alike, node->in.at[i].node);
            if (own && rank_that_fits(node, i) != RANK_UNKNOWN) return rank_that_fits(node, i);
            reads |= own;
            mixes |= !own && !is_constant(node->in.at[i]);
            only_modifies &= own || !reads || !tf_is(node->in.at[i].node, "Placeholder");
        }
        if (!reads) continue;
        only_modifies &= keeps_shape(t, node) && (mixes || node->users.count);
        if (keeps_shape(t, node) && !mixes) *map_slot_by_address(t->cx, &alike, node) = &alike;
    }
    return only_modifies ? 0 : RANK_UNKNOWN;
}

/* A convolution that reads the input directly gives its channels too. */
static int64_t channels_from_readers(const TfNode *input) {
    EACH(user, input->users) {
        if (!tf_is(*user, "Conv2D") || (*user)->in.count != 2 ||
            str_starts(proto_str(tf_attr(*user, "data_format")->s), "NC"))
            continue;
        const Tf__Tensor *filter = tf_attr(tf_origin((*user)->in.at[1]).node, "value")->tensor;
        if (filter && filter->tensor_shape && filter->tensor_shape->n_dim == 4)
            return filter->tensor_shape->dim[2]->size;
    }
    return -1;
}

static Ints open_dims(Ctx *cx, int rank) {
    int64_t *dims = NEW(cx, int64_t, rank > 0 ? rank : 0);
    for (int axis = 0; axis < rank; axis++) dims[axis] = -1;
    return (Ints){dims, rank};
}

static Ints guess_dims(Translator *t, const char *name, const TfNode *node) {
    Ctx *cx = t->cx;

    Ints dims = open_dims(cx, t->root->target->inputs.count < MOST_GUESSED ? rank_from_readers(t, node) : RANK_UNKNOWN);
    if (dims.count == 4) ((int64_t *)dims.at)[3] = channels_from_readers(node);
    if (dims.count == RANK_UNKNOWN)
        note(cx, "The input '%s' has no known rank, which some tools refuse; the option shapes can give it one.", name);
    else
        note(cx,
             "The input '%s' has no shape in the file, and gets rank %d from its use; the option shapes can give it "
             "another.",
             name, dims.count);
    return dims;
}

/* Where the two disagree, the file's word stays, and the option is refused later. */
static Ints filled_in(Ctx *cx, Ints stated, Ints given) {
    if (stated.count != given.count) return stated.count == RANK_UNKNOWN ? given : stated;
    int64_t *dims = NEW(cx, int64_t, stated.count);
    for (int axis = 0; axis < stated.count; axis++) dims[axis] = stated.at[axis] < 0 ? given.at[axis] : stated.at[axis];
    return (Ints){dims, stated.count};
}

Value *tf_feed(Translator *t, const char *name, Port port, int64_t dtype, const Tf__Shape *shape) {
    Ctx *cx = t->cx;
    const Tf__List *inferred = tf_attr(port.node, "_output_shapes")->list;
    const Tf__Shape *stated[] = {
        shape, starts_with(port.node->op, "Placeholder") ? tf_attr(port.node, "shape")->shape : NULL,
        inferred && (size_t)port.index < inferred->n_shape ? inferred->shape[port.index] : NULL};
    Ints dims = {NULL, RANK_UNKNOWN};
    for (int i = 0; i < COUNT_OF(stated) && dims.count <= 0; i++) {
        Ints each = tf_dims(cx, stated[i]);
        if (each.count > dims.count && (each.count || !t->unshaped_scalars || i == COUNT_OF(stated) - 1)) dims = each;
    }
    EACH(given, t->bundle->options.shapes)
        if (!given->is_dimension && same(given->name, name)) dims = filled_in(cx, dims, given->dims);
    if (dims.count == RANK_UNKNOWN) dims = guess_dims(t, name, port.node);
    tf_builder(t, t->root->target);
    Value *v = import_input(t->import, name, tf_dtype(cx, dtype), dims, NULL);
    tf_bind(t, t->root, port, (Result){v});
    if (!ok(cx)) error_prefix(&cx->error, "the input '%s'", name);
    return v;
}
