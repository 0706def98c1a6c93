/* The passes of one job, with their rules, in the order in which they run. */
#pragma once

#include "passes/engine/rules.h"
#include "passes/pipeline/pipeline.h"

typedef struct {
    Pass pass;
    Rules rules;
    Names before, after;
} ScheduledPass;

typedef VEC(ScheduledPass) Schedule;

/* The pass table and, as a pass by its own name, each of the `posted` rules. A cycle or an unknown name is E_USAGE. */
bool schedule_passes(Ctx *cx, Rules posted, Schedule *schedule);
/* Every name that `passes` and `skip` accept: the passes', and their rules'. */
Names schedule_names(Ctx *cx, Schedule schedule);
