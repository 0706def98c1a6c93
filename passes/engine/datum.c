#include "passes/engine/datum.h"

#include "core/ops/op.h"

enum { LONGEST_PLAIN_CONSTANT = 1024, MOST_ITEMS_SHOWN = 8 };

Datum datum_of_ints(Ctx *cx, Ints ints) {
    Datum *items = TEMP(cx, Datum, ints.count);
    for (int i = 0; i < ints.count; i++) items[i] = datum_int(ints.at[i]);
    return datum_list(items, ints.count);
}

Datum datum_of_attr(Ctx *cx, const Attr *attr) {
    if (!attr) return datum_none();
    switch (attr->kind) {
    case ATTR_INT: return datum_int(attr->i);
    case ATTR_FLOAT: return datum_real(attr->f);
    case ATTR_STRING: return datum_text(attr->s.data);
    case ATTR_TENSOR: return datum_constant(formula_leaf(cx, attr->tensor, attr->tensor->dtype));
    case ATTR_INTS: return datum_of_ints(cx, attr->ints);
    case ATTR_FLOATS: {
        Datum *items = TEMP(cx, Datum, attr->floats.count);
        for (int i = 0; i < attr->floats.count; i++) items[i] = datum_real(attr->floats.at[i]);
        return datum_list(items, attr->floats.count);
    }
    case ATTR_STRINGS: {
        Datum *items = TEMP(cx, Datum, attr->strings.count);
        for (int i = 0; i < attr->strings.count; i++) items[i] = datum_text(str_copy(cx, attr->strings.at[i]));
        return datum_list(items, attr->strings.count);
    }
    default: return datum_none();
    }
}

Truth datum_holds(Datum d) {
    switch (d.kind) {
    case D_UNBOUND:
    case D_NONE: return NO;
    case D_TRUTH: return d.truth.holds;
    case D_INTEGER: return truth_not(dim_equal(d.integer, dim_of(0)));
    case D_REAL: return d.real != 0 ? YES : NO;
    case D_LIST: return d.list.count ? YES : NO;
    default: return YES;
    }
}

const Tensor *datum_tensor(Datum d) {
    if (d.kind == D_CONSTANT) return d.constant->operation == F_LEAF ? &d.constant->tensor : NULL;
    const Tensor *data = d.kind == D_VALUE && !d.value->kept ? d.value->type.data : NULL;
    return data && data->kind == KIND_TENSOR ? data : NULL;
}

static bool is_number(Datum d) { return d.kind == D_REAL || (d.kind == D_INTEGER && dim_is_number(d.integer)); }

bool datum_is_constant(Datum d) {
    if (d.kind != D_LIST) return is_number(d) || d.kind == D_CONSTANT || datum_tensor(d);
    EACH(item, d.list)
        if (!is_number(*item)) return false;
    return true;
}

Datum datum_plain(Ctx *cx, Datum d) {
    const Tensor *t = datum_tensor(d);
    if (!t || t->rank > 1 || !dtype_in(t->dtype, (INTEGERS | ONLY(BOOL)) & ~ONLY(UINT64))) return d;
    if (t->rank == 0) return datum_int(tensor_int(t, 0));
    return t->dims[0] <= LONGEST_PLAIN_CONSTANT ? datum_of_ints(cx, tensor_ints(cx, t)) : d;
}

bool datum_is_integral(Datum d) {
    if (d.kind != D_LIST) return d.kind == D_INTEGER;
    EACH(item, d.list)
        if (item->kind != D_INTEGER) return false;
    return true;
}

static const Formula *formula_of_numbers(Ctx *cx, Datum d) {
    Datums items = d.kind == D_LIST ? d.list : (Datums){&d, 1};
    Tensor t = {KIND_TENSOR, datum_is_integral(d) ? DT_INT64 : DT_DOUBLE, d.kind == D_LIST, {items.count}};
    t.data = TEMP(cx, double, items.count);
    for (int i = 0; i < items.count; i++) {
        if (items.at[i].kind == D_REAL)
            tensor_set_real(&t, i, items.at[i].real);
        else
            tensor_set_int(&t, i, items.at[i].integer.number);
    }
    return formula_leaf(cx, &t, DT_UNDEFINED);
}

const Formula *datum_formula(Ctx *cx, Datum d) {
    if (!datum_is_constant(d)) return NULL;
    const Tensor *t = datum_tensor(d);
    if (t && !dtype_in(t->dtype, ANY_DTYPE & ~(COMPLEX | ONLY(STRING)))) return NULL;
    if (d.kind == D_CONSTANT) return d.constant;
    return t ? formula_leaf(cx, t, t->dtype) : formula_of_numbers(cx, d);
}

Type datum_type(Datum d) {
    if (d.kind == D_VALUE) return d.value->type;
    if (d.kind == D_INTEGER || d.kind == D_REAL) return type_tensor(DT_UNDEFINED, 0);
    if (d.kind != D_LIST && d.kind != D_CONSTANT) return type_tensor(DT_UNDEFINED, RANK_UNKNOWN);
    Type type =
        type_of_tensor(d.kind == D_LIST ? &(Tensor){KIND_TENSOR, DT_INT64, 1, {d.list.count}} : &d.constant->tensor);
    type.dtype = d.kind == D_LIST ? DT_UNDEFINED : d.constant->dtype;
    type.data = NULL;
    return type;
}

static Truth lists_same(Ctx *cx, Datums a, Datums b) {
    Truth truth = a.count == b.count ? YES : NO;
    for (int i = 0; i < a.count && truth != NO; i++) truth = truth_and(truth, datum_same(cx, a.at[i], b.at[i]));
    return truth;
}

Truth datum_same(Ctx *cx, Datum a, Datum b) {
    if (a.kind == D_VALUE && b.kind == D_VALUE && a.value == b.value) return YES;
    if (datum_tensor(a) && datum_tensor(b)) return tensor_equal(datum_tensor(a), datum_tensor(b)) ? YES : NO;
    a = datum_plain(cx, a);
    b = datum_plain(cx, b);
    if (a.kind == D_INTEGER && b.kind == D_REAL) return datum_same(cx, b, a);
    if (a.kind == D_REAL && is_number(b))
        return a.real == (b.kind == D_REAL ? b.real : (double)b.integer.number) ? YES : NO;
    if (a.kind != b.kind) return NO;
    switch (a.kind) {
    case D_NONE: return YES;
    case D_INTEGER: return dim_equal(a.integer, b.integer);
    case D_TEXT: return same(a.text, b.text) ? YES : NO;
    case D_LIST: return lists_same(cx, a.list, b.list);
    case D_CONSTANT: return a.constant == b.constant ? YES : UNSURE;
    case D_TRUTH:
        if (a.truth.holds == UNSURE || b.truth.holds == UNSURE) return UNSURE;
        return a.truth.holds == b.truth.holds ? YES : NO;
    case D_ATTRS: return node_same_operator(a.owner, b.owner) ? YES : NO;
    default: return NO;
    }
}

const char *datum_describe(Ctx *cx, Datum d) {
    d = datum_plain(cx, d);
    const Tensor *t = datum_tensor(d);
    if (t && tensor_count(t) == 1 && dtype_is_float(t->dtype)) return format(cx, "%.9g", tensor_real(t, 0));
    Type type = datum_type(d);
    switch (d.kind) {
    case D_INTEGER: return dim_text(cx, d.integer);
    case D_REAL: return format(cx, "%.9g", d.real);
    case D_TEXT: return format(cx, "\"%s\"", d.text);
    case D_TRUTH: return d.truth.holds == YES ? "true" : d.truth.holds == NO ? "false" : "unknown";
    case D_VALUE: return format(cx, "'%s' (%s)", d.value->name ? d.value->name : "", type_text(cx, &type));
    case D_CONSTANT: return format(cx, "a constant (%s)", type_text(cx, &type));
    case D_ATTRS: return "a set of attributes";
    case D_LIST: {
        Names shown = {0};
        for (int i = 0; i < d.list.count && i <= MOST_ITEMS_SHOWN; i++)
            PUSH(cx, shown, i < MOST_ITEMS_SHOWN ? datum_describe(cx, d.list.at[i]) : "...");
        return format(cx, "[%s]", names_join(cx, shown, ", "));
    }
    default: return "none";
    }
}
