/* Errors from different layers add up roughly as their squares do. So the harm of each choice is measured on its own, a
 * plan is made from those figures, and the whole plan is then run to correct their sum. Only the outputs judge: a
 * layer's own error says little about what it does to them. */
#include <math.h>

#include "core/base/bounds.h"
#include "passes/quantize/study.h"

enum { MOST_CORRECTIONS = 5, MOST_ROUNDS = 6 };

/* Each search aims for a share of the budget. One that is turned down may also have clipped a static value. */
static const struct { double aim, headroom; } searches[] = {{0.93, 0.1}, {0.85, 0.4}, {0.7, 0.7}, {0.5, 1}, {0.2, 1}};

/* A plan that comes this near to its aim is not worth another try. */
#define NEAR_ENOUGH 0.93

bool quantize_prepare_policy(Ctx *cx, const Model *model, Policy *policy) {
    QuantizeMode mode = policy->quantize.mode;
    bool needs_blocks = policy->target != TARGET_ONNXRUNTIME && mode >= QUANTIZE_INT8_WEIGHTS;
    int wanted = needs_blocks ? FIRST_OPSET_WITH_BLOCKS : FIRST_OPSET_WITH_CHANNEL_SCALES;
    int needed = mode == QUANTIZE_INT4_WEIGHTS ? wanted : FIRST_OPSET_WITH_CHANNEL_SCALES;
    if (policy->opset && policy->opset < needed)
        return fail(cx, E_USAGE, "this kind of quantisation needs opset %d or later; raise `opset`, or leave it out",
                    needed);
    if (!policy->opset && opset_version(model->opsets, "") < wanted) {
        policy->opset = wanted;
        note(cx, "The model was converted to opset %d, which this kind of quantisation needs.", wanted);
    }
    if (policy->functions == FUNCTIONS_BY_COST) policy->functions = FUNCTIONS_INLINE;
    return true;
}

static bool has_static_form(const Study *study) {
    EACH(group, study->groups)
        if ((*group)->choices.at[0].form == FORM_STATIC) return true;
    return false;
}

/* Keeps the settings in `best` if the outputs gain by them. */
static bool try_ranges(Study *study, RangeSettings settings, RangeSettings *best, double *least_error) {
    Outcome outcome;
    choose_ranges(study, settings);
    if (!simulate_plan(study, (int)smaller(study->search.count, 8 * affordable_samples(study)), &outcome)) return false;
    if (!(outcome.error < *least_error)) return true;
    *least_error = outcome.error;
    *best = settings;
    return true;
}

/* Plain rounding serves for this, since it takes no time. The samples for the search judge the settings first, and only
 * then widen the ranges. */
static bool tune_ranges(Study *study) {
    static const double equalizations[] = {0, 0.4, 0.7}, clippings[] = {8, 1};
    RangeSettings best = {0, INFINITY, searches[0].headroom};
    double least = INFINITY;
    EACH(group, study->groups) {
        const Choice *first = (*group)->choices.at;
        (*group)->chosen = (*group)->layers.at[0]->output ? first->is_tuned : (*group)->choices.count - 1;
    }
    for (int i = 0; i < COUNT_OF(equalizations) && study->pairs.count; i++)
        if (!try_ranges(study, (RangeSettings){equalizations[i], INFINITY, best.headroom}, &best, &least)) return false;
    for (int i = 0; i < COUNT_OF(clippings) && study->pairs.count && (i == 0 || isfinite(best.clipping)); i++)
        if (!try_ranges(study, (RangeSettings){best.equalization, clippings[i], best.headroom}, &best, &least))
            return false;
    if (!extend_ranges(study)) return false;
    choose_ranges(study, best);
    return true;
}

/* A static joint harms by its pairs alone, and one that keeps its input's range not at all. */
static Probes unmeasured_in_plan(Study *study) {
    Probes probes = {0};
    EACH(each, study->groups) {
        Group *group = *each;
        const Choice *choice = choice_of(group);
        if (choice->form != FORM_FLOAT && !choice->harm.samples && group->layers.at[0]->kind != LAYER_JOINT)
            PUSH(study->cx, probes, (Probe){group, group->chosen});
    }
    EACH(pair, study->pairs)
        if (is_rounded(*pair) && !(*pair)->harm.samples) PUSH(study->cx, probes, (Probe){.pair = *pair});
    return probes;
}

/* From the choice before each that was last measured. */
static void guess_unmeasured(Group *group) {
    const Choice *known = NULL;
    EACH(choice, group->choices) {
        if (choice->harm.samples && (!known || choice->is_tuned)) known = choice;
        if (!choice->harm.samples && known)
            choice->harm.error =
                fmin(known->harm.error / known->guess, group->choices.at[0].harm.error) * choice->guess;
    }
}

static bool measure(Study *study, Probes probes) {
    if (!run_probes(study, probes)) return false;
    EACH(group, study->groups) guess_unmeasured(*group);
    return true;
}

Study *quantize_study(PassRun *run, Samples samples) {
    Ctx *cx = run->cx;
    Study *study =
        COPY(cx, (&(Study){cx, run, run->policy->quantize, .ranging.clipping = INFINITY, .harm_per_use = 1}), 1);
    Samples for_search = samples_take(cx, &samples, (int)larger(3, samples.count / MOST_SEARCH_SAMPLES));
    find_layers(study);
    find_pairs(study);
    if (!samples_bind(cx, run->model->graph, samples, &study->calibration) ||
        !samples_bind(cx, run->model->graph, for_search, &study->search) ||
        !program_of_graph(cx, run->model->graph, &study->program) || !calibrate(study))
        return NULL;
    study->unseen = study->search.count;
    list_choices(study);
    if (!simulation_open(study) || (has_static_form(study) && !tune_ranges(study))) return NULL;
    EACH(group, study->groups) (*group)->chosen = 0;
    return draw_samples(study) && measure(study, unmeasured_in_plan(study)) ? study : NULL;
}

/* A guess only gets a choice into a plan. It is then measured, and the plan is made again. */
static bool plan_and_measure(Study *study, double harm) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        plan_within(study, harm);
        Probes probes = unmeasured_in_plan(study);
        if (!probes.count) return true;
        if (!measure(study, probes)) return false;
    }
    return true;
}

/* Copies the plan to `saved`, and returns whether that changed anything. */
static bool save_plan(const Study *study, int saved[]) {
    bool changed = false;
    for (int i = 0; i < study->groups.count; i++) {
        changed |= saved[i] != study->groups.at[i]->chosen + 1;
        saved[i] = study->groups.at[i]->chosen + 1;
    }
    return changed;
}

bool quantize_may_search_again(const Study *study) { return study->searches < COUNT_OF(searches); }

bool quantize_search(Study *study, QuantizationAccount *account) {
    Ctx *cx = study->cx;
    int turn = study->searches++;
    double aim = searches[turn].aim, least_cost = INFINITY;
    if (turn && study->last_used) aim = fmin(aim, study->last_used * aim / searches[turn - 1].aim);
    if (turn) set_headroom(study, searches[turn].headroom);
    int *best = NEW(cx, int, study->groups.count), *last = NEW(cx, int, study->groups.count);
    Outcome outcome = {0}, best_outcome = {0};
    for (int attempt = 0; attempt < MOST_CORRECTIONS || (isinf(least_cost) && attempt < 4 * MOST_CORRECTIONS);
         attempt++) {
        if (!plan_and_measure(study, aim * aim * study->harm_per_use * pow(0.96, attempt))) return false;
        Totals totals = plan_totals(study);
        bool is_new = save_plan(study, last);
        if (!is_new && outcome.used <= aim) break;
        if (is_new && !simulate_plan(study, study->search.count, &outcome)) return false;
        if (outcome.used <= aim && totals.cost < least_cost) {
            least_cost = totals.cost;
            best_outcome = outcome;
            save_plan(study, best);
        }
        if (outcome.used <= aim && (outcome.used >= NEAR_ENOUGH * aim || outcome.used == 0)) break;
        /* One flipped label says little about the plans in between. */
        study->harm_per_use = fmax(totals.harm / pow(outcome.used, 2), study->harm_per_use / 8);
    }
    for (int i = 0; i < study->groups.count; i++)
        study->groups.at[i]->chosen = (best[i] ? best[i] : study->groups.at[i]->choices.count) - 1;
    study->last_used = best_outcome.used;
    account_for_plan(study, best_outcome, account);
    return true;
}
