/* JSON values whose lifetime is a context's. */
#pragma once

#include <jansson.h>

#include "api/json/escape.h"
#include "api/json/json_memory.h"

/* Parses what this program wrote earlier. NULL text gives JSON's null. */
json_t *json_restore(Ctx *cx, const char *text);
/* Compact, with sorted keys, so that equal values give equal text. */
const char *json_canonical(Ctx *cx, const json_t *value);
const char *json_print(Ctx *cx, const json_t *value, size_t flags);

bool is_utf8(const char *text);
