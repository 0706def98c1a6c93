/* In another optimiser's result, a name may have come to mean another value. With a scale moved across a Relu,
 *
 *     original:  a = Conv(x, w)       b = Relu(a)    y = Mul(b, 2)
 *     result:    a = Conv(x, 2 * w)   y = Relu(a)
 *
 * `a` differs, and yet nothing is wrong. So a value that differs is not replaced by the original's, but goes on as it
 * is, and marks all that is computed from it as divergent. A changed step may cancel the divergence, as `y` does. One
 * that nothing cancels is reported. */
#pragma once

#include "core/verify/verifier.h"

typedef struct {
    const Difference *origin; /* NULL if the value has not diverged */
    double excess;            /* by how many times its tolerance the last cut was off */
    bool is_quantised;        /* the value is the origin's, which the result has put through a pair of quantisers */
} Divergence;

typedef struct {
    Verifier *verifier;
    Divergence *of_slots;          /* by the result's Slot.id */
    const Difference *uncancelled; /* the first */
} Divergences;

/* In TEMP memory. */
Divergences *divergences_new(Verifier *verifier);
/* The step's results inherit the largest divergence of its inputs. */
void divergence_pass_on(Divergences *all, const Step *step);
static inline bool has_diverged(const Divergences *all, const Slot *slot) {
    return all && all->of_slots[slot->id].origin;
}
/* Takes in a comparison at a cut. Returns whether the result is to go on with the original's value. */
bool divergence_at_cut(Divergences *all, const Trial *trial, Slot *slot, const Comparison *comparison);
/* Nothing can cancel it any more, as at an output. */
void divergence_stands(Divergences *all, const Slot *slot);
