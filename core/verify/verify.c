#include "core/verify/verifier.h"

enum { MOST_LISTED = 50 };

const char *verify_status_name(VerifyStatus status) {
    static const char *const names[] = {"mismatch", "inconclusive", "unverified", "partial", "verified"};
    return names[status];
}

static void list_agreements(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    const Program *result = &verifier->pairing.result;
    EACH(slot, result->main->outputs) {
        verifier->agreements[(*slot)->id].name = slot_label(*slot);
        PUSH(cx, verifier->verdict->outputs, verifier->agreements[(*slot)->id]);
    }
    EACH(each, result->slots) {
        const Slot *slot = *each;
        Agreement agreement = verifier->agreements[slot->id];
        agreement.name = slot_label(slot);
        if (agreement.trials && slot->path && partner_of(&verifier->pairing, slot) &&
            step_is_changed(&verifier->pairing, slot->producer))
            PUSH(cx, verifier->verdict->regions, agreement);
    }
}

static void list_not_checked(Verifier *verifier, const char *what, const char *why) {
    Verdict *verdict = verifier->verdict;
    if (verdict->not_checked.count < MOST_LISTED) PUSH(verifier->cx, verdict->not_checked, {what, why});
}

static const char *why_unchecked(const Verifier *verifier, const Step *step) {
    const char *known = verifier->evidence[step->id].why_not;
    if (known) return known;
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
            if (verifier->evidence[step->id].is_moot && step->kind == STEP_KERNEL &&
                step_is_changed(&verifier->pairing, step))
                list_not_checked(verifier, node_label(cx, step->node), "the original always fails in its branch");
            if (!step_is_unchecked(verifier, step)) continue;
            const char *what = step->kind == STEP_COPY ? format(cx, "the result '%s'", slot_label(step->writes.at[0]))
                                                       : node_label(cx, step->node);
            list_not_checked(verifier, what, why_unchecked(verifier, step));
            if (!count++) verifier->verdict->first_unchecked = (NotChecked){what, why_unchecked(verifier, step)};
            /* Without any trial, undoing rewrites would not help. */
            if (verifier->informed || verifier->boundaries.nodes.count)
                add_change_names(verifier, step, &verifier->verdict->unchecked_values);
        }
    return count;
}

static const char *advice_without_trials(const Verifier *verifier) {
    const char *remedy = "Supply real inputs as `samples` (an .npz file), or sizes that it takes as `test_shapes`.";
    if (verifier->verdict->trials.count)
        return format(verifier->cx, "Every generated input gave the original only NaN or empty outputs. %s", remedy);
    return format(verifier->cx, "The original accepted no generated input%s%s. %s", verifier->rejection ? ": " : "",
                  verifier->rejection ? verifier->rejection : "", remedy);
}

static VerifyStatus decide(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Verdict *verdict = verifier->verdict;
    if (verdict->drifts.count) {
        verdict->advice = format(cx, "%s Leave out the conversion that rounds anew, or allow that much with `atol`.",
                                 verdict->drifts.at[0].message);
        return STATUS_INCONCLUSIVE;
    }
    int unchecked = list_unchecked_changes(verifier), boundaries = verifier->boundaries.nodes.count;
    EACH(n, verifier->boundaries.nodes) list_not_checked(verifier, node_label(cx, *n), "the interpreter cannot run it");
    if (verifier->suspicion)
        verdict->advice = format(cx, "%s No output moved because of it. Supply `samples` on which it would matter.",
                                 verifier->suspicion->message);
    else if (!verifier->informed && !boundaries)
        verdict->advice = advice_without_trials(verifier);
    else if (unchecked)
        verdict->advice = format(cx,
                                 "%d of the changes could not be checked; the first is %s: %s.%s%s Supply `samples` "
                                 "that reach it.",
                                 unchecked, verdict->first_unchecked.what, verdict->first_unchecked.why,
                                 verifier->out_of_reach ? " With a branch forced, " : "",
                                 verifier->out_of_reach ? verifier->out_of_reach->message : "");
    if (verdict->advice) return STATUS_INCONCLUSIVE;
    if (!boundaries) return STATUS_VERIFIED;
    verdict->advice = format(cx,
                             "The interpreter cannot run %s%s. Every change was checked with generated values in "
                             "its place.",
                             node_label(cx, verifier->boundaries.nodes.at[0]),
                             boundaries > 1 ? format(cx, " and %d more", boundaries - 1) : "");
    return STATUS_PARTIAL;
}

static bool prepare(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    Pairing *pairing = &verifier->pairing;
    if (!pairing_begin(cx, verifier->original, verifier->result, pairing)) return false;
    pairing->across_casts = verifier->options->precision != DT_UNDEFINED;
    verifier->original_marks = region_marks(cx, &pairing->original);
    verifier->result_marks = region_marks(cx, &pairing->result);
    verifier->evidence = NEW(cx, Evidence, pairing->result.step_count);
    verifier->agreements = NEW(cx, Agreement, pairing->result.slots.count);
    verifier->arms_taken = NEW(cx, bool, pairing->result.slots.count);
    interface_pair(verifier);
    return verifier->differs || pairing_finish(cx, pairing);
}

bool verify_models(Ctx *cx, Model *original, Model *result, const VerifyOptions *options, Verdict *verdict) {
    *verdict = (Verdict){.seed = options->seed};
    Verifier verifier = {cx, options, verdict, original, result};
    if (!prepare(&verifier)) return false;
    bool (*const stages[])(Verifier *) = {trials_of_samples, run_generated_trials, find_doomed_arms,
                                          run_forced_arms,   run_regions_alone,    run_forest_trials};
    for (int i = 0; i < COUNT_OF(stages) && !verifier_is_done(&verifier); i++)
        if (!stages[i](&verifier)) return false;
    list_agreements(&verifier);
    verdict->status = verifier.differs ? STATUS_MISMATCH : decide(&verifier);
    if (verifier.differs) verdict->advice = verdict->difference.message;
    return true;
}
