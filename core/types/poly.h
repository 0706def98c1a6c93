/* The inside of a Dim, for the dim*.c files and for passes that take an expression apart.
 *
 *     Dim = number + Poly      Poly = Term + Term + ...      Term = factor * Atom * Atom * ...
 *
 * Atoms and polynomials are interned, and sorted by the order in which they were made, so equal expressions have one
 * address and no result depends on an address or a hash. */
#pragma once

#include "core/types/dim.h"

/* An expression past any of these is unknown. Weight counts the atoms that printing it would visit. */
enum { MAX_DEGREE = 6, MAX_TERMS = 16, MAX_WEIGHT = 160 };

typedef struct {
    int64_t lowest, highest; /* INT64_MIN and INT64_MAX stand for no bound */
} Interval;

typedef enum {
    ATOM_SYMBOL,
    ATOM_DIV,
    ATOM_FLOOR_DIV,
    ATOM_MOD,
    ATOM_MIN,
    ATOM_MAX,
    ATOM_BROADCAST,
    ATOM_NONZERO_OR,
} AtomKind;

typedef struct {
    AtomKind kind;
    Dim a, b;         /* the operands, unless it is a symbol */
    const char *name; /* of a symbol that the model names */
    Interval range;
    int id, weight;
    int newest; /* the highest id of a symbol in it */
} Atom;

typedef struct {
    int64_t factor;
    int degree;
    const Atom *atoms[MAX_DEGREE];
} Term;

struct Poly {
    const Term *at; /* the highest degree first; none is constant */
    int count;
    Interval range;
    int id, weight, newest;
};

/* An expression under construction, its constant term included; zero-initialised is 0. */
typedef struct {
    Term at[MAX_TERMS];
    int count;
    bool lost; /* it overflowed, or outgrew the limits */
} Sum;

typedef struct {
    const Atom *atom;
    Dim value;
} Settlement;
typedef VEC(Settlement) Settlements;

/* poly.c */

/* Adds `d * times`. */
void sum_add(Sum *sum, Dim d, const Term *times);
void sum_add_term(Sum *sum, const Term *term);
void sum_add_scaled(Sum *sum, Dim d, int64_t factor);
Dim dim_of_sum(Ctx *cx, const Sum *sum);
Dim dim_of_term(Ctx *cx, const Term *term);
/* The atom as it stands, with no attempt to simplify it. */
Dim dim_of_atom(Ctx *cx, AtomKind kind, Dim a, Dim b, Interval range);
/* Makes `dim_of_atom` give `value` for this atom from now on, as when broadcast(a, b) is known to be a. Expressions
 * that hold it already stay as they are. False if the atom is settled, or `value` is no simpler. */
bool dim_settle(Ctx *cx, const Atom *atom, Dim value);
/* Makes it known that a size, if it is one atom, is never 0. False if that is nothing new. The expressions that hold it
 * stay as wide as they are until `dim_narrow_ranges`. */
bool dim_rule_out_zero(Dim size);
void dim_narrow_ranges(Ctx *cx);
Settlements dim_settlements(Ctx *cx);
/* A new symbol, unequal to any other even if the name is the same. `name` may be NULL. */
Dim dim_symbol(Ctx *cx, const char *name, Interval range);
/* The atom, if `d` is just one and of this kind; else NULL. */
const Atom *dim_atom(Dim d, AtomKind kind);
/* Symbols made after a call to `dim_clock` are newer than its result. */
int dim_clock(Ctx *cx);
static inline bool dim_is_newer(Dim d, int clock) { return d.poly && d.poly->newest >= clock; }
/* A fixed order of expressions, with numbers last. */
bool dim_precedes(Dim a, Dim b);

int64_t bound_add(int64_t a, int64_t b, int64_t unbounded);
static inline bool dim_may_be(Dim d, int64_t number) { return dim_lowest(d) <= number && number <= dim_highest(d); }

/* dim_divide.c */

/* The polynomial `q` for which `a` is `q * b`; unknown if there is none. */
Dim dim_exact_quotient(Ctx *cx, Dim a, Dim b);

/* dim_compare.c */

/* `a` unless it is 0, and then `b`: what a computed entry in Reshape's target means. */
Dim dim_nonzero_or(Ctx *cx, Dim a, Dim b);

/* dim.c */

enum { MAX_SYMBOLS = 16 };

typedef struct {
    const Atom *at[MAX_SYMBOLS];
    int count;
} Symbols;

/* Adds the symbols in `d` that the list lacks, while there is room. */
void dim_list_symbols(Dim d, Symbols *symbols);
/* `d` with `value` in the place of `symbol`, simplified. */
Dim dim_substitute(Ctx *cx, Dim d, const Atom *symbol, Dim value);
