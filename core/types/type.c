#include "core/types/type.h"

Type type_tensor(DType dtype, int rank) {
    Type t = {.kind = KIND_TENSOR, .dtype = dtype, .rank = rank};
    for (int axis = 0; axis < MAX_RANK; axis++) t.dims[axis] = dim_unknown();
    return t;
}

Type type_of_tensor(const Tensor *t) {
    if (!tensor_present(t)) return (Type){.rank = RANK_UNKNOWN};
    if (t->kind != KIND_TENSOR) return (Type){.kind = t->kind, .dtype = t->dtype, .rank = RANK_UNKNOWN, .data = t};
    Type type = {.kind = KIND_TENSOR, .dtype = t->dtype, .rank = t->rank, .data = t};
    for (int axis = 0; axis < t->rank; axis++) type.dims[axis] = dim_of(t->dims[axis]);
    return type;
}

bool type_is_static(const Type *t) {
    for (int axis = 0; axis < t->rank; axis++)
        if (!dim_is_number(t->dims[axis])) return false;
    return t->kind == KIND_TENSOR && type_has_rank(t);
}

Ints type_sizes(const Type *t, int64_t room[MAX_RANK]) {
    for (int axis = 0; axis < t->rank; axis++) room[axis] = t->dims[axis].number;
    return (Ints){room, t->rank};
}

bool type_same_shape(const Type *a, const Type *b) {
    if (a->kind != KIND_TENSOR || b->kind != KIND_TENSOR || !type_has_rank(a) || a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!dim_same(a->dims[axis], b->dims[axis])) return false;
    return true;
}

bool type_broadcasts_into(Ctx *cx, const Type *part, const Type *whole) {
    if (part->rank == 0) return true;
    if (!type_has_rank(part) || part->rank > whole->rank) return false;
    const Dim *facing = whole->dims + whole->rank - part->rank;
    for (int axis = 0; axis < part->rank; axis++)
        if (!dim_is(part->dims[axis], 1) && !dim_same(dim_broadcast(cx, part->dims[axis], facing[axis]), facing[axis]))
            return false;
    return true;
}

Dim type_span(Ctx *cx, const Type *t, int begin, int end) {
    Dim product = dim_of(1);
    for (int axis = begin; axis < end; axis++) product = dim_mul(cx, product, t->dims[axis]);
    return product;
}

Dim type_count(Ctx *cx, const Type *t) { return type_has_rank(t) ? type_span(cx, t, 0, t->rank) : dim_unknown(); }

int type_length(const Type *t) {
    if (!type_is_static(t)) return -1;
    double count = 1;
    for (int axis = 0; axis < t->rank; axis++) count *= (double)t->dims[axis].number;
    return count >= 0 && count <= INT32_MAX ? (int)count : -1;
}

Dim type_item(const Type *t, int index) {
    if (index < 0 || index >= type_length(t)) return dim_unknown();
    if (t->data) return dtype_in(t->dtype, INTEGERS | ONLY(BOOL)) ? dim_of(tensor_int(t->data, index)) : dim_unknown();
    return t->items ? t->items[index] : dim_unknown();
}

static const char *tensor_type_text(Ctx *cx, const Type *t) {
    const char *dtype = t->dtype ? dtype_name(t->dtype) : "?";
    if (t->rank == 0) return dtype;
    Text dims = {0};
    for (int axis = 0; axis < t->rank; axis++)
        text_printf(cx, &dims, "%s%s", axis ? "," : "", dim_text(cx, t->dims[axis]));
    return format(cx, "%s[%s]", dtype, text_string(&dims));
}

const char *type_text(Ctx *cx, const Type *t) {
    if (t->kind == KIND_ABSENT) return "nothing";
    const char *text = t->kind == KIND_OTHER ? "other" : tensor_type_text(cx, t);
    if (t->kind == KIND_MAP) text = format(cx, "map(%s)", text);
    if (t->kind == KIND_SEQUENCE) text = format(cx, "seq(%s)", text);
    return t->optional ? format(cx, "optional(%s)", text) : text;
}
