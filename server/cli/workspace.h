/* How a command leaves either whole outputs or nothing. It writes into a scratch folder, and moves finished files into
 * place. The folder goes when the context closes, and also when a signal ends the program. */
#pragma once

#include "core/base/file.h"

/* Makes the folder where a rename can reach `output` from it, or among the system's temporary files if that is NULL,
 * and makes it the context's scratch folder. Call it once, before any thread is started. */
bool workspace_open(Ctx *cx, const char *output);

/* For an input that something else wrote to meanwhile. One that was shortened ends the program with this at once. */
bool fail_as_changed(Error *error, const char *path);

typedef struct {
    const char *from, *to;
} Move;

/* Puts all the files in place, or none. A destination that is a device or a pipe is written to, and not replaced.
 * With `durably` the new contents reach the disk first, as they must when they replace the only copy of an input. */
bool workspace_publish(Ctx *cx, const Move moves[], int count, bool durably);
