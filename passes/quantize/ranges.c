/* The scale and zero point of each static pair.
 *
 * Between convolutions, each channel may first be divided by a factor of its own, since the weights before and after
 * can take that in (cross-layer equalisation). Channels that peak at 1 and at 16 then both use all the steps. */
#include <math.h>

#include "passes/quantize/study.h"

/* No channel is enlarged more than this, since one that was quiet on the samples may not stay so. */
#define LEAST_PEAK 0.04F

static Range range_over(const Study *study, float low, float high) {
    if (study->options.is_symmetric) return (Range){fmaxf(fmaxf(high, -low) / INT8_MAX, 1e-20F)};
    float scale = fmaxf((high - low) / UINT8_MAX, 1e-20F);
    return (Range){scale, (int)nearbyintf(-low / scale)};
}

Range product_range(const Study *study, const Group *group, bool is_smoothed) {
    const ChannelRanges *r = &group->ranges;
    Smoothing smoothing = is_smoothed ? group->smoothing : (Smoothing){0};
    float low = 0, high = 0;
    for (int64_t i = 0; i < runs_kept(r) * r->channels; i++) {
        low = fminf(low, smoothed(smoothing, i % r->channels, r->lows[i]));
        high = fmaxf(high, smoothed(smoothing, i % r->channels, r->highs[i]));
    }
    return range_over(study, low, high);
}

static float channel_peak(const ChannelRanges *r, int64_t channel) {
    float peak = 0;
    for (int64_t i = channel; i < runs_kept(r) * r->channels; i += r->channels)
        peak = fmaxf(peak, fmaxf(r->highs[i], -r->lows[i]));
    return peak;
}

static bool is_measured(const Pair *pair) { return pair->ranges.runs && !pair->is_unfit; }

/* Raises `shares` to each channel's share of this value's peak. */
static void add_peaks(const ChannelRanges *r, float shares[]) {
    float peak = 1e-30F;
    for (int64_t c = 0; c < r->channels; c++) peak = fmaxf(peak, channel_peak(r, c));
    for (int64_t c = 0; c < r->channels; c++) shares[c] = fmaxf(shares[c], channel_peak(r, c) / peak);
}

static void choose_factors(Study *study, double equalization) {
    Ctx *cx = study->cx;
    EACH(pair, study->pairs) {
        Pair *leader = leader_of(*pair);
        leader->resists_factors |= !is_measured(*pair) || (*pair)->ranges.channels != leader->ranges.channels;
        (*pair)->factors = NULL;
    }
    EACH(pair, study->pairs) {
        Pair *leader = leader_of(*pair);
        if (leader->resists_factors || !equalization) continue;
        if (!leader->factors) leader->factors = NEW(cx, float, leader->ranges.channels);
        (*pair)->factors = leader->factors;
        add_peaks(&(*pair)->ranges, (float *)leader->factors);
    }
    EACH(pair, study->pairs) {
        float *factors = (*pair)->leader == *pair ? (float *)(*pair)->factors : NULL;
        for (int64_t c = 0; factors && c < (*pair)->ranges.channels; c++)
            factors[c] = powf(fmaxf(factors[c], LEAST_PEAK), (float)equalization);
    }
}

/* The squared error of keeping to [low, high]. Each channel's extremes in each run stand for the elements that are
 * clipped. */
static double error_within(const Study *study, const Pair *pair, float low, float high, double clipping) {
    const ChannelRanges *r = &pair->ranges;
    double step = range_over(study, low, high).scale, rounded = 0, clipped = 0;
    for (int64_t c = 0; c < r->channels; c++) {
        float factor = pair->factors ? pair->factors[c] : 1;
        rounded += r->count * pow(step * factor, 2) / 12;
        for (int64_t i = c; i < runs_kept(r) * r->channels; i += r->channels) {
            double above = fmaxf(r->highs[i] - high * factor, 0), below = fmaxf(low * factor - r->lows[i], 0);
            clipped += above * above + below * below;
        }
    }
    return rounded + clipping * clipped;
}

static Range pair_range(const Study *study, const Pair *pair, double clipping) {
    const ChannelRanges *r = &pair->ranges;
    float ends[2] = {0};
    for (int64_t i = 0; i < runs_kept(r) * r->channels; i++) {
        float factor = pair->factors ? pair->factors[i % r->channels] : 1;
        ends[0] = fminf(ends[0], r->lows[i] / factor);
        ends[1] = fmaxf(ends[1], r->highs[i] / factor);
    }
    double least = isfinite(clipping) ? error_within(study, pair, ends[0], ends[1], clipping) : 0;
    for (int side = 0, misses = 0; misses < 3 && least > 0; side = (side + 1) % 3) {
        float low = ends[0] * (side == 1 ? 1 : 0.96F), high = ends[1] * (side == 2 ? 1 : 0.96F);
        double error = error_within(study, pair, low, high, clipping);
        misses = error < least ? 0 : misses + 1;
        if (misses) continue;
        least = error;
        ends[0] = low;
        ends[1] = high;
    }
    return range_over(study, ends[0], ends[1]);
}

/* These copy elements, so with their input's range they round nothing, and runtimes ask for that. */
static bool keeps_range(const Layer *layer) { return NODE_IS_ANY(layer->node, ONNX_MaxPool, ONNX_Resize); }

void choose_ranges(Study *study, double equalization, double clipping) {
    study->equalization = equalization;
    study->clipping = clipping;
    choose_factors(study, equalization);
    EACH(pair, study->pairs)
        if (is_measured(*pair)) (*pair)->range = pair_range(study, *pair, clipping);
    EACH(layer, study->layers) {
        if (keeps_range(*layer) && (*layer)->group) (*layer)->output->range = (*layer)->inputs[0]->range;
        if ((*layer)->output) forget_static_codes(*layer);
    }
}
