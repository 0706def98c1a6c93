/* The plan as the report gives it, with what other budgets would buy. */
#include <math.h>

#include "passes/quantize/study.h"

/* A result is worth its error if it saves this share of the time, or twice that of the size. */
#define LEAST_GAIN 0.1

static const char *const form_names[FORM_COUNT] = {"float", "weights8", "weights4", "blockwise",
                                                   "rows",  "dynamic",  "static"};

static Names techniques_of(const Study *study, const Layer *layer) {
    Ctx *cx = study->cx;
    const Group *group = layer->group;
    const Choice *choice = choice_of(group);
    Names names = {0};
    bool smooths = choice->is_tuned && choice->form >= FORM_ROWS,
         is_paired = layer->output && choice->form == FORM_STATIC;
    if (smooths && group->smoothing.factors) PUSH(cx, names, "smoothing");
    if (smooths && group->smoothing.shifts) PUSH(cx, names, "centring");
    if (is_paired && (layer->inputs[0]->factors || layer->output->factors)) PUSH(cx, names, "equalization");
    if (is_paired && isfinite(study->ranging.clipping)) PUSH(cx, names, "clipping");
    if (choice->is_tuned && group->feedback) PUSH(cx, names, "error feedback");
    if (choice->is_tuned && group->feedback && (is_paired || layer->bias)) PUSH(cx, names, "bias correction");
    return names;
}

/* A pair counts for the layer that makes it if that is static, and else for the first static one that reads it. */
static double harm_of_pairs(const Layer *layer) {
    if (!layer->output || !is_static(layer)) return 0;
    double harm = layer->output->harm.error;
    for (int i = 0; i < layer->node->in_count; i++) {
        const Pair *pair = layer->inputs[i];
        if (!pair || (i && pair == layer->inputs[0]) || (pair->maker && is_static(pair->maker))) continue;
        Layer *const *first = pair->layers.at;
        while (!is_static(*first)) first++;
        if (*first == layer) harm += pair->harm.error;
    }
    return harm;
}

static const char *reason_for(const Study *study, const Layer *layer) {
    const Group *group = layer->group;
    const Choice *cheapest = &group->choices.at[0];
    if (cheapest->form == FORM_FLOAT) return "this kind of quantisation has no form for it";
    if (choice_of(group)->form == cheapest->form) return NULL;
    if (cheapest->cost >= choice_of(group)->cost)
        return format(study->cx, "as %s it would be no faster", form_names[cheapest->form]);
    double harm = cheapest->harm.error;
    if (layer->output && cheapest->form == FORM_STATIC)
        harm += layer->output->harm.error + layer->inputs[0]->harm.error;
    if (harm >= RUINOUS)
        return format(study->cx, "as %s it is not allowed, not reached in the search, or ruins an output",
                      form_names[cheapest->form]);
    return format(study->cx, "as %s it alone would give an error of %.2g, which is too much for what it saves",
                  form_names[cheapest->form], sqrt(harm) * study->options.budget.max_error);
}

static void list_layers(const Study *study, double all_harm, QuantizationAccount *account) {
    EACH(each, study->layers) {
        const Layer *layer = *each;
        const Group *group = layer->group;
        if (layer->kind == LAYER_JOINT && !is_static(layer)) continue;
        LayerAccount entry = {layer->node->name,      layer->node->out[0]->name, layer->node->op_type,
                              form_names[FORM_FLOAT], layer->exemption,          .node_id = layer->node->id};
        if (group) {
            entry.form = form_names[choice_of(group)->form];
            entry.reason = reason_for(study, layer);
            entry.techniques = techniques_of(study, layer);
            double harm = choice_of(group)->harm.error / group->layers.count + harm_of_pairs(layer);
            entry.error_share = harm > 0 ? harm / all_harm : 0;
        }
        PUSH(study->cx, account->layers, entry);
    }
}

static TradeOff trade_off(const Study *study, Totals totals, double error) {
    return (TradeOff){error, totals.nanoseconds / study->float_nanoseconds, totals.bytes / study->float_bytes};
}

static double gain_of(TradeOff point) { return fmax(1 - point.time, (1 - point.size) / 2); }

/* Budgets from an eighth of this one up to the one that allows the cheapest plan, in steps of the root of 2. Choices
 * that no plan needed are guesses here. */
static void trace_curve(Study *study, double error_per_root, QuantizationAccount *account) {
    enum { FIRST_STEP = -6, LAST_STEP = 40 };
    double last_harm = -1;
    for (int step = FIRST_STEP; step <= LAST_STEP && error_per_root * sqrt(fmax(last_harm, 0)) < 1; step++) {
        plan_roughly_within(study, study->harm_per_use * pow(2, step));
        Totals totals = plan_totals(study);
        if (totals.harm > last_harm)
            PUSH(study->cx, account->curve, trade_off(study, totals, error_per_root * sqrt(totals.harm)));
        last_harm = fmax(last_harm, totals.harm);
    }
}

static const char *advice_on(const Study *study, const QuantizationAccount *account) {
    enum { MARGIN_PERCENT = 130 };
    Ctx *cx = study->cx;
    const TradeOff *last = &account->curve.at[account->curve.count - 1], *point = account->curve.at;
    if (!study->groups.count)
        return "Nothing was quantised: the samples reach no layer that has constant float32 weights and is not exempt. "
               "For a 16-bit model, add precision=fp32; for weights that are also inputs, overridable=freeze.";
    if (gain_of(*last) < LEAST_GAIN)
        return "Nothing was quantised: no budget would save a tenth of this model's time or a fifth of its size. "
               "If its outputs come from a choice, such as NonMaxSuppression's, cut it before that with `outputs`.";
    while (gain_of(*point) < fmax(gain_of(*last) / 2, LEAST_GAIN)) point++;
    double budget = point->error * MARGIN_PERCENT / 100;
    if (budget <= study->options.budget.max_error)
        return "Nothing was quantised: no plan worth having kept the agreement that is asked for, or passed its check. "
               "Lower min_agreement, or give more samples.";
    return format(cx,
                  "Nothing was quantised: within max_error=%g, less than a tenth of the time and a fifth of the "
                  "size could be saved. With max_error=%.2g, expect %.2f of the time and %.2f of the size.",
                  study->options.budget.max_error, budget, point->time, point->size);
}

void account_for_plan(Study *study, Outcome outcome, QuantizationAccount *account) {
    Totals totals = plan_totals(study);
    *account = (QuantizationAccount){study->options.budget.max_error, study->calibration.count, study->unseen,
                                     study->searches, trade_off(study, totals, outcome.error)};
    bool gains = gain_of(account->expected) >= LEAST_GAIN;
    int *chosen = NEW(study->cx, int, study->groups.count);
    for (int i = 0; i < study->groups.count; i++)
        chosen[i] = gains ? study->groups.at[i]->chosen : study->groups.at[i]->choices.count - 1;
    trace_curve(study, gains && totals.harm > 0 ? outcome.error / sqrt(totals.harm) : study->options.budget.max_error,
                account);
    for (int i = 0; i < study->groups.count; i++) study->groups.at[i]->chosen = chosen[i];
    list_layers(study, totals.harm, account);
    if (gains) return;
    account->expected = (TradeOff){0, 1, 1};
    account->advice = advice_on(study, account);
}
