#include <inttypes.h>

#include "core/formats/import/import.h"
#include "core/types/convert.h"

bool(unsupported)(SourceOp *op, const char *format, ...) {
    Text what = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(op->cx, &what, format, args);
    va_end(args);
    return fail(op->cx, E_UNSUPPORTED, "%s is not supported", text_string(&what));
}

const Attr *take_attr(SourceOp *op, const char *name) {
    const Attr *attr = attrs_find(op->attrs, name);
    if (attr) op->taken[attr - op->attrs.at] = true;
    return attr;
}

static const Attr *of_kind(SourceOp *op, const Attr *attr, AttrKind kind) {
    if (!attr || attr->kind == kind) return attr;
    fail(op->cx, E_BAD_MODEL, "its attribute '%s' must be of type %s, not %s", attr->name, attr_kind_name(kind),
         attr_kind_name(attr->kind));
    return NULL;
}

int64_t take_int(SourceOp *op, const char *name, int64_t fallback) {
    const Attr *attr = of_kind(op, take_attr(op, name), ATTR_INT);
    return attr ? attr->i : fallback;
}

float take_float(SourceOp *op, const char *name, float fallback) {
    const Attr *attr = take_attr(op, name);
    if (attr && attr->kind == ATTR_INT) return (float)attr->i;
    return of_kind(op, attr, ATTR_FLOAT) ? attr->f : fallback;
}

const char *take_string(SourceOp *op, const char *name, const char *fallback) {
    const Attr *attr = of_kind(op, take_attr(op, name), ATTR_STRING);
    return attr ? str_copy(op->cx, attr->s) : fallback;
}

Ints take_ints(SourceOp *op, const char *name, Ints fallback) {
    const Attr *attr = take_attr(op, name);
    if (attr && attr->kind == ATTR_INT) return (Ints){&attr->i, 1};
    return of_kind(op, attr, ATTR_INTS) ? attr->ints : fallback;
}

Floats take_floats(SourceOp *op, const char *name) {
    const Attr *attr = take_attr(op, name);
    if (attr && attr->kind == ATTR_FLOAT) return (Floats){&attr->f, 1};
    if (attr && (attr->kind == ATTR_INT || attr->kind == ATTR_INTS)) {
        Ints ints = take_ints(op, name, NO_INTS);
        return (Floats){tensor_small(op->cx, DT_FLOAT, INTS(ints.count), ints.at, DT_INT64)->data, ints.count};
    }
    return of_kind(op, attr, ATTR_FLOATS) ? attr->floats : (Floats){0};
}

int take_choice(SourceOp *op, const char *name, const char *choices) {
    const char *value = take_string(op, name, NULL);
    for (int index = 0; value && *choices; index++) {
        size_t size = strcspn(choices, " ");
        if (str_equal(str_of(value), (Str){choices, size})) return index;
        choices += size + (choices[size] == ' ');
    }
    if (value) unsupported(op, "%s = %s", name, value);
    return 0;
}

void take_only(SourceOp *op, const char *name, int64_t value) {
    int64_t given = take_int(op, name, value);
    if (given != value) unsupported(op, "%s = %" PRId64, name, given);
}

void give_all(SourceOp *op, const Node *n) {
    for (int i = 0; n && i < n->out_count; i++) give(op, n->out[i]);
}

int known_rank(SourceOp *op, const Value *v) {
    if (v && type_has_rank(&v->type)) return v->type.rank;
    return unsupported(op, "an operand of unknown rank");
}

int64_t known_size(SourceOp *op, const Value *v, int axis) {
    int rank = known_rank(op, v);
    if (!ok(op->cx) || !wrap_axis(op->cx, axis, rank, &axis)) return 0;
    if (dim_is_number(v->type.dims[axis])) return v->type.dims[axis].number;
    return unsupported(op, "an operand whose size along axis %d is not fixed", axis);
}

/* Inference follows a small tensor element by element, and may know them all. */
static const Tensor *tensor_from_items(Ctx *cx, const Type *type) {
    int length = type_length(type);
    if (length < 0 || length > MAX_ITEMS || (length && !type->items) || !dtype_converts(type->dtype)) return NULL;
    int64_t items[MAX_ITEMS], dims[MAX_RANK];
    for (int i = 0; i < length; i++) {
        if (!dim_is_number(type->items[i])) return NULL;
        items[i] = type->items[i].number;
    }
    return tensor_small(cx, type->dtype, type_sizes(type, dims), items, DT_INT64);
}

const Tensor *known_tensor(SourceOp *op, Value *v, const char *what) {
    const Tensor *t = !v ? NULL : v->type.data ? v->type.data : tensor_from_items(op->cx, &v->type);
    if (!t || t->kind != KIND_TENSOR || !dtype_converts(t->dtype))
        unsupported(op, "an operand '%s' that is not a constant", what);
    return ok(op->cx) ? t : NULL;
}

Ints known_ints(SourceOp *op, Value *v, const char *what) {
    const Tensor *t = known_tensor(op, v, what);
    return t ? tensor_ints(op->cx, t) : NO_INTS;
}

int64_t known_int(SourceOp *op, Value *v, const char *what) {
    Ints ints = known_ints(op, v, what);
    return ints.count == 1 ? ints.at[0] : fail(op->cx, E_BAD_MODEL, "its operand '%s' must be one number", what);
}

Value *scalar_like(SourceOp *op, const Value *like, double value) {
    return like ? build_scalar(op->b, like->type.dtype, value) : NULL;
}

void translate_same(SourceOp *op) { give(op, build(op->b, op->mapping->becomes, op->in, NO_ATTRS)); }

void translate_vanishing(SourceOp *op) { give(op, op->in.at[0]); }
