/* Where a random operator's numbers come from. */
#pragma once

#include "core/base/random.h"
#include "core/ops/op.h"

/* It follows from the `seed` attribute, or else from the name of the node's first output, and from nothing else. So
 * two graphs draw the same numbers at matching nodes, and every run repeats. */
Random node_random_stream(const Node *n);
