/* Which changed steps have been exercised. A step is credited when what it gave reaches a comparison that agrees, and
 * the credit counts once the original has accepted the trial's inputs. */
#include "core/verify/verifier.h"

/* A value that can only ever be empty has nothing more to show. */
bool slot_is_informative(const Slot *slot) {
    if (!slot->ready) return false;
    if (tensor_is_informative(&slot->tensor) || slot->tensor.kind == KIND_SEQUENCE) return true;
    for (int axis = 0; slot->value && axis < slot->value->type.rank; axis++)
        if (dim_is(slot->value->type.dims[axis], 0)) return true;
    return false;
}

void note_work(Verifier *verifier, const Step *step) {
    Evidence *evidence = &verifier->evidence[step->id];
    EACH(slot, step->writes) {
        evidence->worked |= slot_is_informative(*slot);
        evidence->was_empty |= (*slot)->ready && (*slot)->tensor.kind == KIND_TENSOR && !tensor_count(&(*slot)->tensor);
    }
}

int count_starved_steps(const Verifier *verifier, const Slot *arm) {
    int count = 0;
    EACH(block, verifier->pairing.result.blocks)
        EACH(step, (*block)->steps)
            count += (!arm || (*step)->guard == arm) && verifier->evidence[(*step)->id].was_empty &&
                     step_is_unchecked(verifier, *step);
    return count;
}

static void watch(Machine *machine, const Step *step) { note_work(((Witness *)machine)->verifier, step); }

Witness witness_new(Verifier *verifier, Runner runner) {
    runner.machine.watch = watch;
    runner.boundaries = NULL;
    return (Witness){runner, verifier};
}

void credit_steps(Verifier *verifier, Steps steps, bool earned) {
    EACH(step, steps) {
        Evidence *evidence = &verifier->evidence[(*step)->id];
        if (evidence->worked && earned) evidence->credited_in = verifier->trial_number;
        evidence->worked = false;
        if ((*step)->body) credit_steps(verifier, (*step)->body->steps, earned);
    }
}

void count_evidence(Verifier *verifier, Steps steps) {
    EACH(step, steps) {
        Evidence *evidence = &verifier->evidence[(*step)->id];
        if ((*step)->body) count_evidence(verifier, (*step)->body->steps);
        if (evidence->credited_in != verifier->trial_number) continue;
        evidence->exercised = true;
        EACH(slot, (*step)->writes) verifier->agreements[(*slot)->id].trials++;
    }
}
