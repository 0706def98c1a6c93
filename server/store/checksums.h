/* A stored file has a checksum for each block, and a block is checked before any of it is used. So no wrong byte gets
 * out, from any offset, and nothing is read twice. They are XXH3, as 16 hexadecimal digits each. */
#pragma once

#include "server/store/blobs.h"
#include "server/store/job.h"

enum { CHECKED_BLOCK_BYTES = 512 << 10 };

void checksums_add(Ctx *cx, Text *checksums, Str block);
/* Adds those of a local file's next whole blocks, up to `size`, and with `is_all` that of the rest. */
bool checksums_extend(Ctx *cx, Text *checksums, const char *path, int64_t size, bool is_all);
/* Whether the local file is as it was stored. */
bool checksums_fit(Ctx *cx, const JobFile *file, const char *path);

typedef struct BlockReader BlockReader;

/* For the bytes from `begin` up to `end`. If the file has no checksums, only its length is checked. */
BlockReader *blocks_open(Ctx *cx, Blobs *blobs, const JobFile *file, int64_t begin, int64_t end);
/* The bytes last until the next call. False at the end, and with E_INTERNAL for a blob that is missing or damaged. */
bool blocks_next(Ctx *cx, BlockReader *reader, Str *bytes);
