/* Job records, as clients make, read and remove them. queue.h is the workers' side.
 * Each change announces the job's id, or NEWS_OF_WORK. A NULL with no error means that there is no such job. */
#pragma once

#include "server/store/job.h"

#define NEWS_OF_WORK "work"

typedef enum {
    NOT_RECORDED, /* the context says why */
    RECORDED,
    KEY_IN_USE,  /* the tenant has a job with this idempotency key */
    QUEUE_FULL,  /* the tenant has `queue_limit` jobs waiting */
    SOURCE_GONE, /* a file was borrowed from a job that has since been removed */
} Recording;

/* The job is QUEUED, or SUCCEEDED with an outcome that it reuses. Sets its times. */
Recording records_add(Ctx *cx, Database *database, Job *job, int64_t queue_limit);
/* Does what recording a job does, with this unused id, and undoes it. */
bool records_rehearse(Ctx *cx, Database *database, const char *id);

Job *records_find(Ctx *cx, Database *database, const char *tenant, const char *id);
Job *records_find_by_key(Ctx *cx, Database *database, const char *tenant, const char *idempotency_key);
/* A job with this cache key that has succeeded, or else one that still may. */
Job *records_find_equal(Ctx *cx, Database *database, const char *cache_key);

typedef struct {
    bool exists;
    JobState state;
    char stage[64];
    double fraction;
} JobProgress;

bool records_progress(Ctx *cx, Database *database, const char *id, JobProgress *progress);

typedef struct {
    const char *tenant;
    const char *state, *kind, *words; /* NULL for any */
    Names labels;                     /* NAME=VALUE, all of which must hold */
    int64_t before;                   /* a job's `seq`; 0 for the newest */
    int limit;
} JobFilter;

typedef VEC(Job *) Jobs;

/* Newest first, in the brief form. */
Jobs records_list(Ctx *cx, Database *database, const JobFilter *filter);

/* False with no error if the job had already ended. */
bool records_cancel(Ctx *cx, Database *database, const char *id);
bool records_remove(Ctx *cx, Database *database, const char *id);
/* Inside the transaction that ends `repair`. Each job that holds the lost outputs, and ended as the repair has, gets
 * the new ones and the report on them. */
void records_replace_outputs(Ctx *cx, Database *database, Session *session, const Job *repair, const Outcome *outcome);
/* The ids of some jobs that ended more than `seconds` ago. Graphs are not among them: they go with their parent. */
Names records_older_than(Ctx *cx, Database *database, Lane lane, double seconds);
