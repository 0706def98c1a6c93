/* What the parts of the verifier share. It compares an *original* with a *result*, here after a BatchNormalization
 * was folded into a Conv:
 *
 *     original:  a = Relu(x)   b = Conv(a, w)   c = BatchNormalization(b, ...)   y = Tanh(c)
 *     result:    a = Relu(x)                    c = Conv(a, w2)                  y = Tanh(c)
 *
 * Each Relu and Tanh is the other's *twin*, and runs once for both. The two `c` are *partners* by their name. The new
 * Conv is a *changed* step, so `c` is a *cut*, where the models are compared. The steps from `a` to `c` are its
 * *regions*, one in each model. If they agree, the Conv is *credited*, and the result goes on with the original's `c`.
 * The verdict is `verified` once every changed step has credit.
 *
 * Both run as programs (core/interp/program.h), which is where slots, steps, arms and their tokens are explained.
 *
 * The files, in the order of their work:
 *
 *     pairing     interface.c    inputs and outputs           pairing.c      steps and values
 *                 constants.c    weights, by contents         twins.c        whether two steps are one operator
 *                 shrink.c       smaller inputs for large models
 *     trials      trial.c        one, with its free run       stepping.c     both models in step, cut by cut
 *                 cuts.c         the regions behind a cut     region.c       finds and runs a region
 *                 tolerance.c    whether it is rounding       coverage.c     which steps have credit
 *                 divergence.c   names with another meaning   drift.c        outputs that rounding has moved
 *     unreached   dead_arms.c    arms that always fail        forced.c       arms that no trial took
 *                 alone.c        regions still left           isolation.c    runs a region on made-up values
 *                 unmask.c       masks that hide every row
 *     aimed       aim.c          regions that hide a difference: in a weight, a count, or one of these
 *                 bounds.c       the bounds of an operator    probes.c       runs a region right at them
 *                 lookups.c      rows of tables, and keys     forests.c      branches of trees
 *     verdict     verify.c       the order of all this        attribution.c  the nodes that a comparison speaks of
 *
 * budget.c and error_sources.c do not use these parts. They judge a result that is allowed an error: see budget.h. */
#pragma once

#include "core/verify/pairing.h"
#include "core/verify/tolerance.h"
#include "core/verify/verify.h"

/* Outputs need no table, since both models must have them in one order. */
typedef struct {
    int *input_sources; /* for each input of the result: the original's that it is fed, or -1 */
    bool *overridable;  /* for each input of the original: both have it, with one default */
} Interface;

/* What has been seen of a step of the result. A changed one is checked in three stages: it gives values, those reach a
 * comparison that agrees, and the original accepts the whole of that trial. */
typedef struct {
    bool gave_values;     /* the last time that it came up, it ran and gave more than NaN */
    int agreed_in_trial;  /* the last in which those went on to a comparison which agreed */
    bool is_checked;      /* such a trial counted */
    bool stays_unchecked; /* even so, since it differs, or may, where no trial has been */
    bool was_empty;       /* in some trial, it gave a tensor without elements */
    bool ran_alone;       /* a loop, without its twin beside it */
    bool is_dead;         /* it lies in an arm in which the original always fails */
    const char *why_not;
} Coverage;

/* What a step of the original has given in all trials. */
typedef enum { NO_RESULT, ONLY_EMPTY, SOME_ELEMENTS } Results;

typedef struct {
    Trials trials; /* first, so that its callbacks can cast it back */
    Ctx *cx;
    const VerifyOptions *options;
    Verdict *verdict;
    const Model *original, *result;

    Interface interface;
    Pairing pairing;
    RegionMarks original_marks, result_marks;
    OpaqueNodes opaque;

    Coverage *coverage;        /* by the result's Step.id */
    Results *original_results; /* by the original's Step.id */
    Agreement *agreements;     /* by its Slot.id */
    bool *arms_taken;          /* by its Slot.id, for tokens */
    /* Between values of one name that need not be the same, while no output has moved. */
    const Difference *inner_difference;
    const Difference *out_of_reach; /* one that showed only under a forced branch */
    bool has_overflowed;            /* in the present trial, so that some cut could not be compared */
    const char *no_free_run;        /* why the result could not run by itself, or NULL */
    bool amplifies;                 /* a note has said so */
    bool differs;
} Verifier;

/* interface.c: sets `differs` if they do not match. */
void interface_pair(Verifier *verifier);
/* Pins the sizes that the original leaves open and the result does not. */
void pin_fixed_sizes(const Trials *trials, OpenShapes *shapes);
bool fixes_a_size(const Verifier *verifier);
/* The first input of the trial that the result's declarations refuse, or NULL. */
const Difference *refused_input(const Verifier *verifier, const Trial *trial);
/* The result's inputs in a trial, borrowed; TEMP memory. */
Tensor *interface_inputs(const Verifier *verifier, const Tensor of_original[]);

/* stepping.c */

/* Runs the original on its own values, and fails as it does. Beside it runs what the result has changed. `found` is
 * the first difference that stands, or NULL. */
bool step_both(Verifier *verifier, const Trial *trial, Tensor outputs[], const Difference **found);

/* attribution.c */

/* The result's nodes behind a cut, as far back as the cuts before it. `is_claimed`, by Step.id, gains their steps; a
 * step that it has already belongs to an earlier region, and is left out. */
Nodes claim_region(Verifier *verifier, Slot *cut, bool is_claimed[]);
/* NULL for an input, a weight or no slot. */
const Node *node_behind(const Slot *slot);

/* cuts.c */

Tolerance trial_tolerance(Verifier *verifier, const Trial *trial);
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
/* After a change of precision, a name stands for the same numbers in another type. This casts `t` to that. */
bool match_precision(const Verifier *verifier, Tensor *t, DType dtype);
const char *comparison_text(Ctx *cx, const Comparison *comparison);
void record_agreement(Verifier *verifier, const Slot *slot, const Comparison *comparison);

/* coverage.c */

/* Runs the result, and notes which of its steps gave values. */
typedef struct {
    Runner runner;
    Verifier *verifier;
} Recorder;

Recorder recorder_new(Verifier *verifier, Runner runner);
/* Runs the original, and notes its `Results`. */
Recorder original_recorder_new(Verifier *verifier, Runner runner);
/* `v` is the value that `t` is of, or NULL. */
bool is_informative(const Tensor *t, const Value *v);
void note_work(Verifier *verifier, const Step *step);
/* If they `agreed`, credits those that gave values, in bodies too. Either way, it then forgets that they did. */
void credit_steps(Verifier *verifier, Steps steps, bool agreed);
/* How many steps in this arm, or in any place for NULL, are unchecked and have given empty tensors. */
int count_empty_steps(const Verifier *verifier, const Slot *arm);
/* Leaves the step unchecked, whatever trials it has passed or will. */
void mark_unchecked(Verifier *verifier, const Step *step, const char *why);
/* The credits of the present trial count. */
void count_coverage(Verifier *verifier, Steps steps);

/* trial.c: the `run` of the trials. */
bool verify_trial(Trials *trials, const Trial *trial);

/* drift.c: there is a comparison from the free run for each output of the original. */
void find_drift(Verifier *verifier, const Trial *trial, const Comparison comparisons[]);

/* dead_arms.c */
bool find_dead_arms(Verifier *verifier);
/* forced.c */
bool run_forced_arms(Verifier *verifier);
/* aim.c */
bool run_aimed_checks(Verifier *verifier);
/* forests.c */
bool run_forest_trials(Verifier *verifier);
/* alone.c */
bool run_regions_alone(Verifier *verifier);

static inline bool step_is_unchecked(const Verifier *verifier, const Step *step) {
    const Coverage *coverage = &verifier->coverage[step->id];
    return step_is_changed(&verifier->pairing, step) && (!coverage->is_checked || coverage->stays_unchecked) &&
           !coverage->is_dead;
}
static inline bool verifier_is_done(const Verifier *verifier) { return trials_are_done(&verifier->trials); }
