/* One run of the pipeline over one model: what is running, and the account of what has been done. */
#pragma once

#include "passes/rewrite/offset.h"
#include "passes/rewrite/policy.h"
#include "passes/rewrite/sensitivity.h"

/* One rewrite that was made. The names lead from a value that differs back to the rules that may be at fault. */
typedef struct {
    const char *rule;
    int lineage;
    const char *node; /* the name of the node at which it fired, or of that node's result */
    Names values;     /* those that it replaced, and those that it made or put in their place */
    bool requested;   /* it is part of a conversion that an option asks for */
    int number;       /* of the original node at which it fired, or NO_NUMBER */
} RewriteRecord;

typedef struct {
    const char *pass, *rule;
    int rewrites;
    double seconds;
} RuleTally;

/* Of the forms that the policy rules out (forms.h). At first a rewrite may keep one, but not add one. */
typedef enum { FORMS_FREE, FORMS_MAY_NOT_SPREAD, FORMS_MUST_GO } FormStage;

typedef struct {
    Ctx *cx;
    Model *model;
    const Policy *policy;
    Map allowed; /* by operator type, if the policy has an `allow` */
    int64_t original_weight_bytes;

    /* The stage that is running. */
    int target_opset; /* the one that the model is being converted to, or 0 */
    FormStage forms;

    /* The pass that is running. */
    const char *pass;
    bool pass_selected; /* as a whole; otherwise only its rules that `passes` names may fire */
    bool requested;     /* it is a conversion that an option asks for, whose steps may use any operator */
    bool pass_is_exact; /* as in Pass */

    /* What the transaction keeps up to date. */
    VEC(RewriteRecord) log;
    Names taken_apart; /* the operator types that a requested conversion has replaced */
    VEC(RuleTally *) tallies;
    Map tallies_by_rule;
    Sensitivities sensitivities;
    Centred centred;

    Map states; /* see PASS_STATE */
} PassRun;

/* What a pass keeps from one turn to the next, or for the report. The run has one object of each type, which starts as
 * zeros. PASS_STATE_IF_ANY gives NULL until PASS_STATE has made it. */
#define PASS_STATE(run, Type) ((Type *)pass_state(run, #Type, sizeof(Type)))
#define PASS_STATE_IF_ANY(run, Type) ((Type *)map_get(&(run)->states, #Type))
void *pass_state(PassRun *run, const char *type, size_t size);

RuleTally *rule_tally(PassRun *run, const char *rule);
/* Whether the policy lets this rule fire at this node. A commit asks too; ask first to spare costly work. */
bool rule_may_fire(const PassRun *run, const char *rule, const Node *anchor);
