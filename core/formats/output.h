/* A file being written. The first error sticks to the context, so write everything and check once, at the close. */
#pragma once

#include "core/base/ctx.h"

typedef struct Output Output;

/* Replaces any file of that name; NULL on failure. */
Output *output_open(Ctx *cx, const char *path);
/* Says how large the file will be at least, which makes the writes quicker. */
void output_expect(Output *output, int64_t size);
void output_write(Output *output, const void *data, size_t size);
/* Adds zeros up to the next multiple. */
void output_align(Output *output, size_t alignment);
int64_t output_size(const Output *output);
/* Removes the file if the context has failed. */
bool output_close(Output *output);
