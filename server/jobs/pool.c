/* Moves the slots through their phases (slot.h). */
#include "server/jobs/pool.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/base/log.h"
#include "server/jobs/budget.h"
#include "server/jobs/chore.h"
#include "server/jobs/places.h"
#include "server/jobs/upkeep.h"

enum { TICK_MILLISECONDS = 500, TICKS_BETWEEN_UPKEEP = 4 };

/* One claim at a time for each kind of place, so that news of one job does not send every idle slot to the database. */
typedef struct {
    bool may_have_work, claiming, failing;
    bool resting; /* until the next tick, as the store has just failed */
} Demand;

struct Pool {
    uv_loop_t *loop;
    Service *service;
    void (*started)(void *owner, const Error *error);
    void *owner;
    Slots slots;
    Demand demands[SIDE + 1]; /* by Place; a guest begins as a trial */
    uv_async_t news;
    uv_timer_t timer;
    unsigned ticks;
    Chore heartbeat, upkeep;
    VEC(Renewal) renewals;
    bool closing;
};

static void dispatch(Pool *pool);
static void share_memory(Pool *pool);

static void count_workers(Pool *pool) {
    Service *service = pool->service;
    int ready = 0, busy = 0, spares = 0, short_of_memory = 0;
    int64_t granted = 0;
    EACH(slot, pool->slots) {
        ready += slot->lane == MAIN_LANE && slot->ready && ready < service->settings->workers;
        if (holds_job(slot) && slot->place != SIDE) ++*(slot->place == WORKER ? &busy : &spares);
        short_of_memory += is_short_of_memory(slot);
        granted += slot->granted;
    }
    service->ready_workers = ready;
    service->busy_workers = busy;
    service->busy_spares = spares;
    service->short_of_memory = short_of_memory;
    service->granted_memory = granted;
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
    if (slot->attempt.store_failed) slot->pool->demands[slot->place].resting = true;
    ctx_close(&slot->attempt.cx);
    enter_stage(slot, "", 0);
    enter(slot, IDLE, NULL, NULL);
    dispatch(slot->pool);
}

static void conclude_work(uv_work_t *work) { attempt_conclude(&((Slot *)work->data)->attempt); }

static void after_conclude(uv_work_t *work, int status) {
    Slot *slot = work->data;
    slot->pool->demands[slot->place].may_have_work = true; /* an equal job may have been waiting for this one */
    become_idle(slot);
}

static void conclude(Slot *slot, Ending ending, int status) {
    bool has_result = ending == ENDED_EXITED && status == 0;
    slot->attempt.ending = slot->attempt.unwanted && !has_result ? ENDED_GIVEN_UP : ending;
    slot->attempt.status = status;
    if (slot->phase == RUNNING_JOB && is_short_of_memory(slot))
        slot->attempt.waited += seconds_now() - slot->wanted_since;
    slot->granted = slot->wanted = 0;
    enter_stage(slot, "storing", 0);
    enter(slot, CONCLUDING, conclude_work, after_conclude);
    share_memory(slot->pool);
}

static void stop_job(Slot *slot) {
    bool is_news = !atomic_exchange(&slot->attempt.unwanted, true);
    if (slot->phase == RUNNING_JOB && is_news) process_tell(slot->process, "stop\n");
    if (slot->phase == READY) conclude(slot, ENDED_GIVEN_UP, 0);
}

static void displace(Slot *slot, Setback setback, const char *cause) {
    log_info("job displaced", "{s:s, s:s}", "job", slot->attempt.job->id, "cause", cause);
    metrics_record(slot->pool->service->metrics, METRIC_DISPLACED, cause, 1);
    slot->attempt.setback = setback;
    stop_job(slot);
}

static void run_if_ready(Slot *slot) {
    if (slot->attempt.unwanted || !slot->ready) {
        conclude(slot, ENDED_GIVEN_UP, 0);
    } else if (!is_short_of_memory(slot)) {
        enter(slot, RUNNING_JOB, NULL, NULL);
        process_tell(slot->process, "run %g %" PRId64 " %" PRId64 " " SCRATCH_FOLDER "/%s\n",
                     attempt_time_limit(&slot->attempt), slot->pool->service->settings->job_memory, slot->granted,
                     slot->attempt.job->lease);
    }
}

static void grant(Slot *slot) {
    slot->granted = slot->wanted;
    slot->moved = true;
    if (slot->phase == READY) {
        run_if_ready(slot);
        return;
    }
    slot->attempt.waited += seconds_now() - slot->wanted_since;
    process_tell(slot->process, "go\n");
}

static void share_memory(Pool *pool) {
    int64_t budget = pool->service->settings->memory;
    for (Slot *slot; (slot = budget_next_to_grant(pool->slots, budget));) grant(slot);
    for (Slot *slot; (slot = budget_next_to_give_way(pool->slots, budget));) displace(slot, TRY_VOID, "memory");
    count_workers(pool);
}

static void want_memory(Slot *slot, int64_t bytes) {
    slot->wanted = bytes;
    slot->wanted_since = seconds_now();
    if (!is_short_of_memory(slot)) grant(slot);
    share_memory(slot->pool);
    if (is_short_of_memory(slot) && bytes > slot->attempt.job->memory) slot->attempt.job->memory = bytes;
    slot->moved = true;
}

static void prepare_work(uv_work_t *work) { attempt_prepare(&((Slot *)work->data)->attempt); }

static void after_prepare(uv_work_t *work, int status) {
    Slot *slot = work->data;
    if (!ok(&slot->attempt.cx)) {
        conclude(slot, ENDED_UNPREPARED, 0);
        return;
    }
    enter(slot, READY, NULL, NULL);
    want_memory(slot, slot->attempt.unwanted ? 0 : slot->attempt.job->memory);
}

/* A job that starts alone gets every core, and one that has company a share. */
static int threads_for_next_job(const Service *service) {
    if (service->settings->job_threads) return (int)service->settings->job_threads;
    int share = service->cores / (service->busy_workers + service->busy_spares + 1);
    return share > 1 ? share : 1;
}

static void claim_work(uv_work_t *work) { attempt_claim(&((Slot *)work->data)->attempt); }

static void after_claim(uv_work_t *work, int status) {
    Slot *slot = work->data;
    Pool *pool = slot->pool;
    Demand *demand = &pool->demands[slot->place];
    if (slot->attempt.store_failed && !demand->failing)
        log_failure("no job could be taken", NULL, &slot->attempt.cx.error);
    demand->failing = slot->attempt.store_failed;
    demand->claiming = false;
    if (!slot->attempt.job) {
        become_idle(slot);
        return;
    }
    demand->may_have_work = true;
    slot->attempt.unwanted = pool->closing;
    slot->attempt.threads = threads_for_next_job(pool->service);
    enter_stage(slot, "fetching", 0);
    enter(slot, PREPARING, prepare_work, after_prepare);
    dispatch(pool);
}

/* While it drains, the daemon goes on for as long as someone is waiting on it for a result. */
static bool takes_work(const Pool *pool) {
    return !pool->closing && (!pool->service->draining || pool->service->waiting_submitters > 0);
}

static bool narrow_claim(Ctx *cx, void *argument) {
    Slot *slot = argument;
    describe_spare(cx, slot->pool->slots, slot->pool->service->settings, &slot->attempt.claim);
    return true;
}

static void claim_for(Slot *slot) {
    Pool *pool = slot->pool;
    Service *service = pool->service;
    bool has_vacancy = places_taken(pool->slots, WORKER) < service->settings->workers;
    Place place = slot->lane == SIDE_LANE ? SIDE : has_vacancy ? WORKER : TRIAL;
    Demand *demand = &pool->demands[place];
    if (!demand->may_have_work || demand->claiming || demand->resting) return;
    slot->place = place;
    slot->attempt = (Attempt){.service = service, .claim = {slot->lane, service->replica, service->settings->lease}};
    if (place == TRIAL && !ctx_guard(&slot->attempt.cx, narrow_claim, slot)) {
        ctx_close(&slot->attempt.cx);
        return;
    }
    demand->may_have_work = false;
    demand->claiming = true;
    enter(slot, CLAIMING, claim_work, after_claim);
}

static void dispatch(Pool *pool) {
    const ServeSettings *settings = pool->service->settings;
    promote_guests(pool->slots, settings);
    EACH(slot, pool->slots)
        if (!keeps_a_place(pool->slots, settings, slot)) displace(slot, TRY_TOO_LONG, "time");
    EACH(slot, pool->slots)
        if (slot->phase == IDLE && slot->ready && takes_work(pool)) claim_for(slot);
    count_workers(pool);
}

/* While the workers keep up, spares look only at each tick. */
static void look_for_work(Pool *pool, bool is_tick) {
    pool->demands[WORKER].may_have_work = pool->demands[SIDE].may_have_work = true;
    if (is_tick || workers_are_held(pool->slots, pool->service->settings)) pool->demands[TRIAL].may_have_work = true;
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
        look_for_work(pool, true);
    } else if (slot->phase == RUNNING_JOB && starts_with(line, "need ")) {
        want_memory(slot, strtoll(line + strlen("need "), NULL, 10));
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

/* A spare's process starts when all the others have a job, and then stays. */
static void start_missing_workers(Pool *pool) {
    int64_t wanted = pool->service->busy_workers + pool->service->busy_spares + 1;
    if (wanted < pool->service->settings->workers) wanted = pool->service->settings->workers;
    EACH(slot, pool->slots) wanted -= slot->lane == MAIN_LANE && slot->process;
    EACH(slot, pool->slots) {
        if (slot->process || pool->closing || (slot->lane == MAIN_LANE && wanted-- <= 0)) continue;
        Error error = {0};
        slot->process = process_start(pool->loop, pool->service, (WorkerEvents){on_line, on_worker_exit, slot}, &error);
        if (slot->process) continue;
        log_failure("worker could not start", NULL, &error);
        report_start(pool, &error);
    }
}

static bool note_leases(Ctx *cx, void *argument) {
    Pool *pool = argument;
    pool->renewals.at = NEW(cx, Renewal, pool->slots.count);
    pool->renewals.count = 0;
    EACH(slot, pool->slots) {
        if (!holds_job(slot)) continue;
        const char *stage = is_short_of_memory(slot) ? "waiting for memory" : slot->stage;
        pool->renewals.at[pool->renewals.count++] = (Renewal){.job = str_copy(cx, str_of(slot->attempt.job->id)),
                                                              .lease = str_copy(cx, str_of(slot->attempt.job->lease)),
                                                              .stage = str_copy(cx, str_of(stage)),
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

/* This is also how a cancellation reaches the job, whichever replica was asked for it. */
static void drop_lost_jobs(void *argument) {
    Pool *pool = argument;
    EACH(renewal, pool->renewals)
        EACH(slot, pool->slots)
            if (renewal->lost && holds_job(slot) && same(slot->attempt.job->lease, renewal->lease)) stop_job(slot);
}

static bool do_upkeep(Ctx *cx, void *service) { return upkeep(cx, service); }

static void on_tick(uv_timer_t *timer) {
    Pool *pool = timer->data;
    start_missing_workers(pool);
    if (pool->closing) return;
    chore_begin(pool->loop, &pool->heartbeat, note_leases);
    if (pool->ticks++ % TICKS_BETWEEN_UPKEEP == 0) chore_begin(pool->loop, &pool->upkeep, NULL);
    for (Place place = 0; place <= SIDE; place++) pool->demands[place].resting = false;
    look_for_work(pool, true);
}

static void on_news(uv_async_t *news) { look_for_work(news->data, false); }

static void hear_of_work(void *pool, const char *news) { uv_async_send(&((Pool *)pool)->news); }

static void forget_facts(void *service) { free(((Service *)service)->worker_facts); }

Pool *pool_start(Ctx *cx, uv_loop_t *loop, Service *service, void (*started)(void *owner, const Error *error),
                 void *owner) {
    Pool *pool = NEW(cx, Pool, 1);
    *pool = (Pool){.loop = loop,
                   .service = service,
                   .started = started,
                   .owner = owner,
                   .heartbeat = {"leases could not be renewed", renew_leases, drop_lost_jobs, pool},
                   .upkeep = {"store unreachable", do_upkeep, NULL, service}};
    int64_t main_slots = service->settings->workers + service->settings->spare_workers;
    for (int64_t i = 0; i <= main_slots; i++)
        PUSH(cx, pool->slots, (Slot){.pool = pool, .lane = i < main_slots ? MAIN_LANE : SIDE_LANE});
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
        if (holds_job(slot)) return false;
    return true;
}

void pool_close(Pool *pool) {
    pool->closing = true;
    events_on_work(pool->service->events, (Audience){0});
    uv_close((uv_handle_t *)&pool->news, NULL);
    uv_close((uv_handle_t *)&pool->timer, NULL);
    EACH(slot, pool->slots) slot->attempt.unwanted = true;
    EACH(slot, pool->slots) {
        stop_job(slot);
        if (slot->process) process_kill(slot->process);
    }
}
