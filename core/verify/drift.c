/* Every changed region may agree while an output of the free run is far off, because the original amplifies rounding.
 * Two more runs of the original, one of them jittered, show where. */
#include "core/ops/op.h"
#include "core/types/convert.h"
#include "core/verify/verifier.h"

enum { SAMPLED = 1024, STEEP_GROWTH = 8 };

/* The share of an output's largest element, or of an integer output's elements, that a user would call rounding. */
static const double MOST_DRIFT = 1e-3, MOST_NARROW_DRIFT = 0.25;

typedef struct {
    int64_t count; /* of the whole tensor */
    float *sample; /* from the plain run */
    double moved;  /* in the jittered run, as a share of the sample's largest element */
} Trace;

typedef struct {
    Runner runner;
    Trace *traces; /* by the original's Slot.id */
} Tracer;

static void trace_tensor(Ctx *cx, Trace *trace, const Tensor *t, bool is_jittered) {
    int64_t count = tensor_count(t), taken = count < SAMPLED ? count : SAMPLED;
    if (!is_jittered) *trace = (Trace){count, NEW(cx, float, taken)};
    if (count != trace->count) {
        trace->moved = 1;
        return;
    }
    double largest = 0, worst = 0;
    for (int64_t i = 0; i < taken; i++) {
        float element = (float)tensor_real(t, count == taken ? i : (int64_t)(hash_mix(i, 0) % count));
        if (!is_jittered) trace->sample[i] = element;
        if (!isfinite(element) || !isfinite(trace->sample[i])) continue;
        largest = fmax(largest, fmaxf(fabsf(element), fabsf(trace->sample[i])));
        worst = fmax(worst, fabsf(element - trace->sample[i]));
    }
    trace->moved = worst > 0 ? worst / largest : 0;
}

static void watch(Machine *machine, const Step *step) {
    Tracer *tracer = (Tracer *)machine;
    EACH(slot, step->writes) {
        const Tensor *t = tensor_in(machine->session, *slot);
        if (!(*slot)->block->owner && t->kind == KIND_TENSOR && dtype_converts(t->dtype))
            trace_tensor(machine->cx, &tracer->traces[(*slot)->id], t, tracer->runner.jitter.direction);
    }
}

/* The result of the main graph's node that the step is part of. */
static const char *outermost_result(const Step *step) {
    const Node *n = step->node;
    while (n->graph->parent) n = n->graph->parent;
    return n->graph == n->graph->model->graph && n->out_count ? n->out[0]->name : NULL;
}

/* Goes back from the output along the values that moved most. The last steep step has all the others behind it. */
static void find_steep_steps(const Trace traces[], const Slot *slot, double rounding, const Step **steepest,
                             Drift *drift) {
    const char *later = slot->value->name;
    for (double most = 1; slot && slot->producer;) {
        const Step *step = slot->producer;
        const Slot *source = NULL;
        EACH(read, step->reads)
            if (*read && (!source || traces[(*read)->id].moved > traces[source->id].moved)) source = *read;
        if (step->node && outermost_result(step)) later = outermost_result(step);
        double growth = traces[slot->id].moved / fmax(rounding, source ? traces[source->id].moved : 0);
        if (growth > STEEP_GROWTH && !drift->amplified) drift->amplified = later;
        if (growth > most && step->node) {
            most = growth;
            *steepest = step;
        }
        slot = source && traces[source->id].moved > rounding ? source : NULL;
    }
}

/* Sets `amplified`, and returns the step that amplifies most; or NULL. */
static const Step *find_amplifier(Verifier *verifier, const Trial *trial, Slot *output, Drift *drift) {
    Ctx *cx = verifier->cx;
    Block *main = verifier->pairing.original.main;
    Tolerance tolerance = trial_tolerance(verifier, trial);
    Trace *traces = NEW(cx, Trace, verifier->pairing.original.slots.count);
    block_begin(verifier->pairing.of_original, main, trial->inputs);
    Region whole = original_region(verifier, (Slots){&output, 1});
    for (int direction = 0; direction <= 1 && ok(cx); direction++) {
        Tracer tracer = {tolerance.runner, traces};
        tracer.runner.machine.watch = watch;
        tracer.runner.jitter =
            (Jitter){direction, {hash_mix(trial->seed, 0)}, tolerance.precision, tolerance.taken_apart};
        Tensor result;
        region_run(&tracer.runner, &whole, &result);
        tensor_release(&result);
    }
    block_clear(verifier->pairing.of_original, main);
    const Step *steepest = NULL;
    if (ok(cx))
        find_steep_steps(traces, output, rounding_share(rounds_as(DT_FLOAT, tolerance.precision)), &steepest, drift);
    forgive(cx);
    return steepest;
}

static bool has_drifted(const Comparison *comparison, DType precision) {
    const Gap *gap = &comparison->gap;
    const Tensor *expected = comparison->expected;
    if (comparison->is_close) return false;
    if (!gap_is_finite(gap)) return true;
    bool is_narrow =
        rounding_share(rounds_as(dtype_is_float(expected->dtype) ? expected->dtype : DT_FLOAT, precision)) > MOST_DRIFT;
    double share = gap->moved && expected->kind == KIND_TENSOR ? (double)gap->moved / (double)tensor_count(expected)
                                                               : comparison_share(comparison);
    return share > (is_narrow ? MOST_NARROW_DRIFT : MOST_DRIFT);
}

/* A job can leave its own rewrites out, so it tolerates no drift. But neither another optimiser's result, nor 16 bits
 * on generated noise, can be expected to break a near-tie as the original does. */
static bool tolerates_ties(const Verifier *verifier, const Trial *trial) {
    const VerifyOptions *options = verifier->options;
    return !options->names_trusted || (options->precision && !trial->expected);
}

/* As ArgMax, TopK and NonMaxSuppression do. */
static bool choose_among_floats(Steps steps) {
    EACH(step, steps) {
        const Node *n = (*step)->node;
        if ((*step)->body && choose_among_floats((*step)->body->steps)) return true;
        if (n && n->op && n->op->jumps.ties && !(*step)->folded && !dtype_is_integer(n->in[0]->type.dtype)) return true;
    }
    return false;
}

/* In (x + y) - x - y nothing is left but rounding errors, so there is no value to preserve. */
static bool cancels_to_noise(const Comparison *comparison, const Step *amplifier) {
    const Node *n = amplifier && comparison_is_all_noise(comparison) ? amplifier->node : NULL;
    return n && (NODE_IS_ANY(n, ONNX_Add, ONNX_Sub, ONNX_Sum, ONNX_ReduceSum, ONNX_ReduceMean) ||
                 node_has_trait(n, TRAIT_CONTRACTS));
}

void find_drift(Verifier *verifier, const Trial *trial, const Comparison comparisons[]) {
    Ctx *cx = verifier->cx;
    Slots outputs = verifier->pairing.original.main->outputs;
    bool has_failed = false; /* rounding errors that all lean one way outgrow the jitter */
    for (int i = 0; i < outputs.count; i++) has_failed |= comparisons[i].agrees == NO;
    if (verifier->verdict->drifts.count || (!has_failed && trial->is_unusual)) return;
    bool is_lenient = !has_failed && tolerates_ties(verifier, trial);
    for (int i = 0; i < outputs.count; i++) {
        const Comparison *comparison = &comparisons[i];
        if (comparison->agrees == UNSURE && verifier->opaque.nodes.count) continue; /* it follows a stand-in */
        if (has_failed ? comparison->agrees != NO : !has_drifted(comparison, verifier->options->precision)) continue;
        bool has_tie = is_lenient && choose_among_floats(original_region(verifier, (Slots){&outputs.at[i], 1}).steps);
        if (has_tie && verifier->amplifies) continue;
        Drift drift = {outputs.at[i]->value->name};
        const Step *amplifier = find_amplifier(verifier, trial, outputs.at[i], &drift);
        drift.message = format(cx,
                               "The original amplifies rounding%s%s. Every changed region agrees, but when each model "
                               "runs by itself (%s), the output '%s' %s.",
                               amplifier ? ", most at " : "", amplifier ? node_label(cx, amplifier->node) : "",
                               trial->label, drift.output, gap_text(cx, comparison->expected, comparison->got));
        if (!has_tie && !(is_lenient && cancels_to_noise(comparison, amplifier))) {
            PUSH(cx, verifier->verdict->drifts, drift);
            verifier->trials.is_done |= verifier->options->names_trusted; /* `verify` may yet find a mismatch */
        } else if (!verifier->amplifies) {
            verifier->amplifies = true;
            note(cx, "%s Rounding errors alone change the original's output by %.2g.", drift.message,
                 comparison->noise);
        }
    }
}
