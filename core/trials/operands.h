/* Values for an input that an operator takes as a shape, as bounds or as lengths. Few random ones would fit the data.
 */
#pragma once

#include "core/base/random.h"
#include "core/trials/sizes.h"

bool operand_can_be_fitted(const Node *n, int position);
/* Sets the elements of `t`, which is to be that input of `n`. */
void operand_fit(const OpenShapes *shapes, const int64_t *sizes, const Node *n, int position, Random *random,
                 Tensor *t);
