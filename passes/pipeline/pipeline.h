/* The tables of stages and passes (table.c), and the loop that runs them. */
#pragma once

#include "passes/rewrite/rewrite.h"

enum { MOST_ORDERINGS = 4 };

typedef enum {
    PHASE_CONVERT,    /* conversions that an option asks for; `passes` and `skip` do not switch them off */
    PHASE_OPSET,      /* requested too, once those have rewritten what the new opset cannot express */
    PHASE_USER_RULES, /* the user's rules, which see the model before it is simplified, and again in every round */
    PHASE_SIMPLIFY,   /* repeated until nothing changes */
    PHASE_FINISH,     /* once at the end, for what would hide a pattern from the others; simplification then resumes */
    PHASE_PRECISION,  /* requested too, but late, so that weights are folded in float32 and rounded once */
    PHASE_LAYOUT,     /* requested too, but after all that, since no rule sees into the functions that it makes */
    PHASE_PACK,       /* a simplification, after which no other may come: the verifier could not check it by itself */
    PHASE_LAST,       /* whatever the options; it adds what simplification would take away */
} Phase;

static inline bool phase_is_requested(Phase phase) {
    return phase <= PHASE_OPSET || (phase >= PHASE_PRECISION && phase != PHASE_PACK);
}

/* A pass has one of `run`, `run_model` and `rules`. Types are up to date when it starts. */
typedef struct {
    const char *name, *summary;
    Phase phase;
    bool (*run)(PassRun *run, Graph *g); /* called for every graph, each before those inside it */
    bool (*run_model)(PassRun *run);
    const char *rules;                    /* a file in passes/rules or passes/targets */
    bool (*wanted)(const Policy *policy); /* NULL for always */
    bool exact; /* each element goes through the same arithmetic as before; a rule says that for itself */
    /* What must stay so when a user's rule moves passes. The table's own order satisfies it. */
    const char *after[MOST_ORDERINGS], *before[MOST_ORDERINGS];
} Pass;

typedef enum {
    END_OF_STAGES,
    RUN_ONCE,
    /* One conversion can make what another must take apart, in the old opset and then in the new. So the first phase
     * repeats until nothing changes, and then all of them together do. */
    RUN_UNTIL_CONVERTED,
} StageKind;

/* A stage runs the passes of a range of phases. */
typedef struct {
    StageKind kind;
    Phase first, last;
    bool (*wanted)(const PassRun *run); /* NULL for always */
    void (*begin)(PassRun *run);        /* or NULL */
    bool then_simplify;                 /* PHASE_USER_RULES and PHASE_SIMPLIFY follow, until nothing changes */
} PipelineStage;

/* Both are in the order of running. The passes end with a NULL name. */
extern const PipelineStage stage_table[];
extern const Pass pass_table[];

/* Rewrites a validated and inferred model in place. `run` starts with `cx`, `model` and `policy` set, and ends with
 * the account of what was done. An unknown name in `passes` or `skip`, or a `keep` that matches nothing, is E_USAGE. */
bool pipeline_run(PassRun *run);
/* How many more nodes would go if sizes with one name were equal. It finds out by going on with the model, so call it
 * when that has been written and reported on. */
int pipeline_gain_by_names(PassRun *run);
