#include "api/job/job_state.h"

#include <math.h>

#include "api/job/load.h"
#include "api/json/escape.h"
#include "api/options/options.h"
#include "api/report/provenance_json.h"
#include "api/report/report.h"
#include "api/report/verdict_json.h"
#include "core/formats/tensors.h"
#include "passes/convert/precision.h"

static const struct {
    const char *key, *activity;
} stages[STAGE_COUNT] = {{"read", "reading"},
                         {"optimize", "optimizing"},
                         {"write", "writing"},
                         {"verify", "verifying"},
                         {"quantize", "quantizing"}};

static void account_for_stage(JobState *job) {
    double now = seconds_now();
    job->seconds[job->stage] += now - job->stage_started_at;
    job->stage_started_at = now;
}

void job_enter_stage(JobState *job, Stage stage) {
    account_for_stage(job);
    job->stage = stage;
    progress(job->cx, stages[stage].activity, 0);
}

const char *job_output_path(const JobState *job, const char *name) {
    return format(job->cx, "%s/%s", job->request->output_dir, name);
}

bool job_read_side(Ctx *cx, JobState *job, const char *path, Side *side) {
    const JobRequest *request = job->request;
    ReadResult read;
    side->model = model_load(cx, path, job->settings.reading, &read);
    if (!side->model) return false;
    bool is_the_file =
        read.files.count == 1 && same(read.files.at[0].path, request->model); /* and no archive's member */
    const char *sha256 = is_the_file ? request->model_sha256 : NULL;
    if (!request->skips_digests && !sha256) side->digest = files_digest_start(cx, read.files.at, read.files.count);
    if (request->on_file)
        EACH(file, read.files) request->on_file(request->reader, file->path);
    side->imported = read.imported;
    side->summary = json_kept(cx, model_summary(cx, side->model, read.format, read.bytes));
    if (sha256) json_object_set_new(side->summary, "sha256", json_string(sha256));
    if (request->kind == JOB_OPTIMIZE && !request->skips_digests) history_begin(cx, side->model);
    return prepare_model(cx, side->model, &job->settings.preparation);
}

bool job_save_counterexample(Ctx *cx, JobState *job, const Verdict *verdict) {
    if (job->has_counterexample || verdict->status != STATUS_MISMATCH || !verdict->difference.inputs.count) return true;
    job->has_counterexample = true;
    /* If .npz cannot hold these inputs, the job goes on without the file. */
    return npz_write(cx, job_output_path(job, JOB_COUNTEREXAMPLE_FILE), verdict->difference.inputs) || forgive(cx);
}

static json_t *side_json(const Side *side) {
    if (side->digest) json_object_set_new(side->summary, "sha256", json_string(files_digest_finish(side->digest)));
    return side->summary;
}

static json_t *rounded_seconds(double seconds) { return json_real(round(seconds * 1e6) / 1e6); }

static json_t *seconds_json(JobState *job) {
    account_for_stage(job);
    json_t *seconds = json_object();
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        if (stage != STAGE_QUANTIZE || job->seconds[stage])
            json_object_set_new(seconds, stages[stage].key, rounded_seconds(job->seconds[stage]));
    json_object_set_new(seconds, "total", rounded_seconds(job->stage_started_at - job->started_at));
    return seconds;
}

static void add_account_of_run(Ctx *cx, json_t *report, const PassRun *run, const Verdict *verdict) {
    Provenance *provenance = run->model->history ? provenance_of(cx, run->model) : NULL;
    json_t *fates = provenance ? provenance_json(cx, provenance, run->model) : NULL;
    if (fates) json_object_set_new(report, "provenance", fates);
    json_object_set_new(report, "layouts", layouts_json(cx, run->model));
    if (precision_account(run)) json_object_set_new(report, "precision", precision_json(run, verdict, provenance));
}

void job_report(Ctx *cx, JobState *job, const Side sides[2], const Verdict *verdict, const PassRun *run,
                const Rollback *rollback) {
    EACH(sentence, job->cx->notes) note(cx, "%s", *sentence);
    const char *baseline = job->settings.edits_model ? "edited" : sides[0].imported ? "imported" : "original";
    json_t *before = side_json(&sides[0]), *after = side_json(&sides[1]);
    json_t *passes = run ? rule_tallies_json(run) : json_array();
    json_t *options = options_in_effect(job->request->options);
    json_object_del(options, "labels"); /* they are the job's, and equal jobs share one report */
    job->report =
        json_pack("{s:s, s:o, s:s, s:O, s:O, s:o, s:o, s:o, s:o, s:o}", "version", GRAPHLATHE_VERSION, "options",
                  options, "baseline", baseline, "before", before, "after", after, "introduced",
                  operators_introduced(before, after), "passes", passes, "verification",
                  verdict_json(verdict, rollback), "notes", json_of_names(cx->notes), "seconds", seconds_json(job));
    if (!job->report) ctx_out_of_memory(cx);
    if (run) add_account_of_run(cx, job->report, run, verdict);
}
