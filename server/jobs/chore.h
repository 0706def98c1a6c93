/* Work for a libuv thread that recurs, but never overlaps itself. */
#pragma once

#include <uv.h>

#include "core/base/ctx.h"

typedef struct {
    const char *failure; /* the event that is logged when it begins to fail */
    bool (*work)(Ctx *cx, void *owner);
    void (*done)(void *owner); /* back on the loop, while the context is still open; may be NULL */
    void *owner;

    Ctx cx;
    uv_work_t request;
    bool busy, failing;
} Chore;

/* Does nothing while it is busy. `prepare` runs on the loop first, and may be NULL or find nothing to do. */
void chore_begin(uv_loop_t *loop, Chore *chore, bool (*prepare)(Ctx *cx, void *owner));
