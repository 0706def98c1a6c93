/* The values that static convolutions and joints read and write. */
#include "passes/quantize/study.h"

Pair *leader_of(Pair *pair) {
    while (pair->leader != pair) pair = pair->leader = pair->leader->leader;
    return pair;
}

static Pair *pair_for(Study *study, const Value *v, Layer *layer) {
    Pair **pair = &study->pair_of[v->id];
    if (!*pair) {
        *pair = NEW(study->cx, Pair, 1);
        **pair = (Pair){v, .leader = *pair};
        PUSH(study->cx, study->pairs, *pair);
    }
    PUSH(study->cx, (*pair)->layers, layer);
    return *pair;
}

/* Whether dividing each channel of its inputs by a positive factor divides its result by the same. */
static bool passes_factors(const Node *n) {
    if (node_is(n, ONNX_Add)) return dim_equal(n->in[0]->type.dims[1], n->in[1]->type.dims[1]) == YES;
    return !NODE_IS_ANY(n, ONNX_Mul, ONNX_Concat, ONNX_Sigmoid);
}

static void add_pairs(Study *study, Layer *layer) {
    const Node *n = layer->node;
    bool is_joint = layer->kind == LAYER_JOINT;
    layer->output = pair_for(study, layer->last->out[0], layer);
    layer->output->maker = layer;
    layer->inputs = NEW(study->cx, Pair *, n->in_count);
    for (int i = 0; i < (is_joint && !node_is(n, ONNX_Resize) ? n->in_count : 1); i++) {
        Pair *input = layer->inputs[i] = pair_for(study, n->in[i], layer);
        if (is_joint && passes_factors(n))
            leader_of(input)->leader = leader_of(layer->output);
        else if (is_joint)
            input->resists_factors = layer->output->resists_factors = true;
    }
}

static bool reaches_float_work(const Value *v, int steps) {
    EACH_USE(use, v) {
        const Node *n = use->node;
        if (node_has_trait(n, TRAIT_CONTRACTS) || breaks_in_integers(n)) return true;
        bool only_moves = n->op && (node_only_moves(n) || node_has_flag(n, OP_VIEW) || node_is(n, ONNX_MaxPool));
        if (only_moves && (steps == 0 || reaches_float_work(n->out[0], steps - 1))) return true;
    }
    return false;
}

void find_pairs(Study *study) {
    enum { MOST_STEPS = 3 };
    study->value_count = study->run->model->value_count;
    study->pair_of = NEW(study->cx, Pair *, study->value_count);
    EACH(layer, study->layers)
        if ((*layer)->group && ((*layer)->kind == LAYER_CONVOLUTION || (*layer)->kind == LAYER_JOINT))
            add_pairs(study, *layer);
    EACH(each, study->pairs) {
        Pair *pair = *each;
        leader_of(pair)->resists_factors |= pair->resists_factors;
        pair->needs_barrier = reaches_float_work(pair->value, MOST_STEPS);
        pair->has_other_readers = pair->value->use_count > pair->layers.count - (pair->maker != NULL);
    }
}
