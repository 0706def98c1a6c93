#include "server/jobs/places.h"

/* In seconds. A job is not tried while the workers would soon get to it. */
static const double trial_length = 4, short_wait = 1;

static bool has_place(const Slot *slot, Place place) { return slot->phase != IDLE && slot->place == place; }

int places_taken(Slots slots, Place place) {
    int count = 0;
    EACH(slot, slots) count += has_place(slot, place);
    return count;
}

static bool has_vacancy(Slots slots, const ServeSettings *settings) {
    return places_taken(slots, WORKER) < settings->workers;
}

static bool has_room_for_guest(Slots slots, const ServeSettings *settings) {
    return places_taken(slots, GUEST) < settings->spare_workers - 1;
}

bool workers_are_held(Slots slots, const ServeSettings *settings) {
    EACH(slot, slots)
        if (has_place(slot, WORKER) && (!holds_job(slot) || seconds_now() - slot->attempt.claimed_at < short_wait))
            return false;
    return !has_vacancy(slots, settings);
}

static bool is_at_work(const Slot *slot) {
    return holds_job(slot) && slot->phase != CONCLUDING && !slot->attempt.unwanted;
}

static bool is_on_trial(const Slot *slot) { return has_place(slot, TRIAL) && holds_job(slot); }

static int trials_of(Slots slots, const char *tenant) {
    int count = 0;
    EACH(slot, slots) count += is_on_trial(slot) && same(slot->attempt.job->tenant, tenant);
    return count;
}

/* Beside a tenant's trial there may be one more, for a newer job, if a spare is left for the others. */
void describe_spare(Ctx *cx, Slots slots, const ServeSettings *settings, Claim *claim) {
    claim->is_spare = true;
    claim->takes_long = has_room_for_guest(slots, settings);
    claim->least_wait = workers_are_held(slots, settings) ? 0 : short_wait;
    bool is_last = places_taken(slots, TRIAL) + places_taken(slots, GUEST) + 1 >= settings->spare_workers;
    EACH(slot, slots) {
        const Job *job = holds_job(slot) ? slot->attempt.job : NULL;
        if (is_at_work(slot) && slot->place != SIDE) PUSH(cx, claim->at_work, str_copy(cx, str_of(job->tenant)));
        if (!is_on_trial(slot)) continue;
        int64_t after = is_last || trials_of(slots, job->tenant) > 1 ? INT64_MAX : job->created_at;
        PUSH(cx, claim->restrictions, (Restriction){str_copy(cx, str_of(job->tenant)), after});
    }
}

/* A trial is not promoted: it took the newest job, and would keep the oldest waiting. */
void promote_guests(Slots slots, const ServeSettings *settings) {
    EACH(slot, slots)
        if (has_place(slot, GUEST) && has_vacancy(slots, settings)) slot->place = WORKER;
}

static bool is_alone(Slots slots, const Slot *slot) {
    EACH(other, slots)
        if (other != slot && is_at_work(other) && other->place != SIDE &&
            same(other->attempt.job->tenant, slot->attempt.job->tenant))
            return false;
    return true;
}

bool keeps_a_place(Slots slots, const ServeSettings *settings, Slot *slot) {
    if (slot->place != TRIAL || !is_at_work(slot)) return true;
    if (!slot->attempt.job->is_long && seconds_now() - slot->attempt.claimed_at < trial_length) return true;
    if (has_vacancy(slots, settings))
        slot->place = WORKER;
    else if (is_alone(slots, slot) && has_room_for_guest(slots, settings))
        slot->place = GUEST;
    return slot->place != TRIAL;
}
