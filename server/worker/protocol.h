/* What the daemon and its workers say to one another.
 *
 * The daemon lays a job out in a folder below the worker's working directory, and they exchange lines:
 *
 *     worker   ready JSON                        the passes, and the confinement that this kernel allows
 *     daemon   run SECONDS BYTES GRANTED FOLDER  the limits on time and memory (0 for none), and its share of the
 * budget worker   stage PERMILLE NAME               any number of times worker   need BYTES                        a
 * new share, larger or smaller; the job waits for the answer daemon   go                                the answer
 *     daemon   stop                              like "go", ignored if the job has ended
 *     worker   ended STATUS                      the child's wait status, or "late" if it was killed for its time
 *
 * The long-lived process sees only these lines, so a child inherits nothing of an earlier tenant's job. */
#pragma once

#include <string.h>

#include "api/job/job.h"

/* {"kind", "model", "other", "model_sha256", "samples", "weights", "options", "data_name", "threads"}, as in
 * JobRequest, and "shares_disk". */
#define TASK_FILE "task.json"
/* The only folder that the child can write in. */
#define OUTPUT_FOLDER "output"
/* {"code", "message", "report"}, written last. */
#define OUTCOME_FILE OUTPUT_FOLDER "/outcome.json"

enum {
    STAGE_SIZE = 48,
    EXIT_DISK_FULL = 28, /* there was no room for the outcome */
};

static inline const char *job_kind_name(JobKind kind) {
    static const char *const names[] = {
        [JOB_OPTIMIZE] = "optimize", [JOB_VERIFY] = "verify", [JOB_GRAPH] = "graph", [JOB_CHECK_RULES] = "check-rules"};
    return names[kind];
}

static inline JobKind job_kind_named(const char *name) {
    JobKind kind = JOB_CHECK_RULES;
    while (kind != JOB_OPTIMIZE && strcmp(job_kind_name(kind), name) != 0) kind--;
    return kind;
}
