/* Where a mask hides a whole row on every input, a Softmax gives only NaN, whether it is right or wrong:
 *
 *     Softmax(x + Where(never, 0, -inf))       becomes, in both models,       Softmax(x + Where(never, 0, -1.3))
 *
 * So a region may run with an ordinary number for each stand-in for minus infinity in its constants. Equal stand-ins
 * get the same number, and others do not. */
#pragma once

#include "core/verify/region.h"

typedef struct {
    Cell *cell;
    Tensor masked;
} UnmaskedCell;

typedef VEC(UnmaskedCell) UnmaskedCells;

/* Replaces such constants in the region's session, and adds them to `cells`. */
bool unmask_constants(Ctx *cx, const Region *region, UnmaskedCells *cells);
void restore_masks(UnmaskedCells cells);
