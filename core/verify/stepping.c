/* Runs the two models in step. The result leads: before each of its steps, the original runs as far as that step's
 * partners. A step whose twin saw the same inputs takes the twin's results. At a cut the values are compared, and the
 * result goes on with the original's, so that rounding does not pile up and a difference names its own region. */
#include "core/ops/op.h"
#include "core/verify/verifier.h"

/* In another optimiser's result, a name may have come to mean something else. Such a value goes on as it is, and is
 * cleared only where a changed step makes up for the difference. */
typedef struct {
    const Difference *origin;
    double excess;     /* by how many times its tolerance the last cut was off */
    bool is_quantised; /* the value is the origin's, which the result has put through a pair of quantisers */
} Doubt;

/* A fault fades from cut to cut, where a name with another meaning is made good at a stroke. */
enum { SUDDEN_RECOVERY = 1000 };

typedef enum { UNJUDGED, CONFIRMED, UNCONFIRMED } Standing;

typedef struct {
    Verifier *verifier;
    const Trial *trial;
    Judge judge;
    Runner original;
    Witness result;
    Doubt *doubts;            /* by the result's Slot.id */
    unsigned char *standings; /* likewise */
    const Difference *found;
    bool stopped; /* the result goes no further, but the original must still show that it accepts the inputs */
} Stepper;

/* Runs a loop of the original with the result's body beside its own. */
typedef struct {
    Machine machine;
    Stepper *stepper;
    Block *result_body;
    bool strayed; /* the result's body did not give all that the original's gave */
} Lockstep;

typedef struct {
    Block *original, *result;
    int next; /* among the original's steps */
} BlockPair;

static bool step_blocks(Stepper *stepper, BlockPair blocks, const Tensor inputs[], const Tensor result_inputs[],
                        Tensor outputs[], bool *strayed);

static void report(Stepper *stepper, const Difference *difference) {
    if (!stepper->found) stepper->found = difference;
    stepper->stopped = true;
}

static bool advance(Stepper *stepper, BlockPair *blocks, int count) {
    for (; blocks->next < count; blocks->next++) {
        const Step *step = blocks->original->steps.at[blocks->next];
        if (step->folded) continue;
        if (!step_run(&stepper->original.machine, step)) return false;
        step_finish(blocks->original, step);
    }
    return true;
}

static bool sees_same_inputs(const Step *step, const Step *twin) {
    for (int i = 0; i < step->operands; i++) {
        const Slot *own = step->reads.at[i], *theirs = twin->reads.at[i];
        if (own && !(theirs->ready && tensor_equal(&own->tensor, &theirs->tensor))) return false;
    }
    return true;
}

static void take_results(Verifier *verifier, const Step *step, const Step *twin) {
    for (int i = 0; i < step->writes.count; i++)
        slot_fill(step->writes.at[i], tensor_share(&twin->writes.at[i]->tensor));
    note_work(verifier, step);
}

static bool run_bodies(Machine *machine, Block *body, const Tensor inputs[], Tensor outputs[]) {
    Lockstep *lockstep = (Lockstep *)machine;
    return runner_spend_trip(&lockstep->stepper->original) &&
           step_blocks(lockstep->stepper, (BlockPair){body, lockstep->result_body}, inputs, inputs, outputs,
                       &lockstep->strayed);
}

/* Returns whether the twin's results are the loop's too; check `ok` as well. */
static bool step_loops(Stepper *stepper, BlockPair *blocks, const Step *step, const Step *twin) {
    if (blocks->next > twin->index || !advance(stepper, blocks, twin->index)) return false;
    if (!step_is_due(step) || !step_is_due(twin) || !sees_same_inputs(step, twin)) return false;
    Lockstep lockstep = {{stepper->verifier->cx, kernel_run, run_bodies}, stepper, step->body};
    if (!step_run(&lockstep.machine, twin)) return false;
    step_finish(blocks->original, twin);
    blocks->next++;
    return !lockstep.strayed;
}

/* An operator that cannot be run leaves its results unready, and the step unchecked. */
static void run_own(Stepper *stepper, const Step *step) {
    Verifier *verifier = stepper->verifier;
    Ctx *cx = verifier->cx;
    if (step_run(&stepper->result.runner.machine, step) || error_is_fatal(cx->error.code)) return;
    const char *cause = format(cx, "%s", cx->error.message);
    if (cx->error.code == E_UNSUPPORTED)
        verifier->evidence[step->id].why_not = cause;
    else
        report(stepper, difference_at(verifier, stepper->trial, step->writes.at[0],
                                      format(cx, "cannot be computed by the second model: %s", cause)));
    forgive(cx);
}

static Doubt doubt_of_inputs(const Stepper *stepper, const Step *step) {
    Doubt most = {0};
    if (!stepper->doubts || node_is(step->node, "Shape") || node_is(step->node, "Size")) return most;
    EACH(slot, step->reads)
        if (*slot && (*slot)->ready && stepper->doubts[(*slot)->id].excess > most.excess)
            most = stepper->doubts[(*slot)->id];
    most.is_quantised &= node_has_flag(step->node, OP_EXACT | OP_VIEW) ||
                         NODE_IS_ANY(step->node, ONNX_QuantizeLinear, MS_QuantizeLinear) ||
                         NODE_IS_ANY(step->node, ONNX_DequantizeLinear, MS_DequantizeLinear);
    return most;
}

static void suspect(Stepper *stepper, Doubt doubt) {
    if (!stepper->found) stepper->found = doubt.origin;
}

/* An unchanged step cannot clear a doubt, so there it is no use to measure the tolerance. */
static bool compare(Stepper *stepper, const Step *step, Slot *slot, Doubt doubt, Comparison *comparison) {
    Verifier *verifier = stepper->verifier;
    Slot *partner = partner_of(&verifier->pairing, slot);
    if (compare_at_sight(&stepper->judge, comparison)) return true;
    if (doubt.origin && !step_is_changed(&verifier->pairing, step)) return true;
    Region region = original_region(verifier, (Slots){&partner, 1});
    if (!compare_under_jitter(&stepper->judge, &region, comparison)) return false;
    if (comparison->agrees != NO || doubt.origin || !widen_region(verifier, slot, &region)) return true;
    return compare_at_sight(&stepper->judge, comparison) || compare_under_jitter(&stepper->judge, &region, comparison);
}

static bool was_dequantised(const Value *v) {
    while (v && v->producer && node_has_flag(v->producer, OP_EXACT | OP_VIEW)) v = node_input(v->producer, 0);
    return v && NODE_IS_ANY(v->producer, ONNX_DequantizeLinear, MS_DequantizeLinear);
}

static void disagree(Stepper *stepper, Slot *slot, const Comparison *comparison, Doubt doubt) {
    Verifier *verifier = stepper->verifier;
    if (!doubt.origin) {
        doubt.origin = difference_at(verifier, stepper->trial, slot, comparison_text(verifier->cx, comparison));
        const Slot *partner = partner_of(&verifier->pairing, slot);
        doubt.is_quantised = was_dequantised(slot->value) && !was_dequantised(partner->value);
    }
    bool is_gross = !gap_is_finite(&comparison->gap) || comparison_share(comparison) > 0.25;
    doubt.excess = is_gross ? INFINITY : comparison->gap.worst / comparison->allowed;
    if (stepper->doubts)
        stepper->doubts[slot->id] = doubt;
    else
        report(stepper, doubt.origin);
}

/* A value that was quantised ahead of time gives the same steps when it is quantised again. */
static bool makes_up_for(const Pairing *pairing, const Step *step, const Comparison *comparison, Doubt doubt) {
    if (comparison->agrees != YES) return false;
    if (doubt.is_quantised && NODE_IS_ANY(step->node, ONNX_QuantizeLinear, MS_QuantizeLinear) && comparison->is_close)
        return true;
    double excess = comparison->gap.worst > 0 ? fmin(1, comparison->gap.worst / comparison->allowed) : 0;
    return step_is_changed(pairing, step) && doubt.excess > SUDDEN_RECOVERY * excess;
}

/* After a change of precision, a name stands for the same numbers in another type. */
static bool convert_floats(const Verifier *verifier, Slot *slot, DType dtype) {
    Tensor converted, *t = &slot->tensor;
    if (!verifier->options->precision || t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS) ||
        !dtype_in(dtype, FLOATS))
        return true;
    if (!tensor_cast(verifier->cx, t, dtype, &converted)) return false;
    slot_fill(slot, converted);
    return true;
}

static bool cut(Stepper *stepper, const Step *step, Slot *slot, Doubt doubt) {
    Verifier *verifier = stepper->verifier;
    Slot *partner = partner_of(&verifier->pairing, slot);
    stepper->standings[slot->id] = UNJUDGED;
    if (stepper->doubts) stepper->doubts[slot->id] = doubt;
    if (!partner || !partner->ready || step_is_guarded_out(step)) return true;
    DType own = slot->tensor.dtype;
    if (!convert_floats(verifier, slot, partner->tensor.dtype)) return false;
    Comparison comparison = {&partner->tensor, &slot->tensor, .agrees = UNSURE};
    if (slot->ready && !compare(stepper, step, slot, doubt, &comparison)) return false;
    if (comparison.agrees == NO) return disagree(stepper, slot, &comparison, doubt), true;
    bool made_up_for = makes_up_for(&verifier->pairing, step, &comparison, doubt);
    if (doubt.origin && !made_up_for && comparison_is_all_noise(&comparison)) return true;
    if (!made_up_for) suspect(stepper, doubt);
    if (stepper->doubts) stepper->doubts[slot->id] = (Doubt){0};
    if (comparison.agrees == YES) record_agreement(verifier, slot, &comparison);
    stepper->standings[slot->id] = comparison.agrees == YES ? CONFIRMED : UNCONFIRMED;
    slot_fill(slot, tensor_share(&partner->tensor));
    return convert_floats(verifier, slot, own);
}

/* Returns whether the twin has done the step's work; check `ok` as well. */
static bool borrow_from_twin(Stepper *stepper, BlockPair *blocks, Step *step) {
    const StepPair *pair = pair_of(&stepper->verifier->pairing, step);
    const Step *twin = pair->twin;
    bool stepped = twin && step->body && step_loops(stepper, blocks, step, twin);
    if (!ok(stepper->verifier->cx) || !advance(stepper, blocks, pair->needs)) return false;
    if (step->kind != STEP_KERNEL) return stepped;
    if (!twin || !twin->writes.at[0]->ready || !step_is_due(step) || !sees_same_inputs(step, twin)) return false;

    Boundaries *boundaries = &stepper->verifier->boundaries;
    if (!is_boundary(boundaries, twin->node)) return true;
    *map_slot_by_address(stepper->verifier->cx, &boundaries->matched, twin->node) = step;
    step->node = twin->node; /* so a free run gives it the same stand-in */
    return true;
}

void note_arm(Verifier *verifier, const Step *branch) {
    EACH(token, branch->writes)
        if ((*token)->ready && !verifier->arms_taken[(*token)->id]) {
            verifier->arms_taken[(*token)->id] = true;
            verifier->arms_taken_count++;
        }
}

static bool step_once(Stepper *stepper, BlockPair *blocks, Step *step) {
    Verifier *verifier = stepper->verifier;
    const StepPair *pair = pair_of(&verifier->pairing, step);
    bool borrowed = borrow_from_twin(stepper, blocks, step);
    if (!ok(verifier->cx) || stepper->stopped) return ok(verifier->cx);
    if (borrowed)
        take_results(verifier, step, pair->twin);
    else
        run_own(stepper, step);
    if (step->kind == STEP_BRANCH) note_arm(verifier, step);
    verifier->evidence[step->id].ran_alone = step->body && !borrowed;
    Doubt doubt = borrowed && step->body ? (Doubt){0} : doubt_of_inputs(stepper, step);

    EACH(slot, step->writes)
        if (ok(verifier->cx) && !stepper->stopped) cut(stepper, step, *slot, doubt);
    EACH(slot, pair->holds) slot_was_read(*slot);
    step_finish(blocks->result, step);
    return ok(verifier->cx);
}

/* A step has been checked if what it gave went on to a cut that agreed. */
static void credit(Stepper *stepper, const Block *block) {
    Verifier *verifier = stepper->verifier;
    for (int i = block->steps.count - 1; i >= 0; i--) {
        const Step *step = block->steps.at[i];
        Evidence *evidence = &verifier->evidence[step->id];
        bool confirmed = false, worked = evidence->worked;
        evidence->worked = false;
        EACH(slot, step->writes) {
            confirmed |= stepper->standings[(*slot)->id] == CONFIRMED;
            stepper->standings[(*slot)->id] = UNJUDGED;
        }
        if (evidence->ran_alone) credit_steps(verifier, step->body->steps, confirmed && worked);
        if (!confirmed || !worked) continue;
        evidence->credited_in = verifier->trial_number;

        EACH(slot, step->reads)
            if (*slot && (*slot)->block == block && stepper->standings[(*slot)->id] == UNJUDGED)
                stepper->standings[(*slot)->id] = CONFIRMED;
    }
}

static bool step_blocks(Stepper *stepper, BlockPair blocks, const Tensor inputs[], const Tensor result_inputs[],
                        Tensor outputs[], bool *strayed) {
    block_begin(blocks.original, inputs);
    block_begin(blocks.result, result_inputs);
    EACH(step, blocks.result->steps)
        if (stepper->stopped || (!(*step)->folded && !step_once(stepper, &blocks, *step))) break;
    if (ok(stepper->verifier->cx)) advance(stepper, &blocks, blocks.original->steps.count);
    EACH(slot, blocks.result->outputs) {
        Doubt doubt = stepper->doubts ? stepper->doubts[(*slot)->id] : (Doubt){0};
        *strayed |= doubt.origin != NULL;
        suspect(stepper, doubt);
    }
    credit(stepper, blocks.result);
    block_clear(blocks.result);
    return block_end(stepper->verifier->cx, blocks.original, outputs);
}

bool step_both(Verifier *verifier, const Trial *trial, Tensor outputs[], const Difference **found) {
    Ctx *cx = verifier->cx;
    const Pairing *pairing = &verifier->pairing;
    Arena mark = temp_mark(cx);
    Stepper stepper = {verifier, trial, trial_judge(verifier, trial)};
    stepper.original = stepper.judge.runner;
    stepper.result = witness_new(verifier, stepper.judge.runner);
    stepper.standings = TEMP(cx, unsigned char, pairing->result.slots.count);
    if (!verifier->options->names_trusted) stepper.doubts = TEMP(cx, Doubt, pairing->result.slots.count);
    bool accepted = step_blocks(&stepper, (BlockPair){pairing->original.main, pairing->result.main}, trial->inputs,
                                interface_inputs(verifier, trial->inputs), outputs, &(bool){false});
    *found = stepper.found;
    temp_release(cx, mark);
    return accepted;
}
