#include "core/verify/divergence.h"

#include "core/ops/op.h"

/* A fault may sink under the tolerance too, but bit by bit: from 3 times the tolerance at one cut to 0.9 at the next.
 * Only a fall by this factor in one step counts as cancelling. */
enum { LEAST_FALL = 1000 };

Divergences *divergences_new(Verifier *verifier) {
    Divergences *all = TEMP(verifier->cx, Divergences, 1);
    *all = (Divergences){verifier, TEMP(verifier->cx, Divergence, verifier->pairing.result.slots.count)};
    return all;
}

static bool quantises(const Node *n) { return NODE_IS_ANY(n, ONNX_QuantizeLinear, MS_QuantizeLinear); }
static bool dequantises(const Node *n) { return NODE_IS_ANY(n, ONNX_DequantizeLinear, MS_DequantizeLinear); }

void divergence_pass_on(Divergences *all, const Step *step) {
    const Node *n = step->node;
    bool reads_shape = node_has_trait(n, TRAIT_READS_SHAPE);
    bool was_stepped = step->body && !all->verifier->coverage[step->id].ran_alone;
    Divergence most = {0};
    EACH(slot, step->reads)
        if (*slot && !reads_shape && !was_stepped && result_cell(&all->verifier->pairing, *slot)->ready &&
            all->of_slots[(*slot)->id].excess > most.excess)
            most = all->of_slots[(*slot)->id];
    most.is_quantised &= node_has_flag(n, OP_EXACT | OP_VIEW) || quantises(n) || dequantises(n);
    EACH(slot, step->writes) all->of_slots[(*slot)->id] = most;
}

void divergence_stands(Divergences *all, const Slot *slot) {
    if (!all->uncancelled) all->uncancelled = all->of_slots[slot->id].origin;
}

static bool was_dequantised(const Value *v) {
    while (v && v->producer && node_has_flag(v->producer, OP_EXACT | OP_VIEW)) v = node_input(v->producer, 0);
    return v && dequantises(v->producer);
}

static void diverge(Divergences *all, const Trial *trial, Slot *slot, const Comparison *comparison) {
    Verifier *verifier = all->verifier;
    Divergence *own = &all->of_slots[slot->id];
    if (!own->origin) {
        own->origin = difference_at(verifier, trial, slot, comparison_text(verifier->cx, comparison));
        const Slot *partner = partner_of(&verifier->pairing, slot);
        own->is_quantised = was_dequantised(slot->value) && !was_dequantised(partner->value);
    }
    bool is_gross = !gap_is_finite(&comparison->gap) || comparison_share(comparison) > 0.25;
    own->excess = is_gross ? INFINITY : comparison->gap.worst / comparison->allowed;
}

/* A value that was quantised ahead of time gives the same steps when it is quantised again. */
static bool cancels(const Pairing *pairing, const Step *step, const Comparison *comparison, Divergence divergence) {
    if (comparison->agrees != YES) return false;
    if (divergence.is_quantised && quantises(step->node) && comparison->is_close) return true;
    double excess = comparison->gap.worst > 0 ? fmin(1, comparison->gap.worst / comparison->allowed) : 0;
    return step_is_changed(pairing, step) && divergence.excess > LEAST_FALL * excess;
}

bool divergence_at_cut(Divergences *all, const Trial *trial, Slot *slot, const Comparison *comparison) {
    if (comparison->agrees == NO) {
        diverge(all, trial, slot, comparison);
        return false;
    }
    if (has_diverged(all, slot) &&
        !cancels(&all->verifier->pairing, slot->producer, comparison, all->of_slots[slot->id])) {
        if (comparison_is_all_noise(comparison)) return false;
        divergence_stands(all, slot);
    }
    all->of_slots[slot->id] = (Divergence){0};
    return true;
}
