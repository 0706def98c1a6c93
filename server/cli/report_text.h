/* A job's report, for a person at a terminal. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "core/base/ctx.h"

const char *report_status(const json_t *report);

/* The totals of both models, and the operators whose counts differ, under these two headings. */
void print_comparison(Ctx *cx, FILE *to, const json_t *report, const char *first, const char *second);
/* Notes, rewrites that were undone, and what was not checked. */
void print_findings(Ctx *cx, FILE *to, const json_t *report);
void print_verdict(Ctx *cx, FILE *to, const json_t *report);
/* Of `before` or `after`; "unknown" if a part of them is. */
const char *flops_text(Ctx *cx, const json_t *summary);
/* What must be said with that figure, after a space; or "". */
const char *flops_remark(const json_t *summary);
