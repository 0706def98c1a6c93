/* read -> prepare -> passes -> write -> read back -> verify, and round again without a rewrite that proved wrong. */
#include "api/job/lossy.h"
#include "passes/packing/packing.h"
#include "passes/pipeline/pipeline.h"

typedef struct {
    JobState *job;
    Rollback rollback;
    SampleSets samples;
    bool again;
} Optimization;

static bool verify_result(const Attempt *a, Verdict *verdict) {
    Model *baseline, *result;
    VerifyOptions checks = a->job->settings.checks;
    checks.taken_apart = a->run.taken_apart;
    job_enter_stage(a->job, STAGE_VERIFY);
    return attempt_read_back(a, &baseline, &result) && verify_models(a->cx, baseline, result, &checks, verdict) &&
           job_save_counterexample(a->cx, a->job, verdict);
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
    const char *advice = format(run->cx,
                                "If input sizes that share a name are always equal, set assume=names: at least %d more "
                                "node%s would be removed.",
                                gain, gain > 1 ? "s" : "");
    json_array_append_new(json_object_get(job->report, "notes"), json_string(advice));
}

/* Packing changes every value between the first layer and the last, so it is made and checked after all else. */
static bool pack_and_verify(Optimization *o, Attempt *a, Verdict *verdict) {
    a->policy.defers_packing = false;
    *verdict = (Verdict){0};
    if (!attempt_read(a) || !attempt_rewrite(a) || !verify_result(a, verdict)) return false;
    o->again = verdict->status != STATUS_VERIFIED;
    if (o->again) rollback_rule_out(o->job->cx, &o->rollback, &a->run, PACKING_PASS, verdict);
    return true;
}

static bool attempt(Ctx *cx, void *argument) {
    Optimization *o = argument;
    JobState *job = o->job;
    Attempt a = {cx, job, job->settings.policy};
    rollback_apply(&o->rollback, &a.policy);
    a.policy.defers_packing = job->settings.verifies;
    if (!attempt_read(&a) || (has_budget(&job->settings) && !lossy_prepare(&a, &o->samples)) || !attempt_rewrite(&a))
        return false;
    if (!job->settings.verifies) {
        job_report(cx, job, a.sides, NULL, &a.run, &o->rollback);
        advise_on_names(job, &a.run);
        return ok(cx);
    }

    Verdict verdict = {0};
    if (!verify_result(&a, &verdict)) return false;
    AttemptOutcome outcome = rollback_review(job->cx, &o->rollback, &a.run, &verdict);
    o->again = outcome == ATTEMPT_RETRY;
    bool packs = outcome == ATTEMPT_ACCEPTED && verdict.status == STATUS_VERIFIED && packing_was_deferred(&a.run);
    if (packs && !pack_and_verify(o, &a, &verdict)) return false;
    if (o->again) return true;
    if (!verdict.drifts.count) rollback_note_drift(cx, &o->rollback);
    if (outcome == ATTEMPT_ACCEPTED && verdict.status >= job->settings.required && has_budget(&job->settings))
        return lossy_finish(&a, &o->samples, &o->rollback, &verdict) && meets_requirement(job, &verdict);
    job_report(cx, job, a.sides, &verdict, &a.run, &o->rollback);
    if (outcome == ATTEMPT_FAILED || !meets_requirement(job, &verdict)) return false;
    advise_on_names(job, &a.run);
    return ok(cx);
}

static void close_attempt(void *cx) { ctx_close(cx); }

bool job_optimize(JobState *job) {
    Ctx *outer = job->cx, *cx = NEW(outer, Ctx, 1);
    ctx_defer(outer, close_attempt, cx); /* in case the outer context runs out of memory meanwhile */
    Optimization o = {job, .samples = {job->settings.checks.samples}};
    do {
        o.again = false;
        *cx = (Ctx){.deadline = outer->deadline, .scratch_dir = outer->scratch_dir, .progress = outer->progress};
        ctx_guard(cx, attempt, &o);
        ctx_close(cx);
        if (ok(outer)) outer->error = cx->error;
    } while (o.again && ok(outer));
    return ok(outer);
}
