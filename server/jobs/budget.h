/* Who gets the memory. A job asks before its heap grows, and waits until there is room in --memory.
 *
 * The oldest job goes first. Small ones pass it within a part that is kept for them. A job that is alone gets whatever
 * it asks for, up to its own limit. Where jobs wait for one another's memory, the youngest gives way. */
#pragma once

#include "server/jobs/slot.h"

/* A waiting job whose wish can be met now, or NULL. */
Slot *budget_next_to_grant(Slots slots, int64_t budget);
/* A job that must give up its memory for an older one ever to go on, or NULL. */
Slot *budget_next_to_give_way(Slots slots, int64_t budget);
