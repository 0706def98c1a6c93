#include "core/ops/vision/resample.h"

#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/types/convert.h"

/* One pass over a tensor seen as [outer, axis, inner]. Each place of the result mixes `taps` places of the source. */
typedef struct {
    const Tensor *from, *to;
    int64_t from_size, to_size, inner, taps;
    int64_t *sources;
    void *weights; /* of the tensors' type */
} Pass;

/* In float, as runtimes compute it: FILTER_NEAREST turns the last bit into another pixel. */
static float source_position(const Resampling *how, int64_t from_size, int64_t place) {
    float x = (float)place, from = (float)from_size, to = (float)how->size, scale = how->scale;
    switch (how->mapping) {
    case MAP_HALF_PIXEL: return (x + 0.5F) / scale - 0.5F;
    case MAP_HALF_PIXEL_SYMMETRIC: return from / 2 * (1 - to / (scale * from)) + (x + 0.5F) / scale - 0.5F;
    case MAP_PYTORCH_HALF_PIXEL: return to > 1 ? (x + 0.5F) / scale - 0.5F : 0;
    case MAP_ALIGN_CORNERS: return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case MAP_ASYMMETRIC: return x / scale;
    case MAP_TF_HALF_PIXEL: return (x + 0.5F) / scale;
    default:
        if (to <= 1) return 0.5F * (how->crop_start + how->crop_end) * (from - 1);
        return how->crop_start * (from - 1) + x * (how->crop_end - how->crop_start) * (from - 1) / (to - 1);
    }
}

static double rounded(Rounding rounding, double position) {
    switch (rounding) {
    case ROUND_PREFER_FLOOR: return ceil(position - 0.5);
    case ROUND_PREFER_CEIL: return floor(position + 0.5);
    case ROUND_FLOOR: return floor(position);
    default: return ceil(position);
    }
}

static int64_t clamped(double place, int64_t size) { return (int64_t)fmin(fmax(place, 0), (double)(size - 1)); }

/* Antialiasing stretches the filter by as much as the axis shrinks. */
static double filter_stretch(const Resampling *how) { return how->antialias && how->scale < 1 ? 1.0 / how->scale : 1; }

static void weigh_taps(const Resampling *how, const Pass *pass, double position, int64_t *sources, double *weights) {
    int64_t before = pass->taps / 2 - 1;
    double first = floor(position) - (double)before, stretch = filter_stretch(how), total = 0;
    for (int64_t tap = 0; tap < pass->taps; tap++) {
        double place = first + (double)tap, distance = (place - position) / stretch;
        weights[tap] = how->filter == FILTER_CUBIC ? cubic_weight(distance, how->cubic_a) : fmax(1 - fabs(distance), 0);
        sources[tap] = clamped(place, pass->from_size);
        if (how->exclude_outside && place != (double)sources[tap]) weights[tap] = 0;
        total += weights[tap];
    }
    for (int64_t tap = 0; tap < pass->taps && total != 0; tap++) weights[tap] /= total;
}

static void plan_taps(Ctx *cx, const Resampling *how, Pass *pass) {
    int64_t reach = (int64_t)ceil((how->filter == FILTER_CUBIC ? 2 : 1) * filter_stretch(how));
    pass->taps = how->filter == FILTER_NEAREST ? 1 : 2 * reach;
    int64_t count = pass->to_size * pass->taps;
    pass->sources = TEMP(cx, int64_t, count);
    double *weights = TEMP(cx, double, count);
    for (int64_t place = 0; place < pass->to_size; place++) {
        double position = source_position(how, pass->from_size, place);
        if (how->filter == FILTER_NEAREST)
            pass->sources[place] = clamped(rounded(how->rounding, position), pass->from_size);
        else
            weigh_taps(how, pass, position, pass->sources + place * pass->taps, weights + place * pass->taps);
    }
    if (how->filter == FILTER_NEAREST) return;
    pass->weights = TEMP(cx, double, count);
    convert(pass->weights, pass->to->dtype, weights, DT_DOUBLE, count);
}

static void copy_nearest(const void *job, int64_t begin, int64_t end) {
    const Pass *pass = job;
    size_t run = pass->inner * dtype_size(pass->to->dtype);
    for (int64_t outer = begin; outer < end; outer++) {
        const char *from = (char *)pass->from->data + outer * pass->from_size * run;
        char *to = (char *)pass->to->data + outer * pass->to_size * run;
        if (run == 4) /* a constant size makes the copy one move */
            for (int64_t i = 0; i < pass->to_size; i++) memcpy(to + i * 4, from + pass->sources[i] * 4, 4);
        else
            for (int64_t i = 0; i < pass->to_size; i++) memcpy(to + i * run, from + pass->sources[i] * run, run);
    }
}

static void mix_doubles(const void *job, int64_t begin, int64_t end) {
    const Pass *pass = job;
    const double *weights = pass->weights;
    int64_t inner = pass->inner;
    for (int64_t outer = begin; outer < end; outer++) {
        const double *from = tensor_at(pass->from, outer * pass->from_size * inner);
        double *to = tensor_at(pass->to, outer * pass->to_size * inner);
        memset(to, 0, pass->to_size * inner * sizeof *to);
        for (int64_t tap = 0; tap < pass->to_size * pass->taps; tap++)
            for (int64_t i = 0; i < inner; i++)
                to[tap / pass->taps * inner + i] += weights[tap] * from[pass->sources[tap] * inner + i];
    }
}

/* Taps come in pairs. */
static void mix_float_runs(float *to, const float *from, const int64_t *sources, const float *weights, int64_t taps,
                           int64_t inner) {
    for (int64_t tap = 0; tap < taps; tap += 2) {
        const float *left = from + sources[tap] * inner, *right = from + sources[tap + 1] * inner;
        float a = weights[tap], b = weights[tap + 1];
        if (tap == 0) {
            SIMD for (int64_t i = 0; i < inner; i++) to[i] = a * left[i] + b * right[i];
        } else {
            SIMD for (int64_t i = 0; i < inner; i++) to[i] += a * left[i] + b * right[i];
        }
    }
}

static void mix_floats(const void *job, int64_t begin, int64_t end) {
    const Pass *pass = job;
    const int64_t *sources = pass->sources, inner = pass->inner, taps = pass->taps;
    const float *weights = pass->weights;
    for (int64_t outer = begin; outer < end; outer++) {
        const float *from = tensor_at(pass->from, outer * pass->from_size * inner);
        float *to = tensor_at(pass->to, outer * pass->to_size * inner);
        if (inner == 1 && taps == 2)
            for (int64_t i = 0; i < pass->to_size; i++)
                to[i] = weights[2 * i] * from[sources[2 * i]] + weights[2 * i + 1] * from[sources[2 * i + 1]];
        else
            for (int64_t i = 0; i < pass->to_size; i++)
                mix_float_runs(to + i * inner, from, sources + i * taps, weights + i * taps, taps, inner);
    }
}

static void extrapolate(const Resampling *how, const Pass *pass, int64_t outer_count, Tensor *result) {
    for (int64_t place = 0; place < pass->to_size; place++) {
        float position = source_position(how, pass->from_size, place);
        if (position >= 0 && position <= (float)(pass->from_size - 1)) continue;
        for (int64_t outer = 0; outer < outer_count; outer++)
            for (int64_t i = 0; i < pass->inner; i++)
                tensor_set_real(result, (outer * pass->to_size + place) * pass->inner + i, how->extrapolation);
    }
}

bool resample(Ctx *cx, const Resampling *how, Tensor *t) {
    Tensor shape = *t, result;
    shape.dims[how->axis] = how->size;
    if (!tensor_alloc(cx, &result, t->dtype, tensor_dims(&shape))) return false;
    Pass pass = {t, &result, t->dims[how->axis], how->size, tensor_span(t, how->axis + 1, t->rank)};
    plan_taps(cx, how, &pass);
    ParallelBody *mix = t->dtype == DT_FLOAT ? mix_floats : mix_doubles;
    int64_t outer_count = tensor_span(t, 0, how->axis);
    parallel_for(outer_count, pass.to_size * pass.inner * pass.taps, how->filter == FILTER_NEAREST ? copy_nearest : mix,
                 &pass);
    if (how->mapping == MAP_CROP) extrapolate(how, &pass, outer_count, &result);
    tensor_release(t);
    *t = result;
    return true;
}
