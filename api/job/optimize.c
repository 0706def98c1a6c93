/* read -> prepare -> passes -> write -> read back -> verify, and round again without a rewrite that proved wrong. */
#include <unistd.h>

#include "api/job/job_state.h"
#include "api/job/load.h"
#include "api/json/escape.h"
#include "api/report/report.h"
#include "core/base/file.h"
#include "passes/layout/layout.h"
#include "passes/pipeline/pipeline.h"

typedef struct {
    JobState *job;
    Rollback rollback;
    const char *model_path;
    bool again;
} Optimization;

static void remove_result(const Optimization *o) {
    unlink(o->model_path);
    unlink(o->job->settings.writing.data_path);
}

static bool start_result_digest(Ctx *cx, const Optimization *o, bool has_data, Side *result) {
    MappedFile files[] = {{o->model_path}, {o->job->settings.writing.data_path}};
    int count = has_data ? 2 : 1;
    for (int i = 0; i < count; i++)
        if (!file_map(cx, files[i].name, &files[i].contents)) return false;
    result->digest = files_digest_start(cx, files, count);
    return true;
}

static bool write_result(Ctx *cx, const Optimization *o, Side *result) {
    WriteResult written;
    if (!model_write(cx, result->model, o->model_path, o->job->settings.writing, &written)) return false;
    if (!o->job->request->skips_digests && !start_result_digest(cx, o, written.external_data, result)) return false;
    result->summary = json_kept(cx, model_summary(cx, result->model, "onnx", written.bytes));
    json_object_set_new(result->summary, "ir_version", json_integer(written.ir_version));
    return true;
}

/* Both models come afresh from their files, so that nothing a pass believed can reach the verdict. */
static bool verify_result(Ctx *cx, const Optimization *o, const PassRun *run, Verdict *verdict) {
    const Settings *settings = &o->job->settings;
    Model *baseline = model_load(cx, o->job->request->model, settings->reading, NULL);
    if (!baseline || !prepare_model(cx, baseline, &settings->preparation)) return false;
    Model *result = model_load(cx, o->model_path, (ReadOptions){.data_path = settings->writing.data_path}, NULL);
    if (!result) {
        if (!error_is_fatal(cx->error.code)) cx->error.code = E_DIFFERS;
        return error_prefix(&cx->error,
                            "the rewritten model is not valid, so it is withheld; `skip` can leave a pass out");
    }
    if (layout_changes(run) && !layouts_adapt(cx, baseline, result, layout_changes(run))) return false;
    VerifyOptions checks = settings->checks;
    checks.taken_apart = run->taken_apart;
    return verify_models(cx, baseline, result, &checks, verdict) && job_save_counterexample(cx, o->job, verdict);
}

static bool meets_requirement(const JobState *job, const Verdict *verdict) {
    if (verdict->status >= job->settings.required) return true;
    return fail(job->cx, E_UNCHECKED, "no model is returned, because the verdict is '%s' and not '%s': %s",
                verify_status_name(verdict->status), verify_status_name(job->settings.required),
                verdict->advice ? verdict->advice : "supply samples");
}

static void advise_on_names(const JobState *job, PassRun *run) {
    int gain = pipeline_gain_by_names(run);
    if (!forgive(run->cx) || gain <= 0) return;
    const char *advice =
        format(run->cx,
               "If input sizes that share a name are always equal, set assume=names: at least %d more node%s would go.",
               gain, gain > 1 ? "s" : "");
    json_array_append_new(json_object_get(job->report, "notes"), json_string(advice));
}

static bool attempt(Ctx *cx, void *argument) {
    Optimization *o = argument;
    JobState *job = o->job;
    Side sides[2] = {0};
    job_enter_stage(job, STAGE_READ);
    if (!job_read_side(cx, job, job->request->model, &sides[0])) return false;

    job_enter_stage(job, STAGE_OPTIMIZE);
    Policy policy = job->settings.policy;
    rollback_apply(&o->rollback, &policy);
    PassRun run = {.cx = cx, .model = sides[0].model, .policy = &policy};
    if (!pipeline_run(&run)) return false;

    job_enter_stage(job, STAGE_WRITE);
    sides[1].model = run.model;
    if (!write_result(cx, o, &sides[1])) return false;
    if (!job->settings.verifies) {
        job_report(cx, job, sides, NULL, &run, &o->rollback);
        advise_on_names(job, &run);
        return ok(cx);
    }

    job_enter_stage(job, STAGE_VERIFY);
    Verdict verdict = {0};
    if (!verify_result(cx, o, &run, &verdict)) return false;
    AttemptOutcome outcome = rollback_review(job->cx, &o->rollback, &run, &verdict);
    o->again = outcome == ATTEMPT_RETRY;
    if (o->again) return true;
    if (!verdict.drifts.count) rollback_note_drift(cx, &o->rollback);
    job_report(cx, job, sides, &verdict, &run, &o->rollback);
    if (outcome == ATTEMPT_FAILED || !meets_requirement(job, &verdict)) return false;
    advise_on_names(job, &run);
    return ok(cx);
}

static void close_attempt(void *cx) { ctx_close(cx); }

bool job_optimize(JobState *job) {
    Ctx *outer = job->cx, *cx = NEW(outer, Ctx, 1);
    ctx_defer(outer, close_attempt, cx); /* in case the outer context runs out of memory meanwhile */
    Optimization o = {job, .model_path = job_output_path(job, JOB_MODEL_FILE)};
    do {
        remove_result(&o);
        o.again = false;
        *cx = (Ctx){.deadline = outer->deadline, .scratch_dir = outer->scratch_dir, .progress = outer->progress};
        ctx_guard(cx, attempt, &o);
        ctx_close(cx);
        if (ok(outer)) outer->error = cx->error;
    } while (o.again && ok(outer));
    return ok(outer);
}
