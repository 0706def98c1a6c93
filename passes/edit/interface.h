/* Keeps what a graph declares about its inputs and outputs true, after a change that was made on purpose. */
#pragma once

#include "core/graph/graph.h"

/* Makes the value declare the type that inference gave it. */
void declare_as_inferred(Ctx *cx, Value *v);
/* The same for each graph's outputs, where the declaration no longer holds. The model's own get a note. */
void refresh_output_types(Ctx *cx, Model *model);
