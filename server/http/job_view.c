#include "server/http/job_view.h"

#include <time.h>

#include "server/base/json.h"
#include "server/http/download.h"
#include "server/http/tar.h"
#include "server/worker/protocol.h"

static json_t *moment(int64_t microseconds) {
    if (!microseconds) return json_null();
    time_t seconds = microseconds / 1000000;
    char text[32];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &(struct tm){0}));
    return json_sprintf("%s.%03dZ", text, (int)(microseconds / 1000 % 1000));
}

static json_t *file_list(JobFiles files) {
    if (!files.count) return json_null(); /* too many for a list of jobs */
    json_t *list = json_array();
    EACH(file, files)
        json_array_append_new(list, json_pack("{s:s, s:s, s:I, s:s}", "role", file->role, "name", file->name, "bytes",
                                              (json_int_t)file->size, "sha256", file->sha256));
    return list;
}

static const char *media_type_of(JobFiles result) {
    return result.count > 1 ? "application/x-tar" : "application/octet-stream";
}

static json_t *result_of(Ctx *cx, const Job *job) {
    JobFiles result = files_with_role(cx, job->outcome.files, "result");
    if (!result.count) return json_null();
    return json_pack("{s:I, s:s}", "bytes", (json_int_t)pieces_size(pieces_of(cx, result)), "media_type",
                     media_type_of(result));
}

static json_t *progress_of(const Job *job) {
    if (job->state != RUNNING || !job->stage) return json_null();
    return json_pack("{s:s, s:f}", "stage", job->stage, "fraction", job->fraction);
}

json_t *job_as_json(Ctx *cx, const ServeSettings *settings, const Job *job) {
    json_t *view = json_kept(cx, json_pack("{s:s, s:s, s:s, s:s?, s:O, s:O}", "id", job->id, "kind",
                                           job_kind_name(job->kind), "state", job_state_names[job->state], "name",
                                           job->name, "options", job->options, "labels", job->labels));
    bool expires = job->finished_at && settings->retention > 0;
    json_object_set_new(view, "files", file_list(job->inputs));
    json_object_set_new(view, "progress", progress_of(job));
    json_object_set_new(view, "attempts", json_integer(job->attempts));
    json_object_set_new(view, "reused", job->reused ? json_string(job->reused) : json_null());
    json_object_set_new(view, "created_at", moment(job->created_at));
    json_object_set_new(view, "started_at", moment(job->state == QUEUED ? 0 : job->started_at));
    json_object_set_new(view, "finished_at", moment(job->finished_at));
    json_object_set_new(view, "expires_at",
                        moment(expires ? job->finished_at + (int64_t)(settings->retention * 1e6) : 0));
    json_object_set_new(view, "result", result_of(cx, job));
    json_object_set_new(view, "has_counterexample",
                        json_boolean(files_with_role(cx, job->outcome.files, "counterexample").count));
    json_object_set(view, "error", job->state == FAILED ? problem_of_job(cx, job) : json_null());
    json_object_set(view, "summary", json_restore(cx, job->outcome.summary));
    json_object_set(view, "report", json_restore(cx, job->outcome.report));
    return view;
}

bool reply_job(Request *request, unsigned status) {
    return reply_json(request, status, job_as_json(&request->cx, request->service->settings, request->job));
}

bool add_verdict(Request *request) {
    const char *verdict = json_string_at(json_restore(&request->cx, request->job->outcome.summary), "verification");
    if (verdict) add_header(request, "Graphlathe-Verification", verdict);
    return true;
}

bool reply_model(Request *request) {
    JobFiles result = files_with_role(&request->cx, request->job->outcome.files, "result");
    return reply_files(request, result, media_type_of(result), result.count > 1 ? "model.tar" : JOB_MODEL_FILE) &&
           add_verdict(request);
}
