/* What the operators that move data share with one another, with inference and with the passes. */
#pragma once

#include "core/ops/op.h"

#define PLAIN_TYPES (IEEE_FLOATS | INTEGERS | COMPLEX | ONLY(BOOL) | ONLY(STRING))
#define INT4S (ONLY(INT4) | ONLY(UINT4))
#define WITH_BFLOAT16 .types = PLAIN_TYPES, .more_types = {{13, ONLY(BFLOAT16)}}
#define WITH_EVERY_TYPE(float8_since)                                                                  \
    .types = PLAIN_TYPES, .more_types = {{13, ONLY(BFLOAT16)},   {float8_since, FLOAT8S}, {21, INT4S}, \
                                         {23, ONLY(FLOAT4E2M1)}, {24, ONLY(FLOAT8E8M0)},  {25, TINY_INTEGERS}}

enum { MOVES_BYTES = OP_EXACT | OP_UNALIGNED };

/* Distinct axes of one tensor, in the order given. */
typedef struct {
    int at[MAX_RANK];
    int count;
    bool has[MAX_RANK];
} Axes;

/* common.c */

/* Fails if one does not exist or comes twice. */
bool axes_of_ints(Ctx *cx, Ints given, int rank, Axes *axes);
/* From a constant operand, or else the first `absent_count` axes. */
bool axes_of_operand(Ctx *cx, const Type *operand, int rank, int absent_count, Axes *axes);
static inline bool absent_or_constant(const Type *t) { return !type_present(t) || t->data; }
/* Gives `t` the shape that an operand lists. */
bool shape_from_operand(Ctx *cx, const Type *shape, Type *t);
/* Every element, counted from the start of an axis of this size; TEMP memory, or NULL if one is out of range. */
const int64_t *checked_indices(Ctx *cx, const Tensor *indices, int64_t size);
bool wrap_index(Ctx *cx, int64_t *index, int64_t size);

/* generate.c */

/* What a Constant node holds, borrowed from its attribute; absent for a sparse tensor. */
Tensor constant_node_tensor(const Node *n);

/* view.c */

/* The axes from `begin` up to `end` are those that a Shape node reports. */
void shape_node_axes(const Node *n, int rank, int *begin, int *end);

/* slice.c */

/* What a Slice takes from one axis. `first` is inside the axis unless `count` is 0; either may be unknown. */
typedef struct {
    Dim first, count;
    int64_t step; /* 0 if it is not known */
} SliceRange;

/* One range for each axis of operand 0, whose rank must be known. */
bool slice_ranges(Ctx *cx, const Type in[], SliceRange ranges[]);
/* The range that these bounds take from an axis of this size. */
SliceRange slice_range(Ctx *cx, Dim size, Dim start, Dim end, int64_t step);

/* rearrange.c */

/* A Transpose node's permutation, or the reversal that is its default; TEMP memory. */
Ints transpose_perm(Ctx *cx, const Node *n, int rank);
