/* From a match to a rewrite. */
#pragma once

#include "passes/engine/match.h"

/* Checks the guards, builds what the rule emits, and commits. If that succeeds, `touched` gets the nodes at which more
 * may now match: the readers of the results, and after them the new nodes. */
bool fire(PassRun *run, Match *m, Nodes *touched);
/* For a match of which only the first results are found: false if a guard on those alone rules it out. */
bool may_fire(PassRun *run, Match *m, int found);

/* group.c */

/* A call of a function whose body is the matched nodes and whose outputs are `results`; NULL on failure. */
Node *build_group(Builder *b, const Match *m, Values results);
