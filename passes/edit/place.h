/* The part of a graph that an edit names. */
#pragma once

#include "passes/edit/revision.h"

typedef struct {
    Graph *graph;
    Nodes nodes; /* in order */
    Map members; /* the same, by address */
    /* A lone node's own. For a module, the values other than constants that it reads from outside, in the order of
     * their first use, and those that are read outside it. */
    Values inputs, outputs;
} Place;

/* A path that leads into a function call has that call inlined, so that the other calls stay as they are. */
bool place_find(Revision *revision, const char *spelling, Place *place);
/* Whether the node is one of them, or is in a subgraph of one. */
bool place_holds(const Place *place, const Node *n);
