#pragma once

#include "core/graph/graph.h"

/* Sets `exempt` on the nodes that lie under none of the paths, or under one that has "!" before it. With only such
 * exemptions, all else is in scope. A function's body is exempt if any call of it is, unless its own name is given. */
bool scope_apply(Ctx *cx, Model *model, Names paths);
