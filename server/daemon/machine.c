#include "server/daemon/machine.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

/* cgroup v2 writes "QUOTA PERIOD", or "max PERIOD" for no limit. */
static double quota_in_cores(void) {
    char line[64], *rest = line;
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file) return INFINITY;
    double quota = fgets(line, sizeof line, file) ? strtod(line, &rest) : 0;
    fclose(file);
    return quota > 0 ? ceil(quota / strtod(rest, NULL)) : INFINITY;
}

int machine_cores(void) {
    cpu_set_t allowed;
    return (int)fmin(sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1, quota_in_cores());
}

/* Before 1.45, libuv knows the limit under cgroup v1 only. */
static uint64_t container_memory(void) {
    char line[64];
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
    if (!file) return uv_get_constrained_memory();
    uint64_t limit = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
    fclose(file);
    return limit;
}

int64_t machine_memory(void) {
    uint64_t total = uv_get_total_memory(), limit = container_memory();
    return (int64_t)(limit && limit < total ? limit : total);
}
