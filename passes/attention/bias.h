/* The steps between the scores and the Softmax, as one bias that an operator adds. Layers that share their masks get
 * equal nodes, which are then merged. */
#pragma once

#include "passes/attention/block.h"
#include "passes/attention/extent.h"

/* Whether the scores are finite wherever that can show in the result: by the user's promise, or because the values come
 * of the same normalised input as the queries and the keys, so that a NaN there fills the result in any case. */
bool scores_are_finite(Ctx *cx, const Block *block);

/* Of rank 4; NULL if there are no steps. Fails with the reason if one sum would not give what the steps give. */
Value *build_bias(Rewrite *rw, const Block *block);
/* True for each query that sees a key, with a last axis of 1. NULL if all are known to. */
Value *build_rows_that_see(Builder *b, Value *bias);
