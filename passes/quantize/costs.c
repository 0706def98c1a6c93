#include "passes/quantize/costs.h"

typedef enum {
#define COST(name, ...) name,
#include "passes/quantize/costs.def"
#undef COST
} CostKind;

static const struct {
    double run, multiply_add, weight, read, write;
} costs[] = {
#define COST(name, ...) [name] = {__VA_ARGS__},
#include "passes/quantize/costs.def" /* NOLINT(readability-duplicate-include) */
#undef COST
};

static double nanoseconds(CostKind kind, Work work, double weights) {
    return work.runs * (costs[kind].run + weights * costs[kind].weight) +
           work.multiply_adds * costs[kind].multiply_add + work.reads * costs[kind].read +
           work.writes * costs[kind].write;
}

static CostKind product_kind(Form form) {
    static const CostKind kinds[FORM_COUNT] = {
        [FORM_FLOAT] = PRODUCT_FLOAT,         [FORM_WEIGHTS8] = PRODUCT_FLOAT, [FORM_WEIGHTS4] = PRODUCT_WEIGHTS4,
        [FORM_BLOCKWISE] = PRODUCT_BLOCKWISE, [FORM_ROWS] = PRODUCT_ROWS,      [FORM_DYNAMIC] = PRODUCT_DYNAMIC,
        [FORM_STATIC] = PRODUCT_DYNAMIC};
    return kinds[form];
}

/* The runtime's fast integer kernel takes input channels in fours. */
static CostKind convolution_kind(const Matrix *m, bool in_integers) {
    int64_t channels = m->depth / m->taps;
    if (channels == 1 && m->groups > 1) return in_integers ? DEPTHWISE_STATIC : DEPTHWISE_FLOAT;
    if (channels % 4 || m->groups > 1) return in_integers ? THIN_CONVOLUTION_STATIC : THIN_CONVOLUTION_FLOAT;
    return in_integers ? CONVOLUTION_STATIC : CONVOLUTION_FLOAT;
}

double layer_nanoseconds(const Layer *layer, Form form) {
    Work work = layer->work;
    if (layer->kind == LAYER_JOINT) return nanoseconds(form == FORM_STATIC ? JOINT_STATIC : JOINT_FLOAT, work, 0);
    const Matrix *m = &layer->weights[0]->matrix;
    double weights = (double)(m->rows * m->depth);
    switch (layer->kind) {
    case LAYER_PRODUCT: return nanoseconds(product_kind(form), work, weights);
    case LAYER_ATTENTION: {
        Work scores = work;
        work.multiply_adds = work.reads * (double)m->rows;
        scores.multiply_adds -= work.multiply_adds;
        return nanoseconds(product_kind(form), work, weights) + nanoseconds(ATTENTION, scores, 0);
    }
    case LAYER_TABLE: return nanoseconds(ELEMENTWISE, work, 0) * (form == FORM_FLOAT ? 1 : 4);
    case LAYER_CONVOLUTION: return nanoseconds(convolution_kind(m, form == FORM_STATIC), work, weights);
    case LAYER_LSTM: return nanoseconds(form == FORM_DYNAMIC ? LSTM_DYNAMIC : LSTM_FLOAT, work, 0);
    default: return nanoseconds(PRODUCT_FLOAT, work, weights);
    }
}

double other_node_nanoseconds(const Node *n, Work work) {
    if (node_has_flag(n, OP_VIEW)) work.reads = work.writes = 0;
    if (node_has_trait(n, TRAIT_CONTRACTS))
        return nanoseconds(node_is(n, ONNX_MatMul) ? PRODUCT_FLOAT : ATTENTION, work, 0);
    return nanoseconds(node_has_flag(n, OP_ELEMENTWISE | OP_EXACT) ? ELEMENTWISE : NORMALIZATION, work, 0);
}

/* The runtime's fast MaxPool of bytes only follows an integer layer. After a conversion it takes a plain loop. */
double conversion_nanoseconds(const Study *study, const Pair *pair) {
    enum { PLAIN_POOL_OVER_CONVERSION = 16 };
    double elements = pair->ranges.count * (double)pair->ranges.channels;
    bool is_pooled = false;
    EACH(layer, pair->layers) is_pooled |= *layer != pair->maker && node_is((*layer)->node, ONNX_MaxPool);
    if (is_pooled && study->options.mode == QUANTIZE_INT8) elements *= PLAIN_POOL_OVER_CONVERSION;
    return nanoseconds(CONVERSION, (Work){pair->ranges.runs, .writes = elements}, 0);
}

double smoothing_nanoseconds(const Layer *layer) {
    return nanoseconds(ELEMENTWISE, (Work){layer->work.runs, .writes = layer->work.reads}, 0);
}
