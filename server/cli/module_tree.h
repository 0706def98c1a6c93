/* The module tree, as `inspect` prints it. */
#pragma once

#include "core/graph/graph.h"

/* Each module with the nodes beneath it, as deep as fits a screen or two. Nothing for a model without modules. */
void print_module_tree(Ctx *cx, Model *model);
