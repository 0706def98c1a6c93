/* A mask that compares the positions of queries and keys, and nothing else, shows a band of the scores. */
#pragma once

#include "core/ops/op.h"

typedef enum {
    BAND_NONE,
    BAND_WINDOW, /* each query sees some key */
    BAND_CAUSAL, /* the queries are the last of the keys, and each sees those up to its own */
} Band;

/* `bias` is 0 where a key is shown, and has the queries and the keys along its last two axes. */
Band band_of(Ctx *cx, const Value *bias);
