#include "core/verify/shrink.h"
#include "core/verify/verifier.h"

enum { MOST_LISTED = 50 };

const char *verify_status_name(VerifyStatus status) {
    static const char *const names[] = {"mismatch", "inconclusive", "unverified", "partial", "approximate", "verified"};
    return names[status];
}

/* A step that only has another type counts as unchanged, and is compared all the same. */
static bool ends_changed_region(const Pairing *pairing, const Slot *slot) {
    const Slot *partner = partner_of(pairing, slot);
    if (!partner) return false;
    return step_is_changed(pairing, slot->producer) ||
           (slot->value && partner->value && slot->value->type.dtype != partner->value->type.dtype);
}

static void list_agreements(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    const Program *result = &verifier->pairing.result;
    bool *is_claimed = NEW(cx, bool, result->step_count);
    EACH(each, result->slots) {
        Slot *slot = *each;
        Agreement agreement = verifier->agreements[slot->id];
        if (!agreement.trials || !slot->path || !ends_changed_region(&verifier->pairing, slot)) continue;
        agreement.name = slot_label(slot);
        agreement.nodes = claim_region(verifier, slot, is_claimed);
        PUSH(cx, verifier->verdict->regions, agreement);
    }
    EACH(slot, result->main->outputs) {
        Agreement agreement = verifier->agreements[(*slot)->id];
        agreement.name = slot_label(*slot);
        if (agreement.trials) agreement.nodes = claim_region(verifier, *slot, is_claimed);
        PUSH(cx, verifier->verdict->outputs, agreement);
    }
}

static void list_not_checked(Verifier *verifier, const char *what, const char *why) {
    Verdict *verdict = verifier->verdict;
    if (verdict->not_checked.count < MOST_LISTED) PUSH(verifier->cx, verdict->not_checked, {what, why});
}

/* An error starts with its node, and the list names that already. */
static const char *without_label(Ctx *cx, const char *why, const Node *n) {
    const char *label = format(cx, "%s: ", node_label(cx, n));
    return starts_with(why, label) ? why + strlen(label) : why;
}

static const char *why_unchecked(const Verifier *verifier, const Step *step) {
    const char *known = verifier->coverage[step->id].why_not;
    if (known) return step->node ? without_label(verifier->cx, known, step->node) : known;
    if (!verifier->verdict->trials.count) return "it was changed, and the original ran on no input";
    if (step->guard && !verifier->arms_taken[step->guard->id]) return "it was changed, and no input takes its branch";
    return "it was changed, and gave only empty tensors, NaN or values that cannot be compared";
}

/* Returns how many changed steps no comparison covered. */
static int list_unchecked_changes(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    int count = 0;
    EACH(block, verifier->pairing.result.blocks)
        EACH(each, (*block)->steps) {
            Step *step = *each;
            if (verifier->coverage[step->id].is_dead && step->kind == STEP_KERNEL &&
                step_is_changed(&verifier->pairing, step))
                list_not_checked(verifier, node_label(cx, step->node), "the original always fails in its branch");
            if (!step_is_unchecked(verifier, step)) continue;
            const char *what = step->kind == STEP_COPY ? format(cx, "the result '%s'", slot_label(step->writes.at[0]))
                                                       : node_label(cx, step->node);
            list_not_checked(verifier, what, why_unchecked(verifier, step));
            if (!count++) verifier->verdict->first_unchecked = (NotChecked){what, why_unchecked(verifier, step)};
            add_change_names(verifier, step, &verifier->verdict->unchecked_values);
        }
    return count;
}

static const char SUPPLY_INPUTS[] =
    "Supply real inputs as `samples` (an .npz file), or sizes that it takes as `test_shapes`.";

static const char *no_input_text(const Verifier *verifier) {
    const char *rejection = verifier->trials.rejection;
    return format(verifier->cx, "The original accepted no generated input%s%s.", rejection ? ": " : "",
                  rejection ? rejection : "");
}

static const char *advice_on_inner_difference(const Verifier *verifier) {
    const char *message = verifier->inner_difference->message;
    Nodes opaque = verifier->opaque.nodes;
    const char *obstacle =
        opaque.count ? format(verifier->cx, "the interpreter cannot run %s", node_label(verifier->cx, opaque.at[0]))
                     : verifier->no_free_run;
    if (obstacle)
        return format(verifier->cx, "%s Whether an output moves because of it is not known: %s.", message, obstacle);
    return format(verifier->cx, "%s No output moved because of it. Supply `samples` on which it would matter.",
                  message);
}

static const char *advice_on_unchecked(const Verifier *verifier, int unchecked) {
    Ctx *cx = verifier->cx;
    NotChecked first = verifier->verdict->first_unchecked;
    const char *count =
        format(cx, "%d of the changes could not be checked; the first is %s: %s.", unchecked, first.what, first.why);
    if (!verifier->verdict->trials.count) return format(cx, "%s %s %s", no_input_text(verifier), count, SUPPLY_INPUTS);
    return format(cx, "%s%s%s Supply `samples` that reach it.", count,
                  verifier->out_of_reach ? " With a branch forced, " : "",
                  verifier->out_of_reach ? verifier->out_of_reach->message : "");
}

static const char *advice_on_partial(const Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Nodes opaque = verifier->opaque.nodes;
    if (!verifier->verdict->trials.count)
        return format(cx, "%s So the models never ran from end to end, and each change was checked by itself. %s",
                      no_input_text(verifier), SUPPLY_INPUTS);
    return format(cx, "The interpreter cannot run %s%s. Every change was checked with generated values in its place.",
                  node_label(cx, opaque.at[0]), opaque.count > 1 ? format(cx, " and %d more", opaque.count - 1) : "");
}

static VerifyStatus decide(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Verdict *verdict = verifier->verdict;
    if (verdict->drifts.count) {
        verdict->advice =
            format(cx, "%s Leave out the %s that changes the rounding, or allow that error with `atol`.",
                   verdict->drifts.at[0].message, verifier->options->names_trusted ? "conversion" : "rewrite");
        return STATUS_INCONCLUSIVE;
    }
    int unchecked = list_unchecked_changes(verifier);
    EACH(n, verifier->opaque.nodes) list_not_checked(verifier, node_label(cx, *n), "the interpreter cannot run it");
    if (verifier->inner_difference || unchecked) {
        verdict->advice = verifier->inner_difference ? advice_on_inner_difference(verifier)
                                                     : advice_on_unchecked(verifier, unchecked);
        return STATUS_INCONCLUSIVE;
    }
    if (!verdict->trials.count && verifier->trials.one_trial_suffices && !verifier->opaque.nodes.count) {
        note(cx, "%s", no_input_text(verifier));
        return STATUS_VERIFIED;
    }
    if (verdict->trials.count && !verifier->opaque.nodes.count) return STATUS_VERIFIED;
    verdict->advice = advice_on_partial(verifier);
    return STATUS_PARTIAL;
}

/* Whether the result has the very steps of the original. With branches, a step may also have moved between arms. */
static bool is_the_same_program(const Pairing *pairing) {
    EACH(block, pairing->result.blocks)
        EACH(step, (*block)->steps)
            if (step_is_changed(pairing, *step) || (*step)->guard) return false;
    return true;
}

static int count_all_empty_steps(const Trials *trials) { return count_empty_steps((const Verifier *)trials, NULL); }

static bool prepare(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Pairing *pairing = &verifier->pairing;
    if (!pairing_begin(cx, verifier->original, verifier->result, pairing)) return false;
    pairing->across_casts = verifier->options->precision != DT_UNDEFINED;
    verifier->coverage = NEW(cx, Coverage, pairing->result.step_count);
    verifier->original_results = NEW(cx, Results, pairing->original.step_count);
    verifier->agreements = NEW(cx, Agreement, pairing->result.slots.count);
    verifier->arms_taken = NEW(cx, bool, pairing->result.slots.count);
    interface_pair(verifier);
    if (verifier->differs || !pairing_finish(cx, pairing)) return ok(cx);
    verifier->original_marks = region_marks(cx, pairing->of_original);
    verifier->result_marks = region_marks(cx, pairing->of_result);
    verifier->trials = (Trials){.cx = cx,
                                .model = verifier->original,
                                .program = &pairing->original,
                                .options = trial_options(verifier->options),
                                .overridable = verifier->interface.overridable,
                                .run = verify_trial,
                                .count_empty = count_all_empty_steps,
                                .pin = verifier->options->names_trusted ? NULL : pin_fixed_sizes,
                                .varies_named_sizes = !verifier->original->assumes.names,
                                .takes_raw_ranges = !verifier->options->precision,
                                .one_trial_suffices = is_the_same_program(pairing)};
    return true;
}

static bool run_samples(Verifier *verifier) { return run_sample_trials(&verifier->trials); }

/* If the second model has fixed a size, they are compared at that. Then it remains to see whether the first takes
 * others. */
static bool run_generated(Verifier *verifier) {
    Trials *trials = &verifier->trials;
    if (!run_generated_trials(trials)) return false;
    if (verifier_is_done(verifier) || !trials->pin || !fixes_a_size(verifier)) return true;
    trials->pin = NULL;
    trials->one_trial_suffices = false;
    trials->accepted.count = 0;
    return run_generated_trials(trials);
}

typedef bool Stage(Verifier *verifier);

static bool verify_in_stages(Verifier verifier, Stage *const stages[]) {
    Ctx *cx = verifier.cx;
    Verdict *verdict = verifier.verdict;
    *verdict = (Verdict){.seed = verifier.options->seed};
    if (!prepare(&verifier)) return false;
    for (; *stages && !verifier_is_done(&verifier); stages++)
        if (!(*stages)(&verifier)) return false;
    list_agreements(&verifier);
    EACH(label, verifier.trials.too_large)
        list_not_checked(&verifier, format(cx, "the trial '%s'", *label), "it needs more memory than the job has");
    verdict->status = verifier.differs ? STATUS_MISMATCH : decide(&verifier);
    if (verifier.differs) verdict->advice = verdict->difference.message;
    return true;
}

static Stage *const ALL_STAGES[] = {run_samples,       run_generated,    find_dead_arms,    run_forced_arms,
                                    run_regions_alone, run_aimed_checks, run_forest_trials, NULL};
static Stage *const *const GENERATED_STAGES = ALL_STAGES + 1; /* all but the samples */

/* UNSURE unless they agree there, since a rewrite may rest on the real sizes. The user's samples have those, and so
 * run afterwards; only they can give NO. */
static Truth agrees_on_smaller_inputs(Verifier verifier, Shrinking *shrinking) {
    Ctx *cx = verifier.cx;
    Verdict *verdict = verifier.verdict, of_samples;
    bool agrees =
        verify_in_stages(verifier, GENERATED_STAGES) && verdict->status == STATUS_VERIFIED && verdict->trials.count;
    if (!forgive(cx) || !shrinking_undo(shrinking) || !agrees) return UNSURE;
    note(cx, "The model is expensive to run, so it was verified on smaller generated inputs: %s.",
         shrinking_text(shrinking));
    if (!verifier.options->samples.count) return YES;
    verifier.verdict = &of_samples;
    if (!verify_in_stages(verifier, (Stage *[]){run_samples, NULL})) return UNSURE;
    if (of_samples.status == STATUS_MISMATCH || of_samples.drifts.count) {
        *verdict = of_samples;
        return NO;
    }
    EACH(label, verdict->trials) PUSH(cx, of_samples.trials, *label);
    verdict->trials = of_samples.trials;
    verdict->outputs = of_samples.outputs;
    verdict->expected_outputs = of_samples.expected_outputs;
    return YES;
}

bool verify_models(Ctx *cx, Model *original, Model *result, const VerifyOptions *options, Verdict *verdict) {
    /* Passed by value, so that each round of stages starts afresh. */
    Verifier verifier = {{cx}, cx, options, verdict, original, result};
    Shrinking *shrinking = options->test_shapes.count || options->thorough ? NULL : shrink_models(cx, original, result);
    if (shrinking && agrees_on_smaller_inputs(verifier, shrinking) != UNSURE) return true;
    return ok(cx) && verify_in_stages(verifier, ALL_STAGES);
}
