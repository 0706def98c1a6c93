/* Each slot has one worker process, and takes one job at a time through these phases:
 *
 *     IDLE -> CLAIMING -> PREPARING -> RUNNING -> CONCLUDING -> IDLE
 *
 * RUNNING happens in the process, and the others that block on libuv's threads. A slot outlives its process. */
#include "server/jobs/pool.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/base/log.h"
#include "server/jobs/attempt.h"
#include "server/jobs/process.h"
#include "server/jobs/upkeep.h"
#include "server/store/queue.h"
#include "server/worker/protocol.h"

enum { TICK_MILLISECONDS = 500, TICKS_BETWEEN_UPKEEP = 4 };

typedef enum { IDLE, CLAIMING, PREPARING, RUNNING_JOB, CONCLUDING } Phase;

typedef struct {
    Pool *pool;
    Lane lane;
    WorkerProcess *process;
    bool ready;

    Phase phase;
    Attempt attempt;
    uv_work_t work;
    bool stopping; /* the job is to be dropped */
    char stage[STAGE_SIZE];
    double fraction, stage_began;
    bool moved;
} Slot;

/* Work for a libuv thread that recurs, but never overlaps itself. */
typedef struct {
    uv_work_t work;
    Ctx cx;
    bool busy, failing;
} Chore;

struct Pool {
    uv_loop_t *loop;
    Service *service;
    void (*started)(void *owner, const Error *error);
    void *owner;
    VEC(Slot) slots;
    struct {
        bool may_have_work, claiming;
        bool resting; /* until the next tick, as the store has just failed */
    } lanes[LANE_COUNT];
    uv_async_t news;
    uv_timer_t timer;
    unsigned ticks;
    Chore heartbeat, upkeep;
    VEC(Renewal) renewals;
    bool closing;
};

static void dispatch(Pool *pool);

static bool holds_job(const Slot *slot) { return slot->phase > CLAIMING; }

static void count_workers(Pool *pool) {
    int ready = 0, busy = 0;
    EACH(slot, pool->slots) {
        ready += slot->lane == MAIN_LANE && slot->ready;
        busy += slot->lane == MAIN_LANE && holds_job(slot);
    }
    pool->service->ready_workers = ready;
    pool->service->busy_workers = busy;
}

static void enter(Slot *slot, Phase phase, uv_work_cb work, uv_after_work_cb after) {
    slot->phase = phase;
    slot->work.data = slot;
    if (work) uv_queue_work(slot->pool->loop, &slot->work, work, after);
    count_workers(slot->pool);
}

/* "" ends the last stage. */
static void enter_stage(Slot *slot, const char *stage, double fraction) {
    if (!same(stage, slot->stage)) {
        double now = seconds_now();
        if (*slot->stage && slot->lane == MAIN_LANE)
            metrics_record(slot->pool->service->metrics, METRIC_STAGE, slot->stage, now - slot->stage_began);
        snprintf(slot->stage, sizeof slot->stage, "%s", stage);
        slot->stage_began = now;
    }
    slot->fraction = fraction;
    slot->moved = true;
}

static void become_idle(Slot *slot) {
    if (slot->attempt.store_failed) slot->pool->lanes[slot->lane].resting = true;
    ctx_close(&slot->attempt.cx);
    enter_stage(slot, "", 0);
    enter(slot, IDLE, NULL, NULL);
    dispatch(slot->pool);
}

static void conclude_work(uv_work_t *work) { attempt_conclude(&((Slot *)work->data)->attempt); }

static void after_conclude(uv_work_t *work, int status) {
    Slot *slot = work->data;
    slot->pool->lanes[slot->lane].may_have_work = true; /* an equal job may have been waiting for this one */
    become_idle(slot);
}

static void conclude(Slot *slot, Ending ending, int status) {
    bool has_result = ending == ENDED_EXITED && status == 0;
    slot->attempt.ending = slot->stopping && !has_result ? ENDED_GIVEN_UP : ending;
    slot->attempt.status = status;
    enter_stage(slot, "storing", 0);
    enter(slot, CONCLUDING, conclude_work, after_conclude);
}

static void prepare_work(uv_work_t *work) { attempt_prepare(&((Slot *)work->data)->attempt); }

static void after_prepare(uv_work_t *work, int status) {
    Slot *slot = work->data;
    const ServeSettings *settings = slot->pool->service->settings;
    if (!ok(&slot->attempt.cx)) {
        conclude(slot, ENDED_UNPREPARED, 0);
    } else if (slot->stopping || !slot->ready) {
        conclude(slot, ENDED_GIVEN_UP, 0);
    } else {
        enter(slot, RUNNING_JOB, NULL, NULL);
        process_tell(slot->process, "run %g %" PRId64 " %s\n", attempt_time_limit(&slot->attempt), settings->job_memory,
                     slot->attempt.job->lease);
    }
}

/* A job that starts alone gets every core, and one that has company a share. */
static int threads_for_next_job(const Service *service) {
    if (service->settings->job_threads) return (int)service->settings->job_threads;
    int share = service->cores / (service->busy_workers + 1);
    return share > 1 ? share : 1;
}

static void claim_work(uv_work_t *work) { attempt_claim(&((Slot *)work->data)->attempt); }

static void after_claim(uv_work_t *work, int status) {
    Slot *slot = work->data;
    Pool *pool = slot->pool;
    pool->lanes[slot->lane].claiming = false;
    if (!slot->attempt.job) {
        become_idle(slot);
        return;
    }
    pool->lanes[slot->lane].may_have_work = true;
    slot->stopping = pool->closing;
    slot->attempt.threads = threads_for_next_job(pool->service);
    enter_stage(slot, "fetching", 0);
    enter(slot, PREPARING, prepare_work, after_prepare);
    dispatch(pool);
}

/* While it drains, the daemon goes on for as long as someone is waiting on it for a result. */
static bool takes_work(const Pool *pool) {
    return !pool->closing && (!pool->service->draining || pool->service->waiting_submitters > 0);
}

/* One claim at a time for each lane, so that news of one job does not send every idle slot to the database. */
static void dispatch(Pool *pool) {
    EACH(slot, pool->slots) {
        __auto_type lane = &pool->lanes[slot->lane];
        if (slot->phase != IDLE || !slot->ready || !takes_work(pool)) continue;
        if (!lane->may_have_work || lane->claiming || lane->resting) continue;
        lane->may_have_work = false;
        lane->claiming = true;
        slot->attempt = (Attempt){.service = pool->service, .lane = slot->lane};
        enter(slot, CLAIMING, claim_work, after_claim);
    }
}

static void look_for_work(Pool *pool) {
    for (Lane lane = 0; lane < LANE_COUNT; lane++) pool->lanes[lane].may_have_work = true;
    dispatch(pool);
}

static void report_start(Pool *pool, const Error *error) {
    __auto_type started = pool->started;
    pool->started = NULL;
    if (started && !pool->closing) started(pool->owner, error);
}

static void on_line(void *owner, char *line) {
    Slot *slot = owner;
    Pool *pool = slot->pool;
    if (starts_with(line, "ready ")) {
        if (!pool->service->worker_facts) pool->service->worker_facts = strdup(line + strlen("ready "));
        slot->ready = true;
        count_workers(pool);
        report_start(pool, NULL);
        look_for_work(pool);
    } else if (slot->phase == RUNNING_JOB && starts_with(line, "stage ")) {
        long permille = strtol(line + strlen("stage "), &line, 10);
        enter_stage(slot, line + strspn(line, " "), permille >= 0 && permille <= 1000 ? (double)permille / 1000 : 0);
    } else if (slot->phase == RUNNING_JOB && starts_with(line, "ended ")) {
        conclude(slot, same(line, "ended late") ? ENDED_LATE : ENDED_EXITED,
                 (int)strtol(line + strlen("ended "), NULL, 10));
    }
}

static void on_worker_exit(void *owner, int64_t exit_code, int signal) {
    Slot *slot = owner;
    slot->process = NULL;
    slot->ready = false;
    count_workers(slot->pool);
    if (slot->phase == RUNNING_JOB) conclude(slot, ENDED_WORKER_DIED, 0);
    if (slot->pool->closing) return;
    log_warning("worker exited", "{s:I, s:i}", "code", (json_int_t)exit_code, "signal", signal);
    report_start(slot->pool, &(Error){E_INTERNAL, "a worker process ended as it started; the lines above may say why"});
}

static void start_missing_workers(Pool *pool) {
    EACH(slot, pool->slots) {
        if (slot->process || pool->closing) continue;
        Error error = {0};
        slot->process = process_start(pool->loop, pool->service, (WorkerEvents){on_line, on_worker_exit, slot}, &error);
        if (slot->process) continue;
        log_failure("worker could not start", NULL, &error);
        report_start(pool, &error);
    }
}

static void stop_job(Slot *slot) {
    if (slot->phase == RUNNING_JOB && !slot->stopping) process_tell(slot->process, "stop\n");
    slot->stopping = true;
}

static void begin_chore(Pool *pool, Chore *chore, uv_work_cb work, uv_after_work_cb after) {
    chore->busy = true;
    chore->work.data = pool;
    uv_queue_work(pool->loop, &chore->work, work, after);
}

/* An outage is logged when it begins, and not at every tick. */
static void end_chore(Chore *chore, const char *event) {
    if (!ok(&chore->cx) && !chore->failing) log_failure(event, NULL, &chore->cx.error);
    chore->failing = !ok(&chore->cx);
    ctx_close(&chore->cx);
    chore->cx = (Ctx){0};
    chore->busy = false;
}

static bool note_leases(Ctx *cx, void *argument) {
    Pool *pool = argument;
    pool->renewals.at = NEW(cx, Renewal, pool->slots.count);
    pool->renewals.count = 0;
    EACH(slot, pool->slots) {
        if (!holds_job(slot)) continue;
        pool->renewals.at[pool->renewals.count++] = (Renewal){.job = str_copy(cx, str_of(slot->attempt.job->id)),
                                                              .lease = str_copy(cx, str_of(slot->attempt.job->lease)),
                                                              .stage = str_copy(cx, str_of(slot->stage)),
                                                              .fraction = slot->fraction,
                                                              .moved = slot->moved};
        slot->moved = false;
    }
    return pool->renewals.count > 0;
}

static bool renew_leases(Ctx *cx, void *argument) {
    Pool *pool = argument;
    return queue_renew(cx, pool->service->database, pool->renewals.at, pool->renewals.count,
                       pool->service->settings->lease);
}

static void heartbeat_work(uv_work_t *work) {
    ctx_guard(&((Pool *)work->data)->heartbeat.cx, renew_leases, work->data);
}

/* This is also how a cancellation reaches the job, whichever replica was asked for it. */
static void after_heartbeat(uv_work_t *work, int status) {
    Pool *pool = work->data;
    EACH(renewal, pool->renewals)
        EACH(slot, pool->slots)
            if (renewal->lost && holds_job(slot) && same(slot->attempt.job->lease, renewal->lease)) stop_job(slot);
    end_chore(&pool->heartbeat, "leases could not be renewed");
}

static bool do_upkeep(Ctx *cx, void *pool) { return upkeep(cx, ((Pool *)pool)->service); }

static void upkeep_work(uv_work_t *work) { ctx_guard(&((Pool *)work->data)->upkeep.cx, do_upkeep, work->data); }

static void after_upkeep(uv_work_t *work, int status) { end_chore(&((Pool *)work->data)->upkeep, "store unreachable"); }

static void on_tick(uv_timer_t *timer) {
    Pool *pool = timer->data;
    start_missing_workers(pool);
    if (pool->closing) return;
    if (!pool->heartbeat.busy) {
        if (ctx_guard(&pool->heartbeat.cx, note_leases, pool))
            begin_chore(pool, &pool->heartbeat, heartbeat_work, after_heartbeat);
        else
            end_chore(&pool->heartbeat, "leases could not be listed");
    }
    if (pool->ticks++ % TICKS_BETWEEN_UPKEEP == 0 && !pool->upkeep.busy)
        begin_chore(pool, &pool->upkeep, upkeep_work, after_upkeep);
    for (Lane lane = 0; lane < LANE_COUNT; lane++) pool->lanes[lane].resting = false;
    look_for_work(pool);
}

static void on_news(uv_async_t *news) { look_for_work(news->data); }

static void hear_of_work(void *pool, const char *news) { uv_async_send(&((Pool *)pool)->news); }

static void forget_facts(void *service) { free(((Service *)service)->worker_facts); }

Pool *pool_start(Ctx *cx, uv_loop_t *loop, Service *service, void (*started)(void *owner, const Error *error),
                 void *owner) {
    Pool *pool = NEW(cx, Pool, 1);
    *pool = (Pool){.loop = loop, .service = service, .started = started, .owner = owner};
    for (int64_t i = 0; i <= service->settings->workers; i++)
        PUSH(cx, pool->slots, (Slot){.pool = pool, .lane = i < service->settings->workers ? MAIN_LANE : SIDE_LANE});
    ctx_defer(cx, forget_facts, service);
    /* Every slot may be blocked on a large transfer, and the heartbeat must still go out. */
    setenv("UV_THREADPOOL_SIZE", format(cx, "%d", pool->slots.count + 2), true);
    uv_async_init(loop, &pool->news, on_news);
    uv_timer_init(loop, &pool->timer);
    pool->news.data = pool->timer.data = pool;
    events_on_work(service->events, (Audience){hear_of_work, pool});
    uv_timer_start(&pool->timer, on_tick, 0, TICK_MILLISECONDS);
    return pool;
}

bool pool_is_idle(const Pool *pool) {
    EACH(slot, pool->slots)
        if (slot->phase != IDLE) return false;
    return true;
}

void pool_close(Pool *pool) {
    pool->closing = true;
    events_on_work(pool->service->events, (Audience){0});
    uv_close((uv_handle_t *)&pool->news, NULL);
    uv_close((uv_handle_t *)&pool->timer, NULL);
    EACH(slot, pool->slots) {
        slot->stopping = true;
        if (slot->process) process_kill(slot->process);
    }
}
