#include "server/jobs/submit.h"

#include "core/base/file.h"
#include "server/base/digest.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/jobs/integrity.h"
#include "server/store/references.h"
#include "server/worker/protocol.h"

/* No role or name holds a line break, so different requests give different text. */
static const char *describe_work(Ctx *cx, const Job *job) {
    Text text = {0};
    text_printf(cx, &text, "%s\n%s\n%s\n", job->tenant, job_kind_name(job->kind), json_canonical(cx, job->options));
    EACH(file, job->inputs)
        text_printf(cx, &text, "%s %s %s\n", file->role, file->sha256 ? file->sha256 : file->blob, file->name);
    return digest_of(cx, str_of(text.data));
}

/* Every SavedModel's graph has one name, so it goes by its folder's. */
static const char *name_after(Ctx *cx, const char *graph) {
    const char *last = path_last_part(graph);
    return last > graph && starts_with(last, "saved_model.pb") ? str_copy(cx, (Str){graph, last - graph - 1}) : graph;
}

static void identify(Ctx *cx, const Service *service, Submission *submission) {
    Job *job = &submission->job;
    const char *work = describe_work(cx, job);
    job->id = random_id(cx);
    job->name = job->inputs.count ? name_after(cx, job->inputs.at[0].name) : NULL;
    job->fingerprint = digest_of(cx, str_of(format(cx, "%s %s", work, json_canonical(cx, job->labels))));
    if (service->settings->cache && !submission->fresh && lane_of(job->kind) == MAIN_LANE)
        job->cache_key = digest_of(cx, str_of(format(cx, "%s %s", work, service->build)));
}

static Recording record(Ctx *cx, Service *service, Job *job) {
    if (!ok(cx) || !files_store(cx, service->database, service->blobs, job->inputs)) return NOT_RECORDED;
    return records_add(cx, service->database, job, service->settings->queue_limit);
}

/* The new job is its own record, with its own labels and lifetime, but stores no file a second time. It keeps its own
 * upload unless the earlier one was seen whole: a result that is too large to read now can then be made again. */
static Recording record_beside_equal(Ctx *cx, Service *service, Job *job) {
    const Job *equal = job->cache_key ? records_find_equal(cx, service->database, job->cache_key) : NULL;
    if (!equal || files_examine(cx, service, equal, equal->outcome.files) == UNUSABLE)
        return ok(cx) ? SOURCE_GONE : NOT_RECORDED;
    Job twin = *job;
    if (files_examine(cx, service, equal, equal->inputs) == WHOLE) twin.inputs = equal->inputs;
    if (equal->state == SUCCEEDED) {
        twin.state = SUCCEEDED;
        twin.outcome = equal->outcome;
        twin.reused = equal->reused ? equal->reused : equal->id;
    }
    Recording recording = record(cx, service, &twin);
    if (recording == RECORDED) *job = twin;
    return recording;
}

/* If this fails too, the files go after a day. */
static void let_go_of(Ctx *cx, Service *service, JobFiles files) {
    Error cause = cx->error;
    error_clear(&cx->error);
    files_disown(cx, service->database, files);
    cx->error = cause;
}

static void tell_of(Service *service, const Job *job) {
    if (lane_of(job->kind) != MAIN_LANE) return;
    json_int_t bytes = files_size(job->inputs);
    log_info("job accepted", "{s:s, s:s, s:s, s:I, s:s*}", "job", job->id, "tenant", job->tenant, "kind",
             job_kind_name(job->kind), "bytes", bytes, "reused", job->reused);
    metrics_record(service->metrics, METRIC_ACCEPTED, job_kind_name(job->kind), 1);
    if (!job->reused) return;
    metrics_record(service->metrics, METRIC_REUSED, "", 1);
    metrics_record(service->metrics, METRIC_FINISHED, job_state_names[SUCCEEDED], 1);
}

static Job *key_holder(Ctx *cx, Service *service, const Job *job) {
    return job->idempotency_key ? records_find_by_key(cx, service->database, job->tenant, job->idempotency_key) : NULL;
}

Recording submit_job(Ctx *cx, Service *service, Submission *submission, Job **holder) {
    Job *job = &submission->job;
    identify(cx, service, submission);
    if ((*holder = key_holder(cx, service, job))) return KEY_IN_USE;
    Recording recording = ok(cx) ? record_beside_equal(cx, service, job) : NOT_RECORDED;
    if (recording == SOURCE_GONE) recording = record(cx, service, job);
    if (recording != RECORDED) let_go_of(cx, service, job->inputs);
    if (recording == RECORDED || recording == NOT_RECORDED) service->accepted_at = ok(cx) ? seconds_now() : 0;
    if (recording == RECORDED) tell_of(service, job);
    if (recording == KEY_IN_USE && !(*holder = key_holder(cx, service, job))) {
        fail(cx, E_IO, "the job with the same idempotency key was removed just now");
        return NOT_RECORDED;
    }
    return recording;
}
