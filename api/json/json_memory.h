/* When an allocation fails, jansson leaves out an item and goes on, so a list of options or a report would be short and
 * look whole. Nobody checks each call. Whoever hands JSON on checks once that nothing was lost since a mark. */
#pragma once

#include <stddef.h>

#include "core/base/ctx.h"

/* Counts this thread's failures. */
typedef unsigned JsonMark;

JsonMark json_mark(void);
/* If not, the error becomes E_MEMORY, whatever the missing part has made of it. */
bool json_whole_since(JsonMark mark, Error *error);
/* malloc, for memory without which a JSON value would be missing. */
void *json_allocate(size_t size);

/* `ctx_guard` for a process that must go on: jansson's allocations leave for it as the arena's do, since its parser
 * does not survive a failed one. A value that was half built is lost. A guard inside that uses JSON must be one too. */
bool json_guard(Ctx *cx, bool (*body)(Ctx *, void *), void *argument);
