#include <math.h>

#include "core/types/poly.h"

static double atom_value(const Atom *atom, SymbolSize *size_of, const void *context) {
    if (atom->kind == ATOM_SYMBOL) {
        double size = size_of(context, atom->id, atom->name);
        return isnan(size) ? NAN : fmin(fmax(size, (double)atom->range.lowest), (double)atom->range.highest);
    }
    double a = dim_evaluate(atom->a, size_of, context), b = dim_evaluate(atom->b, size_of, context);
    if (isnan(a) || isnan(b)) return NAN;
    switch (atom->kind) {
    case ATOM_DIV: return trunc(a / b);
    case ATOM_FLOOR_DIV: return floor(a / b);
    case ATOM_MOD: return a - floor(a / b) * b;
    case ATOM_MIN: return fmin(a, b);
    case ATOM_NONZERO_OR: return a ? a : b;
    default: return fmax(a, b);
    }
}

double dim_evaluate(Dim d, SymbolSize *size_of, const void *context) {
    if (dim_is_unknown(d)) return NAN;
    double total = (double)d.number;
    if (!d.poly) return total;
    EACH(term, *d.poly) {
        double product = (double)term->factor;
        for (int i = 0; i < term->degree; i++) product *= atom_value(term->atoms[i], size_of, context);
        total += product;
    }
    return isfinite(total) ? total : NAN;
}

static double one_size(const void *size, int symbol, const char *name) { return *(const double *)size; }

double dim_estimate(Dim d, double size) { return dim_evaluate(d, one_size, &size); }

int dim_symbol_number(Dim d) {
    const Atom *symbol = dim_atom(d, ATOM_SYMBOL);
    return symbol ? symbol->id : -1;
}
