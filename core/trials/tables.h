/* The values that the columns of an input should take, so that a classical model's trees and look-ups have work to do.
 */
#pragma once

#include "core/graph/graph.h"
#include "core/trials/fill.h"

/* One for each input of the graph. */
Table *input_tables(Ctx *cx, const Graph *g);
