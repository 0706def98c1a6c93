/* Random trials never see that one model ends a Slice at 512 and the other at 1024. So each changed region is searched
 * for the bounds, table rows and weights in which the two differ, and runs by itself right there. That is cheap, and
 * nearly always agrees. If it does not, whole trials try to bring the difference to an output, which makes it a
 * mismatch. If they cannot, the change stays unchecked. */
#include "core/verify/lookups.h"
#include "core/verify/probes.h"

/* Whether the regions are one operator on the same values, but for a weight. */
static bool differs_in_weights(const Pairing *pairing, const Step *step) {
    const Step *twin = pair_of(pairing, step)->twin;
    if (!twin || step->kind != STEP_KERNEL || pairing->across_casts) return false;
    for (int i = 0; i < step->operands; i++) {
        const Slot *own = step->reads.at[i], *theirs = twin->reads.at[i],
                   *partner = own ? partner_of(pairing, own) : NULL;
        bool is_weight = own && own->contents && theirs->contents && dtype_is_float(own->contents->dtype);
        if (own && !is_weight && (!partner || pairing->alike[partner->id] != pairing->alike[theirs->id])) return false;
    }
    return true;
}

static bool result_selects_too(const Isolation *isolation) {
    const Verifier *verifier = isolation->verifier;
    EACH(slot, isolation->result.inputs) {
        const Slot *partner = partner_of(&verifier->pairing, *slot);
        if (partner && partner->producer && verifier->original_results[partner->producer->id] == ONLY_EMPTY)
            return true;
    }
    return false;
}

/* `what` is hidden from the trials, as a weight is by a dead channel, or a dropped expert by a router. */
static Truth check_hidden(Isolation *isolation, const char *what) {
    Verifier *verifier = isolation->verifier;
    if (verifier_is_done(verifier) || !isolation_derive_dependent_inputs(isolation)) return UNSURE;
    Truth agrees = agrees_on_ordinary_values(isolation);
    /* Where our own rewrites have merged two equal selections, those are made up apart. */
    for (bool may_go_back = verifier->options->names_trusted && result_selects_too(isolation);
         may_go_back && agrees == NO && isolation_go_back(isolation);)
        if (agrees_on_ordinary_values(isolation) == YES) return YES;
    if (agrees != NO) return agrees;
    mark_unchecked(verifier, isolation->cut->producer,
                   format(verifier->cx, "%s, and when it runs by itself, '%s' %s", what, slot_label(isolation->cut),
                          isolation->problem));
    run_trials_of_many_rows(&verifier->trials);
    return NO;
}

static void check_weights(Isolation *isolation, const Step *step) {
    Verifier *verifier = isolation->verifier;
    if (check_hidden(isolation, "its weights differ where no trial reached") == UNSURE &&
        !have_close_constants(verifier, pair_of(&verifier->pairing, step)->twin, step))
        mark_unchecked(verifier, step, "its weights differ by more than rounding, and it cannot run by itself");
}

/* The constant at which the step stops counting; infinite for none, and NaN if it is computed. */
static double count_limit(const Step *step) {
    int position = counted_operand(step->node);
    const Slot *limit = position < step->operands ? step->reads.at[position] : NULL;
    if (!limit) return INFINITY;
    if (!limit->contents || tensor_count(limit->contents) != 1) return NAN;
    return tensor_real(limit->contents, 0) >= OPEN_SIZE_LIMIT ? INFINITY : tensor_real(limit->contents, 0);
}

static Steps counting_steps(Ctx *cx, const Region *region) {
    Steps steps = {0};
    EACH(step, region->steps)
        if (counted_operand((*step)->node) >= 0) PUSH(cx, steps, *step);
    return steps;
}

/* A loop may always have ended before its limit. Had one of two different limits been reached, a trial would have
 * differed. */
static void check_counts(Isolation *isolation) {
    Verifier *verifier = isolation->verifier;
    Steps originals = counting_steps(verifier->cx, &isolation->original),
          own = counting_steps(verifier->cx, &isolation->result);
    for (int i = 0; i < own.count && own.count == originals.count; i++) {
        double one = count_limit(originals.at[i]), other = count_limit(own.at[i]);
        if (one < other || one > other)
            mark_unchecked(verifier, isolation->cut->producer,
                           format(verifier->cx, "only one model stops '%s' at a count of %.0f, which no trial reached",
                                  slot_label(isolation->cut), fmin(one, other)));
    }
}

static bool original_has_empty_step(const Isolation *isolation) {
    EACH(step, isolation->original.steps)
        if (isolation->verifier->original_results[(*step)->id] == ONLY_EMPTY) return true;
    return false;
}

static void check_cut(Isolation *isolation, Slot *cut) {
    Verifier *verifier = isolation->verifier;
    if (!isolation_begin(isolation, cut)) return;
    check_counts(isolation);
    check_bounds(isolation);
    if (isolation_begin(isolation, cut) && original_has_empty_step(isolation))
        check_hidden(isolation, "what it replaces gave only empty tensors");
    else if (!step_is_unchecked(verifier, cut->producer) && differs_in_weights(&verifier->pairing, cut->producer))
        check_weights(isolation, cut->producer);
    if (isolation_derive_dependent_inputs(isolation)) check_lookups(isolation);
    credit_steps(verifier, isolation->result.steps, false);
}

/* By Slot.id: whether the region behind it has a bound, a lookup or a step that was always empty. That spares finding
 * each of a model's regions, which may overlap by much. */
static bool *find_targets(const Verifier *verifier, const Program *program) {
    const Pairing *pairing = &verifier->pairing;
    bool *has_target = NEW(verifier->cx, bool, program->slots.count);
    EACH(block, program->blocks)
        EACH(step, (*block)->steps) {
            Bounds bounds = {0};
            add_step_bounds(verifier, (Steps){step, 1}, true, &bounds);
            bool has = step_looks_up(*step) ||
                       (program == &pairing->original && verifier->original_results[(*step)->id] == ONLY_EMPTY);
            EACH(bound, bounds) has |= !dim_is_number(bound->size);
            EACH(slot, (*step)->reads) {
                if (!*slot) continue;
                bool is_cut =
                    program == &pairing->result ? partner_of(pairing, *slot) != NULL : slot_is_shared(pairing, *slot);
                has |= !is_cut && has_target[(*slot)->id];
            }
            EACH(slot, (*step)->writes) has_target[(*slot)->id] = has;
        }
    return has_target;
}

bool run_aimed_checks(Verifier *verifier) {
    const Pairing *pairing = &verifier->pairing;
    Isolation isolation = isolation_new(verifier);
    const bool *in_original = find_targets(verifier, &pairing->original),
               *in_result = find_targets(verifier, &pairing->result);
    EACH(each, pairing->result.slots) {
        Slot *slot = *each;
        const Slot *partner = partner_of(pairing, slot);
        /* A value that never agreed is unchecked already, or else its name has come to mean another. */
        if (!partner || !partner->producer || !slot->producer || !step_is_changed(pairing, slot->producer) ||
            !verifier->agreements[slot->id].trials || verifier_is_done(verifier))
            continue;
        if (in_original[partner->id] || in_result[slot->id] || differs_in_weights(pairing, slot->producer))
            check_cut(&isolation, slot);
    }
    return ok(verifier->cx);
}
