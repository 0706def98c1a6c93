/* What a rewrite would do to the graph, worked out before anything is replaced. In
 *
 *     a = Neg(x)     b = Neg(a)     c = Abs(a)
 *
 * putting x in the place of b leaves the second Neg dead. The first stays, since Abs still reads it. */
#pragma once

#include "passes/rewrite/rewrite.h"

typedef struct {
    Nodes dead;          /* nodes that were there before, and that nothing would need, in the order in which they run */
    Nodes made;          /* new nodes that would be needed */
    int identities;      /* that outputs and kept values would need, to keep their names */
    bool orphans_kept;   /* a kept value would lose its last reader */
    int64_t bytes_freed; /* of the constants that nothing would read any more */
} Effects;

Effects rewrite_effects(const Rewrite *rw);
