/* A node's attributes as the file gives them. core/ops/op.h reads them with the operator's defaults. */
#pragma once

#include "core/types/tensor.h"

typedef struct Graph Graph;

typedef enum {
    ATTR_OTHER, /* a kind that only passes through, as `source` */
    ATTR_INT,
    ATTR_FLOAT,
    ATTR_STRING,
    ATTR_TENSOR,
    ATTR_GRAPH,
    ATTR_INTS,
    ATTR_FLOATS,
    ATTR_STRINGS,
} AttrKind;

typedef struct {
    const float *at;
    int count;
} Floats;

typedef struct {
    const Str *at;
    int count;
} Strs;

typedef struct {
    const char *name;
    AttrKind kind;
    union {
        int64_t i;
        float f;
        Str s; /* followed by a NUL */
        const Tensor *tensor;
        Graph *graph;
        Ints ints;
        Floats floats;
        Strs strings;
    };
    const char *reference; /* in a function body: the caller's attribute that gives the value */
    const void *source;    /* the reader's record of it; drop this when the value changes */
} Attr;

typedef struct {
    const Attr *at;
    int count;
} Attrs;

/* One under construction. */
typedef VEC(Attr) AttrList;

#define ATTRS(...) ((Attrs){(const Attr[]){__VA_ARGS__}, COUNT_OF(((const Attr[]){__VA_ARGS__}))})
#define NO_ATTRS ((Attrs){0})

static inline Attr int_attr(const char *name, int64_t i) { return (Attr){name, ATTR_INT, .i = i}; }
static inline Attr float_attr(const char *name, float f) { return (Attr){name, ATTR_FLOAT, .f = f}; }
static inline Attr string_attr(const char *name, const char *s) { return (Attr){name, ATTR_STRING, .s = str_of(s)}; }
static inline Attr tensor_attr(const char *name, const Tensor *t) { return (Attr){name, ATTR_TENSOR, .tensor = t}; }
static inline Attr graph_attr(const char *name, Graph *g) { return (Attr){name, ATTR_GRAPH, .graph = g}; }
static inline Attr ints_attr(const char *name, Ints ints) { return (Attr){name, ATTR_INTS, .ints = ints}; }
static inline Attr floats_attr(const char *name, Floats floats) { return (Attr){name, ATTR_FLOATS, .floats = floats}; }

const Attr *attrs_find(Attrs attrs, const char *name);
/* Compares values and not names. A graph or an opaque value is equal only to itself. */
bool attr_equal(const Attr *a, const Attr *b);
uint64_t attr_hash(const Attr *attr);
const char *attr_kind_name(AttrKind kind);
