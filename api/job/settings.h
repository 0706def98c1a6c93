/* From a job's normalised options to what each stage is told. A new option is read here. */
#pragma once

#include "api/job/job.h"
#include "core/formats/formats.h"
#include "core/verify/verify.h"
#include "passes/edit/prepare.h"
#include "passes/rewrite/policy.h"

typedef struct {
    ReadOptions reading;
    Preparation preparation;
    bool edits_model; /* the preparation changes what the model computes, or what it accepts */
    Policy policy;
    WriteOptions writing;
    bool verifies;
    VerifyOptions checks;
    VerifyStatus required;
} Settings;

static inline bool has_budget(const Settings *settings) {
    return settings->policy.quantize.budget.max_error || settings->policy.quantize.budget.min_agreement;
}

/* Reads the samples too. Everything lives as long as `cx` and the request's options. */
bool settings_read(Ctx *cx, const JobRequest *request, Settings *settings);
