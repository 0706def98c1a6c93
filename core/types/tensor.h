/* A value at run time: dense, row-major elements, or a sequence of tensors. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/types/dtype.h"

typedef enum {
    KIND_ABSENT, /* an omitted input or output, or an optional that holds nothing */
    KIND_TENSOR,
    KIND_SEQUENCE, /* `data` is dims[0] Tensors, and `dtype` is theirs */
    KIND_MAP,      /* `data` is two Tensors, the keys and the values, and `dtype` is that of the values */
    KIND_OTHER,    /* sparse and opaque types, which only pass through */
} Kind;

/* Copying the struct borrows the data; `tensor_share` takes a reference. Data is never written once it is shared.
 * Data that is borrowed from a mapped file can start at any byte: the accessors here cope with that. */
typedef struct Tensor {
    Kind kind;
    DType dtype;
    int rank;
    int64_t dims[MAX_RANK];
    void *data;
    Buffer *buffer; /* NULL when the data is borrowed */
} Tensor;

typedef struct {
    const int64_t *at;
    int count;
} Ints;

#define INTS(...) ((Ints){(const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))})
#define NO_INTS ((Ints){0})

bool ints_equal(Ints a, Ints b);
int64_t ints_product(Ints ints);
/* "[2,3,4]" */
const char *ints_text(Ctx *cx, Ints ints);

/* Fills in all but the data. Fails on a negative size, or past MAX_RANK or MAX_TENSOR_BYTES. */
bool tensor_describe(Ctx *cx, Tensor *t, DType dtype, Ints dims);
/* The same with data, which is uninitialised except that strings are empty. */
bool tensor_alloc(Ctx *cx, Tensor *t, DType dtype, Ints dims);
/* The same for a weight, which may be spilled to a scratch file. */
bool tensor_alloc_lasting(Ctx *cx, Tensor *t, DType dtype, Ints dims);
/* A sequence of absent items, for the caller to fill with references that the sequence then owns. */
bool sequence_alloc(Ctx *cx, Tensor *t, DType dtype, int64_t length);
/* Takes references. A matrix of values, with a column for each key, makes a sequence of maps with the same keys. */
bool tensor_of_map(Ctx *cx, Tensor *t, const Tensor *keys, const Tensor *values);
static inline const Tensor *map_keys(const Tensor *map) { return map->data; }
static inline const Tensor *map_values(const Tensor *map) { return (const Tensor *)map->data + 1; }
/* Whether `data` is dims[0] Tensors. */
static inline bool tensor_has_items(const Tensor *t) { return t->kind == KIND_SEQUENCE || t->kind == KIND_MAP; }
Tensor tensor_share(const Tensor *t);
/* Drops the reference, and leaves the tensor absent. */
void tensor_release(Tensor *t);

/* Small constants, whole in the arena. */
const Tensor *tensor_small(Ctx *cx, DType dtype, Ints dims, const void *elements, DType element_dtype);
const Tensor *tensor_of_ints(Ctx *cx, Ints ints);
const Tensor *tensor_of_scalar(Ctx *cx, DType dtype, double value);

static inline bool tensor_present(const Tensor *t) { return t->kind != KIND_ABSENT; }
static inline Ints tensor_dims(const Tensor *t) { return (Ints){t->dims, t->rank}; }
/* The product of the sizes of the axes from `begin` up to `end`. */
static inline int64_t tensor_span(const Tensor *t, int begin, int end) {
    return ints_product((Ints){t->dims + begin, end - begin});
}
static inline int64_t tensor_count(const Tensor *t) { return tensor_span(t, 0, t->rank); }
static inline size_t tensor_bytes(const Tensor *t) { return tensor_count(t) * dtype_size(t->dtype); }
static inline void *tensor_at(const Tensor *t, int64_t index) { return (char *)t->data + index * dtype_size(t->dtype); }
/* One place along the first axis, without that axis; borrowed. Absent if the tensor is. */
Tensor tensor_entry(const Tensor *t, int64_t index);

/* One element of any numeric type. For many, `convert` is much faster. */
double tensor_real(const Tensor *t, int64_t index);
int64_t tensor_int(const Tensor *t, int64_t index);
void tensor_set_real(Tensor *t, int64_t index, double value);
void tensor_set_int(Tensor *t, int64_t index, int64_t value);
/* Every element, as TEMP memory; none for an absent tensor. */
Ints tensor_ints(Ctx *cx, const Tensor *t);

/* A reference to the contents in `dtype`, aligned. It copies only if it must. */
bool tensor_cast(Ctx *cx, const Tensor *t, DType dtype, Tensor *out);

/* Equal in type, shape and every bit. */
bool tensor_equal(const Tensor *a, const Tensor *b);
/* Reads a bounded sample of a large tensor, so confirm with `tensor_equal`. */
uint64_t tensor_hash(const Tensor *t);
/* Whether there is at least one element and all are the same number, which goes to `value`. */
bool tensor_is_uniform(const Tensor *t, double *value);
/* Whether no element is NaN or infinite. */
bool tensor_is_finite(const Tensor *t);
/* The largest magnitude among its numbers, leaving out NaN and rounded to float; 0 if it is empty. */
float tensor_peak(const Tensor *t);
