/* Which nodes can be quantised, and which of them go together. */
#include "passes/convert/precision.h"
#include "passes/quantize/study.h"

enum { LEAST_WEIGHTS = 256, LEAST_TABLE = 4096, LONGEST_ROW = 1 << 16 };

typedef struct {
    Study *study;
    Map weights, group_by_weights, group_by_input;
    bool *kept_float; /* by Node.id */
    bool *leads_to_convolution, *leads_to_resize_by_axes;
} Finder;

/* A weight that the user keeps counts here, so that the report can say why its layer stays. */
static const Tensor *float_constant(const Value *v) {
    const Tensor *t = v && v->kept && !v->is_input ? v->weight : fixed_contents(v);
    return t && t->kind == KIND_TENSOR && t->dtype == DT_FLOAT && tensor_count(t) > 0 ? t : NULL;
}

/* Folding leaves the Transpose of a tied table, since that would store it twice. */
static bool matrix_of(const Value *v, bool is_transposed, Matrix *matrix) {
    const Node *transpose = made_by(v, ONNX_Transpose);
    if (transpose && (!attr_ints(transpose, "perm").count || ints_equal(attr_ints(transpose, "perm"), INTS(1, 0))))
        return matrix_of(transpose->in[0], !is_transposed, matrix);
    const Tensor *t = float_constant(v);
    if (!t || t->rank != 2) return false;
    *matrix = (Matrix){*t, t->dims[is_transposed], t->dims[!is_transposed], is_transposed, 1, 1};
    return true;
}

/* With its first `axes` axes as the rows. */
static bool flattened(const Value *v, int axes, Matrix *matrix) {
    const Tensor *t = float_constant(v);
    if (!t || t->rank <= axes) return false;
    *matrix = (Matrix){*t, tensor_span(t, 0, axes), tensor_span(t, axes, t->rank), false, 1, 1};
    return true;
}

static bool same_numbers(const void *a, const void *b) {
    enum { SIDE = 64 }; /* one of the two is often read across its rows */
    const Matrix *one = a, *other = b;
    if (one->rows != other->rows || one->depth != other->depth) return false;
    if (one->tensor.data == other->tensor.data && one->is_transposed == other->is_transposed) return true;
    for (int64_t first = 0; first < one->rows; first += SIDE)
        for (int64_t column = 0; column < one->depth; column++)
            for (int64_t row = first; row < first + SIDE && row < one->rows; row++)
                if (matrix_at(one, row, column) != matrix_at(other, row, column)) return false;
    return true;
}

static Weights *weights_of(Finder *f, Matrix matrix, bool may_be_shared) {
    enum { SAMPLED = 32 };
    Ctx *cx = f->study->cx;
    Weights *weights = COPY(cx, (&(Weights){matrix}), 1);
    if (!may_be_shared) return weights;
    float some[SAMPLED];
    for (int i = 0; i < SAMPLED; i++) some[i] = matrix_at(&matrix, i * matrix.rows / SAMPLED, i * 7 % matrix.depth);
    void **slot = map_slot_hashed(cx, &f->weights, &weights->matrix, fingerprint(some, sizeof some), same_numbers);
    if (!*slot) *slot = weights;
    return *slot;
}

/* As a list of `count`, if it is a constant that only the last axis tells apart. */
static const float *bias_from(Ctx *cx, const Value *v, int64_t count, int most_rank) {
    const Tensor *t = v && !v->kept ? float_constant(v) : NULL;
    if (!t || t->rank > most_rank || tensor_count(t) != count || (t->rank && t->dims[t->rank - 1] != count))
        return NULL;
    return tensor_small(cx, DT_FLOAT, INTS(count), t->data, DT_FLOAT)->data;
}

static void take_in_bias(Ctx *cx, Layer *layer, int64_t rows) {
    const Value *product = layer->node->out[0];
    const Node *add = value_sole_user(product);
    if (!node_is(add, ONNX_Add) || add->exempt) return;
    layer->bias = bias_from(cx, add->in[add->in[0] == product], rows, product->type.rank > 1 ? product->type.rank : 1);
    if (layer->bias) layer->last = add;
}

static bool is_zero(const Value *v) {
    double value;
    return v && v->type.data && tensor_is_uniform(v->type.data, &value) && value == 0;
}

static void take_in_activation(Ctx *cx, Layer *layer) {
    const Node *next = value_sole_user(layer->node->out[0]);
    if (!next || next->exempt || next->in[0] != layer->node->out[0]) return;
    layer->rectifies = node_is(next, ONNX_Relu) || (node_is(next, ONNX_Clip) && is_zero(node_input(next, 1)) &&
                                                    (!node_input(next, 2) || next->in[2]->type.data));
    if (layer->rectifies) layer->last = next;
}

static bool read_product(Finder *f, Layer *layer) {
    Ctx *cx = f->study->cx;
    const Node *n = layer->node;
    bool is_gemm = node_is(n, ONNX_Gemm), is_attention = node_is(n, MS_Attention);
    Matrix matrix;
    if (!matrix_of(n->in[1], !(is_gemm && attr_int(n, "transB")), &matrix) || n->in[0]->type.data ||
        matrix.rows * matrix.depth < LEAST_WEIGHTS || matrix.depth > LONGEST_ROW)
        return false;
    bool is_plain = !is_gemm || (!attr_int(n, "transA") && attr_float(n, "alpha") == 1 && attr_float(n, "beta") == 1 &&
                                 n->in[0]->type.rank >= 2);
    layer->kind = is_attention ? LAYER_ATTENTION : is_plain ? LAYER_PRODUCT : LAYER_OTHER;
    if (!is_plain && !flattened(n->in[1], 1, &matrix)) return false;
    layer->weights[0] = weights_of(f, matrix, is_plain);
    layer->weights[0]->by_columns |= is_plain;
    if (is_plain && node_input(n, 2))
        layer->bias = bias_from(cx, n->in[2], matrix.rows, 2);
    else if (layer->kind == LAYER_PRODUCT)
        take_in_bias(cx, layer, matrix.rows);
    return true;
}

static bool read_table(Finder *f, Layer *layer) {
    const Node *n = layer->node;
    Matrix matrix;
    if (attr_int(n, "axis") != 0 || !matrix_of(n->in[0], false, &matrix) || matrix.rows * matrix.depth < LEAST_TABLE ||
        matrix.depth < 8 || matrix.depth > LONGEST_ROW)
        return false;
    layer->kind = LAYER_TABLE;
    layer->weights[0] = weights_of(f, matrix, true);
    layer->weights[0]->is_table = true;
    return true;
}

static bool read_convolution(Finder *f, Layer *layer) {
    Ctx *cx = f->study->cx;
    const Node *n = layer->node;
    Matrix matrix;
    if (!flattened(n->in[1], 1, &matrix) || matrix.tensor.rank < 3 || matrix.depth > LONGEST_ROW) return false;
    layer->bias = bias_from(cx, node_input(n, 2), matrix.rows, 1);
    bool may_be_static = node_is(n, ONNX_Conv) && (layer->bias || !node_input(n, 2));
    layer->kind = may_be_static && !f->leads_to_resize_by_axes[n->id] ? LAYER_CONVOLUTION : LAYER_OTHER;
    if (layer->kind == LAYER_CONVOLUTION) {
        matrix.groups = attr_int(n, "group");
        matrix.taps = matrix.depth / matrix.tensor.dims[1];
        take_in_activation(cx, layer);
    }
    layer->weights[0] = weights_of(f, matrix, false);
    return true;
}

static bool read_recurrence(Finder *f, Layer *layer) {
    Matrix matrices[2];
    for (int i = 0; i < 2; i++)
        if (!flattened(layer->node->in[1 + i], 2, &matrices[i]) || matrices[i].depth > LONGEST_ROW) return false;
    layer->kind = node_is(layer->node, ONNX_LSTM) && !attr_int(layer->node, "layout") ? LAYER_LSTM : LAYER_OTHER;
    for (int i = 0; i < 2; i++) layer->weights[i] = weights_of(f, matrices[i], false);
    return true;
}

/* QLinearAveragePool does not load with dilations, and counts the part of a window that ceil_mode lets hang over. A
 * Resize of bytes takes its extrapolation value for a code. QLinearSoftmax fails on an empty batch. */
bool breaks_in_integers(const Node *n) {
    switch (node_opcode(n)) {
    case ONNX_AveragePool:
        return attr_of(n, "dilations") || (attr_int(n, "ceil_mode") && attr_int(n, "count_include_pad"));
    case ONNX_Resize: return same(attr_string(n, "coordinate_transformation_mode"), "tf_crop_and_resize");
    default: return node_is(n, ONNX_Softmax);
    }
}

/* Only on the way to a convolution. After the last one it would gain little, and a Concat there may join boxes of 640
 * pixels with scores below 1, which one scale would round to 0. */
static bool read_joint(Finder *f, Layer *layer) {
    const Node *n = layer->node;
    bool follows_layer = false;
    if (!f->leads_to_convolution[n->id] || n->out_count != 1 || n->out[0]->type.dtype != DT_FLOAT) return false;
    if (breaks_in_integers(n) || (node_is(n, ONNX_Resize) && !same(attr_string(n, "mode"), "nearest"))) return false;
    for (int i = 0; i < (node_is(n, ONNX_Resize) ? 1 : n->in_count); i++) {
        const Layer *maker = layer_at(f->study, n->in[i]->producer);
        if (n->in[i]->type.data || n->in[i]->type.rank < 3 || n->in[i]->type.rank != n->out[0]->type.rank) return false;
        follows_layer |= maker && (maker->kind == LAYER_CONVOLUTION || maker->kind == LAYER_JOINT);
    }
    layer->kind = LAYER_JOINT;
    if (node_is(n, ONNX_Add)) take_in_activation(f->study->cx, layer);
    return follows_layer;
}

static bool read_layer(Finder *f, Layer *layer) {
    switch (node_opcode(layer->node)) {
    case ONNX_MatMul:
    case ONNX_Gemm:
    case MS_Attention: return read_product(f, layer);
    case ONNX_Gather: return read_table(f, layer);
    case ONNX_Conv:
    case ONNX_ConvTranspose: return read_convolution(f, layer);
    case ONNX_LSTM:
    case ONNX_GRU:
    case ONNX_RNN: return read_recurrence(f, layer);
    case ONNX_Add:
    case ONNX_Mul:
    case ONNX_Concat:
    case ONNX_MaxPool:
    case ONNX_AveragePool:
    case ONNX_GlobalAveragePool:
    case ONNX_Resize:
    case ONNX_Sigmoid:
    case ONNX_LeakyRelu: return read_joint(f, layer);
    default: return false;
    }
}

static const char *exemption_of(const Finder *f, const Layer *layer) {
    const Node *n = layer->node;
    if (n->exempt) return "it is outside `scope`";
    if (f->kept_float[n->id]) return "keep_fp32 names it";
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && n->in[i]->kept && n->in[i]->weight) return "`keep` names its weights";
    if (layer->last->out[0]->kept) return "`keep` names its result";
    for (int i = 0; i < 2; i++)
        if (layer->weights[i] && !tensor_is_finite(&layer->weights[i]->matrix.tensor))
            return "its weights are not finite";
    return NULL;
}

/* A map leads to a layer, since groups merge. */
static void join_by(Finder *f, Map *map, const void *key, Layer *layer) {
    Ctx *cx = f->study->cx;
    Layer **known = (Layer **)map_slot_by_address(cx, map, key);
    if (!*known) *known = layer;
    Group *into = (*known)->group, *from = layer->group;
    if (into == from) return;
    if (into->layers.count < from->layers.count) {
        from = into;
        into = layer->group;
    }
    EACH(each, from->layers) {
        (*each)->group = into;
        PUSH(cx, into->layers, *each);
    }
    from->layers.count = 0;
}

static void add_layer(Finder *f, const Node *n) {
    Study *study = f->study;
    Ctx *cx = study->cx;
    Layer found = {.node = n, .last = n};
    if (layer_at(study, n) || !read_layer(f, &found)) return;
    Layer *layer = COPY(cx, &found, 1);
    study->layer_at[n->id] = study->layer_at[layer->last->id] = layer;
    PUSH(cx, study->layers, layer);
    layer->exemption = exemption_of(f, layer);
    if (layer->exemption) return;
    layer->group = NEW(cx, Group, 1);
    PUSH(cx, layer->group->layers, layer);
    PUSH(cx, study->groups, layer->group);
    if (layer->weights[0]) join_by(f, &f->group_by_weights, layer->weights[0], layer);
    if (multiplies(layer)) join_by(f, &f->group_by_input, n->in[0], layer);
}

/* After an integer convolution, ONNX Runtime stays in channels last up to the next convolution. It turns a Resize on
 * the way as if that listed every axis, and then fails. The rule respell-resize has mended those that it can. */
static void find_in(Finder *f, const Graph *g) {
    for (const Node *n = g->last; n; n = n->previous) {
        bool convolves = node_is(n, ONNX_Conv);
        if (convolves || f->leads_to_convolution[n->id]) node_mark_producers(n, f->leads_to_convolution);
        if ((node_is(n, ONNX_Resize) && attr_of(n, "axes")) || (!convolves && f->leads_to_resize_by_axes[n->id]))
            node_mark_producers(n, f->leads_to_resize_by_axes);
    }
    EACH_NODE(n, g) {
        add_layer(f, n);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr) && node_has_flag(n, OP_CONTROL)) find_in(f, attr->graph);
    }
}

void find_layers(Study *study) {
    Ctx *cx = study->cx;
    const Model *model = study->run->model;
    study->node_count = model->node_count;
    study->layer_at = NEW(cx, Layer *, study->node_count);
    Finder f = {study, .kept_float = NEW(cx, bool, study->node_count),
                .leads_to_convolution = NEW(cx, bool, study->node_count),
                .leads_to_resize_by_axes = NEW(cx, bool, study->node_count)};
    Nodes named = nodes_kept_in_fp32(study->run);
    EACH(n, named) f.kept_float[(*n)->id] = true;
    find_in(&f, model->graph);
}
