/* What the HTTP threads and the pool share. It is set up once, and each part has its own lock. */
#pragma once

#include <stdatomic.h>

#include "server/base/settings.h"
#include "server/jobs/events.h"
#include "server/jobs/metrics.h"
#include "server/store/blobs.h"

#define SCRATCH_FOLDER "graphlathe-scratch"

typedef struct {
    const ServeSettings *settings;
    const char *replica; /* this daemon's name in leases; the same after a restart */
    const char *program; /* the graphlathe that workers run */
    const char *build;   /* its digest, for cache keys */
    const char *data;    /* the data folder, as an absolute path */
    const char *scratch; /* uploads on their way in, and the folders of running jobs */
    int cores;

    Database *database;
    Blobs *blobs;
    S3 *s3; /* NULL unless a setting needs it */
    Events *events;
    Metrics *metrics;
    struct Probes *probes;
    struct Reservations *reservations;
    int64_t stock_cursor; /* upkeep's own */

    char *worker_facts; /* JSON from the first worker that is ready, before any request */
    atomic_int ready_workers, busy_workers, busy_spares, short_of_memory;
    atomic_int_least64_t granted_memory;
    atomic_bool has_several_tenants;
    _Atomic double accepted_at; /* when the latest job was taken; 0 if one has failed to be since */
    atomic_int waiting_submitters;
    atomic_bool draining; /* no new jobs are taken */
    atomic_bool closing;  /* no request waits any longer */
} Service;

/* Locks the data folder, opens the stores, and puts back the jobs that this replica was running when it last ended.
 * Everything closes with the context. */
Service *service_open(Ctx *cx, const ServeSettings *settings, int cores);
/* Makes the scratch folder again if something, such as a cleaner of old files, has removed it. */
void restore_scratch(const Service *service);
