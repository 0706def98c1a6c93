/* Jobs with a budget: `quantize`, a 16-bit precision with `max_error`, and `verify` with `max_error`. */
#pragma once

#include "api/job/attempt.h"

typedef struct {
    Samples given;
    Samples for_tuning, held_out; /* the second takes no part in calibration or the search */
} SampleSets;

/* Vets and divides the samples, and suits the policy to the quantiser. The model has been read. */
bool lossy_prepare(Attempt *attempt, SampleSets *samples);
/* Goes on from a float result that has been verified: quantises it if that is asked, checks the budget, and makes the
 * report. A mismatch fails with E_DIFFERS. */
bool lossy_finish(Attempt *attempt, const SampleSets *samples, const Rollback *rollback, Verdict *verdict);

/* Judges the second of two models by the budget, on all the samples, and makes the report. */
bool lossy_compare(JobState *job, const Side sides[2]);
