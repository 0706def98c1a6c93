/* The rule language, which docs/rules.md describes. Built-in and posted rules share all of it. */
#pragma once

#include "passes/engine/sketch.h"
#include "passes/rewrite/rewrite.h"

typedef struct {
    const char *name;
    int offset; /* in the text */
} Mention;

typedef struct Rule {
    const char *name;
    const char *summary; /* the comment on its first line, or "" */
    const char *text;    /* all of it, as written */
    Names before, after; /* passes that it is ordered against */
    Names roots;         /* the operator types that its last node can have */
    bool is_single_node;
    const struct RuleBody *body;
    /* A built-in rule has these two in place of a body. The excerpt is parsed once a node fits the sketch. */
    SketchId sketch;
    const char *excerpt;
    VEC(Mention) orderings; /* `before` and `after`, where a posted rule has them */
} Rule;

typedef VEC(const Rule *) Rules;

typedef struct {
    const char *name;
    Rules rules;
} RuleFile;

/* Those in passes/rules and passes/targets, ended by {0}. */
extern const RuleFile builtin_rule_files[];

/* Appends the rules of one file. An error is E_USAGE, with line, column and a caret. */
bool rules_parse(Ctx *cx, const char *file_name, Str text, Rules *rules);

/* Fails, with the place, if a rule that was parsed is ordered against a name that `known` lacks. */
bool rule_orderings_exist(Ctx *cx, const Rule *rule, Names known);

/* Finding where a rule came closest takes time, and matters only if somebody may ask why it never fired. */
typedef enum { TRACK_MISSES, IGNORE_MISSES } MissPolicy;

/* The state of a run in which check-rules tries one rule. */
typedef struct {
    const char *unwanted; /* the operator type that the rule is to take as ruled out */
} RuleCheck;

/* Rewrites `g`, but not its subgraphs, until no rule fires. At each node the first rule that can fire does. */
bool rules_apply(PassRun *run, Graph *g, Rules rules, MissPolicy misses);
/* For a rule that has not fired in this run: where it came closest, and which part of it failed. */
const char *rule_closest_miss(PassRun *run, const Rule *rule);
/* Larger the further it came there. A whole pattern counts for more than any part of one. */
enum { GUARDS_REACHED = 1 << 24, RESULT_NEEDED = 1 << 25, EMIT_FAILED, EMIT_COSTLY, COMMIT_REFUSED };
int rule_progress(PassRun *run, const Rule *rule);

typedef struct {
    const char *name; /* such as "x" or "$weight" */
    Value *value;     /* NULL for an omitted input */
} NamedValue;

/* What an expression outside a rule can refer to. */
typedef struct {
    VEC(NamedValue) values;
    const Node *attrs_from; /* gives `{..a}`; may be NULL */
} EmitScope;

/* Parses and builds what could follow `emit`: an expression, or several with commas between. `what` names the text in
 * messages. A lone operator is given `outputs` outputs. On failure the caller undoes the builder. */
bool emit_expression(Builder *b, const char *what, Str text, const EmitScope *scope, int outputs, Values *results);
