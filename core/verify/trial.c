#include "core/interp/interp.h"
#include "core/verify/retyped.h"
#include "core/verify/verifier.h"

/* Expected outputs come from another runtime, whose kernels round in their own way. */
static const double FOREIGN_SLACK = 1e-4;

static void conclude(Verifier *verifier, const Trial *trial, const Difference *difference) {
    Difference *kept = &verifier->verdict->difference;
    *kept = *difference;
    verifier->differs = true;
    Values inputs = verifier->original->graph->inputs;
    for (int i = 0; i < inputs.count; i++)
        if (!inputs.at[i]->weight || inputs.at[i]->weight->data != trial->inputs[i].data)
            PUSH(verifier->cx, kept->inputs, {inputs.at[i]->name, tensor_share(&trial->inputs[i])});
}

/* One comparison for each output of the original, judged by jitter through the whole of it. */
static bool judge_outputs(Verifier *verifier, const Trial *trial, Comparison comparisons[]) {
    Block *main = verifier->pairing.original.main;
    Judge judge = trial_judge(verifier, trial);
    bool close = true;
    for (int i = 0; i < main->outputs.count; i++) close &= compare_at_sight(&judge, &comparisons[i]);
    if (close) return true;
    block_begin(main, trial->inputs);
    Region whole = original_region(verifier, main->outputs);
    compare_under_jitter(&judge, &whole, comparisons);
    block_clear(main);
    return ok(verifier->cx);
}

static const Difference *weigh_outputs(Verifier *verifier, const Trial *trial, const Comparison comparisons[],
                                       const Difference *suspicion) {
    Ctx *cx = verifier->cx;
    Slots outputs = verifier->pairing.result.main->outputs;
    for (int i = 0; i < outputs.count; i++) {
        const Comparison *comparison = &comparisons[verifier->interface.output_sources[i]];
        if (comparison->agrees != NO) record_agreement(verifier, outputs.at[i], comparison);
        bool has_moved = !comparison->is_close && !comparison_is_all_noise(comparison);
        if (suspicion ? !has_moved : comparison->agrees != NO) continue;
        Difference *moved = difference_at(verifier, trial, outputs.at[i], comparison_text(cx, comparison));
        moved->region = (Names){0}; /* every region agreed, or the suspicion names its own */
        if (!suspicion) return moved;
        const char *consequence =
            format(cx, " The output '%s' then %s.", moved->value, gap_text(cx, comparison->expected, comparison->got));
        bool is_that_output = same(moved->value, suspicion->value);
        *moved = *suspicion;
        moved->message = format(cx, "%s%s", suspicion->message, is_that_output ? "" : consequence);
        return moved;
    }
    return NULL;
}

/* Runs the result on its own values throughout. A suspicion becomes a difference if an output moves at all. */
static const Difference *run_freely(Verifier *verifier, const Trial *trial, const Tensor expected[],
                                    const Difference *suspicion) {
    Ctx *cx = verifier->cx;
    Block *main = verifier->pairing.result.main;
    Runner runner = trial_judge(verifier, trial).runner;
    Tensor *outputs = TEMP(cx, Tensor, main->outputs.count);
    if (!block_run(&runner.machine, main, interface_inputs(verifier, trial->inputs), outputs)) {
        bool cannot_tell = cx->error.code == E_UNSUPPORTED;
        const char *message = format(cx, "The second model fails where the first does not: %s.", cx->error.message);
        if (!forgive(cx) || cannot_tell) return NULL;
        return suspicion ? suspicion
                         : COPY(cx, (&(Difference){slot_label(main->outputs.at[0]), message, trial->label}), 1);
    }
    int count = verifier->pairing.original.main->outputs.count;
    Comparison *comparisons = TEMP(cx, Comparison, count);
    for (int i = 0; i < main->outputs.count; i++) {
        int source = verifier->interface.output_sources[i];
        comparisons[source] = (Comparison){&expected[source], &outputs[i]};
    }
    const Difference *found =
        judge_outputs(verifier, trial, comparisons) ? weigh_outputs(verifier, trial, comparisons, suspicion) : NULL;
    if (!found && !suspicion && ok(cx)) find_drift(verifier, trial, comparisons);
    for (int i = 0; i < main->outputs.count; i++) tensor_release(&outputs[i]);
    return found;
}

/* The result agrees with the original by now, so it is the original that is held against the sample. */
static const Difference *check_expected(Verifier *verifier, const Trial *trial, const Tensor outputs[]) {
    Ctx *cx = verifier->cx;
    Values named = graph_outputs(verifier->original->graph);
    Comparison *comparisons = TEMP(cx, Comparison, named.count);
    for (int i = 0; i < named.count; i++) {
        const Tensor *given = tensor_named(*trial->expected, named.at[i]->name);
        comparisons[i] = (Comparison){&outputs[i], given ? given : &outputs[i], FOREIGN_SLACK};
        verifier->verdict->expected_outputs += given != NULL;
    }
    if (verifier->boundaries.nodes.count || !judge_outputs(verifier, trial, comparisons)) return NULL;
    for (int i = 0; i < named.count; i++) {
        if (comparisons[i].agrees != NO) continue;
        const char *message = format(cx, "Before any change, the output '%s' %s, which the sample expects.",
                                     named.at[i]->name, gap_text(cx, comparisons[i].got, comparisons[i].expected));
        return COPY(cx, (&(Difference){named.at[i]->name, message, trial->label, .in_original = true}), 1);
    }
    return NULL;
}

static void weigh_trial(Verifier *verifier, const Trial *trial, const Tensor outputs[], const Difference *stepped) {
    Ctx *cx = verifier->cx;
    bool trusted = verifier->options->names_trusted;
    const Difference *found = stepped;
    if (!trusted || (!stepped && trial->runs_freely)) found = run_freely(verifier, trial, outputs, stepped);
    if (!found && trial->expected && ok(cx)) found = check_expected(verifier, trial, outputs);
    if (trial->is_empty && !trusted && (found || stepped)) {
        if (found) note(cx, "The models differ on empty inputs (%s): %s", trial->label, found->message);
        return;
    }
    PUSH(cx, verifier->verdict->trials, trial->label);
    if (found) return conclude(verifier, trial, found);
    if (!verifier->suspicion) verifier->suspicion = stepped;
    count_evidence(verifier, verifier->pairing.result.main->steps);
    Slots slots = verifier->pairing.original.main->outputs;
    for (int i = 0; i < slots.count; i++)
        verifier->informed |= slot_is_informative(&(Slot){outputs[i], true, .value = slots.at[i]->value});
}

/* What agreed under a forced branch counts even if the original fails later on. */
static void weigh_forced(Verifier *verifier, bool accepted, const Difference *stepped) {
    if (!stepped) count_evidence(verifier, verifier->pairing.result.main->steps);
    if (stepped && accepted) verifier->out_of_reach = stepped;
}

bool trial_run(Verifier *verifier, const Trial *trial) {
    Ctx *cx = verifier->cx;
    Arena mark = temp_mark(cx);
    int count = verifier->pairing.original.main->outputs.count;
    Tensor *outputs = TEMP(cx, Tensor, count);
    const Difference *stepped = NULL;
    verifier->trial_number++;
    if (!verifier->survey) progress(cx, "verifying", verifier->trial_number / (verifier->trial_number + 4.0));
    bool accepted =
        verifier->survey ? survey_trial(verifier, trial, outputs) : step_both(verifier, trial, outputs, &stepped);
    if (!accepted && !error_is_fatal(cx->error.code) && (!verifier->rejection || trial->expected))
        verifier->rejection = format(cx, "%s (%s)", cx->error.message, trial->label);
    if (forgive(cx) && verifier->survey)
        verifier->informed |= accepted;
    else if (ok(cx) && trial->is_forced)
        weigh_forced(verifier, accepted, stepped);
    else if (accepted)
        weigh_trial(verifier, trial, outputs, stepped);
    for (int i = 0; i < count; i++) tensor_release(&outputs[i]);
    temp_release(cx, mark);
    return accepted && ok(cx);
}

bool trial_of_recipe(Verifier *verifier, const Recipe *recipe, Trial trial) {
    Ctx *cx = verifier->cx;
    Arena mark = temp_mark(cx);
    int count = verifier->original->graph->inputs.count;
    Tensor *inputs = TEMP(cx, Tensor, count);
    Recipe seeded = *recipe;
    seeded.seed = trial.seed = hash_mix(verifier->options->seed, verifier->trial_number);
    trial.label = recipe_text(cx, recipe);
    trial.inputs = inputs;
    trial.is_unusual = recipe->style != STYLE_NORMAL && recipe->style != STYLE_UNIFORM && recipe->style != STYLE_GENTLE;
    trial.runs_freely |= verifier->options->thorough;
    bool accepted = inputs_make(cx, &seeded, inputs) && trial_run(verifier, &trial);
    if (cx->error.code == E_MEMORY && verifier->informed) {
        cx->error.code = E_NONE; /* the model has run, so it is these sizes that are too much */
        PUSH(cx, verifier->verdict->not_checked,
             {format(cx, "the trial '%s'", trial.label), "it needs more memory than the job has"});
    }
    if (!ok(cx) && !verifier->rejection) verifier->rejection = format(cx, "%s", cx->error.message);
    forgive(cx);
    for (int i = 0; i < count; i++) tensor_release(&inputs[i]);
    temp_release(cx, mark);
    return accepted;
}

static bool has_value_named(Values values, const char *name) {
    EACH(v, values)
        if (same((*v)->name, name)) return true;
    return false;
}

static bool trial_of_sample(Verifier *verifier, int index) {
    Ctx *cx = verifier->cx;
    const Graph *g = verifier->original->graph;
    const NamedTensors *sample = &verifier->options->samples.at[index];
    NamedTensors feed = {0}, *expected = NEW(cx, NamedTensors, 1);
    EACH(item, *sample) {
        bool is_expected = has_value_named(graph_outputs(g), item->name) && !has_value_named(g->inputs, item->name);
        if (is_expected)
            PUSH(cx, *expected, *item);
        else
            PUSH(cx, feed, *item);
    }
    Tensor *inputs = NEW(cx, Tensor, g->inputs.count);
    Trial trial = {format(cx, "sample %d", index + 1), inputs, verifier->options->seed, true, .expected = expected};
    if (!sample_retype(cx, g, &feed, expected) || !interp_bind(cx, g, feed, inputs))
        return error_prefix(&cx->error, "%s", trial.label);
    if (trial_run(verifier, &trial) || !ok(cx)) return ok(cx);
    /* Behind an operator that cannot be run, it may be our stand-in that was refused. */
    return verifier->boundaries.nodes.count ||
           fail(cx, E_BAD_DATA, "the original model does not accept a sample: %s", verifier->rejection);
}

bool trials_of_samples(Verifier *verifier) {
    for (int i = 0; i < verifier->options->samples.count && !verifier_is_done(verifier); i++)
        trial_of_sample(verifier, i);
    return ok(verifier->cx);
}
