/* What is known about a value before the model runs. */
#pragma once

#include "core/types/dim.h"
#include "core/types/tensor.h"

enum {
    RANK_UNKNOWN = -1,
    MAX_ITEMS = 64, /* inference follows the contents of tensors up to this many elements */
};

/* Knowing nothing is a KIND_TENSOR of DT_UNDEFINED and RANK_UNKNOWN, which may turn out to be of any kind.
 * For a sequence, the element type and shape are those that all its items share. */
typedef struct {
    Kind kind;
    bool optional;
    DType dtype;
    int rank;
    Dim dims[MAX_RANK];
    const Tensor *data; /* the contents, if they are constant */
    const Dim *items;   /* else those of a small integer or boolean tensor of fixed shape, if any are known */
} Type;

/* Every size is unknown. */
Type type_tensor(DType dtype, int rank);
Type type_of_tensor(const Tensor *t);

static inline bool type_present(const Type *t) { return t->kind != KIND_ABSENT; }
static inline bool type_has_rank(const Type *t) { return t->rank != RANK_UNKNOWN; }
/* Whether every size is a number. */
bool type_is_static(const Type *t);
/* The sizes of a static type, written to `room`. */
Ints type_sizes(const Type *t, int64_t room[MAX_RANK]);
/* Whether the shapes are provably equal. */
bool type_same_shape(const Type *a, const Type *b);
/* Whether broadcasting `part` against `whole` provably leaves the shape of `whole`. */
bool type_broadcasts_into(Ctx *cx, const Type *part, const Type *whole);
/* The product of the sizes of the axes from `begin` up to `end`. */
Dim type_span(Ctx *cx, const Type *t, int begin, int end);
Dim type_count(Ctx *cx, const Type *t);
/* The number of elements if the shape is static and holds at most INT32_MAX; else -1. */
int type_length(const Type *t);
/* One element of an integer tensor, from `data` or `items`; else unknown. */
Dim type_item(const Type *t, int index);

/* "float[batch,3,224,224]" */
const char *type_text(Ctx *cx, const Type *t);
