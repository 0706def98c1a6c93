/* Runs a model on the user's samples, and then on generated inputs. A client, such as the verifier or the survey, does
 * each run and says what it saw. The schedule chooses the next trial from that. */
#pragma once

#include "core/trials/inputs.h"
#include "core/trials/options.h"

typedef struct {
    const char *label;
    const Tensor *inputs; /* for each input of the model */
    uint64_t seed;
    bool runs_freely;             /* a client that compares two models is to run each by itself too */
    bool is_forced;               /* branches are forced, so what differs may be out of any input's reach */
    const NamedTensors *expected; /* a sample of the user's */
    bool is_unusual;              /* in the scale or the spread of its numbers */
    bool is_aimed;                /* at thresholds, across which jitter would move it */
} Trial;

typedef struct Trials Trials;

/* Make this the first field of the client's own struct. */
struct Trials {
    /* The client sets these beforehand. */
    Ctx *cx;
    const Model *model;
    const Program *program;
    TrialOptions options;
    const bool *overridable;                              /* for each input: its default may be replaced */
    bool (*run)(Trials *trials, const Trial *trial);      /* fails as the model does */
    int (*count_empty)(const Trials *trials);             /* what it has seen on empty tensors alone; may be NULL */
    void (*pin)(const Trials *trials, OpenShapes *sizes); /* may be NULL */
    bool varies_named_sizes;                              /* dimensions of one name get different sizes too */
    bool takes_raw_ranges;                                /* pixels and sound, where a run is cheap */
    bool one_trial_suffices;                              /* one informative trial is enough */

    /* It keeps these up to date. */
    bool is_informative; /* some trial gave an output other than NaN or an empty tensor */
    bool wants_more;
    bool has_stand_ins; /* for results of unknown operators, which the model may refuse */
    bool is_done;
    int arms_taken;

    /* And reads these. */
    int number;              /* of the present trial */
    VEC(Recipe) accepted;    /* one for each setting of the switches */
    const char *rejection;   /* why the model refused the first inputs that it did */
    double aimed_operations; /* so far, in trials at bounds and of entries */
    bool had_many_rows;
    Names too_large; /* the trials that did not fit in memory */
};

static inline bool trials_are_done(const Trials *trials) { return trials->is_done || !ok(trials->cx); }

/* These return whether the model accepted the inputs. Only a fatal error stays in the context. */
bool trial_run(Trials *trials, const Trial *trial);
bool trial_of_recipe(Trials *trials, const Recipe *recipe, Trial trial);

/* These fail for samples or test shapes that the model does not accept, with E_BAD_DATA or E_USAGE. */
bool run_sample_trials(Trials *trials);
bool run_generated_trials(Trials *trials);

/* Trials that look for a difference at one bound, such as 512: with that as each size, trip count and number, and with
 * a little more. `size` is a further size to try, or 0. */
void run_trials_at_bound(Trials *trials, double bound, int64_t size);
/* Trials that give the entries to the inputs that look things up. */
void run_trials_of_entries(Trials *trials, const Tensor *entries);
/* Thousands of rows reach experts that a few do not. Both of the above end with this, which runs only once. */
void run_trials_of_many_rows(Trials *trials);

/* Slices may leave nothing of the first sizes that the model accepts, and something of others. These are the `nth` to
 * try then, or NULL after the last. */
Sizes spare_sizes(Ctx *cx, const Recipe *recipe, int nth);
