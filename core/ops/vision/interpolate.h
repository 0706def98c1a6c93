/* Reading an image between its pixels, for the deformable operators. */
#pragma once

#include <math.h>

#include "core/ops/nn/window.h"

/* Linear along each axis, with zeros all around. Pixels lie `step` apart, and only `input` of each axis counts. */
static inline double interpolate(const double *pixels, int64_t step, int64_t place, const double *position,
                                 const WindowAxis *axis, int axes) {
    if (axes == 0) return pixels[place * step];
    double sum = 0;
    for (int side = 0; side < 2; side++) {
        double pixel = floor(*position) + side;
        if (pixel >= 0 && pixel < (double)axis->input)
            sum += (1 - fabs(pixel - *position)) *
                   interpolate(pixels, step, place * axis->input + (int64_t)pixel, position + 1, axis + 1, axes - 1);
    }
    return sum;
}
