/* Requests that hold their connection until a job ends. */
#pragma once

#include "server/http/request.h"
#include "server/store/records.h"

/* From the Prefer header (RFC 7240): 0 for respond-async alone, N for wait=N, and otherwise `unstated`. */
double preferred_wait(const Request *request, double unstated);

/* Waiting requests may have only so many of the connections. The seat is kept until the request ends. */
bool take_seat(Request *request);
/* The same, but refuses the request with 429 if there is none. */
bool require_seat(Request *request);
bool refuse_as_crowded(Request *request);

/* Waits up to `seconds` for `request->job` to end, and reads it again. A client that leaves cancels nothing.
 * The daemon's drain waits for a `submitter`, and ends any other wait. */
bool await_job(Request *request, double seconds, bool submitter);
/* The waiting alone, for any job. */
bool wait_for_end(Request *request, const char *id, double seconds, bool submitter);

/* Reads how a job is doing, with no memory left behind. */
bool peek_at_job(Service *service, const char *id, JobProgress *progress, Error *error);
