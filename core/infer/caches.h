/* What `assume=nonempty` promises. Each axis of an input has an element, but for the length of a cache, which the model
 * only appends to. Caches whose lengths have one name are empty all together, or not at all. */
#pragma once

#include "core/graph/graph.h"

/* Finds the caches of an inferred model, and infers it again under the promise. */
bool assume_nonempty(Ctx *cx, Model *model);

/* Both are false without the promise. */
bool is_cache_length(const Value *input, int axis);
bool is_promised_nonempty(const Value *input, int axis);
