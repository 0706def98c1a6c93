#include "core/graph/attr.h"

#include "core/base/map.h"

const Attr *attrs_find(Attrs attrs, const char *name) {
    EACH(attr, attrs)
        if (same(attr->name, name)) return attr;
    return NULL;
}

/* The bytes that decide equality, for the kinds that have such. */
static Str plain_bytes(const Attr *attr) {
    switch (attr->kind) {
    case ATTR_INT: return (Str){(const char *)&attr->i, sizeof attr->i};
    case ATTR_FLOAT: return (Str){(const char *)&attr->f, sizeof attr->f};
    case ATTR_STRING: return attr->s;
    case ATTR_INTS: return (Str){(const char *)attr->ints.at, attr->ints.count * sizeof(int64_t)};
    case ATTR_FLOATS: return (Str){(const char *)attr->floats.at, attr->floats.count * sizeof(float)};
    default: return (Str){0};
    }
}

static bool strs_equal(Strs a, Strs b) {
    if (a.count != b.count) return false;
    for (int i = 0; i < a.count; i++)
        if (!str_equal(a.at[i], b.at[i])) return false;
    return true;
}

bool attr_equal(const Attr *a, const Attr *b) {
    if (a->reference || b->reference) return a->reference && b->reference && same(a->reference, b->reference);
    if (a->kind != b->kind) return false;
    switch (a->kind) {
    case ATTR_OTHER: return a->source == b->source;
    case ATTR_GRAPH: return a->graph == b->graph;
    case ATTR_TENSOR: return tensor_equal(a->tensor, b->tensor);
    case ATTR_STRINGS: return strs_equal(a->strings, b->strings);
    default: return str_equal(plain_bytes(a), plain_bytes(b));
    }
}

uint64_t attr_hash(const Attr *attr) {
    if (attr->reference) return 0;
    if (attr->kind == ATTR_TENSOR) return tensor_hash(attr->tensor);
    Str bytes = plain_bytes(attr);
    return hash_bytes(bytes.data, bytes.size);
}

const char *attr_kind_name(AttrKind kind) {
    static const char *const names[] = {"other", "int",  "float",  "string", "tensor",
                                        "graph", "ints", "floats", "strings"};
    return names[kind];
}
