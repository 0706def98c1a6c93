#include "api/job/attempt.h"

#include <unistd.h>

#include "api/job/load.h"
#include "api/json/escape.h"
#include "api/report/report.h"
#include "core/base/file.h"
#include "passes/layout/layout.h"
#include "passes/pipeline/pipeline.h"

static void remove_result(const JobState *job) {
    unlink(job_output_path(job, JOB_MODEL_FILE));
    unlink(job->settings.writing.data_path);
}

bool attempt_read(Attempt *attempt) {
    job_enter_stage(attempt->job, STAGE_READ);
    return job_read_side(attempt->cx, attempt->job, attempt->job->request->model, &attempt->sides[0]);
}

static bool start_result_digest(Ctx *cx, const JobState *job, bool has_data, Side *result) {
    MappedFile files[] = {{job_output_path(job, JOB_MODEL_FILE)}, {job->settings.writing.data_path}};
    int count = has_data ? 2 : 1;
    for (int i = 0; i < count; i++)
        if (!file_map(cx, files[i].name, &files[i].contents)) return false;
    result->digest = files_digest_start(cx, files, count);
    return true;
}

static bool write_result(Ctx *cx, const JobState *job, Side *result) {
    WriteResult written;
    remove_result(job);
    if (!model_write(cx, result->model, job_output_path(job, JOB_MODEL_FILE), job->settings.writing, &written))
        return false;
    if (!job->request->skips_digests && !start_result_digest(cx, job, written.external_data, result)) return false;
    result->summary = json_kept(cx, model_summary(cx, result->model, "onnx", written.bytes));
    json_object_set_new(result->summary, "ir_version", json_integer(written.ir_version));
    return true;
}

bool attempt_rewrite(Attempt *attempt) {
    job_enter_stage(attempt->job, STAGE_OPTIMIZE);
    attempt->run = (PassRun){.cx = attempt->cx, .model = attempt->sides[0].model, .policy = &attempt->policy};
    if (!pipeline_run(&attempt->run)) return false;
    job_enter_stage(attempt->job, STAGE_WRITE);
    attempt->sides[1] = (Side){attempt->run.model};
    return write_result(attempt->cx, attempt->job, &attempt->sides[1]);
}

bool attempt_read_back(const Attempt *attempt, Model **baseline, Model **result) {
    Ctx *cx = attempt->cx;
    const JobState *job = attempt->job;
    const Settings *settings = &job->settings;
    *baseline = model_load(cx, job->request->model, settings->reading, NULL);
    if (!*baseline || !prepare_model(cx, *baseline, &settings->preparation)) return false;
    *result = model_load(cx, job_output_path(job, JOB_MODEL_FILE),
                         (ReadOptions){.data_path = settings->writing.data_path}, NULL);
    if (!*result) {
        if (!error_is_fatal(cx->error.code)) cx->error.code = E_DIFFERS;
        return error_prefix(&cx->error,
                            "the rewritten model is not valid, so it is withheld; `skip` can leave a pass out");
    }
    const LayoutChanges *changes = layout_changes(&attempt->run);
    return !changes || layouts_adapt(cx, *baseline, *result, changes);
}
