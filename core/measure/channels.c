/* Scores of 0.9 beside boxes of 640 pixels: a tolerance that follows the largest element would let the scores be
 * anything. */
#include <math.h>

#include "core/measure/gap.h"

enum { MOST_CHANNELS = 4096, MOST_RUNS_SAMPLED = 1 << 14, LEAST_RATIO = 32 };

/* The largest element of each channel; of a large tensor, in some of its rows. */
static void measure_channels(const Tensor *t, int axis, double largest[]) {
    int64_t outer = tensor_span(t, 0, axis), channels = t->dims[axis], inner = tensor_span(t, axis + 1, t->rank);
    for (int64_t row = 0; row < outer; row += 1 + outer * channels / MOST_RUNS_SAMPLED)
        for (int64_t channel = 0; channel < channels; channel++) {
            Tensor run = {KIND_TENSOR, t->dtype, 1, {inner}, tensor_at(t, (row * channels + channel) * inner)};
            double size = inner == 1 ? fabs(tensor_real(&run, 0)) : gap_between(&run, &run, (Gauge){0}).largest;
            if (isfinite(size) && size > largest[channel]) largest[channel] = size;
        }
}

/* The smallest size above the first gap of LEAST_RATIO, or 0 if there is none: 300 for sizes of 640, 300, 0.9 and 0.2.
 */
static double size_above_gap(const double largest[], int64_t count) {
    double edge = 0, below = 0;
    for (int64_t i = 0; i < count; i++) below = fmax(below, largest[i]);
    while (below > 0 && below * LEAST_RATIO > edge) {
        double reach = below / LEAST_RATIO;
        edge = below;
        below = 0;
        for (int64_t i = 0; i < count; i++) {
            if (largest[i] > reach && largest[i] < edge) edge = largest[i];
            if (largest[i] <= reach) below = fmax(below, largest[i]);
        }
    }
    return below > 0 ? edge : 0;
}

const Channels *small_channels(Ctx *cx, const Tensor *t) {
    for (int axis = t->rank - 1; t->kind == KIND_TENSOR && dtype_in(t->dtype, FLOATS) && tensor_count(t) && axis >= 0;
         axis--) {
        int64_t count = t->dims[axis];
        if (count < 2 || count > MOST_CHANNELS) continue;
        double *largest = TEMP(cx, double, count);
        measure_channels(t, axis, largest);
        double edge = size_above_gap(largest, count);
        if (!edge) continue;
        Channels *channels = TEMP(cx, Channels, 1);
        *channels = (Channels){axis, TEMP(cx, bool, count)};
        for (int64_t i = 0; i < count; i++) channels->are_in[i] = largest[i] < edge;
        return channels;
    }
    return NULL;
}
