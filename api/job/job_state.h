/* What the kinds of job share. */
#pragma once

#include "api/job/digest.h"
#include "api/job/rollback.h"
#include "api/job/settings.h"

typedef enum { STAGE_READ, STAGE_OPTIMIZE, STAGE_WRITE, STAGE_VERIFY, STAGE_QUANTIZE, STAGE_COUNT } Stage;

typedef struct {
    Ctx *cx; /* outlives every attempt */
    const JobRequest *request;
    Settings settings;
    json_t *report; /* once there is a verdict */
    bool has_counterexample;

    double started_at, stage_started_at, seconds[STAGE_COUNT];
    Stage stage;
} JobState;

/* One of the two models of a report. */
typedef struct {
    Model *model;
    bool imported;
    json_t *summary;     /* lives as long as the context that the model was read in */
    FilesDigest *digest; /* or NULL */
} Side;

void job_enter_stage(JobState *job, Stage stage);
const char *job_output_path(const JobState *job, const char *name);
/* Reads a model of the request, describes it as it came, and then prepares it. */
bool job_read_side(Ctx *cx, JobState *job, const char *path, Side *side);
/* Keeps the first inputs that showed a difference. */
bool job_save_counterexample(Ctx *cx, JobState *job, const Verdict *verdict);
/* Makes the report. `verdict` is NULL if nothing was checked, and `run` and `rollback` if nothing was optimised. */
void job_report(Ctx *cx, JobState *job, const Side sides[2], const Verdict *verdict, const PassRun *run,
                const Rollback *rollback);

/* optimize.c */
bool job_optimize(JobState *job);

/* check_rules.c */
bool job_check_rules(JobState *job);
