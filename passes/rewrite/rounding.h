/* Whether a rewrite changes how values are rounded, and whether the nodes that read them can bear that.
 * Turning a * (1 / b) into a / b is harmless before a Relu. Before a Floor it is refused: 49 * (1 / 49) is just under 1
 * in double, and 49 / 49 is 1. */
#pragma once

#include "passes/rewrite/effects.h"

/* Whether its result is a float that it may have to round. */
bool node_rounds(const Node *n);

/* Finds the values of `policy->amplifiers`. Call it before the first rewrite. */
void rounding_begin(PassRun *run);
bool rounding_is_harmless(const Rewrite *rw, const Effects *effects);
/* Hands the marks of the replaced values on to their successors. */
void rounding_commit(const Rewrite *rw, const Effects *effects);
