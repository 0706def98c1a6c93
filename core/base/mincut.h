/* Gives each vertex one of two labels, so that the disagreements weigh the least. */
#pragma once

#include "core/base/ctx.h"

/* Two vertices exist from the start, each with its label fixed. */
enum { CUT_SOURCE, CUT_SINK };

typedef struct MinCut MinCut;

MinCut *mincut_new(Ctx *cx);
int mincut_add_vertex(MinCut *cut);
/* `weight` is paid once unless all these vertices get the same label, as for a conversion that its readers share.
 * All weights together must stay below 2^60. */
void mincut_tie(MinCut *cut, const int vertices[], int count, int64_t weight);
/* Returns the least total weight. Of the labellings that have it, it takes the one with the fewest on the source's
 * side. */
int64_t mincut_solve(MinCut *cut);
bool mincut_with_source(const MinCut *cut, int vertex);
