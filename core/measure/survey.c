#include "core/measure/survey.h"

#include "core/interp/interp.h"
#include "core/measure/gap.h"
#include "core/measure/runner.h"
#include "core/ops/op.h"

enum {
    HEADROOM = 2,        /* real inputs may give larger values than the trials do */
    MOST_LOST_STEPS = 8, /* of the narrow type, at the result's largest element */
};

typedef struct {
    Trials trials;
    Survey *survey;
    Session *session;
    OpaqueNodes opaque;
    bool *arms_taken;
} SurveyTrials;

/* Runs one trial. */
typedef struct {
    Runner runner;
    KernelRunner *run_plainly;
    SurveyTrials *all;
    bool weighs_loss;
} Surveyor;

bool input_follows_precision(const Node *n, int position, DType dtype) {
    if (node_is(n, ONNX_OneHot) && position < 2) return false; /* indices and a depth, whatever their type */
    if (node_is(n, ONNX_Pow) && position == 1 && dtype == DT_BFLOAT16 && n->opset < 15) return false;
    if (node_is(n, ONNX_Dropout) && position == 1 && dtype == DT_BFLOAT16 && n->opset < 22) return false;
    /* It is nearly always the operand of the same number, which keeps a wide Concat cheap. */
    for (int count = operand_count(n), i = 0; i < count; i++) {
        int operand = (position + i) % count;
        if (operand_position(n, operand) != position) continue;
        DTypeSet own = operand_def(n->op, operand)->types;
        return dtype_in(dtype, own ? own : op_types(n->op, n->opset));
    }
    return false;
}

static bool is_single(const Tensor *t) { return t->kind == KIND_TENSOR && t->dtype == DT_FLOAT; }

static bool overflows(const Tensor *t, DType narrow) {
    return is_single(t) && gap_between(t, t, (Gauge){0}).largest > dtypes[narrow].highest / HEADROOM;
}

static bool step_overflows(const Step *step, const Tensor inputs[], const Tensor outputs[], DType narrow) {
    for (int i = 0; i < step->operands; i++)
        if (step->reads.at[i] && !step->reads.at[i]->constant && overflows(&inputs[i], narrow)) return true;
    for (int i = 0; i < step->writes.count; i++)
        if (overflows(&outputs[i], narrow)) return true;
    return false;
}

static bool round_through(Ctx *cx, Tensor *t, DType narrow) {
    Tensor narrowed;
    if (!is_single(t)) return true;
    if (!tensor_cast(cx, t, narrow, &narrowed)) return false;
    tensor_release(t);
    bool done = tensor_cast(cx, &narrowed, DT_FLOAT, t);
    tensor_release(&narrowed);
    return done;
}

static bool run_rounded(Machine *machine, const Step *step, const Tensor inputs[], DType narrow, Tensor outputs[]) {
    Ctx *cx = machine->cx;
    Tensor *rounded = TEMP(cx, Tensor, step->operands);
    for (int i = 0; i < step->operands && ok(cx); i++) {
        rounded[i] = tensor_share(&inputs[i]);
        if (input_follows_precision(step->node, i, narrow)) round_through(cx, &rounded[i], narrow);
    }
    bool done = ok(cx) && kernel_run(machine, step, rounded, outputs);
    for (int i = 0; i < step->operands; i++) tensor_release(&rounded[i]);
    return done;
}

static bool is_too_far(const Tensor *exact, const Tensor *rounded, DType narrow) {
    Gap gap = gap_between(exact, rounded, (Gauge){0});
    return !gap_is_finite(&gap) || gap.moved || gap.worst > MOST_LOST_STEPS * dtypes[narrow].epsilon * gap.largest;
}

/* A node that only moves elements need not run again, which spares rounding a whole table for one Gather. */
static bool step_loses(Machine *machine, const Step *step, const Tensor inputs[], const Tensor outputs[],
                       DType narrow) {
    Ctx *cx = machine->cx;
    Arena mark = temp_mark(cx);
    Tensor *results = TEMP(cx, Tensor, step->writes.count);
    bool moves = node_has_flag(step->node, OP_EXACT | OP_VIEW) && is_single(outputs);
    bool loses = !moves && !run_rounded(machine, step, inputs, narrow, results);
    for (int i = 0; i < step->writes.count; i++) {
        if (moves) results[i] = tensor_share(&outputs[i]);
        loses = loses || !round_through(cx, &results[i], narrow) || is_too_far(&outputs[i], &results[i], narrow);
        tensor_release(&results[i]);
    }
    forgive(cx);
    temp_release(cx, mark);
    return loses;
}

static bool touches_singles(const Step *step, const Tensor inputs[], const Tensor outputs[]) {
    for (int i = 0; i < step->operands; i++)
        if (is_single(&inputs[i])) return true;
    return is_single(outputs);
}

static bool run_and_weigh(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Surveyor *surveyor = (Surveyor *)machine;
    Survey *survey = surveyor->all->survey;
    const Node *n = step->node;
    if (!surveyor->run_plainly(machine, step, inputs, outputs)) return false;
    if (!n->op || is_opaque(surveyor->runner.opaque, n) || !touches_singles(step, inputs, outputs)) return true;

    const void *key = n->graph->function ? (const void *)n->graph->function : n;
    Hazard hazard = hazard_of(survey, key);
    if (hazard < HAZARD_OVERFLOW && step_overflows(step, inputs, outputs, survey->narrow)) hazard = HAZARD_OVERFLOW;
    if (!hazard && surveyor->weighs_loss && step_loses(machine, step, inputs, outputs, survey->narrow))
        hazard = HAZARD_LOSS;
    if (hazard) *map_slot_by_address(machine->cx, &survey->hazards, key) = (void *)(intptr_t)hazard;
    return ok(machine->cx);
}

static void watch_branches(Machine *machine, const Step *step) {
    SurveyTrials *all = ((Surveyor *)machine)->all;
    if (step->kind == STEP_BRANCH) all->trials.arms_taken += note_arms_taken(all->session, step, all->arms_taken);
}

static bool survey_trial(Trials *trials, const Trial *trial) {
    SurveyTrials *all = (SurveyTrials *)trials;
    const Block *main = trials->program->main;
    Runner runner = runner_new(trials, trial, all->session, &all->opaque);
    Surveyor surveyor = {runner, runner.machine.run_kernel, all, !trial->is_unusual};
    surveyor.runner.machine.run_kernel = run_and_weigh;
    surveyor.runner.machine.watch = watch_branches;
    Tensor *outputs = TEMP(trials->cx, Tensor, main->outputs.count);
    if (!block_run(&surveyor.runner.machine, main, trial->inputs, outputs)) return false;
    for (int i = 0; i < main->outputs.count; i++) tensor_release(&outputs[i]);
    trials->is_informative = true;
    return true;
}

bool survey_model(Ctx *cx, const Model *model, TrialOptions options, Survey *survey) {
    Session *session = interp_open(cx, model);
    if (!session) return false;
    Trials trials = {cx, model, session->program, options, NEW(cx, bool, model->graph->inputs.count), survey_trial};
    SurveyTrials all = {trials, survey, session, .arms_taken = NEW(cx, bool, session->program->slots.count)};
    return run_sample_trials(&all.trials) && run_generated_trials(&all.trials);
}
