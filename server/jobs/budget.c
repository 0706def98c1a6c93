#include "server/jobs/budget.h"

static bool waits(const Slot *slot) { return is_short_of_memory(slot) && !slot->attempt.unwanted; }

static bool is_older(const Slot *slot, const Slot *than) {
    return !than || slot->attempt.claimed_at < than->attempt.claimed_at;
}

static Slot *oldest_waiting(Slots slots) {
    Slot *oldest = NULL;
    EACH(slot, slots)
        if (waits(slot) && is_older(slot, oldest)) oldest = slot;
    return oldest;
}

/* Of the jobs that hold memory, those count that `counts` picks. */
static bool fits(Slots slots, int64_t budget, const Slot *asker, bool is_first, bool (*counts)(const Slot *)) {
    int64_t kept = budget / MEMORY_PARTS, small = 0, large = 0;
    EACH(slot, slots)
        if (slot != asker && counts(slot)) *(slot->granted <= kept ? &small : &large) += slot->granted;
    bool has_room = small + large + asker->wanted <= budget;
    if (!budget || (is_first && !small && !large)) return true;
    if (asker->wanted <= kept) return has_room && (is_first || small + asker->wanted <= kept);
    return has_room && is_first && large + asker->wanted <= budget - kept;
}

static bool any(const Slot *slot) { return true; }

Slot *budget_next_to_grant(Slots slots, int64_t budget) {
    const Slot *first = oldest_waiting(slots);
    EACH(slot, slots)
        if (waits(slot) && fits(slots, budget, slot, slot == first, any)) return slot;
    return NULL;
}

/* Jobs that are not waiting will end, or come to wait. So it is a deadlock if the waiting ones hold too much. */
Slot *budget_next_to_give_way(Slots slots, int64_t budget) {
    Slot *first = oldest_waiting(slots), *youngest = NULL;
    if (!first || fits(slots, budget, first, true, waits)) return NULL;
    EACH(slot, slots)
        if (slot != first && waits(slot) && slot->granted && (!youngest || is_older(youngest, slot))) youngest = slot;
    return youngest;
}
