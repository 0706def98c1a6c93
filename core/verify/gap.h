/* How far one tensor, or sequence of tensors, is from another. */
#pragma once

#include "core/types/tensor.h"

/* What to leave out of a measurement, and what to count. */
typedef struct {
    double ceiling;  /* elements of the first tensor that are this large are passed over; 0 for none */
    double relative; /* this share of each element is taken off its difference */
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

/* Whether it holds any element other than NaN. An optional that holds nothing counts too. */
bool tensor_is_informative(const Tensor *t);
