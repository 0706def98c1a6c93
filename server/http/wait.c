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

typedef struct Seat {
    const Request *request;
    struct Seat *next;
} Seat;

static void leave_seat(void *resource) {
    Seat *seat = resource;
    HttpServer *server = seat->request->server;
    pthread_mutex_lock(&server->seating);
    Seat **link = &server->seats;
    while (*link && *link != seat) link = &(*link)->next;
    if (*link) *link = seat->next;
    pthread_mutex_unlock(&server->seating);
}

/* A tenant gets at most three quarters of the seats that the others have left, so that a latecomer finds some. */
static bool has_seat_for(const Request *request) {
    int64_t vacant = request->service->settings->max_connections * 3 / 4, held = 0;
    for (const Seat *seat = request->server->seats; seat; seat = seat->next) {
        vacant--;
        held += same(seat->request->tenant, request->tenant);
    }
    return request->server->tokens ? held < 3 * vacant : vacant > 0;
}

bool take_seat(Request *request) {
    HttpServer *server = request->server;
    Seat *seat = COPY(&request->cx, &(Seat){request}, 1);
    ctx_defer(&request->cx, leave_seat, seat);
    pthread_mutex_lock(&server->seating);
    bool seated = has_seat_for(request);
    if (seated) {
        seat->next = server->seats;
        server->seats = seat;
    }
    pthread_mutex_unlock(&server->seating);
    return seated;
}

bool refuse_as_crowded(Request *request) {
    return refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "too-many-waiting",
                  "too many requests are waiting on this daemon; try again shortly, "
                  "or submit with 'Prefer: respond-async' and poll");
}

bool require_seat(Request *request) { return take_seat(request) || refuse_as_crowded(request); }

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

static bool watch_until_end(Request *request, Watch *watch, double seconds, bool submitter) {
    Service *service = request->service;
    double deadline = seconds_now() + seconds, last_seen = seconds_now();
    while (!(submitter ? service->closing : service->draining) && !client_has_left(request->client)) {
        JobProgress progress;
        Error error;
        double now = seconds_now();
        if (peek_at_job(service, watch->job, &progress, &error)) {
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

bool wait_for_end(Request *request, const char *id, double seconds, bool submitter) {
    Service *service = request->service;
    Watch *watch = watch_job(&request->cx, service->events, id);
    service->waiting_submitters += submitter;
    bool waited = watch_until_end(request, watch, seconds, submitter);
    service->waiting_submitters -= submitter;
    return waited;
}

bool await_job(Request *request, double seconds, bool submitter) {
    Ctx *cx = &request->cx;
    Service *service = request->service;
    if (is_final(request->job->state) || seconds <= 0) return true;
    bool waited = wait_for_end(request, request->job->id, seconds, submitter);
    Job *latest = waited ? records_find(cx, service->database, request->tenant, request->job->id) : NULL;
    if (!latest) return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "the job was deleted before it ended");
    request->job = latest;
    return true;
}
