/* Whether a job could be taken now. The stores are asked on threads of their own, so the answer comes in time even if
 * one of them hangs. Requests that come together share one round of asking. */
#pragma once

#include "server/jobs/service.h"
#include "server/store/queue.h"

typedef struct {
    Error database, files; /* the second for the blobs and the scratch folder */
    bool has_depth;
    QueueDepth depth;
} Health;

struct Probes *probes_new(Ctx *cx, Service *service);
/* Takes at most 1.5 s. */
Health health_check(Service *service);
