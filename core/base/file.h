/* Files whose lifetime is the context's. */
#pragma once

#include "core/base/text.h"

/* Maps a regular file read-only until the context closes. A file that is missing is E_USAGE. */
bool file_map(Ctx *cx, const char *path, Str *contents);
/* Reads a file or a pipe of up to `most` bytes, a whole number of MiB. A NUL follows the contents. */
bool file_read(Ctx *cx, const char *path, size_t most, Str *contents);
/* Writes all the bytes. `what` ends the message "cannot write ...". */
bool file_write(Ctx *cx, int fd, Str bytes, const char *what);
/* From now on this process leaves as much of the folder's disk free as it takes. For one that writes on one thread. */
void file_share_disk(const char *folder);
/* Fails with E_DISK_FULL where that forbids these bytes more. `file_write` asks by itself. */
bool file_may_grow(Ctx *cx, int fd, size_t bytes);
/* A nameless file in the scratch folder, which the caller closes; -1 on failure. */
int file_open_scratch(Ctx *cx);
/* A new folder inside `parent` (NULL for the scratch folder), removed with its contents when the context closes. */
const char *folder_make_temporary(Ctx *cx, const char *parent);
/* Removes a file or a folder with all in it, following no links. */
bool path_remove_all(const char *path);
const char *path_last_part(const char *path);
