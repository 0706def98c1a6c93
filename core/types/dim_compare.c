/* Comparing sizes, and choosing between them. */
#include "core/base/bounds.h"
#include "core/types/poly.h"

enum {
    PROOF_DEPTH = 3,   /* atoms that one comparison may look inside */
    MAX_BROADCAST = 8, /* different sizes in one broadcast */
};

/* Whether `d` moves in steps that miss `number`: 3*n + 2 is never 1. */
static bool steps_over(Dim d, Dim number) {
    int64_t stride = d.poly && !number.poly ? d.poly->at[0].factor : 0;
    if (stride < 2 || stride > INT32_MAX) return false;
    EACH(term, *d.poly)
        if (term->factor % stride) return false;
    return (d.number % stride - number.number % stride) % stride != 0;
}

Truth dim_equal(Dim a, Dim b) {
    if (dim_is_unknown(a) || dim_is_unknown(b)) return UNSURE;
    if (a.poly == b.poly) return a.number == b.number ? YES : NO;
    if (steps_over(a, b) || steps_over(b, a)) return NO;
    return dim_highest(a) < dim_lowest(b) || dim_highest(b) < dim_lowest(a) ? NO : UNSURE;
}

static bool never_negative(Ctx *cx, Dim d, int depth);

/* Whether `rest + factor * atom` is never negative, by what bounds the atom. */
static bool bounded_by_operands(Ctx *cx, Dim rest, int64_t factor, const Atom *atom, int depth) {
    Dim with_a = dim_mul(cx, atom->a, dim_of(factor));
    if (atom->kind == ATOM_FLOOR_DIV) {
        if (!dim_is_number(atom->b) || atom->b.number <= 0) return false;
        Dim slack = dim_of(atom->b.number - 1); /* a - slack <= b * floor(a / b) <= a */
        if (factor > 0) with_a = dim_sub(cx, with_a, dim_mul(cx, slack, dim_of(factor)));
        return never_negative(cx, dim_add(cx, dim_add(cx, dim_mul(cx, rest, atom->b), with_a), slack), depth);
    }
    bool is_larger = atom->kind == ATOM_BROADCAST && dim_lowest(atom->a) > 0 && dim_lowest(atom->b) > 0;
    bool one_is_enough = (is_larger ? ATOM_MAX : atom->kind) == (factor > 0 ? ATOM_MAX : ATOM_MIN);
    if (never_negative(cx, dim_add(cx, rest, with_a), depth) == one_is_enough) return one_is_enough;
    return never_negative(cx, dim_add(cx, rest, dim_mul(cx, atom->b, dim_of(factor))), depth);
}

static bool never_negative(Ctx *cx, Dim d, int depth) {
    if (dim_lowest(d) >= 0) return true;
    if (depth == 0 || !d.poly || dim_highest(d) < 0) return false;
    /* The newest atom is the outermost. */
    for (int i = d.poly->count - 1; i >= 0; i--) {
        const Term *term = &d.poly->at[i];
        AtomKind kind = term->atoms[0]->kind;
        if (term->degree > 1 || kind == ATOM_SYMBOL || kind == ATOM_DIV || kind == ATOM_MOD) continue;
        return bounded_by_operands(cx, dim_sub(cx, d, dim_of_term(cx, term)), term->factor, term->atoms[0], depth - 1);
    }
    return false;
}

static bool provably_at_most(Ctx *cx, Dim a, Dim b) {
    if (dim_is_unknown(a) || dim_is_unknown(b)) return false;
    if (a.poly == b.poly) return a.number <= b.number;
    return dim_highest(a) <= dim_lowest(b) || never_negative(cx, dim_sub(cx, b, a), PROOF_DEPTH);
}

Truth dim_at_most(Ctx *cx, Dim a, Dim b) {
    if (provably_at_most(cx, a, b)) return YES;
    return provably_at_most(cx, dim_add(cx, b, dim_of(1)), a) ? NO : UNSURE;
}

/* min(n + 1, 5) is kept as min(n, 4) + 1, so that it has one spelling. */
static Dim extreme(Ctx *cx, AtomKind kind, Dim a, Dim b) {
    if (provably_at_most(cx, a, b)) return kind == ATOM_MIN ? a : b;
    if (provably_at_most(cx, b, a)) return kind == ATOM_MIN ? b : a;
    if (dim_precedes(b, a)) return extreme(cx, kind, b, a);
    Dim offset = dim_of(a.number);
    a = dim_sub(cx, a, offset);
    b = dim_sub(cx, b, offset);
    int64_t (*pick)(int64_t, int64_t) = kind == ATOM_MIN ? smaller : larger;
    Interval range = {pick(dim_lowest(a), dim_lowest(b)), pick(dim_highest(a), dim_highest(b))};
    return dim_add(cx, dim_of_atom(cx, kind, a, b, range), offset);
}

Dim dim_min(Ctx *cx, Dim a, Dim b) { return extreme(cx, ATOM_MIN, a, b); }
Dim dim_max(Ctx *cx, Dim a, Dim b) { return extreme(cx, ATOM_MAX, a, b); }

static Interval either_range(Dim a, Dim b) {
    return (Interval){smaller(dim_lowest(a), dim_lowest(b)), larger(dim_highest(a), dim_highest(b))};
}

Dim dim_nonzero_or(Ctx *cx, Dim a, Dim b) {
    if (dim_is(a, 0)) return b;
    if (dim_is_unknown(a) || !dim_may_be(a, 0) || !dim_is_unknown(dim_exact_quotient(cx, b, a))) return a;
    const Atom *again = dim_atom(b, ATOM_NONZERO_OR);
    if (again && dim_same(again->a, a)) return b;
    Interval range = either_range(a, b);
    if (dim_lowest(a) == 0 && dim_lowest(b) > 0) range.lowest = 1;
    return dim_of_atom(cx, ATOM_NONZERO_OR, a, b, range);
}

/* Whether `part` is 1 wherever `whole` is, so that broadcasting the two gives `whole`. */
static bool is_absorbed(Dim part, Dim whole) {
    const Atom *capped = dim_atom(part, ATOM_MIN), *guarded = dim_atom(part, ATOM_NONZERO_OR);
    if (capped && dim_same(capped->a, whole)) return dim_lowest(capped->b) >= 1;
    if (capped && dim_same(capped->b, whole)) return dim_lowest(capped->a) >= 1;
    return dim_same(guarded ? guarded->a : part, whole) || dim_same(part, whole);
}

typedef struct {
    Dim at[2 * MAX_BROADCAST];
    int count;
} Sizes;

/* Broadcasting is associative, commutative and idempotent, so a nest of them is a sorted set. */
static void add_sizes(Sizes *sizes, Dim d) {
    const Atom *nest = dim_atom(d, ATOM_BROADCAST);
    if (nest) {
        add_sizes(sizes, nest->a);
        add_sizes(sizes, nest->b);
        return;
    }
    int kept = 0;
    for (int i = 0; i < sizes->count; i++)
        if (is_absorbed(d, sizes->at[i])) return;
    for (int i = 0; i < sizes->count; i++)
        if (!is_absorbed(sizes->at[i], d)) sizes->at[kept++] = sizes->at[i];
    sizes->count = kept + 1;
    for (; kept && dim_precedes(d, sizes->at[kept - 1]); kept--) sizes->at[kept] = sizes->at[kept - 1];
    sizes->at[kept] = d;
}

Dim dim_broadcast(Ctx *cx, Dim a, Dim b) {
    if (dim_is(a, 1)) return b;
    if (dim_is(b, 1) || dim_same(a, b)) return a;
    if (dim_is_number(a) || dim_is_number(b)) return dim_is_number(a) ? a : b;
    if (!dim_may_be(a, 1) && (dim_may_be(b, 1) || dim_precedes(a, b))) return a;
    if (!dim_may_be(b, 1)) return b;
    if (dim_is_unknown(a) || dim_is_unknown(b)) return dim_unknown();
    Sizes sizes = {0};
    add_sizes(&sizes, a);
    add_sizes(&sizes, b);
    if (sizes.count > MAX_BROADCAST) return dim_unknown();
    Dim joint = sizes.at[0];
    for (int i = 1; i < sizes.count; i++)
        joint = dim_of_atom(cx, ATOM_BROADCAST, joint, sizes.at[i], either_range(joint, sizes.at[i]));
    return joint;
}
