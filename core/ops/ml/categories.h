/* The operators that look categories up. */
#pragma once

#include "core/ops/op.h"

/* The categories that the node knows among elements of this type, borrowed; absent for any other operator. */
Tensor categories_of(const Node *n, DType dtype);
