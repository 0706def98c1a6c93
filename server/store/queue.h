/* The queue, as the workers' side sees it. A claim gives a lease, which its replica renews while it lives. Every later
 * step names the lease and does nothing without it, so a job may be tried twice but ends only once. */
#pragma once

#include "core/base/text.h"
#include "server/store/job.h"

/* Of this tenant's jobs, only those that were made after a moment. */
typedef struct {
    const char *tenant;
    int64_t after;
} Restriction;

typedef struct {
    Lane lane;
    const char *replica;
    double lease_seconds;

    /* A spare worker looks for a job that may be short: not `is_long`, with a small upload, and new. */
    bool is_spare;
    bool takes_long;   /* failing that, for a long one of a tenant that has none running */
    Names at_work;     /* tenants with a job on this replica, which may not have heard yet that it was cancelled */
    double least_wait; /* seconds */
    VEC(Restriction) restrictions;
} Claim;

/* Takes a job of the tenant with the fewest running, and among those the one served longest ago: its oldest, unless the
 * worker is a spare. NULL with no error if none is waiting. */
Job *queue_claim(Ctx *cx, Database *database, const Claim *claim);

typedef struct {
    const char *job, *lease, *stage;
    double fraction;
    bool moved; /* the stage or the fraction is news */
    bool lost;  /* set if the job was cancelled, removed or given to another */
} Renewal;

bool queue_renew(Ctx *cx, Database *database, Renewal *renewals, int count, double lease_seconds);

/* Ends the job. If it succeeded, equal jobs that were waiting end with it, and `followers` names them.
 * False with no error if the lease was lost. */
bool queue_finish(Ctx *cx, Database *database, const Job *job, const Outcome *outcome, Names *followers);

typedef enum {
    TRY_VOID,     /* not the job's fault, and not counted */
    TRY_TOO_LONG, /* the same; it and its likes get no further trial on a spare worker */
    TRY_FAILED,   /* counts among its attempts */
    TRY_CRASHED,  /* and among its crashes */
} Setback;

/* Puts the job back, with its `memory`. */
bool queue_release(Ctx *cx, Database *database, const Job *job, Setback setback);
/* Puts back the jobs whose leases ran out, and all those of `dead_replica` if it is given. Returns their ids. */
Names queue_recover(Ctx *cx, Database *database, const char *dead_replica);

typedef struct {
    int64_t queued, running;
    int64_t tenant_queued, tenant_running;
    double longest_wait, tenant_longest_wait; /* seconds */
} QueueDepth;

bool queue_depth(Ctx *cx, Database *database, const char *tenant, QueueDepth *depth);

enum { THROUGHPUT_MINUTES = 15 };

/* How many jobs ended in each of the last minutes, the oldest first. */
typedef struct {
    int64_t of_all[THROUGHPUT_MINUTES], of_tenant[THROUGHPUT_MINUTES];
} Throughput;

bool queue_throughput(Ctx *cx, Database *database, const char *tenant, Throughput *throughput);
