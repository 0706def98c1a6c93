/* Who gets the cores. Nothing in an upload says how long its job will take, so jobs are tried.
 *
 * WORKER  At most --workers jobs, taken in turn, which run to their end.
 * TRIAL   While those are taken, a spare worker gives a waiting job a few seconds. A short job ends within them.
 *         A long one goes back to the queue, and is not tried again.
 * GUEST   Unless its tenant has nothing else running here: then it stays, and shares the cores. One spare takes no
 *         guest, so that trials go on.
 *
 * So a short job never waits for a long one, no tenant keeps another out, and a lone tenant has every core. */
#pragma once

#include "server/jobs/slot.h"

int places_taken(Slots slots, Place place);
/* Fills in what a spare may take. */
void describe_spare(Ctx *cx, Slots slots, const ServeSettings *settings, Claim *claim);
/* Whether every worker has had its job for a while. */
bool workers_are_held(Slots slots, const ServeSettings *settings);
/* Gives vacant workers' places to guests. */
void promote_guests(Slots slots, const ServeSettings *settings);
/* Finds a place for a job whose trial is over, or that is known to be long. False if it must make way. */
bool keeps_a_place(Slots slots, const ServeSettings *settings, Slot *slot);
