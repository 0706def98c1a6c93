/* One trial, from a recipe or from a sample. */
#include "core/trials/trials.h"

#include "core/interp/interp.h"
#include "core/trials/promises.h"
#include "core/trials/samples.h"

bool trial_run(Trials *trials, const Trial *trial) {
    Ctx *cx = trials->cx;
    Arena mark = temp_mark(cx);
    trials->number++;
    bool accepted = trials->run(trials, trial);
    if (!accepted && !error_is_fatal(cx->error.code) && (!trials->rejection || trial->expected))
        trials->rejection = format(cx, "%s (%s)", cx->error.message, trial->label);
    temp_release(cx, mark);
    return forgive(cx) && accepted;
}

bool trial_of_recipe(Trials *trials, const Recipe *recipe, Trial trial) {
    Ctx *cx = trials->cx;
    Arena mark = temp_mark(cx);
    int count = trials->model->graph->inputs.count;
    Tensor *inputs = TEMP(cx, Tensor, count);
    Recipe seeded = *recipe;
    seeded.seed = trial.seed = hash_mix(trials->options.seed, trials->number);
    trial.label = recipe_text(cx, recipe);
    trial.inputs = inputs;
    trial.is_unusual = recipe->aim.bound || (recipe->style != STYLE_NORMAL && recipe->style != STYLE_UNIFORM &&
                                             recipe->style != STYLE_GENTLE);
    trial.runs_freely |= trials->options.thorough;
    bool accepted =
        inputs_make(cx, &seeded, inputs) && !broken_promise(cx, trials->model, inputs) && trial_run(trials, &trial);
    if (cx->error.code == E_MEMORY && trials->is_informative) {
        error_clear(&cx->error); /* the model has run, so it is these sizes that are too much */
        PUSH(cx, trials->too_large, trial.label);
    }
    if (!ok(cx) && !trials->rejection) trials->rejection = format(cx, "%s", cx->error.message);
    forgive(cx);
    for (int i = 0; i < count; i++) tensor_release(&inputs[i]);
    temp_release(cx, mark);
    return accepted;
}

static bool trial_of_sample(Trials *trials, int index) {
    Ctx *cx = trials->cx;
    const Graph *g = trials->model->graph;
    NamedTensors *expected = NEW(cx, NamedTensors, 1);
    Tensor *inputs = NEW(cx, Tensor, g->inputs.count);
    Trial trial = {format(cx, "sample %d", index + 1), inputs, trials->options.seed, true, .expected = expected};
    if (!sample_bind(cx, g, trials->options.samples.at[index], inputs, expected))
        return error_prefix(&cx->error, "%s", trial.label);
    const char *broken = broken_promise(cx, trials->model, inputs);
    if (broken) return fail(cx, E_BAD_DATA, "%s: %s; leave out the promise or the sample", trial.label, broken);
    if (trial_run(trials, &trial) || !ok(cx)) return ok(cx);
    return trials->has_stand_ins ||
           fail(cx, E_BAD_DATA, "the original model does not accept a sample: %s", trials->rejection);
}

bool run_sample_trials(Trials *trials) {
    for (int i = 0; i < trials->options.samples.count && !trials_are_done(trials); i++) trial_of_sample(trials, i);
    return ok(trials->cx);
}
