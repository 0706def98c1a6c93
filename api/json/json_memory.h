/* When an allocation fails, jansson leaves out an item and goes on, so a list of options or a report would be short and
 * look whole. Nobody checks each call. Whoever hands JSON on checks once that nothing was lost since a mark. */
#pragma once

#include <stddef.h>

#include "core/base/ctx.h"

/* Counts this thread's failures. */
typedef unsigned JsonMark;

JsonMark json_mark(void);
/* Whether no allocation has failed since the mark. If one has, E_MEMORY replaces any error, which the missing item may
 * have caused. */
bool json_whole_since(JsonMark mark, Error *error);
/* malloc, for memory without which a JSON value would be missing. */
void *json_allocate(size_t size);

/* As `ctx_guard`, but a failed allocation in jansson also jumps out of `body`, since its parser would crash on it.
 * A half-built value leaks. Any guard inside this one that uses JSON must be a `json_guard` too. */
bool json_guard(Ctx *cx, bool (*body)(Ctx *, void *), void *argument);
