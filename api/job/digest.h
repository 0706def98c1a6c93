/* The SHA-256 of a model's files, worked out beside the job. */
#pragma once

#include "core/formats/formats.h"

typedef struct FilesDigest FilesDigest;

/* Of the files one after another. Large ones get a thread, which the context stops before it unmaps them. */
FilesDigest *files_digest_start(Ctx *cx, const MappedFile files[], int count);
/* Waits for it, and returns it in hexadecimal. */
const char *files_digest_finish(FilesDigest *digest);
