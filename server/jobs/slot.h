/* The pool's slots, as the pool and its two policies see them: places.c for the cores, and budget.c for the memory.
 * Each slot has one worker process, and takes one job at a time through these phases:
 *
 *     IDLE -> CLAIMING -> PREPARING -> READY -> RUNNING -> CONCLUDING -> IDLE
 *
 * RUNNING happens in the process, and the others that block on libuv's threads. A job stays READY until it has the
 * memory that it is known to need. A slot outlives its process. */
#pragma once

#include "server/jobs/attempt.h"
#include "server/jobs/process.h"
#include "server/worker/protocol.h"

typedef enum { IDLE, CLAIMING, PREPARING, READY, RUNNING_JOB, CONCLUDING } Phase;

/* By what right a slot runs its job. places.h explains them. */
typedef enum { WORKER, TRIAL, GUEST, SIDE } Place;

typedef struct {
    struct Pool *pool;
    Lane lane;
    WorkerProcess *process;
    bool ready;

    Phase phase;
    Place place;
    Attempt attempt;
    uv_work_t work;
    char stage[STAGE_SIZE];
    double fraction, stage_began;
    bool moved;

    int64_t granted, wanted; /* bytes of the budget; the job waits while it wants more than it has */
    double wanted_since;
} Slot;

typedef VEC(Slot) Slots;

static inline bool holds_job(const Slot *slot) { return slot->phase > CLAIMING; }
static inline bool is_short_of_memory(const Slot *slot) { return slot->wanted > slot->granted; }
