/* What happens to each node of a model, noted by the graph's own calls, so that no pass can leave a change out.
 * Nothing is noted before `history_begin`. passes/rewrite/provenance.h draws the conclusions. */
#pragma once

#include "core/graph/graph.h"

/* One step of a rule, a pass or an option. */
typedef struct {
    const char *rule;
    Nodes made;    /* together they take the place of all that it erases; or none */
    bool discards; /* it erases what the user has no more use for */
} Change;

/* A list of rules without repeats, from its end. Equal lists are one object, and the empty one has no `earlier`. */
typedef struct RuleList {
    const char *rule;
    struct RuleList *earlier;
    VEC(struct RuleList *) longer;
} RuleList;

/* A node's next *version* is the same node in a new object: a copy in another graph, or a rule's remake of it. */
struct NodeHistory {
    const Change *made_by; /* NULL for a node of the original */
    const Change *erased_by;
    RuleList *rules; /* see `history_rules` */
    bool is_moved, is_changed;
    const Node *copy_of; /* it becomes that node's next version if it is moved out of the copy */
    Nodes next_versions;
    Values successors; /* that took the place of its results */
};

typedef struct {
    Node *node;
    const char *domain, *op_type; /* as they were */
    bool reaches_output;
} OriginalNode;

struct ModelHistory {
    Change *change; /* under way */
    RuleList no_rules;
    VEC(OriginalNode) originals; /* by number */
    Nodes by_id;                 /* erased ones too; NULL where nothing is noted */
};

/* The model as it is now is the original. */
void history_begin(Ctx *cx, Model *model);
/* Whatever happens next is this change's doing. Returns the one before, for `history_resume`. */
Change *history_enter(Ctx *cx, Model *model, Change change);
void history_resume(Model *model, Change *change);

/* What the graph's calls cannot see. Each is the doing of the change under way. */

/* These nodes are its own, even if they were built before it began, and stand for all that it erases. */
void history_note_made(Ctx *cx, Model *model, Nodes made);
void history_note_version(Ctx *cx, const Node *old, Node *version);
/* In place. */
void history_note_changed(Ctx *cx, Node *n);

/* For the graph's calls. */

void history_note_new(Ctx *cx, Node *n);
void history_note_replaced(Ctx *cx, const Value *old, Value *successor);
/* To another graph, with all that is inside it. */
void history_note_moved(Ctx *cx, Node *n);
/* With all that is inside it. */
void history_note_erased(Node *n);

/* Those that made, moved or changed it, or an earlier version of it. */
RuleList *history_rules(Ctx *cx, const Node *n);
RuleList *rule_list_with(Ctx *cx, RuleList *list, const char *rule);
