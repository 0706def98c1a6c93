/* The worker pool. It lives on the libuv loop, and all of these are called from that thread. */
#pragma once

#include <uv.h>

#include "server/jobs/service.h"

typedef struct Pool Pool;

/* `started` is called once: with NULL when the first worker is ready, or with the reason why none can be. */
Pool *pool_start(Ctx *cx, uv_loop_t *loop, Service *service, void (*started)(void *owner, const Error *error),
                 void *owner);
bool pool_is_idle(const Pool *pool);
/* Stops the running jobs and puts them back. The pool's handles leave the loop once that is done. */
void pool_close(Pool *pool);
