/* Raw data may lie far from 0, as air pressure does at 101,325 ± 1. A kernel that takes a variance in one pass, as the
 * mean of squares less the square of the mean, gives nonsense on it. What a trained layer gives is spread about as
 * widely as it lies from 0. */
#pragma once

#include "core/graph/graph.h"

/* The values that are known not to be offset, by whether a Transpose has followed them. A value keeps its contents, so
 * this holds for a whole run, and spares each layer the walk down all those before it. */
typedef struct {
    Map values[2];
} Centred;

/* Whether a row along the last axes may have a mean that is far larger than its deviation. */
bool value_may_be_offset(Ctx *cx, Centred *centred, const Value *v);
/* Whether a mask may have put a huge negative number into it, since the last layer of weights. */
bool value_may_be_masked(const Value *v);
/* Whether the graph suggests that it is made of raw inputs, times, positions or running sums, which have no bound. */
bool value_may_be_large(const Value *v);
