/* The fast way to slide a window over each float plane on its own: depthwise convolutions, and pools. */
#pragma once

#include "core/ops/nn/window.h"

typedef enum { WEIGHTED_SUM, PLAIN_SUM, MAXIMUM } StencilKind;

typedef struct {
    StencilKind kind;
    /* For WEIGHTED_SUM: aligned floats, a set of taps and a bias (or none) for each channel of the result. */
    const float *weights, *bias;
} Stencil;

/* It takes one or two spatial axes, and settings that do not make a padded plane far larger than the data. */
bool stencil_suits(const Window *window, const Tensor *x);
/* Each channel of `x` gives one or more neighbouring channels of `out`. */
bool stencil_apply(Ctx *cx, const Window *window, Stencil stencil, const Tensor *x, Tensor *out);
