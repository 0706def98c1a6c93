/* A batch of texts is padded to the longest, and a classifier never looks at what its layers make of the padding.
 * Packing gathers the tokens that count into one sequence, on which the matrix products then run:
 *
 *     [batch, length, width] --pack--> [1, tokens, width] -> MatMul -> Gelu -> ... --unpack--> Attention --pack--> ...
 *
 * Which tokens count is worked out at run time, from the masks. Unpacking fills the other rows with copies, to which
 * attention then gives a share of exactly 0.
 *
 *     rows.c   finds the values of which only some rows reach an output
 *     live.c   builds the nodes that list those rows
 *     pack.c   the pass */
#pragma once

#include "passes/rewrite/rewrite.h"

#define PACKING_PASS "skip-padding"

bool skip_padding(PassRun *run, Graph *g);
/* Whether the pass would have changed the model, but for the policy's `defers_packing`. */
bool packing_was_deferred(const PassRun *run);
