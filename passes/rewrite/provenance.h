/* The one fate of each original node, from the model's history (core/graph/history.h). In
 *
 *     a = Conv(x, w)     b = BatchNormalization(a, ...)     c = Identity(b)     y = Relu(c)
 *
 * the Conv is changed, the BatchNormalization is replaced by it, the Identity is folded, and the Relu is kept. */
#pragma once

#include "core/graph/history.h"

typedef enum {
    FATE_KEPT,
    FATE_MOVED,    /* to another graph, or to several as copies */
    FATE_CHANGED,  /* the same operator with other attributes, constants or types, or remade by a rule */
    FATE_REPLACED, /* new nodes do its work */
    FATE_FOLDED,   /* no new node does: its result is a constant, or was there already, or is no longer needed */
    FATE_DEAD,     /* no output depended on it */
    FATE_COUNT,
} FateKind;

enum { MOST_SUCCESSORS = 16 };

typedef struct {
    FateKind kind;
    const RuleList *rules;
    Nodes successors; /* in the result. For a folded node, those that already gave what it gave */
} Fate;

typedef struct Provenance Provenance;

/* Ends the history, and numbers the model's nodes as they are now. */
Provenance *provenance_of(Ctx *cx, Model *model);
Fate fate_of_original(Provenance *provenance, const OriginalNode *original);
/* For any node that the model has held: the nodes of the result that it is, or that have replaced it. */
Nodes survivors_of(Provenance *provenance, Node *n);
const char *fate_name(FateKind kind);
