/* Loops that use the cores that the process was given. */
#pragma once

#include <stdint.h>

/* Does the items from `begin` up to `end`. It runs on any thread, so it must not touch the Ctx. */
typedef void ParallelBody(const void *job, int64_t begin, int64_t end);

/* Splits `count` items among the threads, unless they are too little work to pay for that.
 * `item_cost` is roughly the arithmetic operations for one item. */
void parallel_for(int64_t count, int64_t item_cost, ParallelBody *body, const void *job);

int parallel_threads(void);
/* Returns the count that was in force before. */
int parallel_set_threads(int threads);
