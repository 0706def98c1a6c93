/* One try at one job. These steps block, so the pool runs them off its loop. */
#pragma once

#include "server/jobs/service.h"
#include "server/store/queue.h"

typedef enum {
    ENDED_EXITED,      /* `status` is the child's wait status */
    ENDED_LATE,        /* killed at the time limit */
    ENDED_WORKER_DIED, /* the long-lived process went with it */
    ENDED_UNPREPARED,  /* `cx.error` says why it could not start */
    ENDED_GIVEN_UP,    /* stopped by this daemon, through no fault of the job */
} Ending;

typedef struct {
    Ctx cx;
    Service *service;
    Claim claim;
    int threads;
    Job *job;           /* NULL if none was waiting */
    const char *folder; /* below the scratch folder, by the lease's name */
    double claimed_at;
    atomic_bool unwanted; /* the job is to be dropped */
    Setback setback;      /* of ENDED_GIVEN_UP */
    double waited;        /* seconds of its time limit that went on waiting for memory */
    Ending ending;
    int status;
    bool store_failed; /* taking another job at once would be futile */
} Attempt;

void attempt_claim(Attempt *attempt);
/* Lays out the job's folder. */
void attempt_prepare(Attempt *attempt);
/* In seconds; 0 for none. */
double attempt_time_limit(const Attempt *attempt);
/* Records whatever came of it, and removes the folder. */
void attempt_conclude(Attempt *attempt);
