/* What this process may use: the machine's, or less if its container says so. */
#pragma once

#include <stdint.h>

int machine_cores(void);
int64_t machine_memory(void);
