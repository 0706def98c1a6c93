/* The model's interface. Its inputs are placeholders, the signature's, and wherever the graph is cut. */
#include "core/formats/tensorflow/ops.h"

/* Operators whose attributes name the type of an operand, or no type, and not that of the result. */
static const struct {
    const char *ops;
    int index;
    Tf__DataType type;
} result_types[] = {
    {"DecodeWav AudioSpectrogram Mfcc ResizeBilinear ResizeBicubic ResizeArea CropAndResize", 0,
     TF__DATA_TYPE__DT_FLOAT},
    {"DecodeJpeg DecodeBmp DecodeGif", 0, TF__DATA_TYPE__DT_UINT8},
    {"Equal NotEqual Less* Greater* Logical* Is* All Any", 0, TF__DATA_TYPE__DT_BOOL},
    {"Rank NonMaxSuppression*", 0, TF__DATA_TYPE__DT_INT32},
    {"Where StringToHashBucket*", 0, TF__DATA_TYPE__DT_INT64},
    {"DecodeWav TopK* Unique", 1, TF__DATA_TYPE__DT_INT32},
};

static int64_t first_type(const TfNode *node, const char *const attrs[]) {
    for (; *attrs; attrs++)
        if (tf_attr(node, *attrs)->has_type) return tf_attr(node, *attrs)->type;
    return TF__DATA_TYPE__DT_INVALID;
}

/* The type at which a node reads the port; invalid if it does not, or does not say. */
static int64_t type_as_read(const TfNode *user, Port port) {
    for (int i = 0; i < user->in.count; i++) {
        if (user->in.at[i].node != port.node || user->in.at[i].index != port.index) continue;
        const Tf__List *types = tf_attr(user, "Tin")->list;
        if (types && (size_t)i < types->n_type && is_listed(user->op, "PartitionedCall StatefulPartitionedCall"))
            return types->type[i];
        if (i == 0 && !is_listed(user->op, "Select* Split Concat Fill Conv2DBackpropInput ScatterNd"))
            return first_type(user, (const char *[]){"SrcT", "Tparams", "TI", "T", NULL});
        if (i == 1 && tf_attr(user, "Tindices")->has_type) return tf_attr(user, "Tindices")->type;
    }
    return TF__DATA_TYPE__DT_INVALID;
}

static int64_t type_of_port(Port port) {
    const TfNode *node = port.node;
    if (starts_with(node->op, "Placeholder")) return tf_attr(node, "dtype")->type;
    EACH(user, node->users)
        if (type_as_read(*user, port)) return type_as_read(*user, port);
    for (int i = 0; i < COUNT_OF(result_types); i++)
        if (result_types[i].index == port.index && is_listed(node->op, result_types[i].ops))
            return result_types[i].type;
    const Tf__List *types = tf_attr(node, "Tout")->list;
    if (types && (size_t)port.index < types->n_type) return types->type[port.index];
    return first_type(node, (const char *[]){"dtype", "DstT", "out_type", "output_type", "Tout", "Tparams", "T", NULL});
}

static Ints dims_from_use(Translator *t, const char *name, Port port) {
    bool chosen;
    int rank = tf_rank_of(t, port, &chosen);
    int64_t *dims = NEW(t->cx, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) dims[axis] = -1;
    if (chosen)
        note(t->cx,
             "The input '%s' has no shape in the file, and the graph leaves its rank open. We chose %d; the option "
             "shapes can give it another.",
             name, rank);
    else
        note(t->cx, "The input '%s' has no shape in the file, and gets rank %d from its use.", name, rank);
    return (Ints){dims, rank};
}

/* Where the two disagree, the file's word stays, and the option is refused later. */
static Ints filled_in(Ctx *cx, Ints stated, Ints given) {
    if (stated.count != given.count) return stated.count == RANK_UNKNOWN ? given : stated;
    int64_t *dims = NEW(cx, int64_t, stated.count);
    for (int axis = 0; axis < stated.count; axis++) dims[axis] = stated.at[axis] < 0 ? given.at[axis] : stated.at[axis];
    return (Ints){dims, stated.count};
}

Ints tf_stated_dims(Translator *t, const char *name, Port port, const Tf__Shape *shape) {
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
    const Ints *given = given_shape(&t->bundle->options, name);
    if (!given && dims.count == RANK_UNKNOWN) return tf_audio_dims(cx, port);
    return given ? filled_in(cx, dims, *given) : dims;
}

Value *tf_feed(Translator *t, const char *name, Ref ref, const Tf__TensorInfo *info) {
    Ctx *cx = t->cx;
    Ints dims = tf_stated_dims(t, name, ref.port, info ? info->tensor_shape : NULL);
    bool unshaped = dims.count == RANK_UNKNOWN;
    if (unshaped) dims = dims_from_use(t, name, ref.port);
    int64_t type = info ? info->dtype : type_of_port(ref.port);
    if (!type) fail(cx, E_UNSUPPORTED, "the file does not say its element type; cut at another tensor");
    tf_builder(t, t->root->target);
    Value *v = import_input(t->import, name, tf_dtype(cx, type), dims, NULL);
    tf_replace(t, ref, v);
    if (v && unshaped) PUSH(cx, t->unshaped, v);
    if (!ok(cx)) error_prefix(&cx->error, "the input '%s'", name);
    return v;
}

/* ONNX wants a rank for each output. After a Squeeze of open sizes, say, inference has none. */
void tf_declare_output(Translator *t, const char *name, Port port, Value *v) {
    if (!v || v->type.kind != KIND_TENSOR || type_has_rank(&v->type) || !v->type.dtype) return;
    bool chosen;
    Declared *declared =
        COPY(t->cx, (&(Declared){KIND_TENSOR, .dtype = v->type.dtype, .rank = tf_rank_of(t, port, &chosen)}), 1);
    for (int axis = 0; axis < declared->rank; axis++) declared->dims[axis].size = -1;
    v->declared = declared;
    if (chosen)
        note(t->cx,
             "The rank of the output '%s' depends on the inputs' sizes, which the option shapes can fix. It is "
             "declared as %d.",
             name, declared->rank);
}

/* The size that a layer's weights demand of an axis of its input; -1 if the node is no such layer. */
static int64_t demanded_size(const Node *n, const Dim **demanded_of) {
    bool convolves = node_is(n, ONNX_Conv);
    if (!convolves && !node_is(n, ONNX_MatMul)) return -1;
    const Type *x = &n->in[0]->type, *weights = &n->in[1]->type;
    if (x->rank < 2 || weights->rank < 2 || !type_is_static(weights)) return -1;
    *demanded_of = &x->dims[convolves ? 1 : x->rank - 1];
    return convolves ? weights->dims[1].number * attr_int(n, "group") : weights->dims[weights->rank - 2].number;
}

void tf_fix_channels(Translator *t) {
    Ctx *cx = t->cx;
    Map sizes = {0}; /* where each open size is declared, by its symbol */
    EACH(input, t->unshaped) {
        Declared *declared = COPY(cx, (*input)->declared, 1);
        (*input)->declared = declared;
        for (int axis = 0; axis < declared->rank; axis++)
            *map_slot_by_address(cx, &sizes, (*input)->type.dims[axis].poly) = &declared->dims[axis].size;
    }
    EACH_NODE(n, t->root->target) {
        const Dim *dim;
        int64_t demanded = demanded_size(n, &dim);
        int64_t *size = demanded < 0 || !dim->poly || dim->number ? NULL : map_get_by_address(&sizes, dim->poly);
        if (size) *size = demanded;
    }
}
