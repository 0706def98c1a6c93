#include "core/verify/budget.h"

#include <math.h>

#include "core/interp/as_deployed.h"
#include "core/interp/interp.h"
#include "core/trials/samples.h"

enum { ORIGINAL, RESULT };

typedef struct {
    Ctx *cx;
    Values outputs[2];
    Session *sessions[2];
    Feeds feeds[2];
    int *places;           /* of each of the original's outputs among the result's */
    Deviation *deviations; /* [output][sample] */
} Comparison;

/* Another tool may have dropped inputs that nothing reads. */
static Samples samples_for(Ctx *cx, const Graph *g, Samples samples) {
    Samples fitted = {0};
    EACH(sample, samples) {
        NamedTensors arrays = {0};
        EACH(item, *sample)
            if (values_find(g->inputs, item->name)) PUSH(cx, arrays, *item);
        PUSH(cx, fitted, arrays);
    }
    return fitted;
}

static bool pair_outputs(Comparison *c) {
    Values own = c->outputs[ORIGINAL], other = c->outputs[RESULT];
    Map by_name = {0};
    EACH(v, other) map_put(c->cx, &by_name, (*v)->name, v);
    c->places = NEW(c->cx, int, own.count);
    for (int i = 0; i < own.count; i++) {
        Value **found = map_get(&by_name, own.at[i]->name);
        if (!found && own.count != other.count)
            return fail(c->cx, E_DIFFERS, "the second model has no output '%s'", own.at[i]->name);
        c->places[i] = found ? (int)(found - other.at) : i;
    }
    return true;
}

static bool compare_on(Comparison *c, int sample) {
    Ctx *cx = c->cx;
    Tensor *outputs[2];
    for (int side = ORIGINAL; side <= RESULT; side++) {
        Machine machine = machine_as_deployed(c->sessions[side]);
        outputs[side] = NEW(cx, Tensor, c->outputs[side].count);
        if (!machine_run(&machine, c->feeds[side].at[sample], outputs[side]))
            return error_prefix(&cx->error, "the %s model cannot be run on a sample", side ? "second" : "first");
    }
    for (int i = 0; i < c->outputs[ORIGINAL].count; i++)
        c->deviations[i * c->feeds[ORIGINAL].count + sample] =
            deviation_between(&outputs[ORIGINAL][i], &outputs[RESULT][c->places[i]]);
    for (int side = ORIGINAL; side <= RESULT; side++)
        for (int i = 0; i < c->outputs[side].count; i++) tensor_release(&outputs[side][i]);
    return true;
}

static int worst_sample(const Deviation samples[], int count) {
    int worst = 0;
    for (int i = 1; i < count; i++)
        if (samples[i].change_squares + samples[i].rows_changed >
            samples[worst].change_squares + samples[worst].rows_changed)
            worst = i;
    return worst;
}

static bool is_over(const OutputAccuracy *output, Budget budget) {
    return (budget.max_error && !(output->error <= budget.max_error)) ||
           output->agreement < agreement_asked(output, budget);
}

static const char *shortfall_text(Ctx *cx, const OutputAccuracy *output, const Accuracy *accuracy) {
    Budget budget = accuracy->budget;
    if (budget.max_error && !(output->error_bound <= budget.max_error))
        return format(cx, "'%s' has an error of %.3g on %d samples, and up to %.3g on others; max_error is %g",
                      output->name, output->error, accuracy->samples, output->error_bound, budget.max_error);
    return format(
        cx, "'%s' has an agreement of %.4g on %d samples, and as little as %.4g on others; min_agreement is %g",
        output->name, output->agreement, accuracy->samples, output->agreement_bound, agreement_asked(output, budget));
}

/* An output that is over the budget goes before one whose margin alone is. */
static const OutputAccuracy *worst_output(const Accuracy *accuracy) {
    const OutputAccuracy *worst = accuracy->outputs.at;
    EACH(output, accuracy->outputs) {
        int graver = is_over(output, accuracy->budget) - is_over(worst, accuracy->budget);
        if (graver > 0 || (!graver && budget_used(output, accuracy->budget) > budget_used(worst, accuracy->budget)))
            worst = output;
    }
    return worst;
}

static void note_few_rows(Ctx *cx, const Accuracy *accuracy) {
    EACH(output, accuracy->outputs) {
        double asked = agreement_asked(output, accuracy->budget);
        if (asked && output->rows && output->rows * (1 - asked) < 1 && asked < 1)
            note(cx, "The samples give only %.0f rows of '%s'. Showing an agreement of %g takes at least %.0f rows.",
                 output->rows, output->name, asked, ceil(1 / (1 - asked) - 1e-9));
    }
}

static bool decide(Comparison *c, BudgetOptions options, Accuracy *accuracy, Verdict *verdict) {
    Ctx *cx = c->cx;
    const OutputAccuracy *worst = worst_output(accuracy);
    verdict->advice = NULL;
    verdict->status = STATUS_APPROXIMATE;
    if (!worst) return true;
    int sample = worst_sample(c->deviations + (worst - accuracy->outputs.at) * accuracy->samples, accuracy->samples);
    if (is_over(worst, options.budget)) {
        verdict->status = STATUS_MISMATCH;
        verdict->difference = (Difference){worst->name, format(cx, "%s.", shortfall_text(cx, worst, accuracy)),
                                           "the sample with the largest error", .inputs = options.samples.at[sample]};
    } else if (budget_used(worst, options.budget) > 1) {
        verdict->status = STATUS_INCONCLUSIVE;
        verdict->advice = format(cx, "%s. More samples would narrow that margin.", shortfall_text(cx, worst, accuracy));
    } else {
        note_few_rows(cx, accuracy);
    }
    bool traces =
        options.traces == SOURCES_IF_OVER ? verdict->status != STATUS_APPROXIMATE : options.traces == SOURCES_ALWAYS;
    return !traces ||
           find_error_sources(c->sessions, (Tensor *[]){c->feeds[ORIGINAL].at[sample], c->feeds[RESULT].at[sample]},
                              &accuracy->sources);
}

bool verify_budget(Ctx *cx, const Model *original, const Model *result, BudgetOptions options, Accuracy *accuracy,
                   Verdict *verdict) {
    int samples = options.samples.count;
    Comparison c = {cx,
                    {graph_outputs(original->graph), graph_outputs(result->graph)},
                    {interp_open(cx, original), interp_open(cx, result)}};
    *accuracy = (Accuracy){options.budget, samples};
    if (!ok(cx) || !pair_outputs(&c) || !samples_bind(cx, original->graph, options.samples, &c.feeds[ORIGINAL]))
        return false;
    if (!samples_bind(cx, result->graph, samples_for(cx, result->graph, options.samples), &c.feeds[RESULT]))
        return error_prefix(&cx->error, "the second model");
    c.deviations = NEW(cx, Deviation, (size_t)c.outputs[ORIGINAL].count * samples);
    for (int sample = 0; sample < samples; sample++) {
        progress(cx, "verifying", (double)sample / samples);
        if (!compare_on(&c, sample)) return false;
    }
    for (int i = 0; i < c.outputs[ORIGINAL].count; i++) {
        PUSH(cx, accuracy->outputs, accuracy_of(c.deviations + i * samples, samples));
        accuracy->outputs.at[i].name = c.outputs[ORIGINAL].at[i]->name;
    }
    return decide(&c, options, accuracy, verdict);
}
