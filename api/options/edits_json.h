#pragma once

#include <jansson.h>

#include "passes/edit/edits.h"

/* Reads the `edits` option, an array of objects or NULL. The strings stay the array's. */
bool edits_from_json(Ctx *cx, const json_t *array, Edits *edits);
