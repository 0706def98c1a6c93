/* A block of attention, as exporters spell it out:
 *
 *     queries ---------------------------- MatMul -> cap -> steps -> Softmax -> guard -> MatMul -> result
 *     keys ---> cache -> repeat -> Transpose -^                                            ^
 *     values -> cache -> repeat -----------------------------------------------------------'
 *
 * All but the two MatMuls and the Softmax may be missing. The steps add terms, hide keys and scale. The guard is
 * PyTorch's Where(IsNaN(p), 0, p), for a row whose mask hides every key. */
#pragma once

#include "passes/attention/heads.h"

/* A node that the scores go through, as its input at `position`. */
typedef struct {
    Node *node;
    int position;
} ScoreStep;

/* Keys or values, from before their heads are repeated. */
typedef struct {
    Heads heads;
    Node *repeat; /* or NULL */
} Memory;

typedef struct {
    Node *anchor; /* the last MatMul, or an Attention node that could take in more of the nodes around it */
    Node *softmax, *guard;
    Heads queries;
    Memory keys, values;
    double scale, cap;    /* a cap of 0 is none */
    VEC(ScoreStep) steps; /* from the first that does more than scale */
    Dim sizes[FEATURE];   /* of the result, by axis */
    Dim key_count;
    int64_t shared_heads;  /* of the keys and the values; where theirs are not known, they broadcast to so many */
    const char *objection; /* why no operator can stand for it, as a clause; or NULL */
} Block;

/* False if the node is neither the Softmax of such a block nor an Attention node over heads. */
bool block_at(Ctx *cx, Node *n, Block *block);
static inline bool block_is_fused(const Block *block) { return !block->softmax; }
static inline int64_t block_group(const Block *block) { return block->sizes[HEAD].number / block->shared_heads; }
