/* Requests for a job's outputs, when one of those has been lost. */
#pragma once

#include "server/http/request.h"

/* Calls `reply`. If that finds an output of `request->job` missing or damaged, waits for the job to be run again, for
 * `seconds` or what the request prefers, and calls it once more. */
bool reply_or_repair(Request *request, bool (*reply)(Request *), double seconds);

/* For a request that has not said how long it will wait. Proxies allow this long. */
enum { USUAL_REPAIR_SECONDS = 20 };
