/* Finds a rule's pattern at a node, by backtracking over alternatives, commuted operands and spreads. */
#pragma once

#include "passes/engine/syntax.h"

enum { WIDE = 16 }; /* more inputs, outputs or readers than this are not walked over more often than need be */

/* The furthest that a rule has come without firing. */
typedef struct {
    int progress;
    const char *text; /* NULL until it has met its operator */
} Miss;

typedef struct Match Match;

struct Match {
    /* The caller sets these. */
    Ctx *cx;
    const Rule *rule;
    Node *anchor; /* gives the first result */
    Miss *miss;
    bool (*accept)(Match *m);                /* called for each way that the pattern fits, until it returns true */
    bool (*may_accept)(Match *m, int found); /* called when that many results are found, and more must be sought */
    void *owner;
    int64_t allowance; /* of steps, with those of the guards and of what is built */

    /* What has been found. All of it is TEMP memory. */
    Datum *slots;
    const Expr **checked; /* by slot: the X_NAMED whose pattern its value is known to fit */
    struct Found *nodes;
    const struct Condition *conditions;
    int progress;
    int64_t steps;
};

typedef struct Found {
    Node *node;
    const Expr *pattern;
    struct Found *earlier;
    bool is_dead; /* nothing would need it after the rewrite */
} Found;

/* The `if` of a pattern, which waits until every name is bound. */
typedef struct Condition {
    const Expr *guard;
    const struct Condition *earlier;
} Condition;

/* Returns whether `accept` returned true. */
bool match_rule(Match *m);

/* Counts them, and returns whether the search may go on. */
static inline bool take_match_steps(Match *m, int64_t count) {
    m->steps += count;
    return m->steps <= MAX_MATCH_STEPS && m->steps <= m->allowance;
}

/* Whether a failure now would be the furthest yet, and so is worth describing to `record_miss`. */
static inline bool is_closest_yet(const Match *m) { return m->progress > m->miss->progress; }
void record_miss(Match *m, const Expr *part, const char *reason);

/* attributes.c */

/* The attribute as a pattern sees it, with the default filled in. */
Datum attr_seen(Ctx *cx, const Node *n, const char *name);
/* Those that the pattern does not name, and that are not operands in another form. TEMP memory. */
Attrs attrs_unnamed(Ctx *cx, const Node *n, const Expr *pattern);
