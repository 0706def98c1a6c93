/* Files and folders under the data folder. */
#pragma once

#include <sys/types.h>

#include "core/base/file.h"

enum { SMALL_FILE_BYTES = 64 << 20 }; /* what the daemon reads whole: tokens and keys */

#define ENDLESS_ROOM (INT64_C(1) << 60)

void close_with_context(Ctx *cx, int fd);
/* It closes with the context; -1 on failure. */
int open_for_reading(Ctx *cx, const char *path);
bool read_exactly(Ctx *cx, int fd, char *buffer, size_t size, int64_t offset);
/* Makes a file there, and removes it. */
bool takes_files(Ctx *cx, const char *folder);
/* Makes the folder that will hold `path`, and any above it. */
bool make_parents(Ctx *cx, const char *path);
/* Flushes a file, or the names in a folder, to the disk. */
bool sync_path(Ctx *cx, const char *path);
/* The bytes that may be added and still leave the database room to record a deletion. ENDLESS_ROOM for a file system
 * that gives no figures. */
int64_t room_in(const char *folder);
/* Fails with E_DISK_FULL unless there is that much. */
bool require_room(Ctx *cx, const char *folder, int64_t bytes);
/* A file that does nothing but take up room. If something else fills the disk, giving it up lets a deletion through. */
void ballast_keep(Ctx *cx, const char *folder);
void ballast_drop(Ctx *cx, const char *folder);
/* Makes a file that only its owner can read. It must not exist. */
bool write_new_file(Ctx *cx, const char *path, Str contents);
