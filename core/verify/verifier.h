/* What the parts of the verifier share.
 *
 *     interface.c  pairs the inputs and outputs     stepping.c       runs both models in step, and compares the cuts
 *     schedule.c   chooses the trials               trial.c          one trial, with its free run
 *     forced.c     arms that no trial took          alone.c          regions that even so nothing reached
 *     evidence.c   what has been exercised          drift.c          outputs that amplified rounding has moved
 *     doomed.c     arms that no input gets through  cuts.c           the regions behind a comparison
 *     forests.c    branches of trees that differ    tables.c         what trees and look-ups look for in an input
 *     verify.c     their order, and the verdict     survey.c         the trials on one model, before it is narrowed */
#pragma once

#include "core/verify/inputs.h"
#include "core/verify/judge.h"
#include "core/verify/pairing.h"
#include "core/verify/survey.h"

typedef struct {
    int *input_sources;  /* for each input of the result: the original's that it is fed, or -1 */
    int *output_sources; /* likewise */
    bool *overridable;   /* for each input of the original: both have it, with one default */
} Interface;

/* What has been seen of a step of the result. */
typedef struct {
    bool worked;     /* the last time that it came up, it ran and gave more than NaN */
    bool was_empty;  /* in some trial, it gave a tensor without elements */
    bool ran_alone;  /* a loop, without its twin beside it */
    int credited_in; /* the last trial in which that went on to a comparison which agreed */
    bool exercised;  /* such a trial counted */
    bool is_moot;    /* it lies in an arm in which the original always fails */
    const char *why_not;
} Evidence;

typedef struct {
    Ctx *cx;
    const VerifyOptions *options;
    Verdict *verdict;
    const Model *original, *result;
    Survey *survey; /* if set, there is no result, and the trials fill this in */

    Interface interface;
    Pairing pairing;
    RegionMarks original_marks, result_marks;
    Boundaries boundaries;

    int trial_number;
    Evidence *evidence;    /* by the result's Step.id */
    Agreement *agreements; /* by its Slot.id */
    bool *arms_taken;      /* by its Slot.id, for tokens */
    int arms_taken_count;
    VEC(Recipe) accepted;        /* one for each setting of the switches */
    const char *rejection;       /* why the original refused the first inputs that it did */
    bool informed;               /* some trial gave the original an output other than NaN */
    const Difference *suspicion; /* between values of one name that need not be the same, while no output has moved */
    const Difference *out_of_reach; /* one that showed only under a forced branch */
    bool amplifies;                 /* a note has said so */
    bool differs;
} Verifier;

typedef struct {
    const char *label;
    const Tensor *inputs; /* for each input of the original */
    uint64_t seed;
    bool runs_freely;
    bool is_empty;                /* it has a size of 0, which other optimisers do not promise to keep working */
    bool is_forced;               /* branches are forced, so what differs may be out of any input's reach */
    const NamedTensors *expected; /* a sample of the user's */
    bool is_unusual;              /* in the scale or the spread of its numbers */
    bool is_aimed;                /* at thresholds, across which jitter would move it */
} Trial;

/* interface.c: sets `differs` if they do not match. */
void interface_pair(Verifier *verifier);
/* Pins the sizes that the original leaves open and the result does not. */
void pin_fixed_sizes(const Verifier *verifier, OpenShapes *shapes);
/* The result's inputs in a trial, borrowed; TEMP memory. */
Tensor *interface_inputs(const Verifier *verifier, const Tensor of_original[]);

/* stepping.c */

/* Runs the original on its own values, and fails as it does. Beside it runs what the result has changed. `found` is
 * the first difference that stands, or NULL. */
bool step_both(Verifier *verifier, const Trial *trial, Tensor outputs[], const Difference **found);

void note_arm(Verifier *verifier, const Step *branch);

/* survey.c: runs the original alone, and fails as it does. */
bool survey_trial(Verifier *verifier, const Trial *trial, Tensor outputs[]);

/* cuts.c */

Judge trial_judge(Verifier *verifier, const Trial *trial);
/* The original's steps behind a cut, back to values that the result shares and that are still there. */
Region original_region(Verifier *verifier, Slots targets);
/* The result's steps behind a value, back to those that have partners. */
Region result_region(Verifier *verifier, Slot *target);
/* The result may go around a shared value, and so round as the steps before that value do. If it does on its way to
 * `cut`, this takes those steps into the original's region, and returns true. */
bool widen_region(Verifier *verifier, Slot *cut, Region *original);
/* `problem` ends the sentence that starts with the value's name. */
Difference *difference_at(Verifier *verifier, const Trial *trial, Slot *slot, const char *problem);
/* The names that a rewrite which changed this step may have recorded. */
void add_change_names(Verifier *verifier, Step *step, Names *names);
const char *comparison_text(Ctx *cx, const Comparison *comparison);
void record_agreement(Verifier *verifier, const Slot *slot, const Comparison *comparison);

/* evidence.c */

/* Runs the result, and notes which of its steps worked. */
typedef struct {
    Runner runner;
    Verifier *verifier;
} Witness;

Witness witness_new(Verifier *verifier, Runner runner);
bool slot_is_informative(const Slot *slot);
void note_work(Verifier *verifier, const Step *step);
/* If `earned`, credits all of them that worked, and those in their bodies. Either way, their work is forgotten. */
void credit_steps(Verifier *verifier, Steps steps, bool earned);
/* How many steps in this arm, or in any place for NULL, are unchecked and have given empty tensors. */
int count_starved_steps(const Verifier *verifier, const Slot *arm);
/* The credits of the present trial count. */
void count_evidence(Verifier *verifier, Steps steps);

/* trial.c: these return whether the original accepted the inputs, and leave `ok` false only after a fatal error. */
bool trial_run(Verifier *verifier, const Trial *trial);
bool trial_of_recipe(Verifier *verifier, const Recipe *recipe, Trial trial);
bool trials_of_samples(Verifier *verifier);

/* drift.c: there is a comparison from the free run for each output of the original. */
void find_drift(Verifier *verifier, const Trial *trial, const Comparison comparisons[]);

/* schedule.c */
bool run_generated_trials(Verifier *verifier);
/* Slices may leave nothing of the first sizes that the original accepts, and something of others. These are the `nth`
 * to try then, or NULL after the last. */
Sizes spare_sizes(Ctx *cx, const Recipe *recipe, int nth);

/* doomed.c */
bool find_doomed_arms(Verifier *verifier);
/* forced.c */
bool run_forced_arms(Verifier *verifier);
/* forests.c */
bool run_forest_trials(Verifier *verifier);
/* alone.c */
bool run_regions_alone(Verifier *verifier);

static inline bool step_is_unchecked(const Verifier *verifier, const Step *step) {
    const Evidence *evidence = &verifier->evidence[step->id];
    return step_is_changed(&verifier->pairing, step) && !evidence->exercised && !evidence->is_moot;
}
static inline bool verifier_is_done(const Verifier *verifier) {
    return verifier->differs || verifier->verdict->drifts.count || !ok(verifier->cx);
}
