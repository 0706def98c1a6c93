/* Convolution, for the operators that build on it. They list CONV_ATTRS among their attributes. */
#pragma once

#include "core/ops/matrix.h"
#include "core/ops/nn/window.h"

/* Checks groups, channels and the bias, which may be absent. Leaves the element type of `out` alone. */
bool conv_result_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, const Type *bias, Type *out);
Dim conv_flop_count(Ctx *cx, const Type *weights, const Type *out);
/* All four are float, double or int64, and the bias may be absent. Only `x` and `out` need be aligned. */
bool convolve(Ctx *cx, const Node *n, const Tensor *x, const Tensor *weights, const Tensor *bias, Tensor *out);

/* The channels of one group in one image, as a matrix with a row for each channel and tap. */
typedef struct {
    const Window *window;
    const char *planes;
    int64_t element_size;
    int padding; /* each byte of it */
} Unfolding;

/* `source` is an Unfolding. */
void unfold_panel(const void *source, const Panel *panel);
