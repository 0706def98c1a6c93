/* What a rewrite would leave behind, worked out before anything is replaced. */
#pragma once

#include "passes/rewrite/rewrite.h"

typedef struct {
    Nodes dead;          /* nodes that were there before, and that nothing would need, in the order in which they run */
    Nodes made;          /* new nodes that would be needed */
    int identities;      /* that outputs and kept values would need, to keep their names */
    bool strands_kept;   /* a kept value would lose its last reader */
    int64_t bytes_freed; /* of the constants that nothing would read any more */
} Effects;

Effects rewrite_effects(const Rewrite *rw);
