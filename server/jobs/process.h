/* One worker process, as the daemon's loop sees it. server/worker/protocol.h has the conversation. */
#pragma once

#include <uv.h>

#include "server/jobs/service.h"

typedef struct WorkerProcess WorkerProcess;

typedef struct {
    void (*heard)(void *owner, char *line);
    /* The last call. The process then frees itself. */
    void (*exited)(void *owner, int64_t exit_code, int signal);
    void *owner;
} WorkerEvents;

/* Its environment holds nothing of the daemon's but a few tuning variables. */
WorkerProcess *process_start(uv_loop_t *loop, const Service *service, WorkerEvents events, Error *error);
/* A process that cannot be told is killed. */
void process_tell(WorkerProcess *worker, const char *format, ...) PRINTF_LIKE(2, 3);
void process_kill(WorkerProcess *worker);
