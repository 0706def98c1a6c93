/* The module tree of the program that exported a model, as dotted paths such as "layer2.0.bn1". */
#pragma once

#include "core/graph/graph.h"

/* Sets each node's `module` from exporter metadata or from its name. A node that has neither lies in the module of the
 * node that holds it, or in one named after the function that it is part of. */
void modules_assign(Ctx *cx, Model *model);
void node_assign_module(Ctx *cx, Node *n);

/* Any exporter's spelling as a dotted path: "/layer2/layer2.0/bn1" and "/layer2/0/bn1" give "layer2.0.bn1". */
const char *module_path(Ctx *cx, const char *spelling);
/* The node's module, and then its own name in it. */
const char *node_path(Ctx *cx, const Node *n);
/* Whether `path` is `module` or lies beneath it. */
bool path_is_within(const char *path, const char *module);

/* The nodes, in any graph, that lie beneath this path or have exactly this name. */
Nodes module_nodes(Ctx *cx, const Model *model, const char *spelling);
/* Fails with E_USAGE, and names the nearest node or module. */
bool fail_no_such_module(Ctx *cx, const Model *model, const char *spelling);
