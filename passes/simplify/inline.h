/* What inlining a branch, a loop body and a function have in common. */
#pragma once

#include "passes/rewrite/rewrite.h"

/* Moves the nodes and weights of `inner` before `host`, with `arguments` for its inputs, and returns its outputs. */
Values splice_before(Ctx *cx, Node *host, Graph *inner, Values arguments);
/* Puts `results` in the place of the host's outputs, and erases it. */
void replace_host(Ctx *cx, Node *host, Values results);
/* Replaces a call by the function's body, and returns whether it could. */
bool inline_call(Ctx *cx, Node *call);
/* The same, as a rewrite of the running pass. */
void rewrite_inlining_call(PassRun *run, Node *call);
/* Whether the policy lets `host` go. Its outputs may then need an Identity to keep their names. */
bool may_inline(const PassRun *run, const Node *host);
