/* What ONNX cannot express is a local function in our own domain, with a body of standard operators. */
#pragma once

#include "passes/layout/conversions.h"

/* The attribute that tells a back end, and a later job, what a transform does. */
Attr conversion_attr(Ctx *cx, const Conversion *conversion);
/* A Transpose for a permutation, else a call of a transform. */
Value *build_conversion(Converter *converter, Builder *b, Value *x, const Conversion *conversion);
/* A call that does what `n` does, in other layouts. There is a conversion for each of the node's inputs and then its
 * result, of rank 0 where none applies, and `inputs` are converted already. */
Node *build_wrapped(Converter *converter, Builder *b, const Node *n, Values inputs, const Conversion conversions[]);
/* Turns the calls that an earlier job made back into standard operators and placeholders. */
void unwrap_calls(Converter *converter);
