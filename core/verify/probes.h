/* Runs a region by itself at each bound (bounds.h) that only one model has. For Clip(x, 0, 6) against Relu(x), the
 * made-up x gets values on both sides of 6. For a Slice that ends at 512 against one that ends at 1024, the sliced
 * axis is made 514 long, and then 1026. */
#pragma once

#include "core/verify/bounds.h"
#include "core/verify/isolation.h"

/* For the cut that the isolation has begun. It may leave the regions starting further back. */
void check_bounds(Isolation *isolation);
void add_step_bounds(const Verifier *verifier, Steps steps, bool with_bodies, Bounds *bounds);
/* Runs the region on values that aim at no bound. */
Truth agrees_on_ordinary_values(Isolation *isolation);
