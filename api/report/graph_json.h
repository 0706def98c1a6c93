/* A model's graph as JSON, with statistics in the place of large weights. docs/report.md describes it. */
#pragma once

#include <stdio.h>

#include "core/formats/formats.h"

/* Takes an inferred model. It writes one node at a time, so the memory that it needs does not grow with the text.
 * The caller checks the stream for errors. */
bool graph_json_write(Ctx *cx, Model *model, const ReadResult *read, FILE *to);
