/* Counted blocks for tensor data. The context frees those that are left when it closes. */
#pragma once

#include "core/base/ctx.h"

typedef struct Buffer Buffer;

/* Uninitialised, aligned to 64 bytes, with one reference. NULL with E_MEMORY when memory ends. */
Buffer *buffer_new(Ctx *cx, size_t size);
/* The same for data that stays, such as a rewritten weight. Once enough of those are on the heap, large ones go to a
 * mapped scratch file, so that the heap follows the largest tensor and not the model. */
Buffer *buffer_new_lasting(Ctx *cx, size_t size);

/* Makes `*buffer` a lasting one, unless it is NULL. If that spills it, the caller's reference is exchanged for one to
 * the copy, and `*data`, which points into the buffer, moves along. */
bool buffer_make_lasting(Ctx *cx, Buffer **buffer, void **data);

void *buffer_data(const Buffer *buffer);
/* These two accept NULL, which stands for borrowed memory. */
Buffer *buffer_retain(Buffer *buffer);
void buffer_release(Buffer *buffer);
/* Calls `finish(data, size)` when the last reference goes: a sequence releases its items this way. */
void buffer_on_release(Buffer *buffer, void (*finish)(void *data, size_t size));
