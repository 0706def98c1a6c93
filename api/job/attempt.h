/* The steps from the upload to a written result, which an optimising job may take more than once. */
#pragma once

#include "api/job/job_state.h"

typedef struct {
    Ctx *cx;
    JobState *job;
    Policy policy;
    PassRun run;
    Side sides[2];
} Attempt;

/* Reads the request's model into `sides[0]`. */
bool attempt_read(Attempt *attempt);
/* Runs the passes under `policy`, and writes the result. */
bool attempt_rewrite(Attempt *attempt);
/* Both models come afresh from their files, so that nothing a pass believed can reach the verdict. */
bool attempt_read_back(const Attempt *attempt, Model **baseline, Model **result);
