/* Tries a rule with no model at hand, on small graphs that are built from its own pattern. */
#pragma once

#include "passes/engine/rules.h"

typedef enum { RULE_HOLDS, RULE_WRONG, RULE_UNTESTED } RuleStatus;

typedef struct {
    RuleStatus status;
    int graphs;                 /* on which it fired and the two sides could be compared */
    const char *message;        /* what differed, or why it never fired or sometimes could not */
    const char *before, *after; /* the graph that shows it wrong, as text */
} RuleFinding;

/* Any finding is a success; it fails only for a fatal error. One seed always gives the same graphs. */
bool rule_check(Ctx *cx, const Rule *rule, uint64_t seed, bool thorough, RuleFinding *finding);
