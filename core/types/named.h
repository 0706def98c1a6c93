/* Tensors with names: a model's feed, its results, or the arrays of an .npz file. */
#pragma once

#include "core/types/tensor.h"

typedef struct {
    const char *name;
    Tensor tensor;
    const char *file; /* of a sample's array, for messages; or NULL */
} NamedTensor;

typedef VEC(NamedTensor) NamedTensors;

/* NULL if there is none. */
static inline const Tensor *tensor_named(NamedTensors tensors, const char *name) {
    EACH(item, tensors)
        if (same(item->name, name)) return &item->tensor;
    return NULL;
}

/* Sizes that a user gives: the shape of one input, where -1 leaves a size open, or the size of one named dimension. */
typedef struct {
    const char *name;
    bool is_dimension; /* `dims` then holds one size */
    Ints dims;
} GivenShape;

typedef VEC(GivenShape) GivenShapes;
