/* Where a random operator's numbers come from. */
#pragma once

#include "core/base/random.h"
#include "core/ops/op.h"

/* It follows from the `seed` attribute, or else from the node's place in its file, and from nothing else. So every run
 * repeats, and no two nodes draw as one. */
Random node_random_stream(const Node *n);
