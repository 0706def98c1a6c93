/* A dozen trials on a fixed 4K image would take minutes and gigabytes. But a convolution that is right on 56 rows is
 * right on 2,160, so both models are given smaller inputs where that can hide nothing: the new size is above every
 * bound and window in either, and leaves the same remainder under their strides. */
#pragma once

#include "core/graph/graph.h"

typedef struct Shrinking Shrinking;

/* Changes both models and infers them anew. NULL if their runs are not dear, or nothing can shrink. */
Shrinking *shrink_models(Ctx *cx, Model *original, Model *result);
/* "2160 to 56, and 3840 to 64" */
const char *shrinking_text(const Shrinking *shrinking);
/* Gives the models their own sizes again. */
bool shrinking_undo(Shrinking *shrinking);
