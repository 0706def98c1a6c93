/* The globs in the options `shapes` and `test_shapes`. */
#pragma once

#include "core/graph/graph.h"
#include "core/types/named.h"

/* Puts, for each glob, an entry for every input of that rank or named dimension that it matches. An entry by name goes
 * before a glob, and a later glob before an earlier. One that matches nothing stays, for the caller to refuse. */
GivenShapes given_shapes_spelt_out(Ctx *cx, const Graph *g, GivenShapes given);
