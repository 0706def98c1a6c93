/* Which steps and values of the result stand for which of the original.
 *
 * A step is *unchanged* if the original has one with the same operator on the partners of its inputs; their results
 * are partners then, whatever they are called. Constants are partners if their contents are equal. Any other value is
 * paired by name, and is a *cut*: a place where the two models are compared. */
#pragma once

#include "core/interp/session.h"

/* For a step of the result. */
typedef struct {
    Step *twin; /* the original's step whose results it can take, if their inputs turn out to be equal */
    bool unchanged;
    int needs;   /* how many steps of the original's block must run before it */
    Slots holds; /* slots of the original that keep their tensors until it has run */
} StepPair;

typedef struct {
    Program original, result;
    Session *of_original, *of_result; /* once the pairing is finished */
    Slot **partners;                  /* by the result's Slot.id, or NULL */
    StepPair *steps;                  /* by the result's Step.id */
    Slot **alike;      /* by the original's Slot.id: the first constant with the same contents, or else itself */
    bool *shared;      /* by the original's Slot.id: it is a partner */
    bool across_casts; /* the precision has changed, so a Cast between floats keeps the numbers */
} Pairing;

/* Lowers both main graphs. */
bool pairing_begin(Ctx *cx, const Model *original, const Model *result, Pairing *pairing);
void pair_slots(Pairing *pairing, const Slot *of_result, Slot *of_original);
/* Pairs all else, once the inputs and outputs are paired, and opens the sessions. */
bool pairing_finish(Ctx *cx, Pairing *pairing);

static inline Slot *partner_of(const Pairing *pairing, const Slot *slot) { return pairing->partners[slot->id]; }
/* As a SlotTest (region.h). */
static inline bool slot_has_partner(const void *pairing, const Slot *slot) { return partner_of(pairing, slot); }
static inline Cell *original_cell(const Pairing *pairing, const Slot *slot) {
    return cell_of(pairing->of_original, slot);
}
static inline Cell *result_cell(const Pairing *pairing, const Slot *slot) { return cell_of(pairing->of_result, slot); }
static inline StepPair *pair_of(const Pairing *pairing, const Step *step) { return &pairing->steps[step->id]; }
static inline bool slot_is_shared(const Pairing *pairing, const Slot *slot) {
    return pairing->shared[pairing->alike[slot->id]->id];
}
static inline bool step_is_changed(const Pairing *pairing, const Step *step) {
    return !step->folded && !pair_of(pairing, step)->unchanged;
}

/* constants.c: computes, once for all trials, what depends on constants alone, and pairs constants by contents. */
bool pair_constants(Ctx *cx, Pairing *pairing);

/* twins.c */

/* Whether two steps, one of each model, do the same to their inputs. The bodies of loops are left aside. */
bool steps_alike(const Step *a, const Step *b);
uint64_t step_operator_hash(const Step *step);
/* Random and unknown operators, of which two that look alike may still give different results. */
bool step_is_unique(const Step *step);
