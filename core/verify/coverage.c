/* Which changed steps have been exercised. A step is credited when what it gave reaches a comparison that agrees, and
 * the credit counts once the original has accepted the trial's inputs. */
#include "core/verify/verifier.h"

/* A value that can only ever be empty has nothing more to show. */
bool is_informative(const Tensor *t, const Value *v) {
    if (tensor_is_informative(t) || t->kind == KIND_SEQUENCE) return true;
    for (int axis = 0; v && axis < v->type.rank; axis++)
        if (dim_is(v->type.dims[axis], 0)) return true;
    return false;
}

void note_work(Verifier *verifier, const Step *step) {
    Coverage *coverage = &verifier->coverage[step->id];
    EACH(slot, step->writes) {
        const Cell *cell = result_cell(&verifier->pairing, *slot);
        coverage->gave_values |= cell->ready && is_informative(&cell->tensor, (*slot)->value);
        coverage->was_empty |= cell->ready && cell->tensor.kind == KIND_TENSOR && !tensor_count(&cell->tensor);
    }
}

int count_empty_steps(const Verifier *verifier, const Slot *arm) {
    int count = 0;
    EACH(block, verifier->pairing.result.blocks)
        EACH(step, (*block)->steps)
            count += (!arm || (*step)->guard == arm) && verifier->coverage[(*step)->id].was_empty &&
                     step_is_unchecked(verifier, *step);
    return count;
}

static void watch(Machine *machine, const Step *step) { note_work(((Recorder *)machine)->verifier, step); }

Recorder recorder_new(Verifier *verifier, Runner runner) {
    runner.machine.watch = watch;
    runner.machine.session = verifier->pairing.of_result;
    runner.opaque = NULL;
    return (Recorder){runner, verifier};
}

static void watch_original(Machine *machine, const Step *step) {
    Results *results = &((Recorder *)machine)->verifier->original_results[step->id];
    const Slot *first = step->writes.at[0];
    const Tensor *t = tensor_in(machine->session, first);
    bool is_empty = t->kind == KIND_TENSOR && !tensor_count(t) && !is_informative(t, first->value);
    if (*results != SOME_ELEMENTS) *results = is_empty ? ONLY_EMPTY : SOME_ELEMENTS;
}

Recorder original_recorder_new(Verifier *verifier, Runner runner) {
    runner.machine.watch = watch_original;
    return (Recorder){runner, verifier};
}

void credit_steps(Verifier *verifier, Steps steps, bool agreed) {
    EACH(step, steps) {
        Coverage *coverage = &verifier->coverage[(*step)->id];
        if (coverage->gave_values && agreed) coverage->agreed_in_trial = verifier->trials.number;
        coverage->gave_values = false;
        if ((*step)->body) credit_steps(verifier, (*step)->body->steps, agreed);
    }
}

void count_coverage(Verifier *verifier, Steps steps) {
    EACH(step, steps) {
        Coverage *coverage = &verifier->coverage[(*step)->id];
        if ((*step)->body) count_coverage(verifier, (*step)->body->steps);
        if (coverage->agreed_in_trial != verifier->trials.number) continue;
        coverage->is_checked = true;
        EACH(slot, (*step)->writes) verifier->agreements[(*slot)->id].trials++;
    }
}

void mark_unchecked(Verifier *verifier, const Step *step, const char *why) {
    verifier->coverage[step->id].stays_unchecked = true;
    verifier->coverage[step->id].why_not = why;
}
