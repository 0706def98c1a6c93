/* Names in a model are any bytes. These make them fit for JSON and for a terminal. */
#pragma once

#include <jansson.h>

#include "core/base/text.h"

/* A JSON string in which NUL and each byte that is not UTF-8 is escaped as \xNN. A NULL text gives null. */
json_t *json_of_text(const char *text);
json_t *json_of_bytes(Str bytes);
json_t *json_of_names(Names names);
/* A number, or "NaN", "Infinity" or "-Infinity". */
json_t *json_of_real(double number);
/* The string under `key`, or NULL. */
const char *json_string_at(const json_t *object, const char *key);

/* Hands the reference to the context. NULL is taken for the end of memory. Any other reference leaks if it is held
 * while the arena runs out. */
json_t *json_kept(Ctx *cx, json_t *value);

/* The same escapes for a terminal, and also for its control characters, except those in `allowed`. */
const char *printable(Ctx *cx, const char *text, const char *allowed);
