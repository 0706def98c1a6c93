/* Quotients and remainders of sizes. A result holds wherever the division does not fail, so x*y / y is x. */
#include "core/types/poly.h"

static const Interval ANY_VALUE = {INT64_MIN, INT64_MAX};

/* For a divisor other than 0, and not INT64_MIN by -1. */
static int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
static int64_t floor_remainder(int64_t a, int64_t b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }

static int64_t common_divisor(int64_t positive, int64_t other) {
    for (other = floor_remainder(other, positive); other;) {
        int64_t remainder = positive % other;
        positive = other;
        other = remainder;
    }
    return positive;
}

static bool cannot_divide(Dim a, Dim b) {
    return dim_is_unknown(a) || dim_is_unknown(b) || dim_is(b, 0) || (a.number == INT64_MIN && dim_is(b, -1));
}

static bool divide_term(const Term *a, const Term *b, Term *quotient) {
    if (a->factor == INT64_MIN || a->factor % b->factor) return false;
    *quotient = (Term){.factor = a->factor / b->factor};
    int matched = 0;
    for (int i = 0; i < a->degree; i++) {
        if (matched < b->degree && a->atoms[i] == b->atoms[matched])
            matched++;
        else
            quotient->atoms[quotient->degree++] = a->atoms[i];
    }
    return matched == b->degree;
}

Dim dim_exact_quotient(Ctx *cx, Dim a, Dim b) {
    if (cannot_divide(a, b)) return dim_unknown();
    Sum rest = {0}, quotient = {0};
    sum_add_scaled(&rest, a, 1);
    const Term *leading = b.poly ? b.poly->at : &(Term){.factor = b.number};
    while (rest.count && !rest.lost && !quotient.lost) {
        Term step;
        if (!divide_term(&rest.at[0], leading, &step)) return dim_unknown();
        sum_add_term(&quotient, &step);
        step.factor = -step.factor;
        sum_add(&rest, b, &step);
    }
    return rest.lost ? dim_unknown() : dim_of_sum(cx, &quotient);
}

/* Takes out of both the atoms that each of their terms has. */
static void cancel_atoms(Ctx *cx, Dim *a, Dim *b) {
    if (!b->poly) return;
    const Term leading = b->poly->at[0];
    for (int i = 0; i < leading.degree; i++) {
        Dim atom = dim_of_term(cx, &(Term){1, 1, {leading.atoms[i]}});
        Dim smaller_a = dim_exact_quotient(cx, *a, atom), smaller_b = dim_exact_quotient(cx, *b, atom);
        if (dim_is_unknown(smaller_a) || dim_is_unknown(smaller_b)) continue;
        *a = smaller_a;
        *b = smaller_b;
    }
}

static int64_t bound_quotient(int64_t bound, int64_t divisor) {
    return bound == INT64_MIN || bound == INT64_MAX ? bound : floor_quotient(bound, divisor);
}

/* Whole multiples of the divisor come out of the quotient, so that equal quotients have one form: floor((4*a + b + 5) /
 * 2) is 2*a + 2 + floor((b + 1) / 2). */
static Dim floor_by_number(Ctx *cx, Dim a, int64_t divisor) {
    Sum whole = {0}, rest = {0};
    int64_t common = divisor, remainder = floor_remainder(a.number, divisor);
    sum_add_term(&whole, &(Term){.factor = floor_quotient(a.number, divisor)});
    EACH(term, *a.poly) common = common_divisor(common, term->factor);
    EACH(term, *a.poly) {
        bool divides = term->factor % divisor == 0;
        Term reduced = *term;
        reduced.factor /= divides ? divisor : common;
        sum_add_term(divides ? &whole : &rest, &reduced);
    }
    if (rest.count == 0) return dim_of_sum(cx, &whole);
    divisor /= common;
    Dim offset = dim_of(remainder / common), dividend = dim_of_sum(cx, &rest), quotient;
    const Atom *inner = dim_atom(dividend, ATOM_FLOOR_DIV);
    if (inner && dim_is_number(inner->b) && inner->b.number > 0) {
        dividend = dim_add(cx, inner->a, dim_mul(cx, offset, inner->b));
        quotient = dim_floor_div(cx, dividend, dim_mul(cx, inner->b, dim_of(divisor)));
    } else {
        dividend = dim_add(cx, dividend, offset);
        Interval range = {bound_quotient(dim_lowest(dividend), divisor),
                          bound_quotient(dim_highest(dividend), divisor)};
        quotient = dim_of_atom(cx, ATOM_FLOOR_DIV, dividend, dim_of(divisor), range);
    }
    return dim_add(cx, dim_of_sum(cx, &whole), quotient);
}

static bool is_natural(Dim d) { return dim_lowest(d) >= 0; }

Dim dim_floor_div(Ctx *cx, Dim a, Dim b) {
    if (cannot_divide(a, b)) return dim_unknown();
    if (!a.poly && !b.poly) return dim_of(floor_quotient(a.number, b.number));
    Dim exact = dim_exact_quotient(cx, a, b);
    if (!dim_is_unknown(exact)) return exact;
    cancel_atoms(cx, &a, &b);
    if (!a.poly && !b.poly) return dim_floor_div(cx, a, b);
    if (!b.poly && b.number > 0) return floor_by_number(cx, a, b.number);
    Interval range = is_natural(a) && is_natural(b) ? (Interval){0, dim_highest(a)} : ANY_VALUE;
    return dim_of_atom(cx, ATOM_FLOOR_DIV, a, b, range);
}

Dim dim_div(Ctx *cx, Dim a, Dim b) {
    if (cannot_divide(a, b)) return dim_unknown();
    if (!a.poly && !b.poly) return dim_of(a.number / b.number);
    if (is_natural(a) && is_natural(b)) return dim_floor_div(cx, a, b);
    Dim exact = dim_exact_quotient(cx, a, b);
    if (!dim_is_unknown(exact)) return exact;
    Interval range = ANY_VALUE;
    if (!b.poly && b.number > 0 && dim_lowest(a) != INT64_MIN) range.lowest = dim_lowest(a) / b.number;
    return dim_of_atom(cx, ATOM_DIV, a, b, range);
}

Dim dim_ceil_div(Ctx *cx, Dim a, Dim b) {
    if (cannot_divide(a, b)) return dim_unknown();
    if (!a.poly && !b.poly) return dim_of(floor_quotient(a.number, b.number) + (a.number % b.number != 0));
    if (!b.poly && b.number > 0) return dim_add(cx, dim_floor_div(cx, dim_sub(cx, a, dim_of(1)), b), dim_of(1));
    return dim_sub(cx, dim_of(0), dim_floor_div(cx, dim_sub(cx, dim_of(0), a), b));
}

static Dim without_multiples(Ctx *cx, Dim a, int64_t divisor) {
    Sum rest = {0};
    EACH(term, *a.poly)
        if (term->factor % divisor) sum_add_term(&rest, term);
    sum_add_term(&rest, &(Term){.factor = floor_remainder(a.number, divisor)});
    return dim_of_sum(cx, &rest);
}

Dim dim_mod(Ctx *cx, Dim a, Dim b) {
    if (cannot_divide(a, b)) return dim_unknown();
    if (!a.poly && !b.poly) return dim_of(floor_remainder(a.number, b.number));
    if (!dim_is_unknown(dim_exact_quotient(cx, a, b))) return dim_of(0);
    if (!b.poly && b.number > 0) a = without_multiples(cx, a, b.number);
    if (is_natural(a) && dim_highest(a) < dim_lowest(b)) return a;
    Interval range = is_natural(b) ? (Interval){0, bound_add(dim_highest(b), -1, INT64_MAX)} : ANY_VALUE;
    return dim_of_atom(cx, ATOM_MOD, a, b, range);
}
