#include <math.h>

#include "core/types/poly.h"

static double atom_estimate(const Atom *atom, double size) {
    if (atom->kind == ATOM_SYMBOL) return fmin(fmax(size, (double)atom->range.lowest), (double)atom->range.highest);
    double a = dim_estimate(atom->a, size), b = dim_estimate(atom->b, size);
    switch (atom->kind) {
    case ATOM_DIV: return trunc(a / b);
    case ATOM_FLOOR_DIV: return floor(a / b);
    case ATOM_MOD: return a - floor(a / b) * b;
    case ATOM_MIN: return fmin(a, b);
    case ATOM_NONZERO_OR: return a ? a : b;
    default: return fmax(a, b);
    }
}

double dim_estimate(Dim d, double size) {
    if (dim_is_unknown(d)) return NAN;
    double total = (double)d.number;
    if (!d.poly) return total;
    EACH(term, *d.poly) {
        double product = (double)term->factor;
        for (int i = 0; i < term->degree; i++) product *= atom_estimate(term->atoms[i], size);
        total += product;
    }
    return isfinite(total) ? total : NAN;
}
