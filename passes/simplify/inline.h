/* What inlining a branch, a loop body and a function have in common. */
#pragma once

#include "passes/rewrite.h"

/* Moves the nodes and weights of `inner` before `host`, with `arguments` for its inputs, and returns its outputs. */
Values splice_before(Ctx *cx, Node *host, Graph *inner, Values arguments);
/* Puts `results` in the place of the host's outputs, erases it, and records the rewrite. */
void retire_host(PassRun *run, Node *host, Values results);
/* Whether the policy lets `host` go. Its outputs may then need an Identity to keep their names. */
bool may_inline(const PassRun *run, const Node *host);
