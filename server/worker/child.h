/* The process that is forked for one job. */
#pragma once

#include <stdint.h>

#include "server/worker/confine.h"
#include "server/worker/protocol.h"

typedef struct {
    const char *folder;
    double seconds;
    int64_t memory;
} Order;

/* What the child writes to its parent, whole, as the job moves on. */
typedef struct {
    int permille;
    char stage[STAGE_SIZE];
} StageNote;

/* Confines this process, runs the job in the folder, and returns the exit code. */
int child_run(const Order *order, const Confinement *confinement, int notes_fd);
