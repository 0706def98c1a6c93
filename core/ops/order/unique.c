#include <stdlib.h>

#include "core/ops/expect.h"
#include "core/ops/order/keys.h"

enum { VALUES_OUT, FIRST_PLACES, INVERSE, COUNTS };

/* The input as [outer, size, inner]; the slices along the middle axis are what is compared. */
typedef struct {
    const Tensor *x;
    int64_t outer, size, inner;
} Slices;

/* Equal slices: `count` entries of the sorted order from `start` on, of which the earliest is slice `first`. */
typedef struct {
    int64_t first, start, count;
} Group;

static bool unique_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim size = type_count(cx, &in[0]);
    if (dtype_in(in[0].dtype, COMPLEX)) return fail(cx, E_UNSUPPORTED, "complex numbers have no order");
    if (!attr_of(n, "axis")) {
        out[VALUES_OUT] = type_tensor(in[0].dtype, 1);
    } else if (type_has_rank(&in[0])) {
        int axis;
        if (!wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &axis)) return false;
        size = in[0].dims[axis];
        out[VALUES_OUT] = in[0];
        out[VALUES_OUT].dims[axis] = dim_unknown();
    }
    out[FIRST_PLACES] = out[COUNTS] = type_tensor(DT_INT64, 1);
    out[INVERSE] = type_shaped(DT_INT64, SHAPE(size));
    return true;
}

static int compare_slices(const Slices *s, int64_t a, int64_t b) {
    for (int64_t o = 0; o < s->outer; o++)
        for (int64_t i = 0; i < s->inner; i++) {
            int order =
                compare_elements(s->x, (o * s->size + a) * s->inner + i, s->x, (o * s->size + b) * s->inner + i);
            if (order) return order;
        }
    return 0;
}

static int by_slice(const void *one, const void *other, void *slices) {
    int64_t a = *(const int64_t *)one, b = *(const int64_t *)other;
    int order = compare_slices(slices, a, b);
    return order ? order : (a > b) - (a < b);
}

static int by_first_place(const void *one, const void *other) {
    const Group *a = one, *b = other;
    return (a->first > b->first) - (a->first < b->first);
}

static int64_t group_slices(Slices *s, int64_t *order, Group *groups) {
    int64_t count = 0;
    for (int64_t i = 0; i < s->size; i++) order[i] = i;
    qsort_r(order, s->size, sizeof *order, by_slice, s);
    for (int64_t i = 0; i < s->size; i++) {
        if (i == 0 || compare_slices(s, order[i - 1], order[i]) != 0) groups[count++] = (Group){order[i], i};
        groups[count - 1].count++;
    }
    return count;
}

static bool unique_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor x = in[0];
    int axis = 0;
    if (!attr_of(n, "axis")) {
        x.dims[0] = tensor_count(&x);
        x.rank = 1;
    } else if (!wrap_axis(cx, attr_int(n, "axis"), x.rank, &axis)) {
        return false;
    }
    Slices s = {&x, tensor_count(&x) ? tensor_span(&x, 0, axis) : 0, x.dims[axis], tensor_span(&x, axis + 1, x.rank)};
    if (!tensor_alloc(cx, &out[INVERSE], DT_INT64, INTS(s.size))) return false;
    int64_t *order = TEMP(cx, int64_t, s.size);
    Group *groups = TEMP(cx, Group, s.size);
    Tensor shape = x;
    int64_t count = shape.dims[axis] = group_slices(&s, order, groups);
    if (!attr_int(n, "sorted")) qsort(groups, count, sizeof *groups, by_first_place);
    if (!tensor_alloc(cx, &out[VALUES_OUT], x.dtype, tensor_dims(&shape)) ||
        !tensor_alloc(cx, &out[FIRST_PLACES], DT_INT64, INTS(count)) ||
        !tensor_alloc(cx, &out[COUNTS], DT_INT64, INTS(count)))
        return false;
    for (int64_t g = 0; g < count; g++) {
        tensor_set_int(&out[FIRST_PLACES], g, groups[g].first);
        tensor_set_int(&out[COUNTS], g, groups[g].count);
        for (int64_t i = 0; i < groups[g].count; i++) tensor_set_int(&out[INVERSE], order[groups[g].start + i], g);
        for (int64_t o = 0; o < s.outer; o++)
            memcpy(tensor_at(&out[VALUES_OUT], (o * count + g) * s.inner),
                   tensor_at(&x, (o * s.size + groups[g].first) * s.inner), s.inner * dtype_size(x.dtype));
    }
    return true;
}

const OpDef unique_ops[] = {
    {.name = "Unique",
     .since = 11,
     .types = PLAIN_TYPES,
     BFLOAT16_SINCE(28),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("axis", INT), INT_ATTR("sorted", 1)),
     .outputs = 4,
     .flags = OP_ALLOCATES | OP_EXACT,
     .jumps = {.steps = FIRST_OPERAND},
     .shape = unique_shape,
     .eval = unique_eval,
     .traits = TRAIT_OPTIONAL_OUTPUTS},
    {0},
};
