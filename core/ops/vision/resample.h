/* Resizing along one axis. Every mode of Resize is separable, so that is all that it needs. */
#pragma once

#include <math.h>

#include "core/types/tensor.h"

typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;
typedef enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, ROUND_FLOOR, ROUND_CEIL } Rounding;
typedef enum {
    MAP_HALF_PIXEL,
    MAP_HALF_PIXEL_SYMMETRIC,
    MAP_PYTORCH_HALF_PIXEL,
    MAP_ALIGN_CORNERS,
    MAP_ASYMMETRIC,
    MAP_TF_HALF_PIXEL,
    MAP_CROP,
} Mapping;

typedef struct {
    Filter filter;
    Rounding rounding;
    Mapping mapping;
    bool antialias, exclude_outside;
    float cubic_a, extrapolation;

    int axis;
    int64_t size; /* of the result */
    float scale, crop_start, crop_end;
} Resampling;

/* Replaces `*t`, which is not empty, and is float or double unless the filter is FILTER_NEAREST. */
bool resample(Ctx *cx, const Resampling *how, Tensor *t);

/* Keys' cubic convolution kernel. */
static inline double cubic_weight(double distance, double a) {
    double x = fabs(distance);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}
