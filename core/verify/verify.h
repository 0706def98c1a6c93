/* Do two models compute the same thing? docs/verification.md says how this is decided, and what a verdict means. */
#pragma once

#include "core/graph/graph.h"
#include "core/trials/options.h"

/* Zero-initialised is the default, for two models that may have nothing in common. */
typedef struct {
    bool names_trusted; /* the second model is our own result, so a value of the same name must hold the same */
    bool thorough;
    Names taken_apart; /* operator types that the result spells out, and that so round as their spellings do */
    DType precision;   /* the 16-bit type that the result was asked to compute in, whose rounding is then allowed */
    uint64_t seed;
    double rtol, atol; /* widen the measured tolerance; 0 for not at all */
    Samples samples;
    GivenShapes test_shapes;
} VerifyOptions;

static inline TrialOptions trial_options(const VerifyOptions *options) {
    return (TrialOptions){options->thorough, options->seed, options->samples, options->test_shapes};
}

/* From worst to best. */
typedef enum {
    STATUS_MISMATCH,
    STATUS_INCONCLUSIVE,
    STATUS_UNVERIFIED,
    STATUS_PARTIAL,
    STATUS_APPROXIMATE,
    STATUS_VERIFIED
} VerifyStatus;

/* How one output, or the result of one changed region, compared over all trials. */
typedef struct {
    const char *name;
    int trials; /* in which it was compared */
    double max_abs_error;
    double tolerance;     /* what was allowed in the trial with that error */
    double max_rel_error; /* as a share of the original's largest element */
    Nodes nodes;          /* of the result, whose work it is the first to measure */
} Agreement;

typedef struct {
    const char *what, *why;
} NotChecked;

/* The first value that differs. */
typedef struct {
    const char *value;
    const char *message; /* a whole sentence, with the numbers */
    const char *trial;
    Names region;        /* the values that either model computes on the way to it from values that agree */
    bool in_original;    /* it is the original that differs, from what a sample expects */
    NamedTensors inputs; /* the counterexample; none if the interfaces differ */
    const Node *original_node, *result_node; /* that give the value, or NULL */
} Difference;

/* An output that moves by more than a user would call rounding, although every changed region agrees. */
typedef struct {
    const char *output;
    const char *amplified; /* a value of the original: if it keeps its bits, the output should agree; or NULL */
    const char *message;
} Drift;

typedef struct {
    VerifyStatus status;
    uint64_t seed;
    Names trials; /* a description of each that counted */
    VEC(Agreement) outputs, regions;
    int arms_forced;       /* since no input took them */
    int regions_run_alone; /* on inputs of their own, since none of the model's reached them */
    int expected_outputs;  /* how many the samples held */
    VEC(NotChecked) not_checked;
    NotChecked first_unchecked; /* the first change among those */
    Names unchecked_values;     /* those around the changes that could not be checked, if undoing them would help */
    const char *advice;         /* below STATUS_VERIFIED: a sentence on why, and on what to supply */
    VEC(Drift) drifts;          /* any of them makes it STATUS_INCONCLUSIVE, and ends the trials */
    Difference difference;      /* with STATUS_MISMATCH */
} Verdict;

/* Both models are validated and inferred in `cx`, where the verdict lives too. Neither is of use to a pass afterwards.
 * Any verdict is a success; it fails only for samples or test shapes that the original does not accept (E_BAD_DATA,
 * E_USAGE), and for fatal errors. */
bool verify_models(Ctx *cx, Model *original, Model *result, const VerifyOptions *options, Verdict *verdict);

/* "verified", "partial" and so on. */
const char *verify_status_name(VerifyStatus status);
