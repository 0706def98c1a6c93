/* The steps that lead to some slots from others that are taken as given, and a way to run just those. */
#pragma once

#include "core/measure/runner.h"

typedef struct {
    Session *session;
    Block *block;
    Slots targets;
    Steps steps;  /* in order */
    Slots inputs; /* where the search stopped, without the constants */
} Region;

/* Marks for the search, which spare clearing a table each time. */
typedef struct {
    Session *session;
    int search;
    int *slots, *steps;
} RegionMarks;

RegionMarks region_marks(Ctx *cx, Session *session);

typedef bool SlotTest(const void *context, const Slot *slot);

/* Searches back from the targets. It stops at slots that pass the test, at those of outer blocks, and at the tokens of
 * the arms that a target is in. */
Region region_behind(Ctx *cx, RegionMarks *marks, Slots targets, SlotTest *is_given, const void *context);
/* The same, but from a loop's body it goes on into the blocks around it. The first target is in the innermost one. */
Region region_across_blocks(Ctx *cx, RegionMarks *marks, Slots targets, SlotTest *is_given, const void *context);

/* Runs the region in its session, on what its inputs hold now, jittered if the runner says so, and leaves every slot as
 * it was. The caller owns a result for each target, which is absent if it was not reached. */
bool region_run(Runner *runner, const Region *region, Tensor results[]);

/* Adds the names of what it computes and of the constants that it reads. */
void region_add_names(Ctx *cx, const Region *region, Names *names);
