#include "passes/engine/check/check.h"

#include "core/formats/formats.h"
#include "core/infer/infer.h"
#include "core/verify/verify.h"
#include "passes/engine/check/example.h"

enum { MOST_EXAMPLES = 1500, ENOUGH_GRAPHS = 12, THOROUGH_FACTOR = 20, MOST_ELEMENTS_SHOWN = 32 };

/* One example, in a context of its own; what is to last is copied to `outer`. */
typedef struct {
    Ctx *outer;
    const Rule *rule;
    uint64_t seed;
    RuleFinding *finding;
    int nearest;         /* how far the example came that the finding's message tells of */
    int unbuilt;         /* examples that met the pattern and the guards, but for which `emit` failed */
    const char *failure; /* on the first of them */
} Trial;

static const char *kept(const Trial *trial, const char *text) {
    return str_copy(trial->outer, str_of(text ? text : ""));
}

static bool falls_short(Trial *trial, int progress, const char *message) {
    if (progress > trial->nearest) {
        trial->nearest = progress;
        trial->finding->message = kept(trial, message);
    }
    return true;
}

static bool shows_it_wrong(Ctx *cx, Trial *trial, Model *result, const char *message) {
    RuleFinding *finding = trial->finding;
    PrintOptions brief = {MOST_ELEMENTS_SHOWN, .no_value_info = true};
    finding->status = RULE_WRONG;
    finding->message = kept(trial, message);
    if (!forgive(cx)) return false;
    finding->before = kept(trial, model_print(cx, example_for(cx, trial->rule, trial->seed), brief));
    finding->after = kept(trial, model_print(cx, result, brief));
    return true;
}

static bool try_example(Ctx *cx, void *argument) {
    Trial *trial = argument;
    Model *result = example_for(cx, trial->rule, trial->seed);
    if (!result)
        return falls_short(trial, 1, format(cx, "no graph could be built from its pattern: %s", cx->error.message));
    Policy policy = {.fold_limit = DEFAULT_FOLD_LIMIT};
    PassRun run = {
        cx, result, &policy, .pass = trial->rule->name, .pass_selected = true, .sensitivities = {cx, result}};
    /* A rule for conversions is tried as if its operator had to go, and the opset had to change. */
    if (result->graph->last) PASS_STATE(&run, RuleCheck)->unwanted = result->graph->last->op_type;
    run.target_opset = opset_version(result->opsets, "") > 11 ? 11 : NEWEST_OPSET;
    if (!rules_apply(&run, result->graph, (Rules){&trial->rule, 1}, TRACK_MISSES)) return false;
    if (!run.log.count && rule_progress(&run, trial->rule) == EMIT_FAILED && !trial->unbuilt++)
        trial->failure = kept(trial, rule_closest_miss(&run, trial->rule));
    if (!run.log.count)
        return falls_short(trial, 2 + rule_progress(&run, trial->rule), rule_closest_miss(&run, trial->rule));
    EACH(sentence, cx->notes)
        if (strstr(*sentence, "stopped")) return shows_it_wrong(cx, trial, result, *sentence);
    graph_sweep_weights(result->graph);
    model_name_values(cx, result);
    if (!model_validate(cx, result) || !infer_model(cx, result))
        return shows_it_wrong(cx, trial, result, cx->error.message);
    Model *original = example_for(cx, trial->rule, trial->seed);
    Verdict verdict = {0};
    VerifyOptions options = {.names_trusted = true, .seed = trial->seed};
    if (strstr(trial->rule->text, "unwanted(")) options.taken_apart = trial->rule->roots;
    if (!original || !verify_models(cx, original, result, &options, &verdict)) return false;
    if (verdict.status == STATUS_MISMATCH) return shows_it_wrong(cx, trial, result, verdict.difference.message);
    trial->finding->graphs += verdict.status == STATUS_VERIFIED;
    return falls_short(trial, INT32_MAX,
                       format(cx, "it fired, but could not be checked. %s", verdict.advice ? verdict.advice : ""));
}

bool rule_check(Ctx *cx, const Rule *rule, uint64_t seed, bool thorough, RuleFinding *finding) {
    int factor = thorough ? THOROUGH_FACTOR : 1;
    Random seeds = {seed};
    Trial trial = {cx, rule, .finding = finding};
    *finding = (RuleFinding){RULE_UNTESTED};
    for (int i = 0; i < MOST_EXAMPLES * factor && finding->graphs < ENOUGH_GRAPHS * factor && in_time(cx); i++) {
        Ctx own = {.deadline = cx->deadline, .scratch_dir = cx->scratch_dir};
        trial.seed = random_bits(&seeds);
        ctx_guard(&own, try_example, &trial);
        ctx_close(&own);
        if (error_is_fatal(own.error.code)) cx->error = own.error;
        if (finding->status == RULE_WRONG) return ok(cx);
    }
    if (!finding->graphs) return ok(cx);
    *finding = (RuleFinding){RULE_HOLDS, finding->graphs};
    if (trial.unbuilt)
        finding->message =
            format(cx, "on %d more its result could not be built. On the first, %s", trial.unbuilt, trial.failure);
    return ok(cx);
}
