/* What the paths that a user gives lead to. */
#pragma once

#include "core/base/file.h"

/* Fails early for a path that a file could not be put at. `what` names it in the message. */
bool output_check(Ctx *cx, const char *path, const char *what);
/* Whether it is a device or a pipe. */
bool path_is_stream(const char *path);
bool path_is_folder(const char *path);
/* Whether the paths lead to one file, or would once it is made. False if either is NULL. */
bool same_file(Ctx *cx, const char *a, const char *b);
/* Whether putting a new file at `entry` would change what `path` leads to. A hard link keeps the old one. */
bool path_leads_through(Ctx *cx, const char *path, const char *entry);
const char *path_folder(Ctx *cx, const char *path);
