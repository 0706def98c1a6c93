/* Rewrites rely on what the user has promised, so inputs that break a promise prove nothing. */
#pragma once

#include "core/graph/graph.h"

/* How these inputs of the model break `finite` or `nonempty`, as a clause; or NULL. */
const char *broken_promise(Ctx *cx, const Model *model, const Tensor inputs[]);
