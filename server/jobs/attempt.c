#include "server/jobs/attempt.h"

#include <assert.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/file.h"
#include "server/base/disk.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/jobs/folder.h"
#include "server/jobs/quota.h"
#include "server/store/records.h"
#include "server/store/references.h"
#include "server/worker/protocol.h"

enum {
    MAX_CRASHES = 3,
    MAX_ATTEMPTS = 10, /* counting those that were lost with a whole replica, which the job may have brought down */
    STORE_SECONDS = 60,
    MICROSECONDS_BETWEEN_TRIES = 500000,
};

static bool claim(Ctx *cx, void *argument) {
    Attempt *attempt = argument;
    attempt->job = queue_claim(cx, attempt->service->database, &attempt->claim);
    attempt->claimed_at = seconds_now();
    return ok(cx);
}

void attempt_claim(Attempt *attempt) { attempt->store_failed = !json_guard(&attempt->cx, claim, attempt); }

static bool prepare(Ctx *cx, void *argument) {
    Attempt *attempt = argument;
    const Job *job = attempt->job;
    if (job->attempts > MAX_ATTEMPTS)
        return fail(cx, E_INTERNAL,
                    "the server went down %d times while it ran this job; if it ran out of memory, "
                    "set --memory below what the server has",
                    MAX_ATTEMPTS);
    if (is_listed(job) && job->attempts == 1)
        metrics_record(attempt->service->metrics, METRIC_WAIT, "", (double)(job->started_at - job->created_at) / 1e6);
    attempt->folder = format(cx, "%s/%s", attempt->service->scratch, job->lease);
    return folder_lay_out(cx, attempt->service, job, attempt->folder, attempt->threads, &attempt->unwanted);
}

void attempt_prepare(Attempt *attempt) { json_guard(&attempt->cx, prepare, attempt); }

/* A rule check holds the one worker that serves every tenant's graph views. */
static bool has_rule_timeout(const Attempt *attempt) {
    const ServeSettings *settings = attempt->service->settings;
    return attempt->job->kind == JOB_CHECK_RULES &&
           (settings->job_timeout == 0 || settings->rule_timeout < settings->job_timeout);
}

double attempt_time_limit(const Attempt *attempt) {
    const ServeSettings *settings = attempt->service->settings;
    return has_rule_timeout(attempt) ? settings->rule_timeout : settings->job_timeout;
}

/* Is a failed step worth another try? If so, clears the error and waits a moment. `*since` starts at 0. */
static bool worth_retrying(Ctx *cx, const Attempt *attempt, double *since) {
    if (cx->error.code != E_IO || attempt->service->closing) return false;
    if (!*since) {
        log_failure("store unreachable", attempt->job->id, &cx->error);
        *since = seconds_now();
    }
    if (seconds_now() - *since > STORE_SECONDS) return false;
    error_clear(&cx->error);
    usleep(MICROSECONDS_BETWEEN_TRIES);
    return true;
}

static bool put_back(Ctx *cx, const Attempt *attempt, Setback setback) {
    for (double since = 0; !queue_release(cx, attempt->service->database, attempt->job, setback);)
        if (!worth_retrying(cx, attempt, &since)) return false;
    return true;
}

static void tell_of_repair(const Attempt *attempt, const Outcome *outcome) {
    const char *state = job_state_names[outcome->code ? FAILED : SUCCEEDED];
    log_info("job run again", "{s:s, s:s, s:s, s:s*}", "job", attempt->job->parent, "tenant", attempt->job->tenant,
             "state", state, "detail", outcome->message);
    metrics_record(attempt->service->metrics, METRIC_REPAIRS, state, 1);
}

static void tell_of(Ctx *cx, const Attempt *attempt, const Outcome *outcome, Names followers) {
    Metrics *metrics = attempt->service->metrics;
    const json_t *summary = json_restore(cx, outcome->summary);
    const char *verdict = json_string_at(summary, "verification");
    const char *state = job_state_names[outcome->code ? FAILED : SUCCEEDED];
    const char *error = outcome->code ? error_name(outcome->code) : NULL;
    double seconds = seconds_now() - attempt->claimed_at;
    log_info("job finished", "{s:s, s:s, s:s, s:f, s:s*, s:s*, s:s*}", "job", attempt->job->id, "tenant",
             attempt->job->tenant, "state", state, "seconds", seconds, "verification", verdict, "code", error, "detail",
             outcome->message);
    EACH(id, followers)
        log_info("job finished", "{s:s, s:s, s:s, s:s}", "job", *id, "tenant", attempt->job->tenant, "state", state,
                 "reused", attempt->job->id);
    metrics_record(metrics, METRIC_RUN, "", seconds);
    metrics_record(metrics, METRIC_FINISHED, state, 1 + followers.count);
    metrics_record(metrics, METRIC_REUSED, "", followers.count);
    metrics_record(metrics, METRIC_ROLLBACKS, "", json_number_value(json_object_get(summary, "rolled_back")));
    if (verdict) metrics_record(metrics, METRIC_VERDICTS, verdict, 1);
    if (error) metrics_record(metrics, METRIC_FAILURES, error, 1);
}

static Outcome failure(Ctx *cx, ErrorCode code, const char *message) {
    return (Outcome){.code = code, .message = json_string_value(json_kept(cx, json_of_text(message)))};
}

static Outcome no_room(Ctx *cx) {
    return failure(cx, E_DISK_FULL, "the server has no room for the result; delete old jobs, then run this one again");
}

/* A repair takes the place of what the tenant held, and a person who is at the quota may still look at a graph. */
static bool fits_quota(Ctx *cx, const Attempt *attempt, const Outcome *outcome, Reservation *room) {
    room->written = files_size(outcome->files);
    return !is_listed(attempt->job) ||
           reserve(cx, room, room->written + (outcome->report ? (int64_t)strlen(outcome->report) : 0), false);
}

static bool store_outputs(Ctx *cx, const Attempt *attempt, const Outcome *outcome) {
    Service *service = attempt->service;
    assert(attempt->folder);
    Reservation *room = reservation_new(cx, service, attempt->job->tenant);
    for (double since = 0; !fits_quota(cx, attempt, outcome, room) ||
                           !files_store(cx, service->database, service->blobs, outcome->files);) {
        /* Files that have left the scratch folder will not come back by waiting. */
        if ((outcome->files.count && access(attempt->folder, F_OK) != 0) || !worth_retrying(cx, attempt, &since))
            return false;
    }
    return true;
}

static Outcome too_late(Ctx *cx, const Attempt *attempt) {
    const char *remedy = has_rule_timeout(attempt)
                             ? "--rule-timeout sets; send fewer rules at a time, or run `graphlathe check-rules`"
                             : "--job-timeout sets";
    return failure(
        cx, E_TIMEOUT,
        format(cx, "the job passed the server's time limit of %g s, which %s", attempt_time_limit(attempt), remedy));
}

static bool finish(Ctx *cx, const Attempt *attempt, Outcome outcome) {
    Database *database = attempt->service->database;
    JobFiles stored = outcome.files;
    if (!store_outputs(cx, attempt, &outcome)) {
        Error cause = cx->error;
        if (cause.code != E_DISK_FULL && cause.code != E_LIMIT) return false;
        error_clear(&cx->error);
        outcome = cause.code == E_DISK_FULL
                      ? no_room(cx)
                      : failure(cx, E_LIMIT, format(cx, "the result was not kept: %s", cause.message));
    }
    Names followers;
    bool finished;
    for (double since = 0; !(finished = queue_finish(cx, database, attempt->job, &outcome, &followers));)
        if (!worth_retrying(cx, attempt, &since)) break;
    if (finished && is_listed(attempt->job)) tell_of(cx, attempt, &outcome, followers);
    if (finished && attempt->job->repairs) tell_of_repair(attempt, &outcome);
    return (finished && outcome.files.count) || !stored.count ? ok(cx) : files_disown(cx, database, stored);
}

static bool after_crash(Ctx *cx, const Attempt *attempt, const char *cause) {
    log_warning("job crashed", "{s:s, s:s}", "job", attempt->job->id, "cause", cause);
    metrics_record(attempt->service->metrics, METRIC_CRASHES, "", 1);
    if (attempt->job->crashes + 1 < MAX_CRASHES) return put_back(cx, attempt, TRY_CRASHED);
    return finish(cx, attempt,
                  failure(cx, E_INTERNAL, format(cx, "the job ended its worker %d times: %s", MAX_CRASHES, cause)));
}

static const char *cause_of_death(Ctx *cx, int status) {
    if (WIFEXITED(status)) return format(cx, "it exited with code %d and no result", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGKILL)
        return "it was killed (SIGKILL), most likely for memory; lower --memory, or give the server more";
    return format(cx, "it died of signal %d (%s); if it had enough memory, please report this as a bug",
                  WTERMSIG(status), strsignal(WTERMSIG(status)));
}

/* The next attempt has its memory before its time starts. */
static bool after_time_limit(Ctx *cx, const Attempt *attempt, Outcome outcome) {
    if (attempt->waited > attempt_time_limit(attempt) / 10) return put_back(cx, attempt, TRY_VOID);
    outcome.code = E_TIMEOUT;
    outcome.message = too_late(cx, attempt).message;
    return finish(cx, attempt, outcome);
}

static bool after_exit(Ctx *cx, const Attempt *attempt) {
    int status = attempt->status;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_DISK_FULL) return finish(cx, attempt, no_room(cx));
    Outcome outcome;
    if (status != 0 || !folder_collect(cx, attempt->job, attempt->folder, &outcome))
        return after_crash(cx, attempt, cause_of_death(cx, status));
    if (!folder_is_intact(cx, attempt->job, attempt->folder)) {
        log_warning("inputs changed during the job", "{s:s}", "job", attempt->job->id);
        return ok(cx) && put_back(cx, attempt, TRY_FAILED);
    }
    if (outcome.code == E_TIMEOUT) return after_time_limit(cx, attempt, outcome);
    if (outcome.code == E_DISK_FULL || !require_room(cx, attempt->folder, 0)) {
        error_clear(&cx->error);
        path_remove_all(attempt->folder); /* makes room for the record */
        outcome = no_room(cx);
    }
    return finish(cx, attempt, outcome);
}

static bool after_no_start(Ctx *cx, Attempt *attempt) {
    Error cause = cx->error;
    error_clear(&cx->error);
    log_failure("job could not start", attempt->job->id, &cause);
    if (cause.code == E_DISK_FULL) return finish(cx, attempt, no_room(cx));
    if (cause.code != E_IO && cause.code != E_MEMORY)
        return finish(cx, attempt, failure(cx, cause.code, cause.message));
    /* While the store is away no job is to blame. Otherwise this one must not head its tenant's queue for ever. */
    Blobs *blobs = attempt->service->blobs;
    bool counts = blobs->is_usable(cx, blobs);
    error_clear(&cx->error);
    attempt->store_failed = true;
    if (!counts || attempt->job->attempts < MAX_ATTEMPTS) return put_back(cx, attempt, counts ? TRY_FAILED : TRY_VOID);
    const char *told = s3_complaint_for_clients(cx, cause.message);
    return finish(
        cx, attempt,
        failure(cx, E_IO,
                format(cx, "the server could not fetch the job's files; %s", told ? told : "its log has the cause")));
}

static bool conclude(Ctx *cx, void *argument) {
    Attempt *attempt = argument;
    if (attempt->folder && (attempt->ending != ENDED_EXITED || attempt->status != 0)) path_remove_all(attempt->folder);
    switch (attempt->ending) {
    case ENDED_EXITED: return after_exit(cx, attempt);
    case ENDED_WORKER_DIED: return after_crash(cx, attempt, "the worker process was killed");
    case ENDED_UNPREPARED: return after_no_start(cx, attempt);
    case ENDED_GIVEN_UP: error_clear(&cx->error); return put_back(cx, attempt, attempt->setback);
    case ENDED_LATE: break;
    }
    return after_time_limit(cx, attempt, (Outcome){0});
}

static bool try_again(Ctx *cx, void *attempt) { return put_back(cx, attempt, TRY_FAILED); }

/* In a context of its own, whose closing ends any transaction that the step was thrown out of. */
static bool run_step(Attempt *attempt, bool (*step)(Ctx *, void *), Error *error) {
    Ctx cx = {.error = *error};
    bool done = json_guard(&cx, step, attempt);
    ctx_close(&cx);
    *error = cx.error;
    return done;
}

/* If nothing could be recorded, the lease runs out and the job is tried again. */
void attempt_conclude(Attempt *attempt) {
    Error error = attempt->cx.error;
    if (!run_step(attempt, conclude, &error)) {
        log_failure("job could not be recorded", attempt->job->id, &error);
        bool may_go_back = error.code == E_MEMORY || (attempt->folder && access(attempt->folder, F_OK) != 0);
        if (!may_go_back || !run_step(attempt, try_again, &(Error){0})) attempt->store_failed = true;
    }
    if (attempt->folder) path_remove_all(attempt->folder);
}
