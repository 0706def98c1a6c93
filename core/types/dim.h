/* A size, or any integer in shape arithmetic: a number plus an interned polynomial over symbols and opaque atoms
 * (division, remainder, min, max, broadcast). Equal expressions have equal fields. A symbol may be any size from 0 up.
 * Arithmetic on numbers allocates nothing, so the interpreter runs the same shape rules as inference does. */
#pragma once

#include "core/base/ctx.h"

typedef struct Poly Poly;

typedef struct {
    int64_t number;
    const Poly *poly; /* NULL for a plain number */
} Dim;

/* Only YES permits a rewrite, and only NO an error. */
typedef enum { NO, YES, UNSURE } Truth;

extern const Poly unknown_poly;

static inline Dim dim_of(int64_t number) { return (Dim){number, NULL}; }
/* Equal to nothing, not even itself. Arithmetic passes it on, and gives it for an overflow or a division by zero.
 * Inference turns each one that a shape rule returns into a fresh symbol. */
static inline Dim dim_unknown(void) { return (Dim){0, &unknown_poly}; }
/* The one symbol for all sizes that are called `name`. */
Dim dim_named(Ctx *cx, const char *name);
/* A new symbol, for a size that depends on data. */
Dim dim_fresh(Ctx *cx);

static inline bool dim_is_number(Dim d) { return !d.poly; }
static inline bool dim_is_unknown(Dim d) { return d.poly == &unknown_poly; }
static inline bool dim_is(Dim d, int64_t number) { return !d.poly && d.number == number; }
/* Whether they are provably equal. */
static inline bool dim_same(Dim a, Dim b) { return a.number == b.number && a.poly == b.poly && !dim_is_unknown(a); }
Truth dim_equal(Dim a, Dim b);
Truth dim_at_most(Ctx *cx, Dim a, Dim b);
/* The bounds of what it can be; INT64_MIN and INT64_MAX stand for none. */
int64_t dim_lowest(Dim d);
int64_t dim_highest(Dim d);

Dim dim_add(Ctx *cx, Dim a, Dim b);
Dim dim_sub(Ctx *cx, Dim a, Dim b);
Dim dim_mul(Ctx *cx, Dim a, Dim b);
Dim dim_div(Ctx *cx, Dim a, Dim b); /* truncates, as ONNX's Div does */
Dim dim_floor_div(Ctx *cx, Dim a, Dim b);
Dim dim_ceil_div(Ctx *cx, Dim a, Dim b);
Dim dim_mod(Ctx *cx, Dim a, Dim b); /* takes the divisor's sign */
Dim dim_min(Ctx *cx, Dim a, Dim b);
Dim dim_max(Ctx *cx, Dim a, Dim b);
/* The size of two axes broadcast together, given that they can be. Not max: 0 with 1 gives 0. */
Dim dim_broadcast(Ctx *cx, Dim a, Dim b);

/* Its value if every symbol were `size`; NaN if it is unknown. For costs, never for a proof. */
double dim_estimate(Dim d, double size);
/* The same, with a size for each symbol. A symbol goes by its number, and has the model's name for it or NULL. */
typedef double SymbolSize(const void *context, int symbol, const char *name);
double dim_evaluate(Dim d, SymbolSize *size_of, const void *context);
/* The number of the one symbol that it is, or -1. */
int dim_symbol_number(Dim d);

/* The model's name for it, if it is one named symbol; else NULL. */
const char *dim_name(Dim d);
/* "12", "batch", "2*batch + 1", "?" */
const char *dim_text(Ctx *cx, Dim d);
