/* What the elements of a float tensor can be, whatever the model's inputs. It tells a mask from other terms, and shows
 * that scores cannot overflow: a normalisation's results are bounded, and so is all that weights make of them. */
#pragma once

#include "core/ops/op.h"

typedef struct {
    double low, high; /* of those that are not NaN; either may be infinite */
    bool may_be_nan;
    bool has_two_values; /* each element is `low` or `high` */
} Extent;

/* Zero-initialised, with a context, knows nothing yet. */
typedef struct {
    Ctx *cx;
    const Value *given; /* is taken to hold no NaN; or NULL */
    Map by_value[2];    /* after `given`, and on the way to it */
} Extents;

Extent extent_of(Extents *extents, const Value *v);
/* The largest magnitude; infinite if there may be NaN. */
double extent_peak(Extent e);
/* Whether it holds 0 for what is shown, and at most one other number, which is negative. */
static inline bool extent_is_mask(Extent e) { return e.has_two_values && !e.may_be_nan && e.high == 0; }
