/* SHA-256 digests and unguessable names, both as lower-case hexadecimal. */
#pragma once

#include <nettle/sha2.h>

#include "core/base/text.h"

enum { ID_LENGTH = 24 };

/* A name for a job, a lease or a blob: ID_LENGTH digits from the kernel's generator. */
const char *random_id(Ctx *cx);
bool is_id(const char *text);

const char *hexadecimal(Ctx *cx, const uint8_t *bytes, size_t size);
const char *digest_of(Ctx *cx, Str bytes);
const char *digest_finish(Ctx *cx, struct sha256_ctx *hash);
