/* The report's `verification` object. */
#pragma once

#include <jansson.h>

#include "api/rollback.h"

/* `verdict` is NULL for `verify=off`, and `rollback` where nothing was optimised. The caller owns the result:
 *
 *     {status, trials, seed, inputs: [text], outputs: [{name, trials, max_abs_error, max_rel_error, tolerance}],
 *      expected_outputs, regions_checked, regions_run_alone,
 *      regions: [the same; those with the largest errors], not_checked: [{what,
 * why}], rolled_back: [{rule, node, value, message, everywhere}], advice?, mismatch?: {value, message, trial, region}}
 */
json_t *verdict_json(const Verdict *verdict, const Rollback *rollback);
