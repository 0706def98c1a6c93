/* A rewrite, as a transaction. Every pass and rule changes the graph through one:
 *
 *     Rewrite rw = rewrite_at(run, "merge-casts", n);
 *     rewrite_replace(&rw, n->out[0], build_cast(&rw.b, x, dtype));
 *     rewrite_commit(&rw);
 *
 * The commit applies the policy, erases the nodes that are then dead, and gives the new ones their names and their
 * origin. A rewrite that the opset, the types or the policy disallow is undone there, and is no error. So is one that
 * rounds anew before a jump (rounding.h), or makes a node that ONNX Runtime cannot run
 * (passes/targets/runtime_gaps.h). */
#pragma once

#include "core/infer/build.h"
#include "passes/rewrite/allowed.h"
#include "passes/rewrite/run.h"

typedef struct {
    Value *old, *successor;
} Replacement;

typedef struct {
    Builder b; /* folds constants, and puts nodes before the anchor */
    PassRun *run;
    const char *rule;
    Node *anchor;
    VEC(Replacement) replacements;
    Map made_for;         /* by new node; see `rewrite_attribute` */
    bool is_exact;        /* each element goes through the same arithmetic as before */
    const char *refusal;  /* why the commit undid it, as the end of a sentence */
    RewriteRecord record; /* what the log will say */
} Rewrite;

/* `rule` must outlive the run. */
Rewrite rewrite_at(PassRun *run, const char *rule, Node *anchor);
/* `successor` must hold what `old` holds, and be ready before each reader that stays. It is NULL after a failed build.
 */
void rewrite_replace(Rewrite *rw, Value *old, Value *successor);
/* The nodes made since the last call were made for `n`, and are named after it. For a rewrite that spans many layers,
 * whose nodes would otherwise all be named after the anchor. */
void rewrite_attribute(Rewrite *rw, Node *n);
/* How much the cost (passes/rewrite/cost.h) would fall: that of the nodes left dead, less that of the nodes made. */
int64_t rewrite_gain(Rewrite *rw);
/* Whether it was applied; if not, it was undone. Like any call, it leaves a fatal error in the context. */
bool rewrite_commit(Rewrite *rw);
/* Commits only if the cost falls. */
bool rewrite_commit_if_cheaper(Rewrite *rw);
void rewrite_abandon(Rewrite *rw);
/* Whether a value of one type provably cannot stand for one of the other; a commit refuses that. */
bool types_conflict(const Type *a, const Type *b);

/* The whole of a rewrite that replaces a value, which something reads, by one that exists already. */
bool rewrite_value(PassRun *run, const char *rule, Value *old, Value *successor);

/* Some changes replace no value by an equal one: a dead node goes, a body is inlined, a node takes another opset or
 * type. Such an edit works on `rw->anchor` with graph calls, and returns whether it changed anything. It cannot be
 * undone, so it must check before it changes. */
typedef bool InPlaceEdit(Rewrite *rw, void *context);
/* Runs the edit if the policy lets the running pass fire there, and logs it as a change to the anchor's results. A
 * requested conversion cannot skip a node, so the policy is not asked. Returns whether anything changed. */
bool rewrite_in_place(PassRun *run, Node *anchor, InPlaceEdit *edit, void *context);
/* For an edit that the log should put at another node, or at other values. */
void rewrite_describe(Rewrite *rw, const Node *anchor, Values changed);
