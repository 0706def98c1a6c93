#include "core/measure/runner.h"

#include "core/ops/ml/columns.h"
#include "core/trials/fill.h"

enum { UNKNOWN_SIZE = 2 };
enum { MOST_TRIPS = 200000 }; /* of all loops in a generated trial, whose inputs may never end one */

static int64_t size_called(const Runner *runner, const char *name) {
    Values inputs = runner->trials->model->graph->inputs;
    for (int i = 0; name && runner->inputs && i < inputs.count; i++)
        for (int axis = 0; axis < inputs.at[i]->type.rank && axis < runner->inputs[i].rank; axis++) {
            const char *own = dim_name(inputs.at[i]->type.dims[axis]);
            if (own && same(own, name)) return runner->inputs[i].dims[axis];
        }
    return -1;
}

/* Numbers of the type that the model declares. Where it declares none, the first input is the best guess. */
static bool invent(Runner *runner, const Value *v, const Tensor *first, Tensor *t) {
    const Type *type = &v->type;
    Tensor form = first && first->kind == KIND_TENSOR ? *first : (Tensor){KIND_TENSOR, DT_FLOAT, 1, {UNKNOWN_SIZE}};
    for (int axis = 0; axis < type->rank; axis++) {
        Dim dim = type->dims[axis];
        int64_t size = dim_is_number(dim) ? dim.number : size_called(runner, dim_name(dim));
        form.dims[axis] = size >= 0 ? size : axis < form.rank ? form.dims[axis] : UNKNOWN_SIZE;
    }
    Random random = {runner->seed + v->id};
    Ints dims = {form.dims, type_has_rank(type) ? type->rank : form.rank};
    return fill_tensor(runner->machine.cx, t, type->dtype ? type->dtype : form.dtype, dims, &(Filling){0}, &random);
}

bool is_opaque(const OpaqueNodes *opaque, const Node *n) { return map_get_by_address(&opaque->seen, n); }

static bool stand_in(Runner *runner, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Ctx *cx = runner->machine.cx;
    if (cx->error.code != E_UNSUPPORTED || !runner->opaque) return false;
    bool is_original = step->node->graph->model == runner->trials->model;
    const Node *n = is_original ? step->node : map_get_by_address(&runner->opaque->matched, step->node);
    if (!n) return false;
    forgive(cx);
    runner->trials->has_stand_ins = true;
    void **seen = map_slot_by_address(cx, &runner->opaque->seen, n);
    if (!*seen) PUSH(cx, runner->opaque->nodes, *seen = (void *)n);
    for (int i = 0; i < n->out_count && ok(cx); i++)
        invent(runner, n->out[i], step->operands ? inputs : NULL, &outputs[i]);
    return ok(cx);
}

static bool run_on_jittered_factors(Runner *runner, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Ctx *cx = runner->machine.cx;
    Tensor *own = TEMP(cx, Tensor, step->operands);
    for (int i = 0; i < step->operands; i++) own[i] = tensor_share(&inputs[i]);
    bool done =
        jitter_factors(cx, &runner->jitter, step->node, own) && kernel_run(&runner->machine, step, own, outputs);
    for (int i = 0; i < step->operands; i++) tensor_release(&own[i]);
    return done;
}

static bool run_kernel(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Runner *runner = (Runner *)machine;
    bool done = runner->jitter.direction && !runner->spares_features
                    ? run_on_jittered_factors(runner, step, inputs, outputs)
                    : kernel_run(machine, step, inputs, outputs);
    if (done && runner->range) range_watch(runner->range, step->node, inputs, outputs);
    if (done && runner->spares_features && node_prepares_columns(step->node)) return true;
    done = done ? jitter_results(machine->cx, &runner->jitter, step->node, inputs, outputs)
                : stand_in(runner, step, inputs, outputs);
    for (int i = 0; !done && i < step->writes.count; i++) tensor_release(&outputs[i]);
    return done;
}

bool runner_spend_trip(Runner *runner) {
    return --runner->trips_left >= 0 ||
           fail(runner->machine.cx, E_LIMIT, "its loops make too many trips on these inputs");
}

static bool run_body(Machine *machine, const Block *body, const Tensor inputs[], Tensor outputs[]) {
    return runner_spend_trip((Runner *)machine) && block_run(machine, body, inputs, outputs);
}

Runner runner_new(Trials *trials, const Trial *trial, Session *session, OpaqueNodes *opaque) {
    return (Runner){{trials->cx, session, run_kernel, run_body},
                    trials,
                    trial->inputs,
                    trial->seed,
                    opaque,
                    .trips_left = trial->expected ? INT64_MAX : MOST_TRIPS,
                    .spares_features = trial->is_aimed};
}

int note_arms_taken(const Session *session, const Step *branch, bool taken[]) {
    int news = 0;
    EACH(token, branch->writes) {
        news += is_ready(session, *token) && !taken[(*token)->id];
        taken[(*token)->id] |= is_ready(session, *token);
    }
    return news;
}
