#include "passes/pipeline/pipeline.h"

#include <fnmatch.h>

#include "core/graph/history.h"
#include "core/infer/infer.h"
#include "passes/attention/attention.h"
#include "passes/convert/convert.h"
#include "passes/convert/precision.h"
#include "passes/layout/layout.h"
#include "passes/pipeline/schedule.h"
#include "passes/pipeline/scope.h"
#include "passes/rewrite/cost.h"
#include "passes/rewrite/forms.h"
#include "passes/rewrite/origin.h"
#include "passes/rewrite/rounding.h"
#include "passes/targets/runtime_gaps.h"

enum { MOST_ROUNDS = 50 };

typedef struct {
    PassRun *run;
    Schedule schedule;
    int *rewrites_when_run; /* by entry: the length of the log when it last started, or -1 */
} Pipeline;

static bool names_exist(Ctx *cx, const char *option, Names given, Names known) {
    EACH(name, given)
        if (!names_have(known, *name) && !same(*name, "none"))
            return fail(cx, E_USAGE, "%s: there is no pass or rule '%s'%s", option, *name,
                        did_you_mean(cx, *name, known));
    return true;
}

static bool keep_matching(Ctx *cx, Values values, const char *glob) {
    bool any = false;
    Names names = {0};
    EACH(v, values) {
        PUSH(cx, names, (*v)->name);
        if (!same(glob, (*v)->name) && fnmatch(glob, (*v)->name, 0) != 0) continue;
        (*v)->kept = true;
        any = true;
    }
    return any || fail(cx, E_USAGE, "keep: no value matches '%s'%s", glob, did_you_mean(cx, glob, names));
}

static bool mark_kept(PassRun *run) {
    if (!run->policy->keep.count) return true;
    Values values = model_values(run->cx, run->model);
    EACH(glob, run->policy->keep)
        if (!keep_matching(run->cx, values, *glob)) return false;
    return infer_model(run->cx, run->model); /* a kept weight may be refitted, so it is no longer a constant */
}

/* A C pass goes by its own name alone. */
static bool has_selected_rule(const ScheduledPass *entry, const Policy *policy) {
    EACH(rule, entry->rules)
        if (names_have(policy->passes, (*rule)->name)) return true;
    return false;
}

static bool select_pass(PassRun *run, const ScheduledPass *entry) {
    const Policy *policy = run->policy;
    run->pass = entry->pass.name;
    run->requested = phase_is_requested(entry->pass.phase);
    run->pass_selected = run->requested || !policy->passes.count || names_have(policy->passes, run->pass);
    run->pass_is_exact = entry->pass.exact;
    if (entry->pass.wanted && !entry->pass.wanted(policy)) return false;
    if (run->requested) return true;
    return !names_have(policy->skip, run->pass) && (run->pass_selected || has_selected_rule(entry, policy));
}

/* A subgraph goes with its node, which an earlier rewrite of this very pass may have erased. */
static bool run_on_graph(PassRun *run, const ScheduledPass *entry, Graph *g) {
    MissPolicy misses = entry->pass.rules && !run->policy->passes.count ? IGNORE_MISSES : TRACK_MISSES;
    if (!(entry->pass.run ? entry->pass.run(run, g) : rules_apply(run, g, entry->rules, misses))) return false;
    graph_sweep_weights(g); /* a rewrite that was abandoned leaves its constants too */
    EACH_NODE(n, g)
        EACH(attr, n->attrs)
            if (attr_subgraph(attr) && !n->erased && !run_on_graph(run, entry, attr->graph)) return false;
    return true;
}

static bool run_pass(PassRun *run, const ScheduledPass *entry) {
    history_enter(run->cx, run->model, (Change){run->pass});
    if (entry->pass.run_model) return entry->pass.run_model(run);
    for (int i = 0; i < run->model->functions.count; i++) {
        Function *function = run->model->functions.at[i];
        if (!function_is_marked(function) && !run_on_graph(run, entry, function->body)) return false;
    }
    return run_on_graph(run, entry, run->model->graph);
}

/* A pass is skipped if nothing has changed since it last started. */
static bool run_phases(Pipeline *pipeline, Phase first, Phase last) {
    PassRun *run = pipeline->run;
    for (int i = 0; i < pipeline->schedule.count; i++) {
        const ScheduledPass *entry = &pipeline->schedule.at[i];
        int before = run->log.count;
        if (entry->pass.phase < first || entry->pass.phase > last || pipeline->rewrites_when_run[i] == before) continue;
        if (!select_pass(run, entry)) continue;
        pipeline->rewrites_when_run[i] = before;
        double start = seconds_now();
        if (!in_time(run->cx) || !run_pass(run, entry)) return false;
        if (run->log.count > before) {
            run->sensitivities.is_current = false;
            if (!infer_stale(run->cx, run->model)) return false;
        }
        if (!entry->rules.count) rule_tally(run, run->pass)->seconds += seconds_now() - start;
    }
    return ok(run->cx);
}

static void note_unsettled(PassRun *run, int since) {
    Names rules = {0};
    for (int i = since; i < run->log.count; i++)
        if (!names_have(rules, run->log.at[i].rule)) PUSH(run->cx, rules, run->log.at[i].rule);
    note(run->cx, "Stopped after %d rounds, with these rules still firing; they may undo each other: %s.", MOST_ROUNDS,
         names_join(run->cx, rules, ", "));
}

static bool simplify(Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    for (int round = 1;; round++) {
        int before = run->log.count;
        progress(run->cx, "optimizing", 1 - 1.0 / round);
        if (!run_phases(pipeline, PHASE_USER_RULES, PHASE_SIMPLIFY)) return false;
        if (run->log.count == before) return true;
        if (round < MOST_ROUNDS) continue;
        note_unsettled(run, before);
        return true;
    }
}

static void forget_runs(Pipeline *pipeline) {
    for (int i = 0; i < pipeline->schedule.count; i++) pipeline->rewrites_when_run[i] = -1;
}

static bool convert(Pipeline *pipeline, const PipelineStage *stage) {
    const PassRun *run = pipeline->run;
    forget_runs(pipeline);
    for (Phase last = stage->first; last <= stage->last; last++)
        for (int round = 0, before = -1; round < MOST_ROUNDS && before != run->log.count; round++) {
            before = run->log.count;
            if (!run_phases(pipeline, stage->first, last)) return false;
        }
    return true;
}

static bool run_stage(Pipeline *pipeline, const PipelineStage *stage) {
    if (stage->wanted && !stage->wanted(pipeline->run)) return true;
    if (stage->begin) stage->begin(pipeline->run);
    bool done = stage->kind == RUN_ONCE ? run_phases(pipeline, stage->first, stage->last) : convert(pipeline, stage);
    return done && (!stage->then_simplify || simplify(pipeline));
}

/* A user who writes a rule, or picks one out by name, expects it to fire. */
static void note_unfired_rules(const Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    const Policy *policy = run->policy;
    for (int i = 0; i < pipeline->schedule.count; i++) {
        const ScheduledPass *entry = &pipeline->schedule.at[i];
        EACH(each, entry->rules) {
            const Rule *rule = *each;
            const RuleTally *tally = map_get(&run->tallies_by_rule, rule->name);
            bool expected = same(rule->name, entry->pass.name) || names_have(policy->passes, rule->name);
            bool fired = (tally && tally->rewrites) || bans_have(policy->bans, rule->name);
            if (expected && pipeline->rewrites_when_run[i] >= 0 && !fired)
                note(run->cx, "The rule '%s' never fired: %s.", rule->name, rule_closest_miss(run, rule));
        }
    }
}

static void strip_nodes(Ctx *cx, Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            n->doc = NULL;
            n->metadata = (Properties){0};
        }
}

/* Whoever gets the model should know what it was made for. */
static void record_assumptions(Ctx *cx, Model *model) {
    static const char *const key = "graphlathe.assume";
    const char *earlier = property_get(model->metadata, key);
    Names promises = {0};
    if (model->assumes.names || (earlier && strstr(earlier, "names"))) PUSH(cx, promises, "names");
    if (model->assumes.finite || (earlier && strstr(earlier, "finite"))) PUSH(cx, promises, "finite");
    if (model->assumes.nonempty || (earlier && strstr(earlier, "nonempty"))) PUSH(cx, promises, "nonempty");
    if (promises.count) property_set(cx, &model->metadata, key, names_join(cx, promises, ","));
}

static bool plan(Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    Ctx *cx = run->cx;
    const Policy *policy = run->policy;
    Rules posted = {0};
    if (policy->rules && !rules_parse(cx, "rules", str_of(policy->rules), &posted)) return false;
    if (!schedule_passes(cx, posted, &pipeline->schedule)) return false;
    pipeline->rewrites_when_run = NEW(cx, int, pipeline->schedule.count);
    forget_runs(pipeline);
    ModelTotals original = model_totals(cx, run->model);
    run->original_weight_bytes = original.weight_bytes;
    list_allowed_operators(run, &original);
    rounding_begin(run);
    Names known = schedule_names(cx, pipeline->schedule);
    return names_exist(cx, "passes", policy->passes, known) && names_exist(cx, "skip", policy->skip, known) &&
           plan_forms(run) && check_precision_request(run) && mark_kept(run) &&
           scope_apply(cx, run->model, policy->scope) && check_opset_request(run);
}

bool pipeline_run(PassRun *run) {
    Pipeline *pipeline = PASS_STATE(run, Pipeline);
    pipeline->run = run;
    bool converts = restricts_operators(run->policy) || changes_precision(run->policy);
    bool may_lose_kernels = converts && !first_runtime_gap(run->cx, run->model);
    if (!plan(pipeline)) return false;
    for (const PipelineStage *stage = stage_table; stage->kind != END_OF_STAGES; stage++)
        if (!run_stage(pipeline, stage)) return false;
    if (!holds_only_allowed_operators(run) || !holds_no_forbidden_form(run)) return false;
    note_unfired_rules(pipeline);
    note_attention(run);
    if (may_lose_kernels) note_runtime_gap(run->cx, run->model);
    if (run->policy->strip)
        strip_nodes(run->cx, run->model);
    else
        origins_record(run->cx, run->model);
    record_assumptions(run->cx, run->model);
    return true;
}

static bool has_distinct_sizes_of_one_name(Ctx *cx, const Graph *g) {
    Map by_name = {0};
    EACH(input, g->inputs)
        for (int axis = 0; (*input)->declared && axis < (*input)->declared->rank && axis < (*input)->type.rank;
             axis++) {
            const char *name = (*input)->declared->dims[axis].name;
            const Dim *size = &(*input)->type.dims[axis], *earlier = name ? map_get(&by_name, name) : NULL;
            if (earlier && !dim_same(*earlier, *size)) return true;
            if (name) map_put(cx, &by_name, name, size);
        }
    return false;
}

int pipeline_gain_by_names(PassRun *run) {
    Ctx *cx = run->cx;
    Model *model = run->model;
    Pipeline *pipeline = PASS_STATE(run, Pipeline);
    if (model->assumes.names || layout_changes(run) || !has_distinct_sizes_of_one_name(cx, model->graph)) return 0;
    int before = graph_node_count(model->graph);
    model->assumes.names = true;
    run->sensitivities.is_current = false;
    forget_runs(pipeline);
    bool done = infer_model(cx, model) && simplify(pipeline) && run_phases(pipeline, PHASE_FINISH, PHASE_FINISH) &&
                simplify(pipeline);
    return done ? before - graph_node_count(model->graph) : 0;
}
