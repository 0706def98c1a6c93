/* Names, modules and origins for what a rewrite has made. */
#pragma once

#include "passes/rewrite/effects.h"

/* A new node takes the name and metadata of a dead one with the same operator. Failing that, the node that makes the
 * first result takes the anchor's. Call it before the replacements. */
void name_new_nodes(const Rewrite *rw, const Effects *effects);
/* Call it after the replacements, by which the results have taken over the old names. */
void name_new_values(const Rewrite *rw, const Effects *effects);
