/* Samples that were made for the model as it came, before `input_types` and `output_types` changed its interface. */
#pragma once

#include "core/graph/graph.h"
#include "core/types/named.h"

/* Casts the arrays that have those earlier types. An integer that the new type cannot hold fails with E_BAD_DATA. If an
 * input is rounded, the expected outputs no longer belong to it, and are dropped with a note. */
bool sample_retype(Ctx *cx, const Graph *g, NamedTensors *feed, NamedTensors *expected);
