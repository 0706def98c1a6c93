/* Runs the two models in step. The result leads: before each of its steps, the original runs as far as that step's
 * partners. A step whose twin saw the same inputs takes the twin's results. At a cut the values are compared, and the
 * result goes on with the original's, so that rounding does not pile up and a difference names its own region. */
#include "core/ops/op.h"
#include "core/verify/divergence.h"

/* What became of a value of the result in this trial. */
typedef enum { NOT_COMPARED, AGREED, COULD_NOT_TELL } CutOutcome;

typedef struct {
    Verifier *verifier;
    const Pairing *pairing;
    const Trial *trial;
    Tolerance tolerance;
    Recorder original, result;
    Divergences *divergences; /* NULL where names are trusted */
    unsigned char *outcomes;  /* by the result's Slot.id */
    const Difference *found;  /* after it the result goes no further, but the original must still accept the inputs */
} Stepper;

/* Runs a loop of the original with the result's body beside its own. */
typedef struct {
    Machine machine;
    Stepper *stepper;
    const Block *result_body;
    bool diverged; /* the result's body did not give all that the original's gave */
} Lockstep;

typedef struct {
    const Block *original, *result;
    int next;      /* among the original's steps */
    bool diverged; /* an output of the result's has */
} BlockPair;

typedef enum { RUN_FAILED, RUN_BY_TWIN, RUN_BY_ITSELF } HowToRun;

static bool step_blocks(Stepper *stepper, BlockPair *blocks, const Tensor inputs[], const Tensor result_inputs[],
                        Tensor outputs[]);

/* Runs the original until `count` of its steps are done. */
static bool advance(Stepper *stepper, BlockPair *blocks, int count) {
    for (; blocks->next < count; blocks->next++) {
        const Step *step = blocks->original->steps.at[blocks->next];
        if (step->folded) continue;
        if (!step_run(&stepper->original.runner.machine, step)) return false;
        step_finish(stepper->pairing->of_original, blocks->original, step);
    }
    return true;
}

static bool sees_same_inputs(const Pairing *pairing, const Step *step, const Step *twin) {
    if (!step_is_due(pairing->of_result, step)) return false;
    for (int i = 0; i < step->operands; i++) {
        if (!step->reads.at[i]) continue;
        const Cell *theirs = original_cell(pairing, twin->reads.at[i]);
        if (!theirs->ready || !tensor_equal(&result_cell(pairing, step->reads.at[i])->tensor, &theirs->tensor))
            return false;
    }
    return true;
}

static void take_value(const Pairing *pairing, const Slot *of_result, const Slot *of_original) {
    cell_fill(result_cell(pairing, of_result), tensor_share(&original_cell(pairing, of_original)->tensor));
}

static bool run_bodies(Machine *machine, const Block *body, const Tensor inputs[], Tensor outputs[]) {
    Lockstep *lockstep = (Lockstep *)machine;
    BlockPair blocks = {body, lockstep->result_body};
    bool done = runner_spend_trip(&lockstep->stepper->original.runner) &&
                step_blocks(lockstep->stepper, &blocks, inputs, inputs, outputs);
    lockstep->diverged |= blocks.diverged;
    return done;
}

static HowToRun step_loops(Stepper *stepper, BlockPair *blocks, const Step *step, const Step *twin) {
    const Pairing *pairing = stepper->pairing;
    if (blocks->next > twin->index) return RUN_BY_ITSELF;
    if (!advance(stepper, blocks, twin->index)) return RUN_FAILED;
    if (!step_is_due(pairing->of_original, twin) || !sees_same_inputs(pairing, step, twin)) return RUN_BY_ITSELF;
    Lockstep lockstep = {{stepper->verifier->cx, pairing->of_original, kernel_run, run_bodies}, stepper, step->body};
    if (!step_run(&lockstep.machine, twin)) return RUN_FAILED;
    step_finish(pairing->of_original, blocks->original, twin);
    blocks->next++;
    return lockstep.diverged ? RUN_BY_ITSELF : RUN_BY_TWIN;
}

/* Runs the original as far as the step needs it. */
static HowToRun run_original(Stepper *stepper, BlockPair *blocks, const Step *step) {
    const Pairing *pairing = stepper->pairing;
    const Step *twin = pair_of(pairing, step)->twin;
    HowToRun how = twin && step->body ? step_loops(stepper, blocks, step, twin) : RUN_BY_ITSELF;
    if (how == RUN_FAILED || !advance(stepper, blocks, pair_of(pairing, step)->needs)) return RUN_FAILED;
    if (step->kind != STEP_KERNEL) return how;
    if (!twin || !original_cell(pairing, twin->writes.at[0])->ready || !sees_same_inputs(pairing, step, twin))
        return RUN_BY_ITSELF;

    OpaqueNodes *opaque = &stepper->verifier->opaque;
    if (is_opaque(opaque, twin->node)) {
        *map_slot_by_address(stepper->verifier->cx, &opaque->matched, twin->node) = (void *)twin->node;
        *map_slot_by_address(stepper->verifier->cx, &opaque->matched, step->node) = (void *)twin->node;
    }
    return RUN_BY_TWIN;
}

/* An operator that cannot be run leaves its results unready, and the step unchecked. */
static void run_own(Stepper *stepper, const Step *step) {
    Verifier *verifier = stepper->verifier;
    Ctx *cx = verifier->cx;
    if (step_run(&stepper->result.runner.machine, step) || error_is_fatal(cx->error.code)) return;
    const char *cause = format(cx, "%s", cx->error.message);
    if (cx->error.code == E_UNSUPPORTED)
        verifier->coverage[step->id].why_not = cause;
    else
        stepper->found = difference_at(verifier, stepper->trial, step->writes.at[0],
                                       format(cx, "cannot be computed by the second model: %s", cause));
    forgive(cx);
}

/* An unchanged step cannot cancel a divergence, so there it is no use to measure the tolerance. */
static bool compare(Stepper *stepper, Slot *slot, Comparison *comparison) {
    Verifier *verifier = stepper->verifier;
    const Tolerance *tolerance = &stepper->tolerance;
    Slot *partner = partner_of(stepper->pairing, slot);
    bool diverged = has_diverged(stepper->divergences, slot);
    if (compare_at_sight(tolerance, comparison)) return true;
    if (diverged && !step_is_changed(stepper->pairing, slot->producer)) return true;
    Region region = original_region(verifier, (Slots){&partner, 1});
    if (!compare_under_jitter(tolerance, &region, comparison)) return false;
    if (comparison->agrees != NO || diverged || !widen_region(verifier, slot, &region)) return true;
    return compare_at_sight(tolerance, comparison) || compare_under_jitter(tolerance, &region, comparison);
}

/* Where values of different kinds come to lie side by side. */
static bool mixes_scales(const Slot *slot) {
    return (slot->value && slot->value->exit_count) || (slot->producer && node_is(slot->producer->node, ONNX_Concat));
}

/* Compares the value with its partner, and then takes the partner's in its place. */
static bool cut(Stepper *stepper, Slot *slot) {
    Verifier *verifier = stepper->verifier;
    const Pairing *pairing = stepper->pairing;
    const Slot *partner = partner_of(pairing, slot), *guard = slot->producer->guard;
    stepper->outcomes[slot->id] = NOT_COMPARED;
    if (!partner || !original_cell(pairing, partner)->ready || (guard && !result_cell(pairing, guard)->ready))
        return true;
    Cell *cell = result_cell(pairing, slot);
    const Tensor *expected = &original_cell(pairing, partner)->tensor;
    DType own = cell->tensor.dtype;
    if (!match_precision(verifier, &cell->tensor, expected->dtype)) return false;
    Comparison comparison = {expected, &cell->tensor, .by_channel = mixes_scales(partner), .agrees = UNSURE};
    if (cell->ready && !compare(stepper, slot, &comparison)) return false;
    verifier->has_overflowed |= comparison.overflows;
    if (stepper->divergences) {
        if (!divergence_at_cut(stepper->divergences, stepper->trial, slot, &comparison)) return true;
    } else if (comparison.agrees == NO) {
        stepper->found = difference_at(verifier, stepper->trial, slot, comparison_text(verifier->cx, &comparison));
        return true;
    }
    if (comparison.agrees == YES) record_agreement(verifier, slot, &comparison);
    stepper->outcomes[slot->id] = comparison.agrees == YES ? AGREED : COULD_NOT_TELL;
    take_value(pairing, slot, partner);
    return match_precision(verifier, &cell->tensor, own);
}

static bool step_once(Stepper *stepper, BlockPair *blocks, const Step *step) {
    Verifier *verifier = stepper->verifier;
    const Pairing *pairing = stepper->pairing;
    const StepPair *pair = pair_of(pairing, step);
    HowToRun how = run_original(stepper, blocks, step);
    if (how == RUN_FAILED) return false;
    if (stepper->found) return true;
    if (how == RUN_BY_TWIN) {
        for (int i = 0; i < step->writes.count; i++) take_value(pairing, step->writes.at[i], pair->twin->writes.at[i]);
        note_work(verifier, step);
    } else {
        run_own(stepper, step);
    }
    if (step->kind == STEP_BRANCH)
        verifier->trials.arms_taken += note_arms_taken(pairing->of_result, step, verifier->arms_taken);
    verifier->coverage[step->id].ran_alone = step->body && how == RUN_BY_ITSELF;
    if (stepper->divergences) divergence_pass_on(stepper->divergences, step);

    Arena mark = temp_mark(verifier->cx);
    EACH(slot, step->writes)
        if (ok(verifier->cx) && !stepper->found) cut(stepper, *slot);
    temp_release(verifier->cx, mark);
    EACH(slot, pair->holds) cell_was_read(original_cell(pairing, *slot));
    step_finish(pairing->of_result, blocks->result, step);
    return ok(verifier->cx);
}

/* A step has been checked if what it gave went on to a cut that agreed. So AGREED spreads backwards from the cuts. */
static void credit(Stepper *stepper, const Block *block) {
    Verifier *verifier = stepper->verifier;
    for (int i = block->steps.count - 1; i >= 0; i--) {
        const Step *step = block->steps.at[i];
        Coverage *coverage = &verifier->coverage[step->id];
        bool agreed = false, gave_values = coverage->gave_values;
        coverage->gave_values = false;
        EACH(slot, step->writes) {
            agreed |= stepper->outcomes[(*slot)->id] == AGREED;
            stepper->outcomes[(*slot)->id] = NOT_COMPARED;
        }
        if (coverage->ran_alone) credit_steps(verifier, step->body->steps, agreed && gave_values);
        if (!agreed || !gave_values) continue;
        coverage->agreed_in_trial = verifier->trials.number;

        EACH(slot, step->reads)
            if (*slot && (*slot)->block == block && stepper->outcomes[(*slot)->id] == NOT_COMPARED)
                stepper->outcomes[(*slot)->id] = AGREED;
    }
}

static bool step_blocks(Stepper *stepper, BlockPair *blocks, const Tensor inputs[], const Tensor result_inputs[],
                        Tensor outputs[]) {
    const Pairing *pairing = stepper->pairing;
    block_begin(pairing->of_original, blocks->original, inputs);
    block_begin(pairing->of_result, blocks->result, result_inputs);
    EACH(step, blocks->result->steps)
        if (stepper->found || (!(*step)->folded && !step_once(stepper, blocks, *step))) break;
    if (ok(stepper->verifier->cx)) advance(stepper, blocks, blocks->original->steps.count);
    EACH(slot, blocks->result->outputs) {
        if (!has_diverged(stepper->divergences, *slot)) continue;
        divergence_stands(stepper->divergences, *slot);
        blocks->diverged = true;
    }
    credit(stepper, blocks->result);
    block_clear(pairing->of_result, blocks->result);
    return block_end(pairing->of_original, blocks->original, outputs);
}

bool step_both(Verifier *verifier, const Trial *trial, Tensor outputs[], const Difference **found) {
    Ctx *cx = verifier->cx;
    const Pairing *pairing = &verifier->pairing;
    Arena mark = temp_mark(cx);
    Stepper stepper = {verifier, pairing, trial, trial_tolerance(verifier, trial)};
    stepper.original = original_recorder_new(verifier, stepper.tolerance.runner);
    stepper.result = recorder_new(verifier, stepper.tolerance.runner);
    stepper.outcomes = TEMP(cx, unsigned char, pairing->result.slots.count);
    /* What a step gave in a region alone is no credit here. */
    credit_steps(verifier, pairing->result.main->steps, false);
    if (!verifier->options->names_trusted) stepper.divergences = divergences_new(verifier);
    bool accepted = step_blocks(&stepper, &(BlockPair){pairing->original.main, pairing->result.main}, trial->inputs,
                                interface_inputs(verifier, trial->inputs), outputs);
    *found = stepper.divergences && stepper.divergences->uncancelled ? stepper.divergences->uncancelled : stepper.found;
    temp_release(cx, mark);
    return accepted;
}
