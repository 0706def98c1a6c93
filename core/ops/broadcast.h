/* Walks a result together with operands that broadcast to its shape, in runs that are as long as they can be.
 *
 *     Broadcast plan = broadcast_plan(tensor_dims(out), 2, (Ints[]){tensor_dims(a), tensor_dims(b)});
 *     for (BroadcastRun run = broadcast_runs(&plan, 0, plan.count); broadcast_next(&run);)
 *         for (int64_t i = 0; i < run.count; i++)
 *             out[run.at + i] = a[run.offset[0] + i * run.step[0]] + b[run.offset[1] + i * run.step[1]];
 */
#pragma once

#include "core/types/tensor.h"

enum { MOST_BROADCAST = 3 };

/* Axes that every operand treats alike are merged, and the innermost comes first. */
typedef struct {
    int64_t count;
    int rank;
    int64_t dims[MAX_RANK];
    int64_t strides[MAX_RANK][MOST_BROADCAST];
} Broadcast;

typedef struct {
    int64_t at, count;                                    /* in the result */
    int64_t offset[MOST_BROADCAST], step[MOST_BROADCAST]; /* in each operand; a step is 0 or 1 */
    const Broadcast *plan;
    int64_t end, index[MAX_RANK];
} BroadcastRun;

/* The operands must broadcast to `shape`. */
Broadcast broadcast_plan(Ints shape, int operand_count, const Ints operands[]);
/* Which element of an operand lies at an index of the result. */
int64_t broadcast_offset(const Broadcast *plan, int operand, int64_t index);

/* The result's elements from `begin` up to `end`. Call `broadcast_next` for the first run too. */
BroadcastRun broadcast_runs(const Broadcast *plan, int64_t begin, int64_t end);
bool broadcast_next(BroadcastRun *run);
