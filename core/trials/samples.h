/* A user's real inputs, as the measure of a lossy result. */
#pragma once

#include "core/graph/graph.h"
#include "core/trials/options.h"

/* For each sample, a tensor for each of the graph's inputs. */
typedef VEC(Tensor *) Feeds;

/* Arrays named like outputs go to `expected`. Fails with E_BAD_DATA if the graph does not take the others. */
bool sample_bind(Ctx *cx, const Graph *g, NamedTensors sample, Tensor inputs[], NamedTensors *expected);
bool samples_bind(Ctx *cx, const Graph *g, Samples samples, Feeds *feeds);

/* Drops repeats. Fails with E_BAD_DATA, and shows how to make samples, unless at least `least` are left, the graph
 * takes them, they are finite, and they are not all but equal. `purpose` starts the message. */
bool samples_vet(Ctx *cx, const Graph *g, Samples *samples, int least, const char *purpose);
/* Moves every `step`th sample to the result, so that a sorted folder gives two like sets. */
Samples samples_take(Ctx *cx, Samples *samples, int step);
