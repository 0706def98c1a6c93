/* The process that is forked for one job. */
#pragma once

#include <stdint.h>

#include "server/worker/confine.h"
#include "server/worker/protocol.h"

typedef struct {
    const char *folder;
    double seconds;
    int64_t memory, granted;
} Order;

/* What the child writes to its parent, whole, as the job moves on. */
typedef struct {
    int is_need;   /* not a bool, since the parent must not trust its value */
    int64_t bytes; /* of a need */
    int permille;
    char stage[STAGE_SIZE];
} Note;

/* The child's ends of two pipes. A byte on `answers` lets it go on after a need. */
typedef struct {
    int notes, answers;
} Pipes;

/* Confines this process, runs the job in the folder, and returns the exit code. */
int child_run(const Order *order, const Confinement *confinement, Pipes pipes);
