/* Shuts a process in with one job: Landlock for files, seccomp for everything else. */
#pragma once

#include <linux/filter.h>

#include "core/base/error.h"

/* Made once, so that each job pays only for applying it. A part that the kernel lacks is zero. */
typedef struct {
    int landlock_version;
    struct sock_fprog filter;
} Confinement;

Confinement confinement_prepare(void);
void confinement_free(Confinement *confinement);

/* From now on the process can read only below `readable` and write only below `writable`. It has no network, and
 * cannot start, signal or inspect another process. Call it while there is one thread. */
bool confine(const Confinement *confinement, const char *readable, const char *writable, Error *error);
