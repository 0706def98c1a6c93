/* How far one tensor, or sequence of tensors, is from another. */
#pragma once

#include "core/types/tensor.h"

/* Some of the positions along one axis. */
typedef struct {
    int axis;
    bool *are_in;
} Channels;

/* channels.c: those that are far smaller than all the others, with none between; or NULL. TEMP memory. */
const Channels *small_channels(Ctx *cx, const Tensor *t);

/* What to leave out of a measurement, and what to count. */
typedef struct {
    double ceiling;           /* elements of the first tensor that are this large are passed over; 0 for none */
    double relative;          /* this share of each element is taken off its difference */
    const Channels *channels; /* only these count; NULL for all */
} Gauge;

typedef struct {
    bool other_form; /* the kinds, types, shapes or strings differ, and the numbers here mean nothing */
    double largest;  /* of the first tensor's finite elements */
    double worst;    /* the largest difference between two finite elements */
    int64_t moved;   /* integers that differ */
    int64_t lost;    /* elements that are finite on one side only */
    int64_t swapped; /* those that are NaN or infinite on both sides, but not in the same way */
} Gap;

Gap gap_between(const Tensor *expected, const Tensor *got, Gauge gauge);
static inline bool gap_is_finite(const Gap *gap) { return !gap->other_form && !gap->lost && !gap->swapped; }

/* A mask's stand-ins for minus infinity would make any other error look small. If the tensors have such elements and
 * agree on them, this is a ceiling that leaves them out; else 0. */
double mask_ceiling(const Tensor *expected, const Gap *gap);

/* The end of a sentence about the worst element, or about the forms: "is 0.5 at [0,3], where the original has 1". */
const char *gap_text(Ctx *cx, const Tensor *expected, const Tensor *got);
/* The same, among the channels. */
const char *gap_text_in(Ctx *cx, const Tensor *expected, const Tensor *got, const Channels *channels);

/* Whether it holds any element other than NaN. An optional that holds nothing counts too. */
bool tensor_is_informative(const Tensor *t);
