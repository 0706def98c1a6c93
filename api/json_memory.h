/* When an allocation fails, jansson leaves out an item and goes on, so a list of options or a report would be short and
 * look whole. Nobody checks each call. Whoever hands JSON on checks once that nothing was lost since a mark. */
#pragma once

#include <stddef.h>

#include "core/base/error.h"

/* Counts this thread's failures. */
typedef unsigned JsonMark;

JsonMark json_mark(void);
/* If not, the error becomes E_MEMORY, whatever the missing part has made of it. */
bool json_whole_since(JsonMark mark, Error *error);
/* malloc, for memory without which a JSON value would be missing. */
void *json_allocate(size_t size);
