/* Layers that several frameworks define alike, on data with its channels on axis 1. */
#pragma once

#include "core/formats/import/import.h"

/* The sizes that the option `shapes` gives for an input, where -1 leaves one open; NULL if it gives none. */
const Ints *given_shape(const ReadOptions *options, const char *input);

typedef struct {
    int rank; /* of the window */
    int64_t kernel[MAX_RANK], strides[MAX_RANK], pads[MAX_RANK];
    int64_t overhang[MAX_RANK]; /* how far the last window may reach past the padding; that part counts for nothing */
    bool counts_padding;        /* in an average's divisor */
    bool gives_places;          /* the MaxPool gets its second output */
} PoolLayer;

/* `op_type` is MaxPool or AveragePool. */
Value *pool_layer(SourceOp *op, const char *op_type, Value *x, const PoolLayer *pool);
/* Makes an image that many times as high and as wide. */
Value *repeat_pixels(Builder *b, Value *x, int64_t down, int64_t across);
/* The same amounts before and after each axis, as ONNX lists them. */
Ints both_sides(Ctx *cx, Ints pads);
/* Counts a negative axis from the end. Fails, and gives 0, unless it is below `rank`. */
int axis_within(SourceOp *op, int64_t axis, int rank);
/* `v` with axes of size 1 after its own, so that its first lies along `axis` of `x`. */
Value *aligned_at(SourceOp *op, Value *v, const Value *x, int64_t axis);
/* From `begin` up to `end` along one axis. */
Value *slice_axis(Builder *b, Value *x, int64_t axis, int64_t begin, int64_t end);
/* `x` from `offsets` on, in the size that `like` has, along the axes from `first_axis` on. */
Value *crop_like(SourceOp *op, Value *x, Value *like, int first_axis, Ints offsets);
/* A reduction over these axes, or over all if there are none. */
Value *reduce_axes(Builder *b, const char *op_type, Value *x, Ints axes, bool keeps);
/* The axes from `begin` up to `end`. */
Ints axis_range(Ctx *cx, int begin, int end);
/* `x` with new axes of size 1 at these places, which may be none. */
Value *with_axes(Builder *b, Value *x, Ints axes);
/* The places along an axis that `index` names. A scalar takes the axis away. */
Value *pick_along(Builder *b, Value *x, int64_t axis, Value *index);
/* A tensor of that shape, all `value`. */
Value *filled_with(Builder *b, Value *shape, DType dtype, double value);
/* `pick_along` for each item of the first `batch` axes, which `x` and `indices` share. */
Value *gather_batched(SourceOp *op, Value *x, Value *indices, int64_t axis, int64_t batch);

void translate_cumulative_sum(SourceOp *op); /* of x and an axis, with `exclusive` and `reverse` */
void translate_is_finite(SourceOp *op);
void translate_squeeze(SourceOp *op); /* along `axis`, or else every axis of size 1 */

/* slices.c */

void translate_slice(SourceOp *op);         /* of x, begin and size, where a size of -1 takes the rest */
void translate_strided_slice(SourceOp *op); /* of x, begin, end and strides, with five masks */
