/* The interpreter as trials drive it: with stand-ins for operators that it cannot run, and with jitter. */
#pragma once

#include "core/interp/session.h"
#include "core/measure/jitter.h"
#include "core/measure/range.h"
#include "core/trials/trials.h"

/* The operators of the original that could not be run. */
typedef struct {
    Nodes nodes;
    Map seen;
    Map matched; /* those that a second model has as well: by the node of either model, the original's */
} OpaqueNodes;

typedef struct {
    Machine machine;
    Trials *trials;
    const Tensor *inputs; /* the original's in this trial, which tell the sizes of named dimensions */
    uint64_t seed;        /* a stand-in is the same whenever this is */
    OpaqueNodes *opaque;  /* NULL to fail with E_UNSUPPORTED instead */
    int64_t trips_left;

    Jitter jitter;
    bool spares_features; /* jitter leaves the inputs, and what prepares them for trees, as they are */
    RangeWatch *range;    /* or NULL */
} Runner;

/* A plain run of the session in this trial. */
Runner runner_new(Trials *trials, const Trial *trial, Session *session, OpaqueNodes *opaque);
/* Fails with E_LIMIT when no trip is left. */
bool runner_spend_trip(Runner *runner);
bool is_opaque(const OpaqueNodes *opaque, const Node *n);
/* Marks, by its token's Slot.id, the arm that the branch has just taken. Returns 1 if that is news, and else 0. */
int note_arms_taken(const Session *session, const Step *branch, bool taken[]);
