/* Nodes that are views in all but name. */
#pragma once

#include "core/ops/op.h"

/* Whether the result is provably the elements of input 0 in the same order: a view, a Transpose that moves only axes of
 * size 1, an Expand that only adds such axes, or a Gather whose indices count up through everything. */
bool keeps_element_order(Ctx *cx, const Node *n);
/* Whether `to` is `from` with axes of size 1 in front. */
bool adds_only_leading_axes(const Type *from, const Type *to);
