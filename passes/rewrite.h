/* A rewrite, as a transaction. Every pass and rule changes the graph through one:
 *
 *     Rewrite rw = rewrite_at(run, "merge-casts", n);
 *     rewrite_replace(&rw, n->out[0], build_cast(&rw.b, x, dtype));
 *     rewrite_commit(&rw);
 *
 * The commit applies the policy, erases what has become idle, and gives the new nodes their names and their origin.
 * A rewrite that the opset, the types or the policy disallow is undone there, and is no error. So is one that rounds
 * anew before a jump (passes/rounding.h), or makes a node that ONNX Runtime cannot run (passes/runtime_gaps.h). */
#pragma once

#include "core/infer/build.h"
#include "passes/policy.h"
#include "passes/sensitivity.h"

/* One rewrite that was made. The names lead from a value that differs back to the rules that may be at fault. */
typedef struct {
    const char *rule;
    int lineage;
    const char *node; /* the name of the node at which it fired, or of that node's result */
    Names values;     /* those that it replaced, and those that it made or put in their place */
    bool requested;   /* it is part of a conversion that an option asks for */
} RewriteRecord;

typedef struct {
    const char *pass, *rule;
    int rewrites;
    double seconds;
} RuleTally;

/* Of the forms that the policy rules out (passes/convert/forms.h). */
typedef enum { FORMS_FREE, FORMS_MAY_NOT_SPREAD, FORMS_MUST_GO } FormStage;

typedef struct LayoutChanges LayoutChanges;
typedef struct PrecisionAccount PrecisionAccount;

/* One run of the pipeline over one model. */
typedef struct {
    Ctx *cx;
    Model *model;
    const Policy *policy;
    const char *pass;   /* the one that is running */
    bool pass_selected; /* as a whole; otherwise only its rules that `passes` names may fire */
    bool requested;     /* it is a conversion that an option asks for, whose steps may use any operator */
    bool pass_is_exact; /* as in Pass */
    int target_opset;   /* the one that the model is being converted to now, or 0 */
    FormStage forms;
    const char *on_trial; /* for check-rules: an operator that rules are to take as unwanted; or NULL */
    bool skips_misses;    /* nobody will ask why one of its rules never fired */
    VEC(RewriteRecord) log;
    Sensitivities sensitivities;
    Names taken_apart; /* the operator types that a requested conversion has replaced */
    VEC(RuleTally *) tallies;
    Map tallies_by_rule;
    Map allowed; /* by operator type, if the policy has an `allow` */
    int64_t original_weight_bytes, bytes_added_by_folding;
    struct Pipeline *pipeline;
    struct RuleMemory *rule_memory;      /* the rule engine's, from one pass to the next */
    LayoutChanges *layout_changes;       /* or NULL; the verifier needs them */
    PrecisionAccount *precision_account; /* or NULL */
} PassRun;

typedef struct {
    Value *old, *heir;
} Replacement;

typedef struct {
    Builder b; /* folds constants, and puts nodes before the anchor */
    PassRun *run;
    const char *rule;
    Node *anchor;
    VEC(Replacement) replacements;
    bool is_exact;       /* each element goes through the same arithmetic as before */
    const char *refusal; /* why the commit undid it, as the end of a sentence */
} Rewrite;

/* Whether the policy lets this rule fire at this node. The commit asks too; ask first to spare costly work. */
bool rule_may_fire(const PassRun *run, const char *rule, const Node *anchor);
/* Whether the result may hold this operator. */
bool operator_is_allowed(const PassRun *run, const char *domain, const char *op_type);
static inline bool opcode_is_allowed(const PassRun *run, Opcode opcode) {
    return operator_is_allowed(run, opcode_domain(opcode), opcode_name(opcode));
}
RuleTally *rule_tally(PassRun *run, const char *rule);

/* `rule` must outlive the run. */
Rewrite rewrite_at(PassRun *run, const char *rule, Node *anchor);
/* `heir` must hold what `old` holds, and be ready before each of its readers. It is NULL after a failed build. */
void rewrite_replace(Rewrite *rw, Value *old, Value *heir);
/* How much the cost (passes/cost.h) would fall: that of the nodes left idle, less that of the nodes made. */
int64_t rewrite_gain(Rewrite *rw);
/* Whether it was applied. If not, it was undone, and `ok` is false only after a fatal error. */
bool rewrite_commit(Rewrite *rw);
/* Commits only if the cost falls. */
bool rewrite_commit_if_cheaper(Rewrite *rw);
void rewrite_abandon(Rewrite *rw);
/* Whether a value of one type provably cannot stand for one of the other; a commit refuses that. */
bool types_conflict(const Type *a, const Type *b);

/* The whole of a rewrite that replaces a value, which something reads, by one that exists already. */
bool rewrite_value(PassRun *run, const char *rule, Value *old, Value *heir);
/* Records a change that a pass makes with graph calls, where no replacement can say it. Ask `rule_may_fire` first. */
void rewrite_record(PassRun *run, const char *rule, const Node *anchor, Values changed);
