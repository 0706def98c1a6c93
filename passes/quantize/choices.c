#include "passes/quantize/costs.h"
#include "passes/quantize/study.h"
#include "passes/rewrite/cost.h"

/* What a node and its names take in the file, and what a form adds to a layer in further ones. */
enum { BYTES_OF_A_NODE = 100, BYTES_OF_A_FORM = 400 };

/* With integer arithmetic, the size counts for this much beside the time. */
#define SHARE_OF_SIZE 0.2

/* Each list runs from the cheapest form to the most exact. A guess only decides what is worth measuring. */
static const Choice for_int8[] = {
    {FORM_STATIC, true, 1}, {FORM_STATIC, false, 1.5},   {FORM_DYNAMIC, true, 1},     {FORM_DYNAMIC, false, 3},
    {FORM_ROWS, true, 0.3}, {FORM_BLOCKWISE, true, 0.1}, {FORM_WEIGHTS8, true, 0.03}, {FORM_FLOAT}};
static const Choice for_static[] = {{FORM_STATIC, true, 1}, {FORM_STATIC, false, 1.5}, {FORM_FLOAT}};
static const Choice for_weights8[] = {{FORM_BLOCKWISE, true, 1}, {FORM_WEIGHTS8, true, 0.5}, {FORM_FLOAT}};
static const Choice for_weights4[] = {
    {FORM_WEIGHTS4, true, 1}, {FORM_BLOCKWISE, true, 0.01}, {FORM_WEIGHTS8, true, 0.01}, {FORM_FLOAT}};

static const Choice *const candidates[] = {[QUANTIZE_INT8] = for_int8,
                                           [QUANTIZE_INT8_STATIC] = for_static,
                                           [QUANTIZE_INT8_WEIGHTS] = for_weights8,
                                           [QUANTIZE_INT4_WEIGHTS] = for_weights4};

/* QAttention has neither a bias for the scores nor values of another width than the keys. */
static bool has_integer_attention(const Layer *layer) {
    const Node *n = layer->node;
    return (layer->bias || !node_input(n, 2)) && n->in_count <= 5 && !attr_of(n, "qkv_hidden_sizes") &&
           !attr_of(n, "rotary_embedding_dim") && !attr_int(n, "do_rotary");
}

static bool has_blocks(const Study *study, const Layer *layer, Form form) {
    if (!block_size_for(layer->weights[0], form)) return false;
    if (targets_runtime(study)) return true;
    return layer->kind == LAYER_PRODUCT && opset_version(study->run->model->opsets, "") >= FIRST_OPSET_WITH_BLOCKS;
}

static bool has_form(const Study *study, const Layer *layer, const Choice *choice) {
    LayerKind kind = layer->kind;
    bool is_tied = kind == LAYER_TABLE && layer->weights[0]->by_columns && layer->group->ranges.runs;
    switch (choice->form) {
    case FORM_STATIC:
        if (kind == LAYER_PRODUCT || is_tied) return study->options.mode == QUANTIZE_INT8_STATIC;
        return kind == LAYER_CONVOLUTION || (kind == LAYER_JOINT && !choice->is_tuned);
    case FORM_DYNAMIC:
        if (kind == LAYER_LSTM) return targets_runtime(study) && !choice->is_tuned;
        return kind == LAYER_PRODUCT || is_tied || (kind == LAYER_ATTENTION && has_integer_attention(layer));
    case FORM_ROWS: return kind == LAYER_PRODUCT || is_tied;
    case FORM_BLOCKWISE:
        if (kind == LAYER_TABLE && !is_tied && study->options.mode == QUANTIZE_INT8) return false;
        /* fall through */
    case FORM_WEIGHTS4: return (kind == LAYER_PRODUCT || kind == LAYER_TABLE) && has_blocks(study, layer, choice->form);
    case FORM_WEIGHTS8: return kind != LAYER_JOINT;
    default: return true;
    }
}

static bool all_have_form(const Study *study, const Group *group, const Choice *choice) {
    EACH(layer, group->layers)
        if (!has_form(study, *layer, choice)) return false;
    return true;
}

static double weight_bytes(const Weights *weights, Form form) {
    const Matrix *m = &weights->matrix;
    double count = (double)(m->rows * m->depth);
    if (form == FORM_FLOAT) return count * sizeof(float);
    if (form != FORM_WEIGHTS4 && form != FORM_BLOCKWISE) return count + (double)m->rows * sizeof(float);
    double blocks = count / (double)block_size_for(weights, form);
    return form == FORM_WEIGHTS4 ? (count + blocks) / 2 + blocks * sizeof(float) : count + blocks * sizeof(float);
}

/* A norm takes in the factors if nothing else reads it, and the shifts if it has a term. */
static int nodes_saved_by_norm(const Study *study, const Layer *layer) {
    const Value *x = layer->node->in[0];
    int shift;
    if (norm_gain_position(x, &shift) < 0) return 0;
    EACH_USE(use, x) {
        const Layer *reader = layer_at(study, use->node);
        if (!reader || reader->group != layer->group || use->index != 0) return 0;
    }
    return shift < 0 ? 1 : 2;
}

static const Layer *first_product(const Group *group) {
    EACH(layer, group->layers)
        if (multiplies(*layer)) return *layer;
    return NULL;
}

/* Tied weights are stored once when they are quantised, and as often as they were in float. */
static void add_costs(const Study *study, const Group *group, Choice *choice) {
    Map stored = {0};
    EACH(each, group->layers) {
        const Layer *layer = *each;
        choice->nanoseconds += layer_nanoseconds(layer, choice->form);
        choice->bytes += choice->form == FORM_FLOAT ? 0 : BYTES_OF_A_FORM;
        for (int i = 0; i < 2 && layer->weights[i]; i++) {
            const Value *v = layer->node->in[layer->kind == LAYER_TABLE ? 0 : 1 + i];
            const void *copy = choice->form != FORM_FLOAT   ? (const void *)layer->weights[i]
                               : made_by(v, ONNX_Transpose) ? v->producer->in[0]
                                                            : v;
            void **seen = map_slot_by_address(study->cx, &stored, copy);
            if (!*seen) choice->bytes += weight_bytes(layer->weights[i], choice->form);
            *seen = seen;
        }
    }
    const Layer *product = first_product(group);
    if (!product || !choice->is_tuned || choice->form < FORM_ROWS) return;
    int nodes = (group->smoothing.factors != NULL) + (group->smoothing.shifts != NULL);
    int saved = nodes_saved_by_norm(study, product);
    if (nodes > saved) choice->nanoseconds += (nodes - saved) * smoothing_nanoseconds(product);
}

static bool reads_unfit_value(const Layer *layer) {
    for (int i = 0; layer->inputs && i < layer->node->in_count; i++)
        if (layer->inputs[i] && (layer->inputs[i]->is_unfit || !layer->inputs[i]->ranges.runs)) return true;
    if (layer->output) return layer->output->is_unfit || !layer->output->ranges.runs;
    return layer->group->is_unfit || (multiplies(layer) && !layer->group->ranges.runs);
}

/* What no sample reaches cannot be checked either, so it stays as it is. */
static void drop_unreached(Group *group) {
    int kept = 0;
    EACH(each, group->layers) {
        Layer *layer = *each;
        layer->exemption = !layer->work.runs          ? "no sample reaches it"
                           : reads_unfit_value(layer) ? "its values were empty, huge or not finite on the samples"
                                                      : NULL;
        if (layer->exemption)
            layer->group = NULL;
        else
            group->layers.at[kept++] = layer;
    }
    group->layers.count = kept;
}

static void list_for(Study *study, Group *group) {
    const Layer *product = first_product(group);
    if (product) group->smoothing = choose_smoothing(study->cx, group, nodes_saved_by_norm(study, product) == 2);
    for (const Choice *each = candidates[study->options.mode]; !group->choices.count || choice_of(group)->form;
         each++) {
        if (!all_have_form(study, group, each)) continue;
        group->chosen = group->choices.count;
        PUSH(study->cx, group->choices, *each);
        add_costs(study, group, choice_of(group));
    }
    study->float_nanoseconds += choice_of(group)->nanoseconds;
    study->other_bytes -= choice_of(group)->bytes;
}

double cost_of(const Study *study, double nanoseconds, double bytes) {
    QuantizeMode mode = study->options.mode;
    double share = mode == QUANTIZE_INT8 || mode == QUANTIZE_INT8_STATIC ? SHARE_OF_SIZE : 0.99;
    return (1 - share) * nanoseconds / study->float_nanoseconds + share * bytes / study->float_bytes;
}

/* The table does not tell an accelerator's times. There a float layer takes its own time, and as much as an average
 * layer for the way to another processor and back. */
static double nanoseconds_on_target(const Study *study, const Choice *choice) {
    if (study->options.mode != QUANTIZE_INT8_STATIC) return choice->nanoseconds;
    return choice->form == FORM_FLOAT ? choice->nanoseconds + study->float_nanoseconds / study->groups.count : 0;
}

void list_choices(Study *study) {
    int kept = 0;
    ModelTotals totals = model_totals(study->cx, study->run->model);
    study->other_bytes = study->float_bytes =
        (double)totals.weight_bytes + (double)(totals.nodes + 1) * BYTES_OF_A_NODE;
    EACH(group, study->groups) {
        drop_unreached(*group);
        if (!(*group)->layers.count) continue;
        list_for(study, *group);
        study->groups.at[kept++] = *group;
    }
    study->groups.count = kept;
    EACH(layer, study->layers)
        if (!(*layer)->group) study->other_nanoseconds += layer_nanoseconds(*layer, FORM_FLOAT);
    study->float_nanoseconds += study->other_nanoseconds + 1;
    EACH(group, study->groups)
        EACH(choice, (*group)->choices)
            choice->cost = cost_of(study, nanoseconds_on_target(study, choice), choice->bytes);
}
