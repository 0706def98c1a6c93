/* Arms of an If that hold changes and that no input took, or only empty ones. Each is forced in both models, with
 * the real values before it. That can show that they agree, but not that they differ: the arm may be out of any input's
 * reach. */
#include "core/verify/verifier.h"

enum { MOST_FORCED_ARMS = 64 };

/* With the arms that it is in. */
static void force(Slot *token, bool on) {
    for (; token; token = token->producer->guard) token->producer->forced = on ? token : NULL;
}

/* By the Slot.id of the result's tokens: that of the original's arm in which one of its values has a partner. Equal
 * work may be found in any arm, so the first value that is paired by name has the last word. */
static Slot **arm_partners(const Verifier *verifier) {
    const Program *result = &verifier->pairing.result;
    Slot **partners = NEW(verifier->cx, Slot *, result->slots.count);
    EACH(block, result->blocks)
        for (int i = (*block)->steps.count - 1; i >= 0; i--) {
            const Step *step = (*block)->steps.at[i];
            const Slot *own = step->writes.at[0], *partner = partner_of(&verifier->pairing, own);
            if (!step->guard || step->folded || !partner || !partner->producer || !partner->producer->guard) continue;
            if (!partners[step->guard->id] || same(slot_label(partner), slot_label(own)))
                partners[step->guard->id] = partner->producer->guard;
        }
    return partners;
}

static void run_arm(Verifier *verifier, const Step *step) {
    EACH(accepted, verifier->accepted) {
        Recipe recipe = *accepted;
        if (!step_is_unchecked(verifier, step) || !ok(verifier->cx)) return;
        trial_of_recipe(verifier, &recipe, (Trial){.is_forced = true});
        recipe.style = STYLE_LARGE;
        if (!step_is_unchecked(verifier, step)) trial_of_recipe(verifier, &recipe, (Trial){.is_forced = true});
    }
}

bool run_forced_arms(Verifier *verifier) {
    const Program *result = &verifier->pairing.result;
    Slot **partners = arm_partners(verifier);
    bool *tried = NEW(verifier->cx, bool, result->slots.count);
    int left = MOST_FORCED_ARMS;
    EACH(block, result->blocks)
        EACH(step, (*block)->steps) {
            Slot *token = (*step)->guard;
            if (!token || tried[token->id] || !partners[token->id] || !step_is_unchecked(verifier, *step)) continue;
            if (left-- == 0) return ok(verifier->cx);
            tried[token->id] = true;
            force(token, true);
            force(partners[token->id], true);
            run_arm(verifier, *step);
            verifier->verdict->arms_forced += !step_is_unchecked(verifier, *step);
            force(token, false);
            force(partners[token->id], false);
        }
    return ok(verifier->cx);
}
