/* Rotary position embedding: turns pairs of a head's elements by angles that follow the token's position. */
#pragma once

#include "core/ops/op.h"

typedef struct {
    const Tensor *cos, *sin;  /* a row for each position; the last axis has an entry for each pair */
    const int64_t *positions; /* one for each token, or NULL where the tables have a row for each token */
    int64_t head_size;
    bool interleaved;
} Rotation;

/* `x` is float, as [batch, heads, tokens, size] or [batch, tokens, heads * size]. `out` has its shape, and may be it.
 */
bool rotate_heads(Ctx *cx, const Rotation *rotation, const Tensor *x, const Tensor *out);
