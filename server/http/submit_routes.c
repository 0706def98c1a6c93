/* The requests that make a job. */
#include <inttypes.h>
#include <math.h>

#include "core/base/limits.h"
#include "server/base/json.h"
#include "server/http/download.h"
#include "server/http/job_view.h"
#include "server/http/repair.h"
#include "server/http/routes.h"
#include "server/http/upload.h"
#include "server/http/wait.h"
#include "server/jobs/integrity.h"
#include "server/jobs/submit.h"
#include "server/store/queue.h"

enum { MAX_KEY_LENGTH = 255 };

static bool refuse_as_full(Request *request) {
    return refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, "queue-full",
                  "you have %" PRId64 " jobs waiting, the most that --queue-limit allows; try again when some have run",
                  request->service->settings->queue_limit);
}

static bool check_not_draining(Request *request) {
    return !request->service->draining ||
           refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "draining", "the daemon is shutting down; try again shortly");
}

static bool check_key(Request *request, const char *key) {
    size_t length = 0;
    while (key[length] >= ' ' && key[length] <= '~') length++;
    return (length > 0 && length <= MAX_KEY_LENGTH && !key[length]) ||
           fail(&request->cx, E_USAGE, "an Idempotency-Key has 1 to %d printable ASCII characters", MAX_KEY_LENGTH);
}

/* Saves a long upload that would be refused at its end. A repeat of an accepted request needs no place in the queue. */
static bool check_queue(Request *request, const char *key) {
    enum { SHORT_UPLOAD_BYTES = 1 << 20 };
    Ctx *cx = &request->cx;
    Database *database = request->service->database;
    int64_t length = request_length(request);
    QueueDepth depth;
    if (length >= 0 && length <= SHORT_UPLOAD_BYTES) return true;
    if (!queue_depth(cx, database, request->tenant, &depth)) return false;
    return depth.tenant_queued < request->service->settings->queue_limit ||
           (key && records_find_by_key(cx, database, request->tenant, key)) || refuse_as_full(request);
}

/* A repeat of an accepted request must get through even at the quota. A file in JSON counts twice, as base64 too. */
static int64_t size_of_repeat(Request *request, const char *key) {
    if (!key || !has_quota(request->service, request->tenant)) return 0;
    const Job *first = records_find_by_key(&request->cx, request->service->database, request->tenant, key);
    if (!first) return 0;
    int64_t size = files_size(first->inputs);
    return (size < MAX_JSON_BODY_BYTES ? 3 * size : size) + MAX_OPTION_BYTES +
           (int64_t)first->inputs.count * 2 * MAX_UPLOAD_NAME_BYTES;
}

static bool prepare_job(Request *request, JobKind kind) {
    const char *key = request_header(request, "Idempotency-Key");
    return check_not_draining(request) && (!key || check_key(request, key)) && check_queue(request, key) &&
           (request->upload = upload_begin(request, kind, size_of_repeat(request, key)));
}

bool prepare_optimize(Request *request) { return prepare_job(request, JOB_OPTIMIZE); }

bool prepare_verify(Request *request) { return prepare_job(request, JOB_VERIFY); }

/* It stores nothing for long, and so passes as a repeat does. */
bool prepare_rule_check(Request *request) {
    return check_not_draining(request) &&
           (request->upload = upload_begin(request, JOB_CHECK_RULES, 2 * (int64_t)MAX_OPTION_BYTES));
}

/* Sets `request->job`. */
static bool submit(Request *request, Submission *submission) {
    Job *holder = NULL;
    submission->job.tenant = request->tenant;
    switch (submit_job(&request->cx, request->service, submission, &holder)) {
    case RECORDED: request->job = COPY(&request->cx, &submission->job, 1); return true;
    case KEY_IN_USE: break;
    case QUEUE_FULL: return refuse_as_full(request);
    case SOURCE_GONE: return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "the job was deleted just now");
    case NOT_RECORDED: return false;
    }
    if (!same(holder->fingerprint, submission->job.fingerprint))
        return refuse(request, 422, "key-reused",
                      "job %s has this Idempotency-Key and a different request; use a new key for each request",
                      holder->id);
    if (lane_of(holder->kind) == MAIN_LANE) add_header(request, "Idempotent-Replayed", "true");
    request->job = holder;
    return true;
}

static bool header_has(const Request *request, const char *name, const char *words) {
    const char *value = request_header(request, name);
    return value && strcasestr(value, words);
}

/* Not 202, which `curl -f -o` would save as the model. */
static bool refuse_as_unfinished(Request *request) {
    request->abandoned = client_has_left(request->client);
    return refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "draining", "the wait ended before the job did%s",
                  lane_of(request->job->kind) == MAIN_LANE ? "; the job is kept, at the Location given" : "");
}

static bool reply_with_outcome(Request *request) {
    const Job *job = request->job;
    bool wants_json = header_has(request, MHD_HTTP_HEADER_ACCEPT, "application/json") &&
                      !header_has(request, MHD_HTTP_HEADER_ACCEPT, "application/octet-stream");
    if (job->state == SUCCEEDED && job->kind == JOB_OPTIMIZE && !wants_json)
        return reply_or_repair(request, reply_model, INFINITY);
    add_verdict(request);
    return job->state == SUCCEEDED ? reply_job(request, MHD_HTTP_OK) : refuse_as_job_did(request);
}

bool post_job(Request *request) {
    Submission submission = {.job.idempotency_key = request_header(request, "Idempotency-Key"),
                             .fresh = header_has(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache")};
    double wait = preferred_wait(request, INFINITY);
    if (!upload_finish(request->upload, &submission.job) || (isinf(wait) && !require_seat(request))) return false;
    if (isfinite(wait) && wait > 0 && !take_seat(request)) wait = 0;
    if (!submit(request, &submission)) return false;
    reservation_end(request->upload->spool->room);
    add_header(request, "Graphlathe-Job", request->job->id);
    if (!await_job(request, wait, true)) return false;
    if (wait > 0 && is_final(request->job->state)) return reply_with_outcome(request);
    add_header(request, MHD_HTTP_HEADER_LOCATION, format(&request->cx, "/jobs/%s", request->job->id));
    return isinf(wait) ? refuse_as_unfinished(request) : reply_job(request, MHD_HTTP_ACCEPTED);
}

static bool run_on_the_side(Request *request, Submission *submission) {
    bool seated = take_seat(request); /* a stored graph needs none */
    if (!submit(request, submission) || (seated && !await_job(request, INFINITY, true))) return false;
    const Job *job = request->job;
    /* A graph is kept for the next request, unless it was the machine that failed. Nobody can ask for a rule check
     * again, so one whose client has left is stopped too. */
    bool is_kept = job->kind == JOB_GRAPH && !error_is_fatal(job->outcome.code);
    if (!is_kept && !records_remove(&request->cx, request->service->database, job->id)) return false;
    if (!is_final(job->state)) return seated ? refuse_as_unfinished(request) : refuse_as_crowded(request);
    return job->state == SUCCEEDED || refuse_as_job_did(request);
}

bool post_rule_check(Request *request) {
    Submission submission = {0};
    return upload_finish(request->upload, &submission.job) && run_on_the_side(request, &submission) &&
           reply_json(request, MHD_HTTP_OK, json_restore(&request->cx, request->job->outcome.report));
}

static JobFiles model_on_side(Ctx *cx, const Job *job, bool after) {
    if (job->kind == JOB_VERIFY) return files_with_role(cx, job->inputs, after ? "b" : "a");
    return after ? files_with_role(cx, job->outcome.files, "result") : files_with_role(cx, job->inputs, "model");
}

/* Some uploads can be read only with these. The result needs none. */
static json_t *reading_options(Ctx *cx, const Job *job) {
    const char *names[] = {"signature", "inputs", "outputs", "shapes"};
    json_t *options = json_kept(cx, json_object());
    for (int i = 0; i < COUNT_OF(names); i++)
        json_object_set(options, names[i], json_object_get(job->options, names[i]));
    return options;
}

static bool is_after(const Request *request) {
    const char *side = request_parameter(request, "side");
    return !side || same(side, "after");
}

static bool vouch_for_source(Request *request) {
    return files_vouch(&request->cx, request->service, request->job,
                       model_on_side(&request->cx, request->job, is_after(request)));
}

static bool reply_graph(Request *request) {
    Ctx *cx = &request->cx;
    bool after = is_after(request), is_result = after && request->job->kind == JOB_OPTIMIZE;
    if (!(is_result ? reply_or_repair(request, vouch_for_source, USUAL_REPAIR_SECONDS) : vouch_for_source(request)))
        return false;
    const Job *job = request->job;
    Submission submission = {.job = {.kind = JOB_GRAPH,
                                     .parent = job->id,
                                     /* No client's key can hold a tab. */
                                     .idempotency_key = format(cx, "%s\t%s", job->id, after ? "after" : "before"),
                                     .options = is_result ? json_kept(cx, json_object()) : reading_options(cx, job),
                                     .labels = json_kept(cx, json_object()),
                                     .inputs = model_on_side(cx, job, after)}};
    if (!submission.job.inputs.count)
        return refuse(request, MHD_HTTP_CONFLICT, "no-result", "the job is %s and has no result; ask for side=before",
                      job_state_names[job->state]);
    EACH(file, submission.job.inputs) file->role = "model";
    return run_on_the_side(request, &submission) &&
           reply_files(request, files_with_role(cx, request->job->outcome.files, "graph"), "application/json", NULL);
}

bool get_graph(Request *request) {
    Ctx *cx = &request->cx;
    Job *job = request->job;
    if (!expect_parameters(request, "side")) return false;
    if (!is_after(request) && !same(request_parameter(request, "side"), "before"))
        return fail(cx, E_USAGE, "'side' is 'before' or 'after'");
    if (reply_graph(request) || cx->error.code != E_INTERNAL || request->job->kind != JOB_GRAPH) return ok(cx);
    /* The stored graph, or the result that it is made from, has turned out damaged. */
    const char *graph = request->job->id;
    error_clear(&cx->error);
    request->job_failed = false;
    request->job = job;
    return records_remove(cx, request->service->database, graph) && reply_graph(request);
}
