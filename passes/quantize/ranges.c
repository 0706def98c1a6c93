/* The scale and zero point of each static pair.
 *
 * Between convolutions, each channel may first be divided by a factor of its own, since the weights before and after
 * can take that in (cross-layer equalisation). Channels that peak at 1 and at 16 then both use all the steps. */
#include <math.h>
#include <stdlib.h>

#include "core/base/bounds.h"
#include "passes/quantize/study.h"

/* No channel is enlarged more than this, since one that was quiet on the samples may not stay so. */
#define LEAST_PEAK 0.04F
#define MOST_UNEVENNESS 4.0F

static Range range_over(const Study *study, float low, float high) {
    if (study->options.is_symmetric) return (Range){fmaxf(fmaxf(high, -low) / INT8_MAX, 1e-20F)};
    float scale = fmaxf((high - low) / UINT8_MAX, 1e-20F);
    return (Range){scale, (int)nearbyintf(-low / scale)};
}

/* The ends that cover every run, and the highest run's peak over the median run's. */
typedef struct {
    float low, high, unevenness;
} Extent;

static Extent extent_of(const ChannelRanges *r, Smoothing smoothing) {
    Extent extent = {0};
    float peaks[MOST_RUNS_KEPT];
    for (int run = 0; run < runs_kept(r); run++) {
        float low = 0, high = 0;
        for (int64_t c = 0; c < r->channels; c++) {
            low = fminf(low, smoothed(smoothing, c, r->lows[run * r->channels + c]));
            high = fmaxf(high, smoothed(smoothing, c, r->highs[run * r->channels + c]));
        }
        extent = (Extent){fminf(extent.low, low), fmaxf(extent.high, high)};
        peaks[run] = high - low + 1e-30F;
    }
    qsort(peaks, runs_kept(r), sizeof *peaks, by_float);
    extent.unevenness = fminf(peaks[runs_kept(r) - 1] / peaks[runs_kept(r) / 2], MOST_UNEVENNESS);
    return extent;
}

/* Where peaks differ much between samples, the next sample may top them all. */
static Range with_headroom(const Study *study, Extent extent, float ceiling) {
    float widening = powf(extent.unevenness, (float)study->ranging.headroom);
    return range_over(study, extent.low * widening, fminf(extent.high * widening, ceiling));
}

Range product_range(const Study *study, const Group *group, bool is_smoothed) {
    return with_headroom(study, extent_of(&group->ranges, is_smoothed ? group->smoothing : (Smoothing){0}), INFINITY);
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

/* The range does the work of a Clip, so it ends where that does. */
static float ceiling_of(const Pair *pair) {
    const Value *most = pair->maker && pair->maker->rectifies ? node_input(pair->maker->last, 2) : NULL;
    return most ? (float)tensor_real(most->type.data, 0) : INFINITY;
}

static Range pair_range(const Study *study, const Pair *pair) {
    double clipping = study->ranging.clipping;
    Extent best = extent_of(&pair->ranges, (Smoothing){pair->factors});
    double least = isfinite(clipping) ? error_within(study, pair, best.low, best.high, clipping) : 0;
    for (int side = 0, misses = 0; misses < 3 && least > 0; side = (side + 1) % 3) {
        float low = best.low * (side == 1 ? 1 : 0.96F), high = best.high * (side == 2 ? 1 : 0.96F);
        double error = error_within(study, pair, low, high, clipping);
        misses = error < least ? 0 : misses + 1;
        if (misses) continue;
        least = error;
        best.low = low;
        best.high = high;
    }
    return with_headroom(study, best, ceiling_of(pair));
}

/* These copy elements, so with their input's range they round nothing, and runtimes ask for that. */
static bool keeps_range(const Layer *layer) { return NODE_IS_ANY(layer->node, ONNX_MaxPool, ONNX_Resize); }

static void set_range(Pair *pair, Range range) {
    if (pair->harm.samples && pair->harm.error < RUINOUS) pair->harm.error *= pow(range.scale / pair->range.scale, 2);
    pair->range = range;
}

void set_headroom(Study *study, double headroom) {
    study->ranging.headroom = headroom;
    EACH(pair, study->pairs)
        if (is_measured(*pair)) set_range(*pair, pair_range(study, *pair));
    EACH(layer, study->layers) {
        if (keeps_range(*layer) && (*layer)->group) set_range((*layer)->output, (*layer)->inputs[0]->range);
        memset((*layer)->stand_ins, 0, sizeof(*layer)->stand_ins);
    }
}

void choose_ranges(Study *study, RangeSettings settings) {
    study->ranging = settings;
    choose_factors(study, settings.equalization);
    set_headroom(study, settings.headroom);
    EACH(layer, study->layers)
        if ((*layer)->output) forget_static_codes(*layer);
}
