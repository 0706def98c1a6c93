#include "core/verify/runner.h"

#include "core/ops/op.h"
#include "core/ops/simd.h"
#include "core/types/convert.h"
#include "core/verify/fill.h"

enum { CHUNK = 1024, UNKNOWN_SIZE = 2 };

double rounding_share(DType dtype) {
    if (dtype == DT_COMPLEX64) dtype = DT_FLOAT;
    if (dtype == DT_COMPLEX128) dtype = DT_DOUBLE;
    /* Kernels compute narrow floats in 32 bits and round once, so those gather less error. */
    double steps = dtype_size(dtype) >= 4 ? 32 : dtype_size(dtype) == 2 ? 4 : 0;
    return steps * dtypes[dtype].epsilon;
}

/* Values near the end of the range are stand-ins for infinity, and must not reach it. */
VECTORISED static void jitter_floats(float *values, int count, uint32_t stream, float share, float most_whole,
                                     float highest) {
    SIMD for (int i = 0; i < count; i++) {
        float x = values[i], size = fabsf(x), shift = share * noise_signed(stream + i);
        bool stays = ((size + 0x1p23F - 0x1p23F == size) & (size < most_whole)) | !(size < highest);
        values[i] = stays ? x : x + x * shift;
    }
}

static void jitter_doubles(double *values, int64_t count, uint32_t stream, double share, double most_whole) {
    for (int64_t i = 0; i < count; i++)
        if (values[i] != floor(values[i]) || (fabs(values[i]) > most_whole && fabs(values[i]) < 0x1p1000))
            values[i] += values[i] * share * noise_signed(stream + i);
}

static bool jitter_elements(Runner *runner, Tensor *t, bool spares_whole) {
    if (t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS)) return true;
    Tensor moved;
    if (!tensor_alloc(runner->machine.cx, &moved, t->dtype, tensor_dims(t))) return false;
    const DTypeInfo *info = &dtypes[t->dtype];
    double share = runner->jitter * rounding_share(t->dtype), chunk[CHUNK];
    DType working = t->dtype == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
    for (int64_t done = 0, count = tensor_count(t); done < count; done += CHUNK) {
        int taken = (int)(count - done < CHUNK ? count - done : CHUNK);
        uint32_t stream = (uint32_t)random_bits(&runner->random);
        void *values = working == t->dtype ? tensor_at(&moved, done) : chunk;
        convert(values, working, tensor_at(t, done), t->dtype, taken);
        if (working == DT_DOUBLE)
            jitter_doubles(values, taken, stream, share, spares_whole ? 0x1p40 : 0);
        else
            jitter_floats(values, taken, stream, (float)share, spares_whole ? (float)(0.125 / info->epsilon) : 0,
                          (float)(info->highest / 4));
        if (values == chunk) convert(tensor_at(&moved, done), t->dtype, values, working, taken);
    }
    tensor_release(t);
    *t = moved;
    return true;
}

bool jitter_tensor(Runner *runner, Tensor *t) { return jitter_elements(runner, t, true); }

/* A whole number is taken for exact, but not where a curve saturates or a sum swallows a fraction. */
static bool rounds_to_whole(const Step *step, const Tensor inputs[]) {
    if (!node_is(step->node, "Erf") && !node_is(step->node, "Tanh") && !node_is(step->node, "Add")) return false;
    for (const Tensor *t = inputs; t < inputs + step->operands; t++)
        for (int64_t i = dtype_in(t->dtype, FLOATS) ? tensor_count(t) - 1 : -1; i >= 0; i--)
            if (tensor_real(t, i) != floor(tensor_real(t, i))) return true;
    return false;
}

static bool any_reaches(const Tensor tensors[], int count, double share_of_range) {
    for (const Tensor *t = tensors; t < tensors + count; t++) {
        if (t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS)) continue;
        for (int64_t i = tensor_count(t) - 1; i >= 0; i--)
            if (fabs(tensor_real(t, i)) > dtypes[t->dtype].highest * share_of_range) return true;
    }
    return false;
}

/* An infinity at a pole is the right answer, and so is one that comes of adding up masks. */
static bool overflows(const Step *step, const Tensor inputs[], const Tensor outputs[]) {
    static const char *poles[] = {"Log", "Div", "Reciprocal", "Atanh", "ReduceLogSum"};
    return !names_have((Names){poles, COUNT_OF(poles)}, step->node->op_type) && !tensor_is_finite(&outputs[0]) &&
           any_reaches(outputs, 1, 1) && !any_reaches(inputs, step->operands, 0.9);
}

static bool any_vanishes(const Tensor *t) {
    if (t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS)) return false;
    double smallest = t->dtype == DT_FLOAT16 ? 0x1p-14 : t->dtype == DT_DOUBLE ? 0x1p-1022 : 0x1p-126;
    for (int64_t i = tensor_count(t) - 1; i >= 0; i--)
        if (fabs(tensor_real(t, i)) < smallest) return true;
    return false;
}

/* An exponential is never 0, so one that underflows and then meets a pole has left the range just as well. */
static bool underflows_into_pole(Runner *runner, const Step *step, const Tensor inputs[], const Tensor outputs[]) {
    const Node *n = step->node;
    if (node_is(n, "Exp") || node_is(n, "Softmax"))
        runner->underflowed |= any_vanishes(outputs) && !any_reaches(inputs, 1, 0.9);
    bool has_pole = node_is(n, "Log") || node_is(n, "Div") || node_is(n, "Reciprocal");
    return has_pole && runner->underflowed && any_vanishes(&inputs[step->operands - 1]);
}

static int64_t size_called(const Runner *runner, const char *name) {
    Values inputs = runner->original->graph->inputs;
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

bool is_boundary(const Boundaries *boundaries, const Node *n) { return map_get_by_address(&boundaries->seen, n); }

static bool stand_in(Runner *runner, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Ctx *cx = runner->machine.cx;
    const Node *n = step->node;
    if (cx->error.code != E_UNSUPPORTED || !runner->boundaries || n->graph->model != runner->original) return false;
    forgive(cx);
    void **seen = map_slot_by_address(cx, &runner->boundaries->seen, n);
    if (!*seen) PUSH(cx, runner->boundaries->nodes, *seen = (void *)n);
    for (int i = 0; i < n->out_count && ok(cx); i++)
        invent(runner, n->out[i], step->operands ? inputs : NULL, &outputs[i]);
    return ok(cx);
}

static bool run_kernel(Machine *machine, const Step *step, const Tensor inputs[], Tensor outputs[]) {
    Runner *runner = (Runner *)machine;
    bool done = kernel_run(machine, step, inputs, outputs);
    if (done && runner->watches_overflow)
        runner->overflowed |= overflows(step, inputs, outputs) || underflows_into_pole(runner, step, inputs, outputs);
    if (!done) done = stand_in(runner, step, inputs, outputs);
    if (runner->jitter && !node_has_flag(step->node, OP_EXACT | OP_VIEW))
        for (int i = 0; done && i < step->writes.count; i++)
            done = jitter_elements(runner, &outputs[i], !rounds_to_whole(step, inputs));
    for (int i = 0; !done && i < step->writes.count; i++) tensor_release(&outputs[i]);
    return done;
}

bool runner_spend_trip(Runner *runner) {
    return --runner->trips_left >= 0 ||
           fail(runner->machine.cx, E_LIMIT, "its loops make too many trips on these inputs");
}

static bool run_body(Machine *machine, Block *body, const Tensor inputs[], Tensor outputs[]) {
    return runner_spend_trip((Runner *)machine) && block_run(machine, body, inputs, outputs);
}

Runner runner_new(Ctx *cx, const Model *original) {
    return (Runner){{cx, run_kernel, run_body}, original, .trips_left = INT64_MAX};
}
