/* The passes of one job, with their rules parsed, in the order in which they run. */
#pragma once

#include "passes/engine/rules.h"
#include "passes/pipeline.h"

typedef struct {
    Pass pass;
    Rules rules;
    Names before, after;
} Step;

typedef VEC(Step) Schedule;

/* The pass table and, as a pass by its own name, each of the `posted` rules. A cycle or an unknown name is E_USAGE.
 * Parsing is much of a small job, so rules that the policy neither wants nor could name are left out; NULL for all. */
bool schedule_passes(Ctx *cx, const Policy *policy, Rules posted, Schedule *schedule);
/* Parses the built-in rules once for all later schedules, which is a good part of what a small job costs. */
void schedule_warm_up(void);
/* The same for a process that runs one job: it starts on the usual rules on another thread, while the model is read. */
void schedule_parse_meanwhile(Ctx *cx);
/* Every name that `passes` and `skip` accept: the passes', and their rules'. */
Names schedule_names(Ctx *cx, Schedule schedule);
