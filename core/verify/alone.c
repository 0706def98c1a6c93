/* Changed regions that no trial has reached run by themselves. */
#include "core/verify/isolation.h"

enum { DRAWS = 4, LARGE_SCALE = 30 };

static Truth try_guess(Isolation *isolation, RegionInputs guess) {
    Verifier *verifier = isolation->verifier;
    verifier->trials.number++;
    Truth agrees = isolation_run(isolation, &guess);
    /* A handful of elements may agree by chance, as Abs and Relu do where all are positive. */
    for (int draw = 1; draw < DRAWS && agrees == YES; draw++) {
        guess.scale = draw % 2 ? LARGE_SCALE : 1;
        if (isolation_run(isolation, &guess) == NO) agrees = NO;
    }
    credit_steps(verifier, isolation->result.steps, agrees == YES);
    if (agrees == YES) count_coverage(verifier, isolation->result.steps);
    if (agrees != NO) return agrees;
    const char *why = format(verifier->cx, "no input reaches it, and when it runs by itself, '%s' %s",
                             slot_label(isolation->cut), isolation->problem);
    EACH(step, isolation->result.steps) verifier->coverage[(*step)->id].why_not = why;
    return NO;
}

static bool has_unchecked_empty_step(const Isolation *isolation) {
    EACH(step, isolation->result.steps)
        if (isolation->verifier->coverage[(*step)->id].was_empty && step_is_unchecked(isolation->verifier, *step))
            return true;
    return false;
}

static bool has_unchecked_step(const Isolation *isolation) {
    EACH(step, isolation->result.steps)
        if (step_is_unchecked(isolation->verifier, *step)) return true;
    return false;
}

/* A step that no sizes of the model's give an element may get some from sizes that the model never has. */
static Truth agrees_at_some_size(Isolation *isolation, bool is_unmasked) {
    static const RegionInputs guesses[] = {
        {5, 2}, {3, 1}, {16, 3}, {33, 4}, {5, 2, true}, {5, 2, .unrelated = true}, {2, 2, .unrelated = true},
    };
    Truth found = UNSURE;
    for (int i = 0; i < COUNT_OF(guesses) && in_time(isolation->verifier->cx); i++) {
        RegionInputs guess = guesses[i];
        guess.is_unmasked = is_unmasked;
        Truth agrees = try_guess(isolation, guess);
        if (found != YES) found = agrees;
        if (agrees == NO || (found == YES && !has_unchecked_empty_step(isolation))) break;
    }
    return found;
}

/* Masks go only if the region, as it is, has shown no difference. */
static bool agrees_alone(Isolation *isolation) {
    const char *earlier_problem = isolation->problem;
    Truth agrees = agrees_at_some_size(isolation, false);
    if (isolation->problem != earlier_problem || !has_unchecked_step(isolation)) return agrees == YES;
    return agrees_at_some_size(isolation, true) == YES || agrees == YES;
}

static void run_cut(Isolation *isolation, Slot *cut) {
    isolation->problem = NULL;
    for (bool planned = isolation_begin(isolation, cut); planned; planned = isolation_go_back(isolation)) {
        if (!agrees_alone(isolation)) continue;
        isolation->verifier->verdict->regions_run_alone++;
        return;
    }
    if (isolation->problem) run_trials_of_many_rows(&isolation->verifier->trials);
}

bool run_regions_alone(Verifier *verifier) {
    Ctx *cx = verifier->cx;
    const Pairing *pairing = &verifier->pairing;
    Isolation isolation = isolation_new(verifier);
    bool *waiting = NEW(cx, bool, pairing->result.slots.count); /* it comes of an unchecked step, with no cut since */
    for (int b = pairing->result.blocks.count - 1; b >= 0; b--)
        EACH(each, pairing->result.blocks.at[b]->steps) {
            const Step *step = *each;
            bool unchecked = step_is_unchecked(verifier, step);
            EACH(slot, step->reads) unchecked |= *slot && waiting[(*slot)->id];
            EACH(slot, step->writes) {
                const Slot *partner = partner_of(pairing, *slot);
                if (!partner) waiting[(*slot)->id] = unchecked;
                if (unchecked && partner && partner->producer && !step->folded && !verifier_is_done(verifier))
                    run_cut(&isolation, *slot);
            }
        }
    return ok(cx);
}
