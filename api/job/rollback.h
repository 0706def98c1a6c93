/* What to rule out after the verifier finds that a result differs. A job goes round this loop:
 *
 *     Rollback rollback = {0};
 *     do {
 *         rollback_apply(&rollback, &policy);
 *         read the upload, run the passes, write, read back, verify;
 *     } while (rollback_review(cx, &rollback, &run, &verdict) == ATTEMPT_RETRY);
 *
 * Each attempt may have a context of its own: `cx` here is one that outlives them all. */
#pragma once

#include "core/verify/verify.h"
#include "passes/rewrite/rewrite.h"

typedef struct {
    const char *rule;
    const char *node;    /* where it fired */
    const char *value;   /* the first that differed */
    const char *message; /* how it differed */
    bool everywhere;     /* it was the rule's second fault */
    int number;          /* as in the RewriteRecord */
} RolledBack;

typedef struct {
    VEC(RolledBack) undone;
    Bans bans;
    int reruns;
    Names amplifiers, kept_wide; /* as in the Policy */
    int amplifier_searches;
    const char *first_drift;
    struct Bisection *bisection; /* while the faulty rewrite is being searched for */
} Rollback;

/* Sets the bans, and the count of rewrites to stop at, for the next attempt. */
void rollback_apply(const Rollback *rollback, Policy *policy);

typedef enum {
    ATTEMPT_ACCEPTED, /* it is the job's result, and is no mismatch */
    ATTEMPT_RETRY,
    ATTEMPT_FAILED, /* E_DIFFERS: no rewrite is the cause, or a requested conversion is, or too many were */
} AttemptOutcome;

/* Decides what becomes of the attempt that was just made. */
AttemptOutcome rollback_review(Ctx *cx, Rollback *rollback, const PassRun *run, const Verdict *verdict);
/* For a rule that alone has made a verified result something less. */
void rollback_rule_out(Ctx *cx, Rollback *rollback, const PassRun *run, const char *rule, const Verdict *verdict);
/* Says which rewrites were left out because an output drifted, if any were. */
void rollback_note_drift(Ctx *cx, const Rollback *rollback);
