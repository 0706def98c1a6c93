/* The requests about jobs that exist. */
#include <inttypes.h>
#include <stdlib.h>

#include "api/options/options.h"
#include "server/base/json.h"
#include "server/base/log.h"
#include "server/http/download.h"
#include "server/http/job_view.h"
#include "server/http/repair.h"
#include "server/http/routes.h"
#include "server/http/wait.h"
#include "server/jobs/upkeep.h"
#include "server/store/references.h"

enum { USUAL_PAGE = 50, LONGEST_PAGE = 500 };

/* `value` stays as it is if the parameter is absent. */
static bool read_count(Request *request, const char *name, int64_t most, int64_t *value) {
    const char *text = request_parameter(request, name);
    if (!text) return true;
    *value = strlen(text) < 19 && !text[strspn(text, "0123456789")] ? strtoll(text, NULL, 10) : 0;
    return (*value >= 1 && *value <= most) ||
           fail(&request->cx, E_USAGE, "'%s' must be a whole number from 1 to %" PRId64, name, most);
}

static bool read_labels(Request *request, Names *pairs) {
    Ctx *cx = &request->cx;
    const char *text = request_parameter(request, "labels"), *name;
    if (!text) return true;
    json_t *options = options_normalize(json_kept(cx, json_pack("{s:s}", "labels", text)), &cx->error), *value;
    if (!options) return false;
    json_t *labels = json_object_get(json_kept(cx, options), "labels");
    json_object_foreach(labels, name, value) PUSH(cx, *pairs, format(cx, "%s=%s", name, json_string_value(value)));
    /* A script whose variable was empty should not be handed every job. */
    return pairs->count > 0 || fail(cx, E_USAGE, "'labels' is empty; write labels=KEY=VALUE, or leave it out");
}

static bool read_filter(Request *request, JobFilter *filter) {
    Ctx *cx = &request->cx;
    int64_t limit = USUAL_PAGE;
    *filter = (JobFilter){.tenant = request->tenant,
                          .state = request_parameter(request, "state"),
                          .kind = request_parameter(request, "kind"),
                          .words = request_parameter(request, "q")};
    if (!expect_parameters(request, "state kind labels q limit cursor") || !read_labels(request, &filter->labels) ||
        !read_count(request, "limit", LONGEST_PAGE, &limit) ||
        !read_count(request, "cursor", INT64_MAX, &filter->before))
        return false;
    filter->limit = (int)limit;
    if (filter->state && job_state_named(filter->state) == STATE_COUNT)
        return fail(cx, E_USAGE, "'state' is one of queued, running, succeeded, failed and cancelled");
    return !filter->kind || same(filter->kind, "optimize") || same(filter->kind, "verify") ||
           fail(cx, E_USAGE, "'kind' is 'optimize' or 'verify'");
}

bool list_jobs(Request *request) {
    Ctx *cx = &request->cx;
    JobFilter filter;
    if (!read_filter(request, &filter)) return false;
    int page = filter.limit++; /* one more shows whether there is a next page */
    Jobs jobs = records_list(cx, request->service->database, &filter);
    json_t *list = json_kept(cx, json_array());
    for (int i = 0; i < jobs.count && i < page; i++)
        json_array_append(list, job_as_json(cx, request->service->settings, jobs.at[i]));
    const char *next = jobs.count > page ? sql_integer(cx, jobs.at[page - 1]->seq) : NULL;
    return ok(cx) &&
           reply_json(request, MHD_HTTP_OK, json_kept(cx, json_pack("{s:O, s:s?}", "jobs", list, "next", next)));
}

bool get_job(Request *request) {
    double wait = preferred_wait(request, 0);
    if (wait > 0 && take_seat(request) && !await_job(request, wait, false)) return false;
    return reply_job(request, MHD_HTTP_OK);
}

bool get_model(Request *request) {
    const Job *job = request->job;
    if (job->kind != JOB_OPTIMIZE)
        return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "this job compares two models, and makes none");
    if (job->state == FAILED)
        return refuse(request, MHD_HTTP_CONFLICT, "no-result", "the job failed: %s", job->outcome.message);
    if (job->state != SUCCEEDED)
        return refuse(request, MHD_HTTP_CONFLICT, "no-result", "the job is %s, so it has no model%s",
                      job_state_names[job->state], is_final(job->state) ? "" : " yet");
    add_header(request, "Graphlathe-Job", job->id);
    return reply_or_repair(request, reply_model, USUAL_REPAIR_SECONDS);
}

static bool reply_counterexample(Request *request) {
    JobFiles files = files_with_role(&request->cx, request->job->outcome.files, "counterexample");
    if (!files.count)
        return refuse(request, MHD_HTTP_NOT_FOUND, "not-found",
                      "the job has no counterexample; only a mismatch or a rollback leaves one");
    return reply_files(request, files, "application/octet-stream", JOB_COUNTEREXAMPLE_FILE);
}

bool get_counterexample(Request *request) {
    return reply_or_repair(request, reply_counterexample, USUAL_REPAIR_SECONDS);
}

bool cancel_job(Request *request) {
    Ctx *cx = &request->cx;
    Service *service = request->service;
    const char *id = request->job->id;
    if (records_cancel(cx, service->database, id)) {
        log_info("job cancelled", "{s:s, s:s}", "job", id, "tenant", request->tenant);
        metrics_record(service->metrics, METRIC_FINISHED, job_state_names[CANCELLED], 1);
    }
    if (!(request->job = records_find(cx, service->database, request->tenant, id)))
        return refuse(request, MHD_HTTP_NOT_FOUND, "not-found", "the job was deleted just now");
    if (request->job->state == CANCELLED) return reply_job(request, MHD_HTTP_OK);
    return refuse(request, MHD_HTTP_CONFLICT, "already-ended", "the job has already %s",
                  job_state_names[request->job->state]);
}

bool delete_job(Request *request) {
    Ctx *cx = &request->cx;
    Service *service = request->service;
    if (!remove_job(cx, service, request->job->id)) return false;
    log_info("job deleted", "{s:s, s:s}", "job", request->job->id, "tenant", request->tenant);
    blobs_sweep(cx, service->database, service->blobs);
    error_clear(&cx->error); /* the job is gone, and any file that is left goes in the next upkeep */
    return reply_bytes(request, MHD_HTTP_NO_CONTENT, NULL, str_of(""));
}
