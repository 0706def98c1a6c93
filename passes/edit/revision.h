/* Keeps a model's order, names, modules and types true from one edit to the next, by visiting only the nodes that the
 * edit left stale. Doing it all afresh would cost each edit as much as reading the model. */
#pragma once

#include "core/graph/graph.h"

typedef struct {
    Ctx *cx;
    Model *model;
    Map nodes_by_place; /* Nodes that are or were at each place that an edit names */
    bool *is_length;    /* whether some place's path has that many characters */
    size_t longest;
    int first_new_node;
    Map untyped_before; /* by node */
    bool has_subgraphs;
    bool is_broken; /* a node could not be inferred, and is still stale */
} Revision;

/* `places` are all that will be asked for. It infers the model. */
bool revision_begin(Revision *revision, Names places);
/* As `module_nodes`. */
Nodes revision_nodes_at(const Revision *revision, const char *spelling);
/* For a node that has a new name. */
void revision_refile(Revision *revision, Node *n);
/* After changes in `g`, gives the new nodes their order, names and modules. Fails on a cycle. */
bool revision_settle(Revision *revision, Graph *g);
/* Then infers what those changes reach. Fails, naming the node, if one cannot run or has lost its type. */
bool revision_infer(Revision *revision, Graph *g);
/* The same for the whole model afresh, which also sees each loop's first trip. */
bool revision_infer_all(Revision *revision);
