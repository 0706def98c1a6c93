/* The geometry of a window that slides over [batch, channels, spatial axes...], for convolutions and pools.
 * It reads whichever of kernel_shape, strides, dilations, pads, auto_pad and ceil_mode the operator has.
 *
 * Along an axis, tap t of the window at output position p reads input position p * stride + t * dilation - pad_begin.
 */
#pragma once

#include "core/ops/op.h"

enum { MAX_SPATIAL = MAX_RANK - 2 };

/* All but kernel_shape and dilations, which differ from one operator to the next. */
#define WINDOW_ATTRS STRING_ATTR("auto_pad", "NOTSET"), OPTIONAL_ATTR("pads", INTS), OPTIONAL_ATTR("strides", INTS)
#define CONV_ATTRS \
    WINDOW_ATTRS, OPTIONAL_ATTR("kernel_shape", INTS), OPTIONAL_ATTR("dilations", INTS), INT_ATTR("group", 1)

typedef struct {
    int64_t input, output, kernel, stride, dilation, pad_begin, pad_end;
} WindowAxis;

typedef struct {
    int rank; /* spatial axes */
    WindowAxis axes[MAX_SPATIAL];
    int64_t input_size, output_size, taps; /* products over the axes */
} Window;

/* Checks the attributes, and gives `out` its rank, the batch and channels of `x`, and its spatial sizes. `weights` is
 * [maps, channels, kernel...], or NULL for a pool. Leaves the element type alone. */
bool window_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, Type *out);
/* For a kernel, after `window_shape` has passed. */
Window window_of(const Node *n, const Tensor *x, const Tensor *weights, const Tensor *out);

/* The same two for a window that spreads each input element over a larger result, as ConvTranspose's does; it reads
 * output_padding and output_shape too. The Window is the one that slides over `out` and gives the shape of `x`. */
bool spread_window_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, Type *out);
Window spread_window_of(const Node *n, const Tensor *x, const Tensor *weights, const Tensor *out);

typedef struct {
    int64_t begin, end;
} Span;

/* The i from 0 up to `count` for which start + i * step lies from 0 up to `size`. */
Span steps_inside(int64_t start, int64_t step, int64_t count, int64_t size);

/* Neighbouring output positions, for which one tap reads inside the input. */
typedef struct {
    int64_t output, input, count; /* the first of each, within a plane; the input goes on by the last axis's stride */
} TapRun;

/* The runs of one tap among `count` output positions from `first` on. There are at most `count`; returns how many. */
int window_tap_runs(const Window *window, int64_t tap, int64_t first, int count, TapRun runs[]);
