/* The nodes of the two models that a comparison speaks of, so that a report can point at them. */
#include "core/verify/verifier.h"

typedef struct {
    const Pairing *pairing;
    const bool *is_claimed;
} Claims;

static bool ends_region(const void *context, const Slot *slot) {
    const Claims *claims = context;
    return partner_of(claims->pairing, slot) || claims->is_claimed[slot->producer->id];
}

Nodes claim_region(Verifier *verifier, Slot *cut, bool is_claimed[]) {
    Claims claims = {&verifier->pairing, is_claimed};
    Region region = region_behind(verifier->cx, &verifier->result_marks, (Slots){&cut, 1}, ends_region, &claims);
    Nodes nodes = {0};
    EACH(step, region.steps) {
        is_claimed[(*step)->id] = true;
        Node *n = (Node *)(*step)->owner;
        if (!nodes.count || nodes.at[nodes.count - 1] != n) PUSH(verifier->cx, nodes, n);
    }
    return nodes;
}

/* A graph's output, and a branch's, is a copy of the value that a node gave. */
const Node *node_behind(const Slot *slot) {
    const Step *step = slot ? slot->producer : NULL;
    if (!step) return NULL;
    return step->kind == STEP_COPY && !step->owner->function ? node_behind(step->reads.at[0]) : step->owner;
}
