/* Arms of an If that hold changes and that no input took, or only empty ones. Each is forced in both models, with
 * the real values before it. That can show that they agree, but not that they differ: the arm may be out of any input's
 * reach. */
#include "core/verify/verifier.h"

enum { MOST_FORCED_ARMS = 64 };

/* With the arms that it is in. */
static void force(Session *session, const Slot *token, bool on) {
    for (; token; token = token->producer->guard) session->forced[token->producer->id] = on ? token : NULL;
}

static Slot *other_arm(const Slot *token) {
    Slots tokens = token->producer->writes;
    return tokens.at[tokens.at[0] == token];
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
    /* An arm that only passes a value on has none of its own to pair, so it goes by the other arm. */
    EACH(token, result->slots)
        if (slot_is_token(*token) && !partners[(*token)->id] && partners[other_arm(*token)->id])
            partners[(*token)->id] = other_arm(partners[other_arm(*token)->id]);
    return partners;
}

static void run_styles(Verifier *verifier, Recipe recipe) {
    const Style styles[] = {recipe.style, STYLE_LARGE, STYLE_UNIFORM, STYLE_NEGATIVE};
    for (int i = 0; i < COUNT_OF(styles) && ok(verifier->cx); i++) {
        recipe.style = styles[i];
        trial_of_recipe(&verifier->trials, &recipe, (Trial){.is_forced = true});
    }
}

static void run_arm(Verifier *verifier, const Step *step) {
    EACH(accepted, verifier->trials.accepted) {
        Recipe recipe = *accepted;
        if (step_is_unchecked(verifier, step) && ok(verifier->cx)) run_styles(verifier, recipe);
        for (int nth = 0; ok(verifier->cx) && count_empty_steps(verifier, step->guard); nth++) {
            recipe.sizes = spare_sizes(verifier->cx, accepted, nth);
            if (!recipe.sizes) break;
            run_styles(verifier, recipe);
        }
    }
}

/* One trial that differs outweighs those that agreed. */
static void withdraw_credit(Verifier *verifier, const Block *block, const Slot *token) {
    EACH(step, block->steps)
        if ((*step)->guard == token) verifier->coverage[(*step)->id].is_checked = false;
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
            force(verifier->pairing.of_result, token, true);
            force(verifier->pairing.of_original, partners[token->id], true);
            const Difference *earlier = verifier->out_of_reach;
            run_arm(verifier, *step);
            if (verifier->out_of_reach != earlier) withdraw_credit(verifier, *block, token);
            verifier->verdict->arms_forced += !step_is_unchecked(verifier, *step);
            force(verifier->pairing.of_result, token, false);
            force(verifier->pairing.of_original, partners[token->id], false);
        }
    return ok(verifier->cx);
}
