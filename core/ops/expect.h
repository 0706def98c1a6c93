/* For shape rules: state what each operand must be, and read attributes that name a choice. An expectation fails only
 * if it provably does not hold, so an operand that is absent, or whose rank is unknown, meets every one. `what` names
 * the operand in the message. */
#pragma once

#include "core/ops/tensor/common.h"

#define SINGLE_AND_HALVES (ONLY(FLOAT) | ONLY(FLOAT16) | ONLY(BFLOAT16))
#define BYTES (ONLY(INT8) | ONLY(UINT8))
#define BFLOAT16_SINCE(opset) .more_types = {{opset, ONLY(BFLOAT16)}}

typedef struct {
    const Dim *at;
    int count;
} Shape;

#define SHAPE(...) ((Shape){(const Dim[]){__VA_ARGS__}, COUNT_OF(((const Dim[]){__VA_ARGS__}))})
#define ANY_SIZE dim_unknown()

/* Unknown if the axis is not known to exist. A negative one counts from the end. */
Dim size_at(const Type *t, int axis);
/* One of two sizes that must be equal, preferring a number. */
Dim size_either(Dim a, Dim b);
Type type_shaped(DType dtype, Shape shape);
bool expect_shape(Ctx *cx, const Type *t, Shape shape, const char *what);
bool expect_rank(Ctx *cx, const Type *t, int rank, const char *what);
bool expect_size(Ctx *cx, Dim size, Dim wanted, const char *what);
/* So many elements, at any rank. */
bool expect_length(Ctx *cx, const Type *list, int length, const char *what);
bool expect_broadcast_into(Ctx *cx, const Type *part, const Type *whole);
/* One element, at any rank. */
bool expect_single(Ctx *cx, const Type *t, const char *what);
bool expect_least_rank(Ctx *cx, const Type *t, int rank, const char *what);
/* From `lowest` up to INT32_MAX, which keeps products of two from overflowing. */
bool expect_at_least(Ctx *cx, Dim number, int64_t lowest, const char *what);
/* Divides `total` into `parts`, and fails if it provably does not come out even. */
bool expect_multiple(Ctx *cx, Dim total, Dim parts, Dim *each, const char *what);
/* E_UNSUPPORTED if the operand is given. */
bool expect_absent(Ctx *cx, const Node *n, const Type in[], int operand);

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
/* The place of a string attribute's value among `choices`; if it is none of them, fails and gives 0. */
int attr_choice(Ctx *cx, const Node *n, const char *name, const char *const choices[]);
/* The element type that an attribute names, or `otherwise` if it is not given or is 0. */
bool attr_dtype(Ctx *cx, const Node *n, const char *name, DTypeSet allowed, DType otherwise, DType *dtype);
/* Reads a list that has `count` entries of at least `lowest`, all of which are `lowest` if it is not given. */
bool attr_ints_each(Ctx *cx, const Node *n, const char *name, int count, int64_t lowest, int64_t values[]);
