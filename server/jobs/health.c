#include "server/jobs/health.h"

#include "server/base/brief.h"
#include "server/base/clock.h"
#include "server/base/digest.h"
#include "server/base/disk.h"
#include "server/base/log.h"
#include "server/store/records.h"

/* In seconds. */
static const double patience = 1.5, lately = 2;

typedef struct {
    struct Probes *all;
    const char *subject;
    bool (*ask)(Ctx *cx, void *probe);
    pthread_t thread;
    bool running, needs_join, failing;
    unsigned rounds;
    Error error;             /* of the latest round */
    QueueDepth depth, found; /* the same, and of the round that is running */
} Probe;

typedef struct Probes {
    Service *service;
    pthread_mutex_t lock;
    pthread_cond_t answered;
    Probe queue, database, files;
} Probes;

/* On a full disk the daemon stays ready, since it must be reached for jobs to be deleted. */
static bool but_for_room(Ctx *cx) {
    if (cx->error.code == E_DISK_FULL) error_clear(&cx->error);
    return ok(cx);
}

/* Apart from the writing, which may have to wait its turn. */
static bool ask_queue(Ctx *cx, void *argument) {
    Probe *probe = argument;
    return queue_depth(cx, probe->all->service->database, NULL, &probe->found);
}

/* A store that is busy taking jobs needs no rehearsal, and might be too slow for it. */
static bool ask_database(Ctx *cx, void *argument) {
    const Service *service = ((Probe *)argument)->all->service;
    if (database_check(cx, service->database) && seconds_now() - service->accepted_at > lately)
        records_rehearse(cx, service->database, random_id(cx));
    return but_for_room(cx);
}

static bool ask_files(Ctx *cx, void *argument) {
    const Service *service = ((Probe *)argument)->all->service;
    restore_scratch(service);
    takes_files(cx, service->scratch);
    if (but_for_room(cx)) service->blobs->is_usable(cx, service->blobs);
    return but_for_room(cx);
}

static void *run_round(void *argument) {
    Probe *probe = argument;
    Error error = {0};
    briefly(&error, probe->ask, probe);
    pthread_mutex_lock(&probe->all->lock);
    probe->error = error;
    probe->depth = probe->found;
    probe->running = false;
    probe->rounds++;
    pthread_cond_broadcast(&probe->all->answered);
    pthread_mutex_unlock(&probe->all->lock);
    return NULL;
}

static void join(void *argument) {
    Probe *probe = argument;
    if (probe->needs_join) pthread_join(probe->thread, NULL);
    probe->needs_join = false;
}

/* These two are called under the lock. The first returns how many rounds have ended. */
static unsigned begin_round(Probe *probe) {
    if (probe->running) return probe->rounds;
    join(probe);
    probe->running = probe->needs_join = pthread_create(&probe->thread, NULL, run_round, probe) == 0;
    return probe->rounds;
}

static Error await_round(Probe *probe, unsigned rounds, struct timespec until) {
    while (probe->running && probe->rounds == rounds &&
           pthread_cond_clockwait(&probe->all->answered, &probe->all->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    Error error = probe->rounds == rounds ? (Error){0} : probe->error;
    if (probe->rounds == rounds) error_set(&error, E_IO, "%s has not answered in %g s", probe->subject, patience);
    if (error.code && !probe->failing) log_failure("not ready", NULL, &error);
    if (!error.code && probe->failing) log_info("store is back", "{s:s}", "store", probe->subject);
    probe->failing = error.code != E_NONE;
    return error;
}

Health health_check(Service *service) {
    Probes *probes = service->probes;
    struct timespec until = moment_in(patience);
    Health health;
    pthread_mutex_lock(&probes->lock);
    unsigned queue_rounds = begin_round(&probes->queue), database_rounds = begin_round(&probes->database);
    unsigned files_rounds = begin_round(&probes->files);
    Error reading = await_round(&probes->queue, queue_rounds, until);
    health.has_depth = !reading.code;
    health.depth = probes->queue.depth;
    health.database = reading.code ? reading : await_round(&probes->database, database_rounds, until);
    health.files = await_round(&probes->files, files_rounds, until);
    pthread_mutex_unlock(&probes->lock);
    return health;
}

Probes *probes_new(Ctx *cx, Service *service) {
    Probes *probes = NEW(cx, Probes, 1);
    *probes = (Probes){service,
                       PTHREAD_MUTEX_INITIALIZER,
                       PTHREAD_COND_INITIALIZER,
                       .queue = {probes, "the queue", ask_queue},
                       .database = {probes, "the job store", ask_database},
                       .files = {probes, "the store of files", ask_files}};
    ctx_defer(cx, join, &probes->queue);
    ctx_defer(cx, join, &probes->database);
    ctx_defer(cx, join, &probes->files);
    return probes;
}
