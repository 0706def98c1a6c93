/* Sums and products of sizes, substitution and printing. */
#include <inttypes.h>

#include "core/base/text.h"
#include "core/types/poly.h"

int64_t dim_lowest(Dim d) { return d.poly ? bound_add(d.poly->range.lowest, d.number, INT64_MIN) : d.number; }
int64_t dim_highest(Dim d) { return d.poly ? bound_add(d.poly->range.highest, d.number, INT64_MAX) : d.number; }

static Dim add_scaled(Ctx *cx, Dim a, Dim b, int64_t factor) {
    Sum sum = {0};
    sum_add_scaled(&sum, a, 1);
    sum_add_scaled(&sum, b, factor);
    return dim_of_sum(cx, &sum);
}

Dim dim_add(Ctx *cx, Dim a, Dim b) {
    if (a.poly && b.poly) return add_scaled(cx, a, b, 1);
    Dim sum = {.poly = a.poly ? a.poly : b.poly};
    return dim_is_unknown(sum) || __builtin_add_overflow(a.number, b.number, &sum.number) ? dim_unknown() : sum;
}

Dim dim_sub(Ctx *cx, Dim a, Dim b) {
    if (b.poly) return add_scaled(cx, a, b, -1);
    return dim_is_unknown(a) || __builtin_sub_overflow(a.number, b.number, &a.number) ? dim_unknown() : a;
}

Dim dim_mul(Ctx *cx, Dim a, Dim b) {
    if (!a.poly && !b.poly) return __builtin_mul_overflow(a.number, b.number, &a.number) ? dim_unknown() : a;
    if (dim_is(a, 1) || dim_is_unknown(b)) return b;
    if (dim_is(b, 1)) return a;
    Sum product = {0};
    if (b.poly)
        EACH(term, *b.poly) sum_add(&product, a, term);
    sum_add_scaled(&product, a, b.number);
    return dim_of_sum(cx, &product);
}

static Dim dim_apply(Ctx *cx, AtomKind kind, Dim a, Dim b) {
    static Dim (*const operations[])(Ctx *, Dim, Dim) = {
        [ATOM_DIV] = dim_div,
        [ATOM_FLOOR_DIV] = dim_floor_div,
        [ATOM_MOD] = dim_mod,
        [ATOM_MIN] = dim_min,
        [ATOM_MAX] = dim_max,
        [ATOM_BROADCAST] = dim_broadcast,
        [ATOM_NONZERO_OR] = dim_nonzero_or,
    };
    return operations[kind](cx, a, b);
}

static Dim substitute_in_atom(Ctx *cx, const Atom *atom, const Atom *symbol, Dim value) {
    if (atom == symbol) return value;
    if (atom->kind == ATOM_SYMBOL || atom->newest < symbol->id) return dim_of_term(cx, &(Term){1, 1, {atom}});
    Dim a = dim_substitute(cx, atom->a, symbol, value);
    return dim_apply(cx, atom->kind, a, dim_substitute(cx, atom->b, symbol, value));
}

Dim dim_substitute(Ctx *cx, Dim d, const Atom *symbol, Dim value) {
    if (!dim_is_newer(d, symbol->id)) return d;
    Dim total = dim_of(d.number);
    EACH(term, *d.poly) {
        Dim product = dim_of(term->factor);
        for (int i = 0; i < term->degree; i++)
            product = dim_mul(cx, product, substitute_in_atom(cx, term->atoms[i], symbol, value));
        total = dim_add(cx, total, product);
    }
    return total;
}

static void list_symbols_of_atom(const Atom *atom, Symbols *symbols) {
    if (atom->kind != ATOM_SYMBOL) {
        dim_list_symbols(atom->a, symbols);
        dim_list_symbols(atom->b, symbols);
        return;
    }
    for (int i = 0; i < symbols->count; i++)
        if (symbols->at[i] == atom) return;
    if (symbols->count < MAX_SYMBOLS) symbols->at[symbols->count++] = atom;
}

void dim_list_symbols(Dim d, Symbols *symbols) {
    if (!d.poly) return;
    EACH(term, *d.poly)
        for (int i = 0; i < term->degree; i++) list_symbols_of_atom(term->atoms[i], symbols);
}

const char *dim_name(Dim d) {
    const Atom *symbol = dim_atom(d, ATOM_SYMBOL);
    return symbol ? symbol->name : NULL;
}

static void print_atom(Ctx *cx, Text *text, const Atom *atom) {
    static const char *const functions[] = {
        [ATOM_DIV] = "div", [ATOM_FLOOR_DIV] = "floordiv",  [ATOM_MOD] = "mod",       [ATOM_MIN] = "min",
        [ATOM_MAX] = "max", [ATOM_BROADCAST] = "broadcast", [ATOM_NONZERO_OR] = "or",
    };
    if (atom->kind != ATOM_SYMBOL)
        text_printf(cx, text, "%s(%s, %s)", functions[atom->kind], dim_text(cx, atom->a), dim_text(cx, atom->b));
    else if (atom->name)
        text_append(cx, text, str_of(atom->name));
    else
        text_printf(cx, text, "?%d", atom->id);
}

static void print_term(Ctx *cx, Text *text, const Term *term) {
    uint64_t magnitude = term->factor < 0 ? -(uint64_t)term->factor : (uint64_t)term->factor;
    if (text->size || term->factor < 0)
        text_printf(cx, text, "%s", !text->size ? "-" : term->factor < 0 ? " - " : " + ");
    bool shows_factor = magnitude != 1 || term->degree == 0;
    if (shows_factor) text_printf(cx, text, "%" PRIu64, magnitude);
    for (int i = 0; i < term->degree; i++) {
        if (shows_factor || i) text_append(cx, text, str_of("*"));
        print_atom(cx, text, term->atoms[i]);
    }
}

const char *dim_text(Ctx *cx, Dim d) {
    if (dim_is_unknown(d)) return "?";
    Text text = {0};
    if (d.poly)
        EACH(term, *d.poly) print_term(cx, &text, term);
    if (d.number || !d.poly) print_term(cx, &text, &(Term){.factor = d.number});
    return text_string(&text);
}
