/* A *row* is one token's vector in a value of [batch, length, width]. A value is *sparse* if only some of its rows can
 * reach an output, because every path from it goes row by row to a node that selects. */
#pragma once

#include "core/ops/op.h"

/* A key whose bias is this far below the highest of its row has no share, whatever its score. */
#define HIDING_GAP 1e35

typedef enum {
    SELECTS_NOTHING,
    SELECTS_BY_INDEX,  /* a Gather or a Slice of a fixed number of positions, as of a classifier's first token */
    SELECTS_BY_FACTOR, /* a Mul by a mask, as before a mean over the tokens */
    SELECTS_KEYS,      /* attention, under a mask */
} SelectionKind;

typedef struct {
    SelectionKind kind;
    const Node *node;
    Value *mask; /* the factor, or attention's mask */
} Selection;

typedef struct {
    Dim batch, length;
} Sequences;
typedef VEC(Sequences) SequencesList;

typedef struct {
    Ctx *cx;
    Sequences of;
    bool *is_sparse; /* by value */
} Rows;

/* Those of which attention may hide some keys, each once. A model has two if it encodes queries and passages apart. */
SequencesList padded_sequences(Ctx *cx, const Graph *g);
Rows rows_find(Ctx *cx, const Graph *g, Sequences sequences);

bool has_rows(const Rows *rows, const Value *v);
static inline int64_t width_of(const Value *v) { return v->type.dims[2].number; }
/* Whether it treats all rows alike and apart, and so can run on any list of them. */
bool can_be_packed(const Rows *rows, const Node *n);
/* Whether it makes finite numbers of any finite rows, and so may be given the copies that fill the padding. */
bool tolerates_padding(const Node *n);
bool has_sparse_results(const Rows *rows, const Node *n);
/* How the node limits the rows that it needs of this input, besides those from which its own results are needed. */
Selection selection_by(const Rows *rows, const Node *n, int position);
