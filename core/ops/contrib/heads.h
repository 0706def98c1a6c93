/* The masks and caches that ONNX Runtime's Attention, QAttention and MultiHeadAttention share. */
#pragma once

#include "core/ops/attention/attend.h"
#include "core/ops/expect.h"

enum { QUERY, KEY, VALUE };

#define HEAD_ATTRS                                                                                 \
    REQUIRED_ATTR("num_heads", INT), INT_ATTR("unidirectional", 0), OPTIONAL_ATTR("scale", FLOAT), \
        OPTIONAL_ATTR("mask_filter_value", FLOAT)

/* The keys, or the values, of earlier runs. With a `length`, the past and the present are one buffer, of which so many
 * places are in use. With `beams` too, each place is read from the beam that it names. */
typedef struct {
    Tensor past, present;
    const Tensor *length, *beams;
} Cache;

int64_t places_in_use(const Cache *c);
/* Returns the length of the present, and sets how many keys are in use. `length` may be absent. */
Dim cached_sizes(Ctx *cx, Dim past, const Type *length, Dim fresh, Dim *keys);
/* Puts the past before `fresh`, and fills the present. */
bool use_cache(Ctx *cx, const Node *n, const Cache *c, Tensor *fresh);

bool mask_fits(Ctx *cx, const Type *mask, const AttentionSizes *s);
/* `past` counts the keys that come before the first query. */
bool attend_masked(Ctx *cx, const Node *n, const Tensor *mask, const Tensor *bias, int64_t past, Attention *a,
                   const Tensor *y);
