/* The report's `provenance`. It refers to nodes by their numbers (`model_number_nodes`). */
#pragma once

#include <jansson.h>

#include "passes/rewrite/provenance.h"

/* NULL if it would be too large for a report. */
json_t *provenance_json(Ctx *cx, Provenance *provenance, const Model *model);
/* Leaves out the nodes that have no number. */
json_t *node_numbers_json(Nodes nodes);
/* Sets the key only if there is a number. */
void set_node_number(json_t *object, const char *key, int number);
