/* One run of the float model on each sample, with an observer at every node. */
#include "core/base/bounds.h"
#include "core/ops/nn/conv.h"
#include "passes/quantize/costs.h"
#include "passes/quantize/study.h"

/* Moments take about so many rows of a layer's input from all samples together, and at least a few from each run. */
enum { ROWS_WANTED = 4096, LEAST_ROWS_OF_A_RUN = 128 };

typedef struct {
    Machine machine;
    Study *study;
    int sample;
    bool has_moments; /* and so only ranges are wanted */
} Calibration;

static int64_t rows_of_a_run(const Study *study) {
    return larger(ROWS_WANTED / study->calibration.count, LEAST_ROWS_OF_A_RUN);
}

static bool open_moments(Ctx *cx, const Layer *layer) {
    const Matrix *m = &layer->weights[0]->matrix;
    return layer->group->moments.depth || moments_open(cx, &layer->group->moments, m->groups, m->depth);
}

/* Queries, keys and values read one value, which counts once. */
static bool is_first_reader(const Study *study, const Layer *layer) {
    EACH_USE(use, layer->node->in[0]) {
        const Layer *other = layer_at(study, use->node);
        if (other && other->group == layer->group && multiplies(other) && other->node->graph == layer->node->graph)
            return other == layer;
    }
    return true;
}

static bool observe_product(const Calibration *c, const Layer *layer, const Tensor *x) {
    Ctx *cx = c->machine.cx;
    Group *group = layer->group;
    if (!is_first_reader(c->study, layer)) return true;
    group->is_unfit |= !ranges_observe(cx, &group->ranges, x, x->rank - 1);
    if (group->is_unfit || c->has_moments || !open_moments(cx, layer)) return ok(cx);
    int64_t depth = group->moments.depth, rows = tensor_count(x) / depth,
            step = (rows - 1) / rows_of_a_run(c->study) + 1;
    if (rows) moments_add(&group->moments, x->data, (rows + step - 1) / step, step * depth);
    return true;
}

/* Runs of positions, spread over the batch, and at other places in each sample. */
static bool observe_convolution(const Calibration *c, const Layer *layer, const Tensor *x, const Tensor *y) {
    Ctx *cx = c->machine.cx;
    if (!tensor_count(y) || c->has_moments || !open_moments(cx, layer)) return ok(cx);
    Moments *moments = &layer->group->moments;
    Window window = window_of(layer->node, x, &layer->weights[0]->matrix.tensor, y);
    int64_t depth = moments->groups * moments->depth, in_image = (window.output_size - 1) / WIDEST_PANEL + 1;
    int64_t panels = x->dims[0] * in_image, taken = smaller(panels, rows_of_a_run(c->study) / WIDEST_PANEL), count = 0;
    int64_t panel_size = depth * WIDEST_PANEL, room = taken * panel_size;
    float *unfolded = TEMP(cx, float, panel_size), *rows = TEMP(cx, float, room);
    for (int64_t i = 0; i < taken; i++) {
        int64_t index = (i * panels / taken + 7 * c->sample) % panels, first = index % in_image * WIDEST_PANEL;
        Panel panel = {0, depth, first, smaller(WIDEST_PANEL, window.output_size - first), unfolded, WIDEST_PANEL};
        const char *image = tensor_at(x, index / in_image * x->dims[1] * window.input_size);
        unfold_panel(&(Unfolding){&window, image, sizeof(float)}, &panel);
        for (int64_t j = 0; j < panel.columns; j++, count++)
            for (int64_t k = 0; k < depth; k++) rows[count * depth + k] = unfolded[k * WIDEST_PANEL + j];
    }
    moments_add(moments, rows, count, depth);
    return true;
}

static void observe_pair(Ctx *cx, Pair *pair, const Tensor *t) {
    pair->is_unfit |= !ranges_observe(cx, &pair->ranges, t, 1);
}

static bool observe_layer(const Calibration *c, Layer *layer, const Node *n, const Tensor in[], const Tensor out[]) {
    Ctx *cx = c->machine.cx;
    if (n == layer->last && layer->output) observe_pair(cx, layer->output, &out[0]);
    if (n != layer->node || !layer->group) return true;
    Tensor aligned = {0};
    for (int i = 0; i < n->in_count && ok(cx); i++) {
        Pair *pair = layer->inputs ? layer->inputs[i] : NULL;
        bool is_multiplied = i == 0 && (multiplies(layer) || layer->kind == LAYER_CONVOLUTION);
        if (!(pair || is_multiplied) || !tensor_cast(cx, &in[i], DT_FLOAT, &aligned)) continue;
        if (pair && !pair->maker) observe_pair(cx, pair, &aligned);
        if (is_multiplied && !pair) observe_product(c, layer, &aligned);
        if (is_multiplied && pair && !pair->is_unfit) observe_convolution(c, layer, &aligned, &out[0]);
        tensor_release(&aligned);
    }
    return ok(cx);
}

static Work work_of(Ctx *cx, const Node *n, const Tensor in[], const Tensor out[]) {
    Work work = {.runs = 1};
    int count = (int)larger(operand_count(n), n->in_count);
    Type *types = TEMP(cx, Type, count), *results = TEMP(cx, Type, n->out_count + 2);
    for (int i = 0; i < count; i++) types[i] = type_of_tensor(i < n->in_count ? &in[i] : &(Tensor){0});
    for (int i = 0; i < n->in_count; i++) {
        if (n->in[i] && !n->in[i]->type.data && in[i].kind == KIND_TENSOR) work.reads += (double)tensor_count(&in[i]);
    }
    for (int i = 0; i < n->out_count; i++) {
        results[i] = type_of_tensor(&out[i]);
        if (out[i].kind == KIND_TENSOR) work.writes += (double)tensor_count(&out[i]);
    }
    Dim flops = n->op->flops ? n->op->flops(cx, n, types, results) : dim_of(0);
    work.multiply_adds = dim_is_number(flops) ? (double)flops.number / 2 : 0;
    return work;
}

static void add_work(Study *study, Layer *layer, const Node *n, Work work) {
    if (!layer && !node_inputs_are_constant(n)) study->other_nanoseconds += other_node_nanoseconds(n, work);
    if (!layer || n != layer->node) return;
    layer->work.runs++;
    layer->work.multiply_adds += work.multiply_adds;
    layer->work.reads += work.reads;
    layer->work.writes += work.writes;
}

static bool run_and_observe(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    const Calibration *c = (Calibration *)machine;
    const Node *n = step->node;
    if (!kernel_run(machine, step, inputs, outputs)) return false;
    Layer *layer = layer_at(c->study, n);
    if (!c->has_moments) add_work(c->study, layer, n, work_of(machine->cx, n, inputs, outputs));
    if (!layer || observe_layer(c, layer, n, inputs, outputs)) return true;
    for (int i = 0; i < n->out_count; i++) tensor_release(&outputs[i]);
    return false;
}

static bool observe_on(Study *study, Feeds feeds, bool has_moments) {
    Ctx *cx = study->cx;
    const Block *main = study->program.main;
    Calibration c = {{cx, session_open(cx, &study->program), run_and_observe, block_run}, study, 0, has_moments};
    Tensor *outputs = NEW(cx, Tensor, main->outputs.count);
    for (; c.sample < feeds.count; c.sample++) {
        if (!has_moments) progress(cx, "calibrating", (double)c.sample / feeds.count);
        if (!block_run(&c.machine, main, feeds.at[c.sample], outputs))
            return error_prefix(&cx->error, "quantize must run the whole model on each sample");
        for (int i = 0; i < main->outputs.count; i++) tensor_release(&outputs[i]);
    }
    return true;
}

bool calibrate(Study *study) { return observe_on(study, study->calibration, false); }
bool extend_ranges(Study *study) { return observe_on(study, study->search, true); }
