/* A convolution of floats over one or two axes, without unfolding its input. */
#pragma once

#include "core/ops/nn/window.h"

typedef struct {
    const Window *window;
    const Tensor *x, *weights, *bias, *out;
    int64_t groups;
} Convolution;

/* Whether that is faster than unfolding. */
bool direct_conv_suits(const Convolution *conv);
bool direct_conv_apply(Ctx *cx, const Convolution *conv);
