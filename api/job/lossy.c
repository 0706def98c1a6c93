#include "api/job/lossy.h"

#include <math.h>

#include "api/report/accuracy_json.h"
#include "core/base/bounds.h"
#include "core/trials/samples.h"

enum { LEAST_TO_QUANTIZE = 8, LEAST_TO_NARROW = 4, ONE_HELD_OUT_IN = 4, MOST_FOR_VERIFIER = 2 };

bool lossy_prepare(Attempt *attempt, SampleSets *samples) {
    Ctx *cx = attempt->cx;
    const Model *model = attempt->sides[0].model;
    bool quantizes = attempt->policy.quantize.mode;
    samples->for_tuning = samples->given;
    if (!samples_vet(cx, model->graph, &samples->for_tuning, quantizes ? LEAST_TO_QUANTIZE : LEAST_TO_NARROW,
                     quantizes ? "quantize" : "a budget"))
        return false;
    samples->held_out = samples_take(cx, &samples->for_tuning, quantizes ? ONE_HELD_OUT_IN : 2);
    Samples *for_verifier = &attempt->job->settings.checks.samples;
    *for_verifier = samples->for_tuning;
    if (!quantizes) return true;
    /* The check of the budget starts from the original, and so covers the float rewrites on further samples. */
    for_verifier->count = (int)smaller(for_verifier->count, MOST_FOR_VERIFIER);
    return quantize_prepare_policy(cx, model, &attempt->policy);
}

static bool check_budget(const Attempt *attempt, Samples samples, WhenToTrace traces, Accuracy *accuracy,
                         Verdict *verdict) {
    Model *baseline, *result;
    job_enter_stage(attempt->job, STAGE_VERIFY);
    return attempt_read_back(attempt, &baseline, &result) &&
           verify_budget(attempt->cx, baseline, result,
                         (BudgetOptions){attempt->policy.quantize.budget, samples, traces}, accuracy, verdict);
}

/* The number of rounds of probes, rewrites and checks is not known, so each gets half of the progress that is left. */
typedef struct {
    Progress outer;
    double before_round, in_round;
} Rounds;

static void report_round(void *listener, const char *stage, double fraction) {
    Rounds *rounds = listener;
    if (same(stage, "calibrating")) {
        rounds->outer.report(rounds->outer.listener, stage, fraction);
        return;
    }
    if (fraction < rounds->in_round) rounds->before_round += (1 - rounds->before_round) * rounds->in_round / 2;
    rounds->in_round = fraction;
    rounds->outer.report(rounds->outer.listener, "quantizing",
                         rounds->before_round + (1 - rounds->before_round) * fraction / 2);
}

/* The search's own samples may have been easier, so its curve is raised to pass through the error that was found. */
static void fit_curve(QuantizationAccount *account, const Accuracy *accuracy) {
    double found = 0;
    EACH(output, accuracy->outputs) found = fmax(found, output->error);
    EACH(point, account->curve)
        if (account->expected.error > 0) point->error *= fmax(found / account->expected.error, 1);
}

/* A plan that the held-out samples turn down is followed by one that aims lower by a fixed step. They can so refuse a
 * plan, and never shape one. Without a plan worth having, the result is the float model, with its own verdict. */
static bool search_and_check(Attempt *attempt, const SampleSets *samples, QuantizationAccount *account,
                             Accuracy *accuracy, Verdict *verdict) {
    Ctx *cx = attempt->cx;
    const Verdict of_floats = *verdict;
    Attempt *studied = COPY(cx, attempt, 1);
    studied->run.policy = &studied->policy;
    progress(cx, "calibrating", 0);
    Study *study = quantize_study(&studied->run, samples->for_tuning);
    while (study && quantize_may_search_again(study) && verdict->status != STATUS_APPROXIMATE) {
        job_enter_stage(attempt->job, STAGE_QUANTIZE);
        if (!quantize_search(study, account)) return false;
        bool has_float_result = !attempt->policy.study;
        attempt->policy.study = account->advice ? NULL : study;
        *verdict = of_floats;
        *accuracy = (Accuracy){0};
        if (account->advice) {
            note(cx, "%s", account->advice);
            return has_float_result || (attempt_read(attempt) && attempt_rewrite(attempt));
        }
        if (!attempt_read(attempt) || !attempt_rewrite(attempt) ||
            !check_budget(attempt, samples->held_out, SOURCES_NEVER, accuracy, verdict))
            return false;
    }
    return ok(cx);
}

static bool quantize(Attempt *attempt, const SampleSets *samples, QuantizationAccount *account, Accuracy *accuracy,
                     Verdict *verdict) {
    Ctx *outer = attempt->job->cx;
    Rounds *rounds = COPY(outer, (&(Rounds){outer->progress}), 1);
    outer->progress = (Progress){0};
    job_enter_stage(attempt->job, STAGE_QUANTIZE);
    if (rounds->outer.report) attempt->cx->progress = (Progress){report_round, rounds};
    bool done = search_and_check(attempt, samples, account, accuracy, verdict);
    outer->progress = attempt->cx->progress = rounds->outer;
    fit_curve(account, accuracy);
    return done;
}

static void verdict_forget_nodes(Verdict *verdict) {
    EACH(region, verdict->regions) region->nodes = (Nodes){0};
    EACH(output, verdict->outputs) output->nodes = (Nodes){0};
}

bool lossy_finish(Attempt *attempt, const SampleSets *samples, const Rollback *rollback, Verdict *verdict) {
    Ctx *cx = attempt->cx;
    JobState *job = attempt->job;
    QuantizationAccount account = {0};
    Accuracy accuracy = {0};
    bool quantizes = attempt->policy.quantize.mode;
    if (quantizes ? !quantize(attempt, samples, &account, &accuracy, verdict)
                  : !check_budget(attempt, samples->held_out, SOURCES_IF_OVER, &accuracy, verdict))
        return false;
    if (!job_save_counterexample(cx, job, verdict)) return false;
    if (attempt->policy.study) verdict_forget_nodes(verdict); /* they are the float model's */
    job_report(cx, job, attempt->sides, verdict, &attempt->run, rollback);
    if (accuracy.samples) json_object_set_new(job->report, "accuracy", accuracy_json(&accuracy, verdict));
    if (quantizes)
        json_object_set_new(job->report, "quantization", quantization_json(&account, job->report, &attempt->run));
    if (verdict->status != STATUS_MISMATCH) return true;
    return fail(cx, E_DIFFERS, "no model is returned, because it is over its budget: %s %s",
                verdict->difference.message,
                quantizes ? "Give more samples, or a larger budget"
                          : "Name the worst layers in keep_fp32, or give a larger budget");
}

bool lossy_compare(JobState *job, const Side sides[2]) {
    Ctx *cx = job->cx;
    BudgetOptions options = {job->settings.policy.quantize.budget, job->settings.checks.samples, SOURCES_ALWAYS};
    Verdict verdict = {0};
    Accuracy accuracy;
    if (!samples_vet(cx, sides[0].model->graph, &options.samples, 2, "a budget") ||
        !verify_budget(cx, sides[0].model, sides[1].model, options, &accuracy, &verdict) ||
        !job_save_counterexample(cx, job, &verdict))
        return false;
    note_overflows(cx, sides[1].model);
    job_report(cx, job, sides, &verdict, NULL, NULL);
    json_object_set_new(job->report, "accuracy", accuracy_json(&accuracy, &verdict));
    return true;
}
