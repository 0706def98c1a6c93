/* Turns a request into a durable job. */
#pragma once

#include "server/jobs/service.h"
#include "server/store/records.h"

typedef struct {
    Job job;    /* with tenant, kind, options, labels and inputs, and perhaps parent and idempotency key */
    bool fresh; /* run it even if an equal job has a result */
} Submission;

/* With RECORDED, `submission->job` is complete. With KEY_IN_USE, `*holder` is the job that has the key, and the
 * request is a repeat if their fingerprints are equal. */
Recording submit_job(Ctx *cx, Service *service, Submission *submission, Job **holder);
