/* Runs the float program with stand-ins for the layers that are quantised. A stand-in is a small program of the very
 * nodes that the result would have.
 *
 * A probe changes one thing. The float run stops before the first step that this affects, and a second session goes on
 * from a copy of its state. */
#include <math.h>
#include <stdlib.h>

#include "core/base/bounds.h"
#include "core/interp/as_deployed.h"
#include "core/measure/deviation.h"
#include "passes/quantize/study.h"

enum { MOST_PROBE_RUNS = 256 };

struct Simulation {
    Machine machine;
    Study *study;
    Session *reference, *resumed;
    Model *scratch; /* holds the stand-ins */

    bool follows_plan;
    Probes probing;  /* otherwise, all that is not float */
    Map round_trips; /* the stand-in of each Pair */

    Parts watched;
    Map places; /* of those values in `seen` */
    Tensor *seen;
    VEC(Tensor *) expected; /* what the float model gives, for each sample */
};

static void see_results(Machine *machine, const Step *step) {
    Simulation *s = (Simulation *)machine;
    EACH(slot, step->writes) {
        Tensor *place = (*slot)->value ? map_get_by_address(&s->places, (*slot)->value) : NULL;
        if (place && !tensor_present(place)) *place = tensor_share(tensor_in(machine->session, *slot));
    }
}

static Emitter begin_stand_in(Simulation *s, Builder *b, bool rounds_pairs) {
    *b = (Builder){s->study->cx, graph_new(s->study->cx, s->scratch, NULL, "")};
    s->scratch->graph = b->graph;
    return (Emitter){s->study, b, rounds_pairs};
}

static Value *stand_in_input(Builder *b, const Value *like) {
    Value *input = graph_add_input(b->cx, b->graph, NULL);
    input->type = like ? like->type : type_tensor(DT_UNDEFINED, RANK_UNKNOWN);
    return like ? input : NULL;
}

/* What a runtime would compute once, as it loads the model, is left to every run here: keeping it would take as much
 * memory as the float weights. */
static Session *end_stand_in(const Simulation *s, Builder *b, Values outputs) {
    Ctx *cx = b->cx;
    EACH(n, b->made)
        if (!operator_is_allowed(s->study->run, (*n)->domain, (*n)->op_type))
            fail(cx, E_UNSUPPORTED, "%s is not allowed", (*n)->op_type);
    if (!ok(cx)) return NULL;
    graph_set_outputs(cx, b->graph, outputs);
    Program *program = NEW(cx, Program, 1);
    return program_of_graph(cx, b->graph, program) ? session_open(cx, program) : NULL;
}

static Session *layer_stand_in(Simulation *s, Layer *layer, int choice, bool rounds_pairs) {
    Session **known = &layer->stand_ins[choice][rounds_pairs];
    if (*known) return *known;
    Builder b;
    Emitter e = begin_stand_in(s, &b, rounds_pairs);
    Values inputs = {0};
    for (int i = 0; i < layer->node->in_count; i++) PUSH(b.cx, inputs, stand_in_input(&b, layer->node->in[i]));
    return *known = end_stand_in(s, &b, emit_layer(&e, layer, &layer->group->choices.at[choice], inputs));
}

static bool run_stand_in(Session *session, const Tensor inputs[], Tensor outputs[]) {
    if (!session) return false;
    Machine machine = machine_as_deployed(session);
    return machine_run(&machine, inputs, outputs);
}

static bool round_value(Simulation *s, const Pair *pair, Tensor *t) {
    Ctx *cx = s->study->cx;
    Session *session = map_get_by_address(&s->round_trips, pair);
    if (!session) {
        Builder b;
        Emitter e = begin_stand_in(s, &b, true);
        session = end_stand_in(s, &b, VALUES(emit_round_trip(&e, pair, stand_in_input(&b, pair->value))));
        *map_slot_by_address(cx, &s->round_trips, pair) = session;
    }
    Tensor exact = *t;
    *t = (Tensor){0};
    bool done = run_stand_in(session, &exact, t);
    tensor_release(&exact);
    return done;
}

/* The place of the group's choice in this run, or -1 for float. */
static int choice_in_run(const Simulation *s, const Group *group) {
    if (s->follows_plan) return choice_of(group)->form == FORM_FLOAT ? -1 : group->chosen;
    EACH(probe, s->probing)
        if (probe->group == group) return probe->choice;
    return -1;
}

static const Pair *probed_pair(const Simulation *s, const Value *v) {
    EACH(probe, s->probing)
        if (probe->pair && probe->pair->value == v) return probe->pair;
    return NULL;
}

static bool run_layer_or_kernel(Simulation *s, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    const Node *n = step->node;
    Layer *layer = layer_at(s->study, n);
    int choice = layer && layer->group ? choice_in_run(s, layer->group) : -1;
    if (choice >= 0 && n == layer->node)
        return run_stand_in(layer_stand_in(s, layer, choice, s->follows_plan), inputs, outputs);
    if (choice < 0 || !covers_last(layer, &layer->group->choices.at[choice], s->follows_plan))
        return kernel_run(&s->machine, step, inputs, outputs);
    outputs[0] = tensor_share(&inputs[n->in[0] != layer->node->out[0]]);
    return true;
}

/* A probed pair rounds where a layer makes its value, or else wherever a layer reads it. */
static bool run_step(Machine *machine, const Step *step, const Tensor given[], Tensor outputs[]) {
    Simulation *s = (Simulation *)machine;
    const Node *n = step->node;
    if (!layer_at(s->study, n)) return kernel_run(machine, step, given, outputs);
    Tensor *inputs = TEMP(machine->cx, Tensor, n->in_count);
    bool done = true;
    for (int i = 0; i < n->in_count; i++) {
        const Pair *pair = probed_pair(s, n->in[i]);
        inputs[i] = tensor_share(&given[i]);
        if (done && pair && !pair->maker) done = round_value(s, pair, &inputs[i]);
    }
    done = done && run_layer_or_kernel(s, step, inputs, outputs);
    for (int i = 0; i < n->in_count; i++) tensor_release(&inputs[i]);
    const Pair *pair = probed_pair(s, n->out[0]);
    return done && (!pair || !pair->maker || round_value(s, pair, &outputs[0]));
}

static void release_all(Tensor tensors[], int count) {
    for (int i = 0; i < count; i++) tensor_release(&tensors[i]);
}

/* Runs the main block's steps from `begin` up to `end`. */
static bool run_steps(Simulation *s, Session *session, int begin, int end) {
    const Block *main = s->study->program.main;
    s->machine.session = session;
    for (int i = begin; i < end; i++) {
        if (!step_run(&s->machine, main->steps.at[i])) return false;
        step_finish(session, main, main->steps.at[i]);
    }
    return true;
}

static bool run_whole(Simulation *s, int sample) {
    const Block *main = s->study->program.main;
    release_all(s->seen, s->watched.count);
    block_begin(s->reference, main, s->study->search.at[sample]);
    bool done = run_steps(s, s->reference, 0, main->steps.count);
    block_clear(s->reference, main);
    return done;
}

bool simulation_open(Study *study) {
    Ctx *cx = study->cx;
    const Model *model = study->run->model;
    Simulation *s = study->simulation = NEW(cx, Simulation, 1);
    *s = (Simulation){{cx, NULL, run_step, block_run, see_results},
                      study,
                      session_open(cx, &study->program),
                      session_open(cx, &study->program),
                      model_new(cx, model->find_op)};
    EACH(opset, model->opsets) opset_set(cx, &s->scratch->opsets, opset->domain, opset->version);
    s->watched = outputs_and_parts(study);
    int count = s->watched.count;
    s->seen = NEW(cx, Tensor, count);
    for (int i = 0; i < count; i++) *map_slot_by_address(cx, &s->places, s->watched.at[i].value) = &s->seen[i];
    return simulation_update(study);
}

bool simulation_update(Study *study) {
    Ctx *cx = study->cx;
    Simulation *s = study->simulation;
    int count = s->watched.count, samples = study->search.count;
    while (s->expected.count < samples) {
        if (!run_whole(s, s->expected.count))
            return error_prefix(&cx->error, "quantize must run the whole model on each sample");
        PUSH(cx, s->expected, COPY(cx, s->seen, count));
        memset(s->seen, 0, count * sizeof *s->seen);
    }
    Deviation *sums = NEW(cx, Deviation, samples);
    for (int i = 0; i < count; i++) {
        for (int sample = 0; sample < samples; sample++)
            sums[sample] = deviation_between(&s->expected.at[sample][i], &s->expected.at[sample][i]);
        s->watched.at[i].variance = variance_of(sums, samples);
    }
    return true;
}

static double harm_in(const Simulation *s, int watched, const Deviation *d) {
    if (!part_counts(s->watched, watched)) return 0;
    double unit = pow(s->study->options.budget.max_error, 2) * s->watched.at[watched].variance;
    if (d->change_squares > 0) return fmin(d->change_squares / d->count / unit, RUINOUS);
    return !d->count && d->rows ? pow(d->rows_changed / d->rows, 2) : 0;
}

/* The margin is the one that the check on the held-out samples will leave, which are as many as the unseen ones. */
static OutputAccuracy accuracy_on(const Study *study, const Deviation deviations[], int samples) {
    OutputAccuracy a = accuracy_of(deviations, samples);
    double widening = sqrt(fmax((double)samples / study->unseen, 1));
    if (isfinite(a.error)) a.error_bound = sqrt(pow(a.error, 2) + (pow(a.error_bound, 2) - pow(a.error, 2)) * widening);
    a.agreement_bound = a.agreement - (a.agreement - a.agreement_bound) * widening;
    return a;
}

bool simulate_plan(Study *study, int samples, Outcome *outcome) {
    Ctx *cx = study->cx;
    Simulation *s = study->simulation;
    Deviation *deviations = NEW(cx, Deviation, (size_t)s->watched.count * samples);
    *outcome = (Outcome){.harms = NEW(cx, double, samples)};
    s->follows_plan = true;
    for (int sample = 0; sample < samples && run_whole(s, sample); sample++)
        for (int i = 0; i < s->watched.count; i++)
            deviations[i * samples + sample] = deviation_between(&s->expected.at[sample][i], &s->seen[i]);
    s->follows_plan = false;
    s->round_trips = (Map){0};
    if (!ok(cx)) {
        *outcome = (Outcome){sqrt(RUINOUS), INFINITY, outcome->harms};
        return forgive(cx);
    }
    for (int i = 0; i < s->watched.count; i++) {
        if (!part_counts(s->watched, i)) continue;
        OutputAccuracy accuracy = accuracy_on(study, deviations + i * samples, samples);
        Budget budget = study->options.budget;
        if (s->watched.at[i].output != i) budget.min_agreement = 0;
        outcome->used = fmin(fmax(outcome->used, budget_used(&accuracy, budget)), sqrt(RUINOUS));
        outcome->error = fmax(outcome->error, accuracy.error);
        for (int sample = 0; sample < samples; sample++)
            outcome->harms[sample] += harm_in(s, i, &deviations[i * samples + sample]);
    }
    return true;
}

/* Of the run that has just ended. What it did not compute again is as it was. */
static double harm_of_run(const Simulation *s, Draw draw) {
    double harm = 0;
    for (int i = 0; i < s->watched.count; i++) {
        if (!tensor_present(&s->seen[i])) continue;
        Deviation d = deviation_between(&s->expected.at[draw.sample][i], &s->seen[i]);
        harm += harm_in(s, i, &d);
    }
    return harm < RUINOUS ? harm * draw.weight : RUINOUS;
}

static Harm *harm_at(const Probe *probe) {
    return probe->pair ? &probe->pair->harm : &probe->group->choices.at[probe->choice].harm;
}

/* A form that cannot be built or run is ruinous, and no error. */
static bool resume_with(Simulation *s, Probes probes, int first_step, Draw draw) {
    Ctx *cx = s->study->cx;
    const Program *program = &s->study->program;
    for (int i = 0; i < program->slots.count; i++) {
        if (s->reference->cells[i].stays) continue;
        s->resumed->cells[i] = s->reference->cells[i];
        s->resumed->cells[i].tensor = tensor_share(&s->reference->cells[i].tensor);
    }
    release_all(s->seen, s->watched.count);
    s->probing = probes;
    double harm = run_steps(s, s->resumed, first_step, program->main->steps.count) ? harm_of_run(s, draw) : RUINOUS;
    s->probing = (Probes){0};
    block_clear(s->resumed, program->main);
    EACH(probe, probes) {
        Harm *h = harm_at(probe);
        h->error = (h->error * h->samples + harm / probes.count) / (h->samples + 1);
        h->samples++;
    }
    return forgive(cx);
}

/* By Node.id: the place in the main block of its step, or of the loop that holds it. */
static int *place_nodes(const Study *study) {
    int *places = NEW(study->cx, int, study->node_count);
    EACH(block, study->program.blocks)
        EACH(step, (*block)->steps) {
            const Step *outermost = *step;
            for (const Block *around = *block; around->owner; around = around->outer) outermost = around->owner;
            if ((*step)->kind == STEP_KERNEL && layer_at(study, (*step)->node))
                places[(*step)->node->id] = outermost->index;
        }
    return places;
}

static int first_step_of(const Probe *probe, const int places[]) {
    Layers layers = probe->pair ? probe->pair->layers : probe->group->layers;
    int first = INT32_MAX;
    EACH(layer, layers) first = (int)smaller(first, places[(*layer)->node->id]);
    return first;
}

static int by_first_step(const void *a, const void *b, void *places) {
    const Probe *one = a, *other = b;
    return first_step_of(one, places) - first_step_of(other, places);
}

/* The time would grow with the square of the depth, so very many probes go in batches, which share their harm. */
static bool probe_on(Simulation *s, Probes probes, const int places[], int turn) {
    Study *study = s->study;
    const Block *main = study->program.main;
    int batch = (probes.count - 1) / MOST_PROBE_RUNS + 1, done = 0;
    Draw draw = study->draws.at[turn];
    block_begin(s->reference, main, study->search.at[draw.sample]);
    for (int i = 0; i < probes.count && ok(study->cx); i += batch) {
        int first = first_step_of(&probes.at[i], places);
        if (harm_at(&probes.at[i])->samples >= study->drawn || !run_steps(s, s->reference, done, first)) continue;
        done = first;
        progress(study->cx, "quantizing", fmin((turn + (double)i / probes.count) / study->drawn, 1));
        if (step_is_due(s->reference, main->steps.at[first]))
            resume_with(s, (Probes){probes.at + i, (int)smaller(batch, probes.count - i)}, first, draw);
    }
    block_clear(s->reference, main);
    return ok(study->cx);
}

bool run_probes(Study *study, Probes probes) {
    int *places = place_nodes(study);
    if (probes.count) qsort_r(probes.at, probes.count, sizeof *probes.at, by_first_step, places);
    for (int turn = 0; turn < study->draws.count && probes.count; turn++)
        if (!probe_on(study->simulation, probes, places, turn)) return false;
    EACH(probe, probes)
        if (!harm_at(probe)->samples) *harm_at(probe) = (Harm){RUINOUS, 1}; /* no sample of the search reaches it */
    return true;
}
