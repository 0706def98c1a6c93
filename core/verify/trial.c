/* One trial of both models: in step, and then perhaps each by itself. */
#include "core/verify/verifier.h"

/* Expected outputs come from another runtime, whose kernels round in their own way. */
static const double FOREIGN_SLACK = 1e-4;

/* The result on its own values throughout. The caller owns the outputs, in TEMP memory; NULL after a failure. */
static Tensor *run_result(Verifier *verifier, const Trial *trial) {
    const Block *main = verifier->pairing.result.main;
    Runner runner = trial_tolerance(verifier, trial).runner;
    runner.machine.session = verifier->pairing.of_result;
    Tensor *outputs = TEMP(verifier->cx, Tensor, main->outputs.count);
    return block_run(&runner.machine, main, interface_inputs(verifier, trial->inputs), outputs) ? outputs : NULL;
}

/* After a mismatch, the report shows the errors of that trial alone. */
static void record_failing_outputs(Verifier *verifier, const Trial *trial, const Tensor expected[]) {
    Slots slots = verifier->pairing.result.main->outputs;
    Tolerance tolerance = trial_tolerance(verifier, trial);
    Tensor *outputs = refused_input(verifier, trial) ? NULL : run_result(verifier, trial);
    bool is_known = verifier->cx->error.code != E_UNSUPPORTED;
    forgive(verifier->cx);
    for (int i = 0; i < slots.count; i++) {
        Agreement *agreement = &verifier->agreements[slots.at[i]->id];
        *agreement = (Agreement){.trials = is_known ? agreement->trials + 1 : 0};
        if (!is_known) continue;
        Comparison comparison = {&expected[i], outputs ? &outputs[i] : &(Tensor){0}};
        compare_at_sight(&tolerance, &comparison);
        record_agreement(verifier, slots.at[i], &comparison);
        if (outputs) tensor_release(&outputs[i]);
    }
}

static void conclude(Verifier *verifier, const Trial *trial, const Tensor outputs[], const Difference *difference) {
    if (!difference->in_original) record_failing_outputs(verifier, trial, outputs);
    Difference *kept = &verifier->verdict->difference;
    *kept = *difference;
    verifier->differs = verifier->trials.is_done = true;
    Values inputs = verifier->original->graph->inputs;
    for (int i = 0; i < inputs.count; i++)
        if (!inputs.at[i]->weight || inputs.at[i]->weight->data != trial->inputs[i].data)
            PUSH(verifier->cx, kept->inputs, {inputs.at[i]->name, tensor_share(&trial->inputs[i])});
    bool is_empty = false;
    EACH(input, kept->inputs) is_empty |= input->tensor.kind == KIND_TENSOR && !tensor_count(&input->tensor);
    if (is_empty && verifier->verdict->trials.count > 1)
        kept->message = format(verifier->cx, "%s That is on an empty input (%s); the %d trials before it agreed.",
                               kept->message, trial->label, verifier->verdict->trials.count - 1);
}

/* One comparison for each output of the original, judged by jitter through the whole of it. */
static bool judge_outputs(Verifier *verifier, const Trial *trial, Comparison comparisons[]) {
    Block *main = verifier->pairing.original.main;
    Tolerance tolerance = trial_tolerance(verifier, trial);
    bool close = true;
    for (int i = 0; i < main->outputs.count; i++) close &= compare_at_sight(&tolerance, &comparisons[i]);
    if (close) return true;
    block_begin(verifier->pairing.of_original, main, trial->inputs);
    Region whole = original_region(verifier, main->outputs);
    compare_under_jitter(&tolerance, &whole, comparisons);
    block_clear(verifier->pairing.of_original, main);
    return ok(verifier->cx);
}

/* The first output that fails. After an inner difference, the first that has moved at all. */
static const Difference *weigh_outputs(Verifier *verifier, const Trial *trial, const Comparison comparisons[],
                                       const Difference *inner_difference) {
    Ctx *cx = verifier->cx;
    Slots outputs = verifier->pairing.result.main->outputs;
    for (int i = 0; i < outputs.count; i++) {
        const Comparison *comparison = &comparisons[i];
        if (comparison->agrees != NO) record_agreement(verifier, outputs.at[i], comparison);
        bool has_moved = !comparison->is_close && !comparison_is_all_noise(comparison);
        if (inner_difference ? !has_moved : comparison->agrees != NO) continue;
        Difference *moved = difference_at(verifier, trial, outputs.at[i], comparison_text(cx, comparison));
        moved->region = (Names){0}; /* every region agreed, or the inner difference names its own */
        if (!inner_difference) return moved;
        const char *consequence =
            format(cx, " The output '%s' then %s.", moved->value, gap_text(cx, comparison->expected, comparison->got));
        bool is_that_output = same(moved->value, inner_difference->value);
        *moved = *inner_difference;
        moved->message = format(cx, "%s%s", inner_difference->message, is_that_output ? "" : consequence);
        return moved;
    }
    return NULL;
}

/* An inner difference becomes a mismatch if an output moves at all. */
static const Difference *run_freely(Verifier *verifier, const Trial *trial, const Tensor expected[],
                                    const Difference *inner_difference) {
    Ctx *cx = verifier->cx;
    Block *main = verifier->pairing.result.main;
    Tensor *outputs = run_result(verifier, trial);
    if (!outputs) {
        bool cannot_tell = cx->error.code == E_UNSUPPORTED;
        if (cannot_tell) verifier->no_free_run = format(cx, "%s", cx->error.message);
        const char *message = format(cx, "The second model fails where the first does not: %s.", cx->error.message);
        if (!forgive(cx) || cannot_tell) return NULL;
        return inner_difference ? inner_difference
                                : COPY(cx, (&(Difference){slot_label(main->outputs.at[0]), message, trial->label}), 1);
    }
    Comparison *comparisons = TEMP(cx, Comparison, main->outputs.count);
    for (int i = 0; i < main->outputs.count; i++)
        comparisons[i] = (Comparison){&expected[i], &outputs[i], .by_channel = true, .is_final = true};
    const Difference *found = judge_outputs(verifier, trial, comparisons)
                                  ? weigh_outputs(verifier, trial, comparisons, inner_difference)
                                  : NULL;
    /* Every region has agreed, so what is left of 16 bits is drift, for which the job keeps more in float32. */
    if (verifier->options->precision && verifier->options->names_trusted) found = NULL;
    if (!found && !inner_difference && ok(cx)) find_drift(verifier, trial, comparisons);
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
    if (verifier->opaque.nodes.count || !judge_outputs(verifier, trial, comparisons)) return NULL;
    for (int i = 0; i < named.count; i++) {
        if (comparisons[i].agrees != NO) continue;
        const char *message = format(cx, "Before any change, the output '%s' %s, which the sample expects.",
                                     named.at[i]->name, gap_text(cx, comparisons[i].got, comparisons[i].expected));
        return COPY(cx, (&(Difference){named.at[i]->name, message, trial->label, .in_original = true}), 1);
    }
    return NULL;
}

/* `stepped` is what the run in step found, or NULL. In our own result that is a mismatch at once. In any other, a name
 * may have another meaning, so the outputs of a free run decide. */
static const Difference *find_mismatch(Verifier *verifier, const Trial *trial, const Tensor outputs[],
                                       const Difference *stepped) {
    if (!verifier->options->names_trusted) {
        const Difference *refusal = refused_input(verifier, trial);
        return refusal ? refusal : run_freely(verifier, trial, outputs, stepped);
    }
    bool needs_free_run = !stepped && (trial->runs_freely || verifier->has_overflowed);
    return needs_free_run ? run_freely(verifier, trial, outputs, NULL) : stepped;
}

static void weigh_trial(Verifier *verifier, const Trial *trial, const Tensor outputs[], const Difference *stepped) {
    Ctx *cx = verifier->cx;
    const Difference *found = find_mismatch(verifier, trial, outputs, stepped);
    if (!found && trial->expected && ok(cx)) found = check_expected(verifier, trial, outputs);
    PUSH(cx, verifier->verdict->trials, trial->label);
    if (found) {
        conclude(verifier, trial, outputs, found);
        return;
    }
    if (!verifier->inner_difference) verifier->inner_difference = stepped;
    verifier->trials.wants_more |= stepped != NULL;
    count_coverage(verifier, verifier->pairing.result.main->steps);
    Slots slots = verifier->pairing.original.main->outputs;
    for (int i = 0; i < slots.count; i++)
        verifier->trials.is_informative |= is_informative(&outputs[i], slots.at[i]->value);
}

/* What agreed under a forced branch counts even if the original fails later on. */
static void weigh_forced(Verifier *verifier, bool accepted, const Difference *stepped) {
    if (!stepped) count_coverage(verifier, verifier->pairing.result.main->steps);
    if (stepped && accepted) verifier->out_of_reach = stepped;
}

bool verify_trial(Trials *trials, const Trial *trial) {
    Verifier *verifier = (Verifier *)trials;
    Ctx *cx = verifier->cx;
    int count = verifier->pairing.original.main->outputs.count;
    Tensor *outputs = TEMP(cx, Tensor, count);
    const Difference *stepped = NULL;
    progress(cx, "verifying", trials->number / (trials->number + 4.0));
    verifier->has_overflowed = false;
    bool accepted = step_both(verifier, trial, outputs, &stepped);
    if (trial->is_forced && !error_is_fatal(cx->error.code))
        weigh_forced(verifier, accepted, stepped);
    else if (accepted)
        weigh_trial(verifier, trial, outputs, stepped);
    for (int i = 0; i < count; i++) tensor_release(&outputs[i]);
    return accepted && ok(cx);
}
