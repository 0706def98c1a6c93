/* Tells the user when an output of the free run is far off and yet agrees, because the original moves as far under
 * jitter. Two more runs of the original, one of them jittered, show where that movement grows most. */
#include "core/types/convert.h"
#include "core/verify/verifier.h"

enum { SAMPLED = 128, FAR_BEYOND_ROUNDING = 250 };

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
        const Tensor *t = &(*slot)->tensor;
        if (!(*slot)->block->owner && (*slot)->ready && t->kind == KIND_TENSOR && dtype_converts(t->dtype))
            trace_tensor(machine->cx, &tracer->traces[(*slot)->id], t, tracer->runner.jitter.direction);
    }
}

/* Goes back from the output along the values that moved most. */
static const Step *steepest_step(const Trace traces[], const Slot *slot, double rounding) {
    const Step *steepest = NULL;
    double most = 1;
    while (slot && slot->producer) {
        const Slot *source = NULL;
        EACH(read, slot->producer->reads)
            if (*read && (!source || traces[(*read)->id].moved > traces[source->id].moved)) source = *read;
        double growth = traces[slot->id].moved / fmax(rounding, source ? traces[source->id].moved : 0);
        if (growth > most) most = growth, steepest = slot->producer;
        slot = source && traces[source->id].moved > rounding ? source : NULL;
    }
    return steepest;
}

static const Step *find_amplifier(Verifier *verifier, const Trial *trial, Slot *output) {
    Ctx *cx = verifier->cx;
    Block *main = verifier->pairing.original.main;
    Judge judge = trial_judge(verifier, trial);
    Trace *traces = NEW(cx, Trace, verifier->pairing.original.slots.count);
    block_begin(main, trial->inputs);
    Region whole = original_region(verifier, (Slots){&output, 1});
    for (int direction = 0; direction <= 1 && ok(cx); direction++) {
        Tracer tracer = {judge.runner, traces};
        tracer.runner.machine.watch = watch;
        tracer.runner.jitter = (Jitter){direction, {hash_mix(trial->seed, 0)}, judge.precision, judge.decomposed};
        Tensor result;
        region_run(&tracer.runner, &whole, &result);
        tensor_release(&result);
    }
    block_clear(main);
    bool ran = ok(cx);
    forgive(cx);
    return ran ? steepest_step(traces, output, rounding_share(rounds_as(DT_FLOAT, judge.precision))) : NULL;
}

static bool is_amplified(const Comparison *comparison, DType precision) {
    double rounding = rounding_share(rounds_as(comparison->expected->dtype, precision));
    return comparison->agrees == YES && !comparison->is_close &&
           comparison_share(comparison) > fmin(0.25, FAR_BEYOND_ROUNDING * rounding);
}

void note_amplification(Verifier *verifier, const Trial *trial, const Comparison comparisons[]) {
    Ctx *cx = verifier->cx;
    Slots outputs = verifier->pairing.original.main->outputs;
    for (int i = 0; i < outputs.count && !verifier->amplifies; i++) {
        const Comparison *comparison = &comparisons[i];
        if (!is_amplified(comparison, verifier->options->precision)) continue;
        verifier->amplifies = true;
        const Step *amplifier = find_amplifier(verifier, trial, outputs.at[i]);
        note(cx,
             "The original amplifies rounding%s%s. So '%s' differs by up to %.2g (its largest element is %.2g) when "
             "each model runs by itself, although every changed region agrees. Rounding alone moves the original's "
             "own by %.2g.",
             amplifier ? ", most at " : "", amplifier ? node_label(cx, amplifier->node) : "", slot_label(outputs.at[i]),
             comparison->gap.worst, comparison->gap.largest, comparison->noise);
    }
}
