#include "core/verify/tolerance.h"

#include <float.h>

#include "core/base/bounds.h"

/* The runs come in pairs that push each element both ways, so that one which lies next to a step is sure to cross it.
 */
enum { MOST_RUNS = 4, MARGIN = 2 };

/* Small channels may be small because terms cancel, and they have few elements to measure the noise on. So only a gross
 * error counts there, and none that is rounding beside 1, as in the tail of a Gelu. */
enum { CHANNEL_ROUNDINGS = 8, CHANNEL_MARGIN = 16 };
static const double LEAST_CHANNEL_SHARE = 1e-3;

/* Below the smallest normal number precision runs out, and some float kernels give 0. */
static double rounding_of(DType dtype, double largest) {
    double smallest = smallest_normal(dtype) / (dtype == DT_FLOAT ? FLT_EPSILON : 1);
    return rounding_share(dtype) * fmax(largest, smallest);
}

static double excess(const Tolerance *tolerance, const Comparison *comparison) {
    if (!tolerance->rtol || !comparison->gap.worst) return comparison->gap.worst;
    return gap_between(comparison->expected, comparison->got, (Gauge){0, tolerance->rtol, comparison->channels}).worst;
}

static double margin_of(const Comparison *comparison) { return comparison->channels ? CHANNEL_MARGIN : MARGIN; }

/* For one that agrees as a whole. If its small channels are not close, `small` becomes the comparison of those. */
static bool small_channels_differ(const Tolerance *tolerance, const Comparison *whole, Comparison *small) {
    if (!whole->by_channel || !whole->gap.worst || !gap_is_finite(&whole->gap)) return false;
    const Channels *channels = small_channels(tolerance->runner.machine.cx, whole->expected);
    if (!channels) return false;
    *small = (Comparison){whole->expected, whole->got, .agrees = NO, .ceiling = whole->ceiling, .channels = channels};
    small->gap = gap_between(whole->expected, whole->got, (Gauge){whole->ceiling, 0, channels});
    DType coarse = rounds_as(whole->expected->dtype, tolerance->precision);
    double own = fmax(CHANNEL_ROUNDINGS * rounding_share(coarse), LEAST_CHANNEL_SHARE) * small->gap.largest;
    small->allowed = own + rounding_of(coarse, fmin(1, whole->gap.largest)) + tolerance->atol;
    return excess(tolerance, small) > small->allowed;
}

bool compare_at_sight(const Tolerance *tolerance, Comparison *comparison) {
    const Tensor *expected = comparison->expected, *got = comparison->got;
    Gap gap = {0};
    comparison->channels = NULL;
    if (expected->data != got->data || !tensor_equal(expected, got)) gap = gap_between(expected, got, (Gauge){0});
    comparison->ceiling = mask_ceiling(expected, &gap);
    comparison->gap = comparison->ceiling ? gap_between(expected, got, (Gauge){comparison->ceiling}) : gap;
    comparison->allowed = rounding_of(rounds_as(expected->dtype, tolerance->precision), comparison->gap.largest);
    if (rounding_share(expected->dtype)) comparison->allowed += comparison->slack * comparison->gap.largest;
    comparison->allowed += tolerance->atol;
    comparison->is_close = gap_is_finite(&gap) && excess(tolerance, comparison) <= comparison->allowed;
    comparison->agrees = comparison->is_close ? YES : NO;
    return comparison->is_close && !small_channels_differ(tolerance, comparison, &(Comparison){0});
}

/* `noise` is the furthest that the original has moved in any run. */
static void add_noise(Gap *noise, const Comparison *comparison, const Tensor *jittered) {
    Gap gap = gap_between(comparison->expected, jittered, (Gauge){comparison->ceiling, 0, comparison->channels});
    noise->other_form |= gap.other_form;
    if (gap.other_form) return;
    noise->worst = fmax(noise->worst, gap.worst);
    noise->moved = larger(noise->moved, gap.moved);
    noise->lost = larger(noise->lost, gap.lost + gap.swapped);
}

/* Whether about as few elements differ as jitter makes differ. */
static bool as_rare(int64_t count, int64_t under_jitter) { return count <= 4 * under_jitter + (under_jitter ? 4 : 0); }

static bool finite_part_is_noise(const Tolerance *tolerance, const Comparison *comparison, const Gap *noise) {
    const Gap *gap = &comparison->gap;
    return !gap->other_form && as_rare(gap->moved, noise->moved) &&
           excess(tolerance, comparison) <= comparison->allowed + margin_of(comparison) * noise->worst;
}

static bool is_noise(const Tolerance *tolerance, const Comparison *comparison, const Gap *noise) {
    return finite_part_is_noise(tolerance, comparison, noise) &&
           as_rare(comparison->gap.lost + comparison->gap.swapped, noise->lost);
}

/* Returns how many comparisons are still open. */
static int jitter_once(const Tolerance *tolerance, const Region *region, int run, Comparison comparisons[],
                       Gap noise[]) {
    Runner runner = tolerance->runner;
    Ctx *cx = runner.machine.cx;
    runner.jitter =
        (Jitter){run % 2 ? -1 : 1, {hash_mix(runner.seed, run / 2)}, tolerance->precision, tolerance->taken_apart};
    Tensor *results = TEMP(cx, Tensor, region->targets.count);
    if (!region_run(&runner, region, results) && !forgive(cx)) return 0;
    int open = 0;
    for (int i = 0; i < region->targets.count; i++) {
        Comparison *comparison = &comparisons[i];
        if (comparison->agrees != YES) add_noise(&noise[i], comparison, &results[i]);
        if (comparison->agrees != YES && is_noise(tolerance, comparison, &noise[i])) comparison->agrees = YES;
        open += comparison->agrees != YES;
        tensor_release(&results[i]);
    }
    return open;
}

static bool original_overflows(const Tolerance *tolerance, const Region *region) {
    Runner runner = tolerance->runner;
    Ctx *cx = runner.machine.cx;
    RangeWatch range = {tolerance->inputs_are_real ? DT_UNDEFINED : tolerance->precision};
    runner.range = &range;
    Tensor *results = TEMP(cx, Tensor, region->targets.count);
    if (!region_run(&runner, region, results)) forgive(cx);
    for (int i = 0; i < region->targets.count; i++) tensor_release(&results[i]);
    return range.exceeded;
}

static bool inputs_are_finite(const Region *region) {
    EACH(slot, region->inputs)
        if (!tensor_is_finite(tensor_in(region->session, *slot))) return false;
    return true;
}

/* Whether the original gives a stand-in where the result computes something. */
static bool has_unmatched_opaque_node(const OpaqueNodes *opaque, Steps steps) {
    EACH(step, steps) {
        const Node *n = (*step)->node;
        if (is_opaque(opaque, n) && !map_get_by_address(&opaque->matched, n)) return true;
        if ((*step)->body && has_unmatched_opaque_node(opaque, (*step)->body->steps)) return true;
    }
    return false;
}

/* Jitter did not explain it, but may have shown that these inputs cannot tell. */
static Truth weigh_unexplained(const Tolerance *tolerance, const Region *region, Comparison *comparison,
                               const Gap *noise) {
    if (noise->other_form || has_unmatched_opaque_node(tolerance->runner.opaque, region->steps)) return UNSURE;
    /* Which way an infinity comes out of a sum depends on the order of the terms. */
    if (!comparison->gap.lost && finite_part_is_noise(tolerance, comparison, noise) && !inputs_are_finite(region))
        return UNSURE;
    bool must_agree = comparison->is_final && !tolerance->precision && tensor_is_finite(comparison->expected) &&
                      !finite_part_is_noise(tolerance, comparison, noise);
    if (comparison->gap.other_form || must_agree || !original_overflows(tolerance, region)) return NO;
    comparison->overflows = true;
    note(tolerance->runner.machine.cx, "On some test inputs the original%s, so the models were not compared there.",
         tolerance->precision ? " leaves the range of the narrower floats" : " overflows");
    return UNSURE;
}

static void settle(const Tolerance *tolerance, const Region *region, Comparison comparisons[]) {
    Ctx *cx = tolerance->runner.machine.cx;
    Arena mark = temp_mark(cx);
    Gap *noise = TEMP(cx, Gap, region->targets.count);
    int open = 0;
    for (int i = 0; i < region->targets.count; i++) open += comparisons[i].agrees != YES;
    for (int run = 0; run < MOST_RUNS && open; run++) open = jitter_once(tolerance, region, run, comparisons, noise);
    for (int i = 0; i < region->targets.count && ok(cx); i++) {
        Comparison *comparison = &comparisons[i];
        if (comparison->agrees != YES) comparison->agrees = weigh_unexplained(tolerance, region, comparison, &noise[i]);
        comparison->noise = noise[i].worst;
        comparison->allowed += margin_of(comparison) * noise[i].worst;
    }
    temp_release(cx, mark);
}

bool compare_under_jitter(const Tolerance *tolerance, const Region *region, Comparison comparisons[]) {
    Ctx *cx = tolerance->runner.machine.cx;
    settle(tolerance, region, comparisons);
    Comparison *small = TEMP(cx, Comparison, region->targets.count);
    for (int i = 0; i < region->targets.count; i++)
        if (comparisons[i].agrees != YES || !small_channels_differ(tolerance, &comparisons[i], &small[i]))
            small[i] = (Comparison){.agrees = YES};
    if (ok(cx)) settle(tolerance, region, small);
    for (int i = 0; i < region->targets.count; i++)
        if (small[i].agrees == NO) comparisons[i] = small[i];
    return ok(cx);
}
