#include "core/ops/tensor/common.h"

#include <inttypes.h>

bool axes_of_ints(Ctx *cx, Ints given, int rank, Axes *axes) {
    *axes = (Axes){0};
    EACH(each, given) {
        int axis;
        if (!wrap_axis(cx, *each, rank, &axis)) return false;
        if (axes->has[axis]) return fail(cx, E_BAD_MODEL, "axis %d comes twice in %s", axis, ints_text(cx, given));
        axes->has[axis] = true;
        axes->at[axes->count++] = axis;
    }
    return true;
}

bool axes_of_operand(Ctx *cx, const Type *operand, int rank, int absent_count, Axes *axes) {
    if (type_present(operand)) return axes_of_ints(cx, tensor_ints(cx, operand->data), rank, axes);
    *axes = (Axes){0};
    if (absent_count > rank) return fail(cx, E_BAD_MODEL, "it names %d axes, and there are %d", absent_count, rank);
    for (; axes->count < absent_count; axes->count++) {
        axes->at[axes->count] = axes->count;
        axes->has[axes->count] = true;
    }
    return true;
}

bool shape_from_operand(Ctx *cx, const Type *shape, Type *t) {
    if (!set_rank(cx, t, type_length(shape))) return false;
    for (int axis = 0; axis < t->rank; axis++) {
        t->dims[axis] = type_item(shape, axis);
        if (dim_highest(t->dims[axis]) < 0)
            return fail(cx, E_BAD_MODEL, "its shape has the negative size %s", dim_text(cx, t->dims[axis]));
    }
    return true;
}

bool wrap_index(Ctx *cx, int64_t *index, int64_t size) {
    if (*index < -size || *index >= size)
        return fail(cx, E_BAD_DATA, "index %" PRId64 " is outside an axis of size %" PRId64, *index, size);
    if (*index < 0) *index += size;
    return true;
}

const int64_t *checked_indices(Ctx *cx, const Tensor *indices, int64_t size) {
    Ints given = tensor_ints(cx, indices);
    int64_t *wrapped = (int64_t *)given.at;
    for (int i = 0; i < given.count; i++)
        if ((wrapped[i] < 0 || wrapped[i] >= size) && !wrap_index(cx, &wrapped[i], size)) return NULL;
    return wrapped;
}
