/* A job's share of the daemon's memory (server/jobs/budget.h), from the job's side. */
#pragma once

#include "server/worker/child.h"

/* From now on the process asks before its heap outgrows its share, and gives back what it no longer uses. Call it
 * before the process is confined. */
void share_follow_heap(const Order *order, Pipes pipes);
