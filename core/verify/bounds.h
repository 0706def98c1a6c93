/* The constants at which a node starts to behave in another way: the end of a Slice, the top of a Clip, a window of
 * 512. Two nodes that differ in one agree on every input that stays below both. */
#pragma once

#include "core/ops/op.h"

typedef struct {
    Opcode opcode;
    int operand; /* or -1 for an attribute */
    double value;
    bool on_values;       /* elements meet it */
    bool on_sizes;        /* sizes or positions may */
    Dim size;             /* the one that meets it, or unknown */
    const Tensor *sliced; /* the constant whose length it is, or NULL */
} Bound;

typedef VEC(Bound) Bounds;

/* Adds the node's. `in` has the types of its operands. */
void node_add_bounds(Ctx *cx, const Node *n, const Type in[], Bounds *bounds);
/* The input that limits a count which follows from the data, such as a loop's trips or the boxes that are left; or -1.
 */
int counted_operand(const Node *n);
