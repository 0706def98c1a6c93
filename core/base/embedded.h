/* Files that the build compiles into a program (tools/embed). */
#pragma once

#include <stddef.h>

/* A list of these ends with a NULL name. `data` is followed by a NUL, so text can be used as it is. */
typedef struct {
    const char *name;
    const char *data;
    size_t size;
} EmbeddedFile;
