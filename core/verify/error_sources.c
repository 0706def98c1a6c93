/* Quantisers keep the names of most values. The error of a layer is then what its result has beyond the values that
 * lead to it: with 0.01 before a MatMul and 0.30 after, that MatMul is at fault. */
#include <math.h>
#include <stdlib.h>

#include "core/base/bounds.h"
#include "core/interp/as_deployed.h"
#include "core/ops/op.h"
#include "core/verify/budget.h"

enum { MOST_SOURCES = 10, MOST_ELEMENTS_KEPT = 1 << 14 };

typedef struct {
    Tensor kept; /* evenly spaced elements of the original's value */
    int64_t count;
    double error;
    bool is_compared;
} Observation;

typedef struct {
    Machine machine;
    Map *by_name;
    bool is_original;
} Observer;

/* An odd step, so that it does not stay in one channel. */
static Tensor thinned(Ctx *cx, const Tensor *t) {
    int64_t count = tensor_count(t), step = count / MOST_ELEMENTS_KEPT | 1, kept = (count + step - 1) / step;
    float *values = NEW(cx, float, kept);
    for (int64_t i = 0; i < kept; i++) values[i] = (float)tensor_real(t, i * step);
    return (Tensor){KIND_TENSOR, DT_FLOAT, 1, {kept}, values};
}

static void observe(Machine *machine, const Step *step) {
    Observer *observer = (Observer *)machine;
    Ctx *cx = machine->cx;
    EACH(slot, step->writes) {
        const Tensor *t = tensor_in(machine->session, *slot);
        if (!(*slot)->name || t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS) || step->kind == STEP_COPY)
            continue;
        Observation *seen = map_get(observer->by_name, (*slot)->name);
        if (observer->is_original && !seen) {
            map_put(cx, observer->by_name, (*slot)->name,
                    COPY(cx, (&(Observation){thinned(cx, t), tensor_count(t)}), 1));
        } else if (!observer->is_original && seen && !seen->is_compared && seen->count == tensor_count(t)) {
            Tensor own = thinned(cx, t);
            Deviation deviation = deviation_between(&seen->kept, &own);
            seen->error = accuracy_of(&deviation, 1).error;
            seen->is_compared = variance_of(&deviation, 1) > 0;
        }
    }
}

static double growth_of(const ErrorSource *source) {
    return source->error * source->error - source->error_before * source->error_before;
}

static int by_growth(const void *a, const void *b) {
    double one = growth_of(a), other = growth_of(b);
    return one != other ? (one < other) - (one > other)
                        : strcmp(((const ErrorSource *)a)->value, ((const ErrorSource *)b)->value);
}

/* A value that was not compared passes on the error before it, and the contraction that made that. */
static void trace_errors(Ctx *cx, const Program *program, const Map *by_name, ErrorSources *sources) {
    double *errors = NEW(cx, double, program->slots.count);
    const Node **layers = NEW(cx, const Node *, program->slots.count);
    EACH(block, program->blocks)
        EACH(each, (*block)->steps) {
            const Step *step = *each;
            const Node *layer = node_has_trait(step->node, TRAIT_CONTRACTS) ? step->node : NULL;
            double before = 0;
            EACH(slot, step->reads) {
                if (!*slot || node_has_trait(step->node, TRAIT_READS_SHAPE)) continue;
                before = fmax(before, errors[(*slot)->id]);
                if (!layer) layer = layers[(*slot)->id];
            }
            EACH(slot, step->writes) {
                const Observation *seen = (*slot)->name ? map_get(by_name, (*slot)->name) : NULL;
                bool is_compared = seen && seen->is_compared && step->kind != STEP_COPY;
                const Node *blamed = layer ? layer : step->node;
                errors[(*slot)->id] = is_compared ? seen->error : before;
                layers[(*slot)->id] = is_compared ? NULL : layer;
                if (is_compared && seen->error > before)
                    PUSH(cx, *sources,
                         (ErrorSource){blamed->name, blamed->op_type, (*slot)->name, seen->error, before});
            }
        }
}

bool find_error_sources(Session *const sessions[2], Tensor *const inputs[2], ErrorSources *sources) {
    Ctx *cx = sessions[0]->cx;
    Map by_name = {0};
    for (int side = 0; side < 2; side++) {
        Observer observer = {machine_as_deployed(sessions[side]), &by_name, .is_original = side == 0};
        observer.machine.watch = observe;
        int count = sessions[side]->program->main->outputs.count;
        Tensor *outputs = NEW(cx, Tensor, count);
        if (!machine_run(&observer.machine, inputs[side], outputs)) return false;
        for (int i = 0; i < count; i++) tensor_release(&outputs[i]);
    }
    trace_errors(cx, sessions[0]->program, &by_name, sources);
    if (sources->count) qsort(sources->at, sources->count, sizeof *sources->at, by_growth);
    sources->count = (int)smaller(sources->count, MOST_SOURCES);
    return true;
}
