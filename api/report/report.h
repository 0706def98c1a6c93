/* The parts of a job's report, which docs/report.md describes. The caller owns each result. */
#pragma once

#include <jansson.h>

#include "passes/rewrite/provenance.h"
#include "passes/rewrite/rewrite.h"

/* `before` or `after`: the totals and the interface of an inferred model. */
json_t *model_summary(Ctx *cx, const Model *model, const char *file_format, int64_t bytes);
/* `passes`: one entry for each rule that fired or took time. */
json_t *rule_tallies_json(const PassRun *run);
/* `introduced`: the operator types that only the second of two summaries has. */
json_t *operators_introduced(const json_t *before, const json_t *after);
/* {value: layout}, for each value whose layout is known. */
json_t *layouts_json(Ctx *cx, const Model *model);
/* `precision`: what was converted and what stayed; with a verdict, also the largest error of any output. `verdict` and
 * `provenance` may be NULL. */
json_t *precision_json(const PassRun *run, const Verdict *verdict, Provenance *provenance);
