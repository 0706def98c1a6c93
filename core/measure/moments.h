/* What calibration keeps of a float value as it streams by. The memory does not grow with the samples. */
#pragma once

#include "core/types/tensor.h"

enum { MOST_RUNS_KEPT = 64 };

/* Zero-initialised is empty. */
typedef struct {
    int64_t channels;
    int axes_after;      /* the channels' own */
    int runs;            /* those past MOST_RUNS_KEPT are merged with earlier ones */
    float *lows, *highs; /* [run][channel] */
    double *sums, *squares;
    double count; /* of elements in each channel */
} ChannelRanges;

/* `x` is aligned, and its channels lie along `axis`. Returns false if an element is not finite, or if there are other
 * channels than before. */
bool ranges_observe(Ctx *cx, ChannelRanges *ranges, const Tensor *x, int axis);
static inline int runs_kept(const ChannelRanges *ranges) {
    return ranges->runs < MOST_RUNS_KEPT ? ranges->runs : MOST_RUNS_KEPT;
}

/* The sums of x[i] x[j] over rows x, for i <= j in the same block. A grouped convolution's rows hold all its groups,
 * and no block spans two. */
typedef struct {
    int64_t groups, depth; /* a row has groups * depth elements */
    int64_t blocks, width; /* in each group; the last block may be narrower */
    Tensor products;       /* [groups * blocks][width][width] */
    double *sums, rows;
} Moments;

bool moments_open(Ctx *cx, Moments *moments, int64_t groups, int64_t depth);
/* `stride` is the elements from one row to the next. */
void moments_add(Moments *moments, const float *rows, int64_t count, int64_t stride);

typedef struct {
    int64_t first, count; /* within a group */
    float *products;      /* with `Moments.width` from row to row */
} MomentBlock;

MomentBlock moment_block(const Moments *moments, int64_t group, int64_t block);
