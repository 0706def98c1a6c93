#include "core/verify/judge.h"

#include <float.h>

/* The runs come in pairs that push each element both ways, so that one which lies next to a step is sure to cross it.
 */
enum { MOST_RUNS = 4, MARGIN = 2 };

/* Below the smallest normal number precision runs out, and some float kernels give 0. */
static double rounding_of(DType dtype, double largest) {
    double smallest = smallest_normal(dtype) / (dtype == DT_FLOAT ? FLT_EPSILON : 1);
    return rounding_share(dtype) * fmax(largest, smallest);
}

static double excess(const Judge *judge, const Comparison *comparison) {
    if (!judge->rtol || !comparison->gap.worst) return comparison->gap.worst;
    return gap_between(comparison->expected, comparison->got, (Gauge){.relative = judge->rtol}).worst;
}

bool compare_at_sight(const Judge *judge, Comparison *comparison) {
    const Tensor *expected = comparison->expected, *got = comparison->got;
    Gap gap = {0};
    if (expected->data != got->data || !tensor_equal(expected, got)) gap = gap_between(expected, got, (Gauge){0});
    comparison->ceiling = mask_ceiling(expected, &gap);
    comparison->gap = comparison->ceiling ? gap_between(expected, got, (Gauge){comparison->ceiling}) : gap;
    comparison->allowed = rounding_of(rounds_as(expected->dtype, judge->precision), comparison->gap.largest);
    if (rounding_share(expected->dtype)) comparison->allowed += comparison->slack * comparison->gap.largest;
    comparison->allowed += judge->atol;
    comparison->is_close = gap_is_finite(&gap) && excess(judge, comparison) <= comparison->allowed;
    comparison->agrees = comparison->is_close ? YES : NO;
    return comparison->is_close;
}

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

/* `noise` is the furthest that the original has moved in any run. */
static void add_noise(Gap *noise, const Comparison *comparison, const Tensor *jittered) {
    Gap gap = gap_between(comparison->expected, jittered, (Gauge){comparison->ceiling});
    noise->other_form |= gap.other_form;
    if (gap.other_form) return;
    noise->worst = fmax(noise->worst, gap.worst);
    noise->moved = larger(noise->moved, gap.moved);
    noise->lost = larger(noise->lost, gap.lost + gap.swapped);
}

static bool as_rare(int64_t count, int64_t under_jitter) { return count <= 4 * under_jitter + (under_jitter ? 4 : 0); }

static bool finite_part_is_noise(const Judge *judge, const Comparison *comparison, const Gap *noise) {
    const Gap *gap = &comparison->gap;
    return !gap->other_form && as_rare(gap->moved, noise->moved) &&
           excess(judge, comparison) <= comparison->allowed + MARGIN * noise->worst;
}

static bool is_noise(const Judge *judge, const Comparison *comparison, const Gap *noise) {
    return finite_part_is_noise(judge, comparison, noise) &&
           as_rare(comparison->gap.lost + comparison->gap.swapped, noise->lost);
}

/* Returns how many comparisons are still open. */
static int jitter_once(const Judge *judge, const Region *region, int run, Comparison comparisons[], Gap noise[]) {
    Runner runner = judge->runner;
    Ctx *cx = runner.machine.cx;
    runner.jitter = (Jitter){run % 2 ? -1 : 1, {hash_mix(runner.seed, run / 2)}, judge->precision, judge->taken_apart};
    Tensor *results = TEMP(cx, Tensor, region->targets.count);
    if (!region_run(&runner, region, results) && !forgive(cx)) return 0;
    int open = 0;
    for (int i = 0; i < region->targets.count; i++) {
        Comparison *comparison = &comparisons[i];
        if (comparison->agrees != YES) add_noise(&noise[i], comparison, &results[i]);
        if (comparison->agrees != YES && is_noise(judge, comparison, &noise[i])) comparison->agrees = YES;
        open += comparison->agrees != YES;
        tensor_release(&results[i]);
    }
    return open;
}

static bool original_overflows(const Judge *judge, const Region *region) {
    Runner runner = judge->runner;
    Ctx *cx = runner.machine.cx;
    RangeWatch range = {judge->inputs_are_real ? DT_UNDEFINED : judge->precision};
    runner.range = &range;
    Tensor *results = TEMP(cx, Tensor, region->targets.count);
    if (!region_run(&runner, region, results)) forgive(cx);
    for (int i = 0; i < region->targets.count; i++) tensor_release(&results[i]);
    return range.exceeded;
}

static bool inputs_are_finite(const Region *region) {
    EACH(slot, region->inputs)
        if (!tensor_is_finite(&(*slot)->tensor)) return false;
    return true;
}

/* Whether the original gives a stand-in where the result computes something. */
static bool has_lone_boundary(const Boundaries *boundaries, Steps steps) {
    EACH(step, steps) {
        const Node *n = (*step)->node;
        if (is_boundary(boundaries, n) && !map_get_by_address(&boundaries->matched, n)) return true;
        if ((*step)->body && has_lone_boundary(boundaries, (*step)->body->steps)) return true;
    }
    return false;
}

/* Jitter did not explain it, but may have shown that these inputs cannot tell. */
static Truth last_word(const Judge *judge, const Region *region, const Comparison *comparison, const Gap *noise) {
    if (noise->other_form || has_lone_boundary(judge->runner.boundaries, region->steps)) return UNSURE;
    /* Which way an infinity comes out of a sum depends on the order of the terms. */
    if (!comparison->gap.lost && finite_part_is_noise(judge, comparison, noise) && !inputs_are_finite(region))
        return UNSURE;
    if (comparison->gap.other_form || !original_overflows(judge, region)) return NO;
    note(judge->runner.machine.cx, "On some test inputs the original%s, so the models were not compared there.",
         judge->precision ? " leaves the range of the narrower floats" : " overflows");
    return UNSURE;
}

bool compare_under_jitter(const Judge *judge, const Region *region, Comparison comparisons[]) {
    Ctx *cx = judge->runner.machine.cx;
    Arena mark = temp_mark(cx);
    Gap *noise = TEMP(cx, Gap, region->targets.count);
    for (int run = 0; run < MOST_RUNS && jitter_once(judge, region, run, comparisons, noise) > 0;) run++;
    for (int i = 0; i < region->targets.count && ok(cx); i++) {
        if (comparisons[i].agrees != YES) comparisons[i].agrees = last_word(judge, region, &comparisons[i], &noise[i]);
        comparisons[i].noise = noise[i].worst;
        comparisons[i].allowed += MARGIN * noise[i].worst;
    }
    temp_release(cx, mark);
    return ok(cx);
}
