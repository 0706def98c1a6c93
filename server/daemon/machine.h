/* What this process may use: the machine's, or less if its cgroup, or one above that, says so. */
#pragma once

#include "core/base/ctx.h"

int machine_cores(Ctx *cx);
int64_t machine_memory(Ctx *cx);
