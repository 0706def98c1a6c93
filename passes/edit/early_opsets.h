#pragma once

#include "core/graph/graph.h"

/* Before opset 6 many operators were written otherwise, and the operator table does not know those spellings. For a
 * conversion up to `target`, this writes them as opset 6 does, which is where conversion and verification start. Only
 * the spelling changes; a node that has no later one is refused. It leaves the model inferred. */
bool respell_early_opset(Ctx *cx, Model *model, int target);
