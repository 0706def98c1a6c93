#include "api/job/job.h"

#include <limits.h>
#include <unistd.h>

#include "api/job/load.h"
#include "api/job/lossy.h"
#include "api/json/json_memory.h"
#include "api/report/graph_json.h"
#include "core/base/parallel.h"
#include "core/ops/op.h"
#include "passes/layout/layout.h"

static bool compare_models(JobState *job) {
    Ctx *cx = job->cx;
    Side sides[2] = {0};
    job_enter_stage(job, STAGE_READ);
    if (!job_read_side(cx, job, job->request->model, &sides[0])) return error_prefix(&cx->error, "model A");
    if (!job_read_side(cx, job, job->request->other, &sides[1])) return error_prefix(&cx->error, "model B");
    job_enter_stage(job, STAGE_VERIFY);
    Verdict verdict = {0};
    LayoutChanges changes = layout_changes_between(cx, sides[0].model, sides[1].model);
    if (changes.inputs.count || changes.outputs.count)
        note(cx, "Model B records other layouts for its inputs or outputs, so they were converted for the comparison.");
    if (!layouts_adapt(cx, sides[0].model, sides[1].model, &changes)) return false;
    if (has_budget(&job->settings)) return lossy_compare(job, sides);
    if (!verify_models(cx, sides[0].model, sides[1].model, &job->settings.checks, &verdict) ||
        !job_save_counterexample(cx, job, &verdict))
        return false;
    job_report(cx, job, sides, &verdict, NULL, NULL);
    return true;
}

static void close_file(void *file) { fclose(file); }

static bool describe_graph(JobState *job) {
    Ctx *cx = job->cx;
    ReadResult read;
    job_enter_stage(job, STAGE_READ);
    Model *model = model_load(cx, job->request->model, job->settings.reading, &read);
    if (!model) return false;
    job_enter_stage(job, STAGE_WRITE);
    FILE *file = fopen(job_output_path(job, JOB_GRAPH_FILE), "we");
    if (!file) return error_from_errno(&cx->error, "cannot write the graph");
    ctx_defer(cx, close_file, file);
    return graph_json_write(cx, model, &read, file) &&
           ((fflush(file) == 0 && !ferror(file)) || error_from_errno(&cx->error, "cannot write the graph"));
}

static bool run_by_kind(Ctx *cx, void *argument) {
    JobState *job = argument;
    if (!settings_read(cx, job->request, &job->settings)) return false;
    switch (job->request->kind) {
    case JOB_OPTIMIZE: return job_optimize(job);
    case JOB_VERIFY: return compare_models(job);
    case JOB_GRAPH: return describe_graph(job);
    default: return job_check_rules(job);
    }
}

/* Takes no memory, since that may be why the job failed. */
static void remove_results(const char *folder) {
    const char *names[] = {JOB_MODEL_FILE, JOB_DATA_FILE, JOB_GRAPH_FILE};
    char path[PATH_MAX];
    for (int i = 0; folder && i < COUNT_OF(names); i++)
        if (snprintf(path, sizeof path, "%s/%s", folder, names[i]) < (int)sizeof path) unlink(path);
}

bool run_job(const JobRequest *request, JobResult *result) {
    double now = seconds_now();
    Ctx cx = {.deadline = request->time_limit > 0 ? now + request->time_limit : 0,
              .scratch_dir = request->output_dir,
              .progress = request->progress};
    JobState job = {&cx, request, .started_at = now, .stage_started_at = now};
    int threads = parallel_set_threads(request->threads ? request->threads : parallel_threads());
    JsonMark mark = json_mark();
    ctx_guard(&cx, run_by_kind, &job);
    ctx_close(&cx);
    parallel_set_threads(threads);
    if (!json_whole_since(mark, &cx.error) || cx.error.code == E_MEMORY) {
        json_decref(job.report);
        job.report = NULL;
    }
    if (!ok(&cx)) remove_results(request->output_dir);
    *result = (JobResult){cx.error, job.report};
    return ok(&cx);
}

void job_warm_up(void) {
    formats_warm_up();
    op_list(&(int){0});
}
