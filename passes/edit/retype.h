#pragma once

#include "core/graph/graph.h"

/* Gives inputs and outputs other element types, each as "NAME:TYPE", by a Cast just inside the model. */
bool retype_interface(Ctx *cx, Model *model, Names input_types, Names output_types);
/* Gives the scalars among the model's inputs and outputs the shape [1]. */
bool lift_interface(Ctx *cx, Model *model);
