#include "core/ops/expect.h"

#include <inttypes.h>

Dim size_at(const Type *t, int axis) {
    if (axis < 0) axis += t->rank;
    return axis >= 0 && axis < t->rank ? t->dims[axis] : dim_unknown();
}

Dim size_either(Dim a, Dim b) { return dim_is_unknown(a) || (dim_is_number(b) && !dim_is_number(a)) ? b : a; }

Type type_shaped(DType dtype, Shape shape) {
    Type t = type_tensor(dtype, shape.count);
    for (int axis = 0; axis < shape.count; axis++) t.dims[axis] = shape.at[axis];
    return t;
}

bool expect_shape(Ctx *cx, const Type *t, Shape shape, const char *what) {
    if (!type_has_rank(t)) return true;
    bool fits = t->rank == shape.count;
    for (int axis = 0; fits && axis < shape.count; axis++) fits = dim_equal(t->dims[axis], shape.at[axis]) != NO;
    if (fits) return true;
    Type wanted = type_shaped(t->dtype, shape);
    return fail(cx, E_BAD_MODEL, "%s is %s, and must be %s", what, type_text(cx, t), type_text(cx, &wanted));
}

bool expect_rank(Ctx *cx, const Type *t, int rank, const char *what) {
    if (!type_has_rank(t) || t->rank == rank) return true;
    return fail(cx, E_BAD_MODEL, "%s must have rank %d, but is %s", what, rank, type_text(cx, t));
}

bool expect_size(Ctx *cx, Dim size, Dim wanted, const char *what) {
    if (dim_equal(size, wanted) != NO) return true;
    return fail(cx, E_BAD_MODEL, "%s is %s, and must be %s", what, dim_text(cx, size), dim_text(cx, wanted));
}

bool expect_length(Ctx *cx, const Type *list, int length, const char *what) {
    if (!type_is_static(list) || type_length(list) == length) return true;
    return fail(cx, E_BAD_MODEL, "'%s' must have %d elements, but is %s", what, length, type_text(cx, list));
}

bool expect_broadcast_into(Ctx *cx, const Type *part, const Type *whole) {
    if (!type_has_rank(whole)) return true;
    bool fits = part->rank <= whole->rank;
    for (int back = 1; back <= part->rank && fits; back++) {
        Dim size = size_at(part, -back);
        fits = dim_equal(size, dim_of(1)) != NO || dim_equal(size, size_at(whole, -back)) != NO;
    }
    return fits || fail(cx, E_BAD_MODEL, "%s does not broadcast to %s", type_text(cx, part), type_text(cx, whole));
}

bool expect_single(Ctx *cx, const Type *t, const char *what) {
    for (int axis = 0; axis < t->rank; axis++)
        if (dim_equal(t->dims[axis], dim_of(1)) == NO)
            return fail(cx, E_BAD_MODEL, "%s must be one number, but is %s", what, type_text(cx, t));
    return true;
}

bool expect_least_rank(Ctx *cx, const Type *t, int rank, const char *what) {
    if (!type_has_rank(t) || t->rank >= rank) return true;
    return fail(cx, E_BAD_MODEL, "%s must have rank %d or more, but is %s", what, rank, type_text(cx, t));
}

bool expect_at_least(Ctx *cx, Dim number, int64_t lowest, const char *what) {
    if (!dim_is_number(number) || (number.number >= lowest && number.number <= INT32_MAX)) return true;
    return fail(cx, E_BAD_MODEL, "%s is %" PRId64 ", and must be from %" PRId64 " to %d", what, number.number, lowest,
                INT32_MAX);
}

bool expect_multiple(Ctx *cx, Dim total, Dim parts, Dim *each, const char *what) {
    if (dim_is_number(parts) && (parts.number < 1 || (dim_is_number(total) && total.number % parts.number != 0)))
        return fail(cx, E_BAD_MODEL, "%s is %s, which does not divide into %s", what, dim_text(cx, total),
                    dim_text(cx, parts));
    *each = dim_div(cx, total, parts);
    return true;
}

bool expect_absent(Ctx *cx, const Node *n, const Type in[], int operand) {
    if (!type_present(&in[operand])) return true;
    return fail(cx, E_UNSUPPORTED, "its input '%s' is not implemented", operand_def(n->op, operand)->name);
}

int attr_choice(Ctx *cx, const Node *n, const char *name, const char *const choices[]) {
    const char *value = attr_string(n, name);
    Names known = {(const char **)choices};
    for (; choices[known.count]; known.count++)
        if (same(choices[known.count], value)) return known.count;
    fail(cx, E_UNSUPPORTED, "its attribute '%s' is '%s', and must be one of: %s", name, value,
         names_join(cx, known, ", "));
    return 0;
}

bool attr_dtype(Ctx *cx, const Node *n, const char *name, DTypeSet allowed, DType otherwise, DType *dtype) {
    int64_t number = attr_int(n, name);
    if (number == 0) number = otherwise;
    if (number != 0 && !(dtype_exists(number) && dtype_in((DType)number, allowed)))
        return fail(cx, E_UNSUPPORTED, "its attribute '%s' cannot be %s", name,
                    dtype_exists(number) ? dtype_name((DType)number) : format(cx, "%" PRId64, number));
    *dtype = (DType)number;
    return true;
}

bool attr_ints_each(Ctx *cx, const Node *n, const char *name, int count, int64_t lowest, int64_t values[]) {
    Ints given = attr_ints(n, name);
    if (given.count != 0 && given.count != count)
        return fail(cx, E_BAD_MODEL, "its attribute '%s' has %d entries, and must have %d", name, given.count, count);
    for (int i = 0; i < count; i++) {
        values[i] = given.count ? given.at[i] : lowest;
        if (!expect_at_least(cx, dim_of(values[i]), lowest, name)) return false;
    }
    return true;
}
