#pragma once

#include "core/graph/graph.h"

/* Makes these values of an inferred model its inputs and its outputs; an empty list leaves that side as it is. Inputs
 * that the remaining nodes still read stay. Then the `dropped` outputs go. */
bool cut_model(Ctx *cx, Model *model, Names inputs, Names outputs, Names dropped);
