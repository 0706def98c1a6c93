/* The rows that some selection needs are *live*. With
 *
 *     live = [[1, 1, 0],       packing   = [[[0, 0], [0, 1], [1, 0]]]
 *             [1, 0, 0]]       unpacking = [[[0, 0], [0, 1], [0, 1]], [[0, 2], [0, 2], [0, 2]]]
 *
 * GatherND(x, packing) is [1, 3, width], and GatherND of that by `unpacking` is [2, 3, width] again. */
#pragma once

#include "core/infer/build.h"
#include "passes/packing/rows.h"

typedef VEC(Selection) Selections;

typedef struct {
    Value *packing, *unpacking;
} RowIndices;

/* `x` is any value with those rows. One selection is of keys, so some row is live. */
RowIndices build_row_indices(Builder *b, Value *x, Selections selections);
