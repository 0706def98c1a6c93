/* Where a rewritten node came from. In a file this is a line of the node's doc string, which every IR version has:
 *
 *     graphlathe: fold-conv-batchnorm from /conv1/Conv, /bn1/BatchNormalization */
#pragma once

#include "core/graph/graph.h"

/* The name by which an origin refers to a node: its own, or that of its first result. */
const char *node_handle(const Node *n);
/* For a node that `rule` made from these. */
const Origin *origin_new(Ctx *cx, const char *rule, Nodes sources);
/* Writes each new node's origin into its doc string. */
void origins_record(Ctx *cx, Model *model);
/* The origin that a node's doc string states, or NULL. */
const Origin *origin_recorded(Ctx *cx, const Node *n);
