/* Changes that no input of the model led to. An arm of an If is first forced, with the real values before it. What is
 * left then runs alone, on inputs of its own. Neither way can show that the models differ, only that they agree. */
#include "core/verify/verifier.h"

enum { MOST_FORCED_ARMS = 64 };

/* Branches of both models that test the same value go the same way. `side` -1 lets them go free again. */
static void force_condition(Verifier *verifier, const Slot *condition, int side) {
    const Pairing *pairing = &verifier->pairing;
    for (int in_result = 0; in_result < 2; in_result++)
        EACH(block, (in_result ? &pairing->result : &pairing->original)->blocks)
            EACH(each, (*block)->steps) {
                Step *step = *each;
                if (step->kind != STEP_BRANCH) continue;
                const Slot *own = in_result ? partner_of(pairing, step->reads.at[0]) : step->reads.at[0];
                if (own == condition) step->forced = side < 0 ? NULL : step->writes.at[side];
            }
}

/* Forces an arm, and those around it that no trial took. */
static bool force(Verifier *verifier, const Slot *token, const bool *taken, bool on) {
    for (; token && (!taken || !taken[token->id]); token = token->producer->guard) {
        const Step *branch = token->producer;
        const Slot *condition = partner_of(&verifier->pairing, branch->reads.at[0]);
        if (!condition) return false;
        force_condition(verifier, condition, on ? token != branch->writes.at[0] : -1);
    }
    return true;
}

static void force_arm(Verifier *verifier, const Step *step, const bool *taken) {
    static const Style styles[] = {STYLE_NORMAL, STYLE_LARGE_UNIFORM};
    bool possible = force(verifier, step->guard, taken, true);
    for (int i = 0; possible && i < verifier->accepted.count && step_is_unchecked(verifier, step); i++)
        for (int s = 0; s < COUNT_OF(styles) && ok(verifier->cx); s++) {
            Recipe recipe = verifier->accepted.at[i];
            if (s > 0 && step_is_unchecked(verifier, step)) break;
            if (s > 0) recipe.style = styles[s];
            trial_of_recipe(verifier, &recipe, (Trial){.is_forced = true});
        }
    force(verifier, step->guard, taken, false);
}

static void force_arms(Verifier *verifier) {
    const Program *result = &verifier->pairing.result;
    const bool *taken = COPY(verifier->cx, verifier->arms_taken, result->slots.count);
    bool *tried = NEW(verifier->cx, bool, result->slots.count);
    int left = MOST_FORCED_ARMS;
    EACH(block, result->blocks)
        EACH(step, (*block)->steps) {
            const Slot *token = (*step)->guard;
            if (!token || taken[token->id] || tried[token->id] || !step_is_unchecked(verifier, *step)) continue;
            tried[token->id] = true;
            if (left-- > 0 && ok(verifier->cx)) force_arm(verifier, *step, taken);
        }
}

bool run_unreached_changes(Verifier *verifier) {
    force_arms(verifier);
    return ok(verifier->cx);
}
