/* What a name in a rule stands for. Lists and formulas are TEMP memory, and last for one attempt at one node. */
#pragma once

#include "core/graph/graph.h"
#include "passes/engine/formula.h"

typedef enum {
    D_UNBOUND,
    D_NONE, /* an omitted input or attribute; also what a failed evaluation gives */
    D_INTEGER,
    D_REAL,
    D_TEXT,
    D_TRUTH,
    D_LIST,
    D_VALUE,
    D_CONSTANT, /* one that is no value of the graph yet */
    D_ATTRS,
} DatumKind;

typedef struct Datum Datum;

typedef struct {
    const Datum *at;
    int count;
} Datums;

/* A comparison of several elements can be asked about every one or any one. */
typedef struct {
    Truth holds, every, some;
} Truths;

struct Datum {
    DatumKind kind;
    union {
        Dim integer;
        double real;
        const char *text;
        Truths truth;
        Datums list;
        Value *value;
        const Formula *constant;
        struct {
            Attrs attrs;
            const Node *owner;
        };
    };
};

static inline Datum datum_none(void) { return (Datum){D_NONE}; }
static inline Datum datum_dim(Dim d) { return (Datum){D_INTEGER, .integer = d}; }
static inline Datum datum_int(int64_t number) { return datum_dim(dim_of(number)); }
static inline Datum datum_real(double real) { return (Datum){D_REAL, .real = real}; }
static inline Datum datum_text(const char *text) { return (Datum){D_TEXT, .text = text}; }
static inline Datum datum_truth(Truth truth) { return (Datum){D_TRUTH, .truth = {truth, truth, truth}}; }
static inline Datum datum_bool(bool yes) { return datum_truth(yes ? YES : NO); }
static inline Datum datum_list(const Datum *at, int count) { return (Datum){D_LIST, .list = {at, count}}; }
static inline Datum datum_value(Value *v) { return v ? (Datum){D_VALUE, .value = v} : datum_none(); }
static inline Datum datum_constant(const Formula *f) { return f ? (Datum){D_CONSTANT, .constant = f} : datum_none(); }
Datum datum_of_ints(Ctx *cx, Ints ints);
/* None for NULL, and for a kind that rules cannot see. */
Datum datum_of_attr(Ctx *cx, const Attr *attr);

static inline Truth truth_not(Truth a) { return a == UNSURE ? UNSURE : a == YES ? NO : YES; }
static inline Truth truth_and(Truth a, Truth b) { return a == NO || b == NO ? NO : a == YES ? b : UNSURE; }
static inline Truth truth_or(Truth a, Truth b) { return truth_not(truth_and(truth_not(a), truth_not(b))); }
/* None and zero are false, and every value of the graph is true. */
Truth datum_holds(Datum d);

/* The elements of a constant that need no computing, or NULL. A value that the user keeps is no constant. */
const Tensor *datum_tensor(Datum d);
/* Whether it is numbers or tensors that are known now. */
bool datum_is_constant(Datum d);
/* A short constant of integers as an integer or a list of them; anything else as it is. */
Datum datum_plain(Ctx *cx, Datum d);
/* Whether it is an integer or a list of them. */
bool datum_is_integral(Datum d);
/* NULL unless it is constant and made of numbers. */
const Formula *datum_formula(Ctx *cx, Datum d);
/* Its type as a tensor, as far as that is known. */
Type datum_type(Datum d);
/* The same value of the graph, or equal constants, texts or lists. */
Truth datum_same(Ctx *cx, Datum a, Datum b);
/* For messages. */
const char *datum_describe(Ctx *cx, Datum d);
