/* The report's `verification` object. */
#pragma once

#include <jansson.h>

#include "api/job/rollback.h"

/* `verdict` is NULL for `verify=off`, and `rollback` where nothing was optimised. The caller owns the result,
 * whose fields docs/report.md lists. */
json_t *verdict_json(const Verdict *verdict, const Rollback *rollback);
