#include "passes/pipeline.h"

#include <fnmatch.h>

#include "core/infer/infer.h"
#include "passes/convert/convert.h"
#include "passes/convert/forms.h"
#include "passes/convert/precision.h"
#include "passes/cost.h"
#include "passes/origin.h"
#include "passes/rounding.h"
#include "passes/runtime_gaps.h"
#include "passes/schedule.h"
#include "passes/scope.h"

enum { MOST_ROUNDS = 50 };

typedef struct Pipeline {
    PassRun *run;
    Schedule steps;
    int *rewrites_when_run; /* by step: the length of the log when it last started, or -1 */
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
        if (same(glob, (*v)->name) || fnmatch(glob, (*v)->name, 0) == 0) any = (*v)->kept = true;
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

static void list_allowed(PassRun *run, const ModelTotals *original) {
    EACH(name, run->policy->allow) map_put(run->cx, &run->allowed, *name, *name);
    if (!names_have(run->policy->allow, "original")) return;
    EACH(each, original->operators) map_put(run->cx, &run->allowed, each->op_type, each->op_type);
}

/* A C pass goes by its own name alone. */
static bool has_selected_rule(const Step *step, const Policy *policy) {
    EACH(rule, step->rules)
        if (names_have(policy->passes, (*rule)->name)) return true;
    return false;
}

static bool select_step(PassRun *run, const Step *step) {
    const Policy *policy = run->policy;
    run->pass = step->pass.name;
    run->requested = phase_is_requested(step->pass.phase);
    run->pass_selected = run->requested || !policy->passes.count || names_have(policy->passes, run->pass);
    run->pass_is_exact = step->pass.exact;
    run->skips_misses = step->pass.rules && !policy->passes.count;
    if (step->pass.wanted && !step->pass.wanted(policy)) return false;
    if (run->requested) return true;
    return !names_have(policy->skip, run->pass) && (run->pass_selected || has_selected_rule(step, policy));
}

/* A subgraph goes with its node, which an earlier rewrite of this very pass may have erased. */
static bool run_on_graph(PassRun *run, const Step *step, Graph *g) {
    if (!(step->pass.run ? step->pass.run(run, g) : rules_apply(run, g, step->rules))) return false;
    graph_sweep_weights(g); /* a rewrite that was abandoned leaves its constants too */
    EACH_NODE(n, g)
        EACH(attr, n->attrs)
            if (attr_subgraph(attr) && !n->erased && !run_on_graph(run, step, attr->graph)) return false;
    return true;
}

static bool run_step(PassRun *run, const Step *step) {
    if (step->pass.run_model) return step->pass.run_model(run);
    for (int i = 0; i < run->model->functions.count; i++) {
        Function *function = run->model->functions.at[i];
        if (!function_is_marked(function) && !run_on_graph(run, step, function->body)) return false;
    }
    return run_on_graph(run, step, run->model->graph);
}

/* A step is skipped if nothing has changed since it last started. */
static bool run_phases(Pipeline *pipeline, Phase first, Phase last) {
    PassRun *run = pipeline->run;
    for (int i = 0; i < pipeline->steps.count; i++) {
        const Step *step = &pipeline->steps.at[i];
        int before = run->log.count;
        if (step->pass.phase < first || step->pass.phase > last || pipeline->rewrites_when_run[i] == before) continue;
        if (!select_step(run, step)) continue;
        pipeline->rewrites_when_run[i] = before;
        double start = seconds_now();
        if (!in_time(run->cx) || !run_step(run, step)) return false;
        if (run->log.count > before) {
            run->sensitivities.is_current = false;
            if (!infer_stale(run->cx, run->model)) return false;
        }
        if (!step->rules.count) rule_tally(run, run->pass)->seconds += seconds_now() - start;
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
        if (!run_phases(pipeline, PHASE_POSTED, PHASE_SIMPLIFY)) return false;
        if (run->log.count == before) return true;
        if (round < MOST_ROUNDS) continue;
        note_unsettled(run, before);
        return true;
    }
}

/* One conversion can make what another must take apart, in the old opset and then in the new. */
static bool convert(Pipeline *pipeline, int opset) {
    PassRun *run = pipeline->run;
    run->target_opset = opset;
    for (int i = 0; i < pipeline->steps.count; i++) pipeline->rewrites_when_run[i] = -1;
    for (Phase last = PHASE_REQUESTED; last <= PHASE_OPSET; last++)
        for (int round = 0, before = -1; round < MOST_ROUNDS && before != run->log.count; round++) {
            before = run->log.count;
            if (!run_phases(pipeline, PHASE_REQUESTED, last)) return false;
        }
    return true;
}

/* A newer opset comes first, so that simplification can use it. An older one comes after, since simplification leaves
 * less that it cannot say. */
static bool convert_and_simplify(Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    int opset = run->policy->opset;
    bool lowers = opset && opset < opset_version(run->model->opsets, "");
    return opset_is_in_reach(run) && convert(pipeline, lowers ? 0 : opset) &&
           run_phases(pipeline, PHASE_POSTED, PHASE_POSTED) && simplify(pipeline) &&
           (!lowers || (convert(pipeline, opset) && simplify(pipeline)));
}

static bool lower_forms(Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    if (!run->forms) return true;
    run->forms = FORMS_MUST_GO;
    return convert(pipeline, run->target_opset) && simplify(pipeline);
}

/* A user who writes a rule, or picks one out by name, expects it to fire. */
static void note_idle_rules(const Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    const Policy *policy = run->policy;
    for (int i = 0; i < pipeline->steps.count; i++) {
        const Step *step = &pipeline->steps.at[i];
        EACH(each, step->rules) {
            const Rule *rule = *each;
            const RuleTally *tally = map_get(&run->tallies_by_rule, rule->name);
            bool expected = same(rule->name, step->pass.name) || names_have(policy->passes, rule->name);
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
    if (promises.count) property_set(cx, &model->metadata, key, names_join(cx, promises, ","));
}

static bool plan(Pipeline *pipeline) {
    PassRun *run = pipeline->run;
    Ctx *cx = run->cx;
    const Policy *policy = run->policy;
    Rules posted = {0};
    if (policy->rules && !rules_parse(cx, "rules", str_of(policy->rules), &posted)) return false;
    if (!schedule_passes(cx, posted, &pipeline->steps)) return false;
    pipeline->rewrites_when_run = NEW(cx, int, pipeline->steps.count);
    for (int i = 0; i < pipeline->steps.count; i++) pipeline->rewrites_when_run[i] = -1;
    ModelTotals original = model_totals(cx, run->model);
    run->original_weight_bytes = original.weight_bytes;
    list_allowed(run, &original);
    rounding_begin(run);
    Names known = schedule_names(cx, pipeline->steps);
    return names_exist(cx, "passes", policy->passes, known) && names_exist(cx, "skip", policy->skip, known) &&
           plan_forms(run) && precision_is_in_reach(run) && mark_kept(run) &&
           scope_apply(cx, run->model, policy->scope);
}

bool pipeline_run(PassRun *run) {
    Pipeline *pipeline = run->pipeline = NEW(run->cx, Pipeline, 1);
    pipeline->run = run;
    bool converts = restricts_operators(run->policy) || changes_precision(run->policy);
    bool may_lose_kernels = converts && !first_runtime_gap(run->cx, run->model);
    if (!plan(pipeline) || !convert_and_simplify(pipeline) || !run_phases(pipeline, PHASE_FINISH, PHASE_FINISH) ||
        !simplify(pipeline) || !lower_forms(pipeline) || !run_phases(pipeline, PHASE_PRECISION, PHASE_LAYOUT) ||
        !simplify(pipeline))
        return false;
    if (!run_phases(pipeline, PHASE_LAST, PHASE_LAST)) return false;
    if (!holds_only_allowed_operators(run) || !holds_no_forbidden_form(run)) return false;
    note_idle_rules(pipeline);
    if (may_lose_kernels) note_runtime_gap(run->cx, run->model);
    if (run->policy->strip)
        strip_nodes(run->cx, run->model);
    else
        origins_record(run->cx, run->model);
    record_assumptions(run->cx, run->model);
    return true;
}

static bool has_namesake_sizes(Ctx *cx, const Graph *g) {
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
    Pipeline *pipeline = run->pipeline;
    if (model->assumes.names || run->layout_changes || !has_namesake_sizes(cx, model->graph)) return 0;
    int before = graph_node_count(model->graph);
    model->assumes.names = true;
    run->sensitivities.is_current = false;
    for (int i = 0; i < pipeline->steps.count; i++) pipeline->rewrites_when_run[i] = -1;
    bool done = infer_model(cx, model) && simplify(pipeline) && run_phases(pipeline, PHASE_FINISH, PHASE_FINISH) &&
                simplify(pipeline);
    return done ? before - graph_node_count(model->graph) : 0;
}
