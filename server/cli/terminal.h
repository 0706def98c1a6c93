/* What the commands show to people. Text from a model gets here only through `shown`. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "core/base/text.h"

typedef enum { PLAIN = 0, BOLD = 1, DIM = 2, RED = 31, GREEN = 32, YELLOW = 33 } Style;

/* The text in that style, if `to` is a terminal that wants colour. */
const char *styled(Ctx *cx, FILE *to, Style style, const char *text);
/* A string member without its control characters; "" if there is none. */
const char *shown(Ctx *cx, const json_t *object, const char *key);
/* "1,234,567" */
const char *count_text(Ctx *cx, int64_t count);
/* "12.3 MB" for the unit "B". */
const char *scaled_text(Ctx *cx, double amount, const char *unit);

void print_json(FILE *to, const json_t *value, bool indented);
void print_error(const Error *error);

/* One line on standard error that shows the stage, or nothing if that is no terminal. */
Progress progress_line(void);
void progress_line_clear(void);
