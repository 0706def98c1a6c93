#pragma once

#include "core/graph/graph.h"
#include "core/types/named.h"

/* Fixes the declared sizes of an inferred model's inputs. A named size that is fixed on one input is fixed on all,
 * unless the name is a placeholder. */
bool pin_shapes(Ctx *cx, Model *model, GivenShapes shapes);
