#include "server/http/wait.h"

#include <stdlib.h>
#include <strings.h>

/* How often to look at the job and the connection, in case no news of either comes. */
static const double seconds_between_looks = 1;
/* How long a waiting client is spared an outage of the database. */
static const double longest_outage = 60;

double preferred_wait(const Request *request, double unstated) {
    const char *preferences = request_header(request, "Prefer");
    double wait = unstated;
    for (const char *at = preferences; at; at = strpbrk(at, ",;")) {
        at += strspn(at, ",; \t");
        if (strncasecmp(at, "respond-async", strlen("respond-async")) == 0) wait = 0;
        if (strncasecmp(at, "wait", strlen("wait")) != 0) continue;
        const char *number = at + strlen("wait");
        number += strspn(number, " =\"");
        if (*number >= '0' && *number <= '9') return strtod(number, NULL);
    }
    return wait;
}

static void count_down(void *counter) { --*(atomic_int *)counter; }

bool take_seat(Request *request) {
    atomic_int *waiters = &request->server->waiters;
    if (++*waiters > request->service->settings->max_connections * 3 / 4) {
        --*waiters;
        return false;
    }
    ctx_defer(&request->cx, count_down, waiters);
    return true;
}

bool require_seat(Request *request) {
    return take_seat(request) || refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "too-many-waiting",
                                        "too many requests are waiting on this daemon; try again shortly, "
                                        "or submit with 'Prefer: respond-async' and poll");
}

typedef struct {
    Service *service;
    const char *id;
    JobProgress *progress;
} Peek;

static bool peek(Ctx *cx, void *argument) {
    const Peek *wanted = argument;
    return records_progress(cx, wanted->service->database, wanted->id, wanted->progress);
}

bool peek_at_job(Service *service, const char *id, JobProgress *progress, Error *error) {
    Ctx brief = {0};
    bool seen = ctx_guard(&brief, peek, &(Peek){service, id, progress});
    ctx_close(&brief);
    if (!seen) *error = brief.error;
    return seen;
}

static bool wait_for_end(Request *request, Watch *watch, double seconds, bool submitter) {
    Service *service = request->service;
    double deadline = seconds_now() + seconds, last_seen = seconds_now();
    while (!(submitter ? service->closing : service->draining) && !client_has_left(request->client)) {
        JobProgress progress;
        Error error;
        double now = seconds_now();
        if (peek_at_job(service, request->job->id, &progress, &error)) {
            if (!progress.exists || is_final(progress.state)) break;
            last_seen = now;
        } else if (now - last_seen > longest_outage) {
            request->cx.error = error;
            return false;
        }
        if (now >= deadline) break;
        watch_wait(watch, deadline - now < seconds_between_looks ? deadline - now : seconds_between_looks);
    }
    return true;
}

bool await_job(Request *request, double seconds, bool submitter) {
    Ctx *cx = &request->cx;
    Service *service = request->service;
    if (is_final(request->job->state) || seconds <= 0) return true;
    Watch *watch = watch_job(cx, service->events, request->job->id);
    service->waiting_submitters += submitter;
    bool waited = wait_for_end(request, watch, seconds, submitter);
    service->waiting_submitters -= submitter;
    Job *latest = waited ? records_find(cx, service->database, request->tenant, request->job->id) : NULL;
    if (!latest) return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "the job was deleted before it ended");
    request->job = latest;
    return true;
}
