/* Sums of terms, their ranges, and the table that interns them. */
#include "core/types/poly.h"

#include "core/base/map.h"
#include "core/base/text.h"

typedef struct DimTable {
    Map polys, atoms, names;
    Map values; /* a Dim for each atom that has been settled */
    Settlements settlements;
    VEC(Poly *) in_order; /* each after those in its atoms */
    int next_id;
} DimTable;

const Poly unknown_poly = {.range = {INT64_MIN, INT64_MAX}, .newest = -1};

static DimTable *table_of(Ctx *cx) {
    if (!cx->dims) cx->dims = NEW(cx, DimTable, 1);
    return cx->dims;
}

int dim_clock(Ctx *cx) { return table_of(cx)->next_id; }

static bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t bound_add(int64_t a, int64_t b, int64_t unbounded) {
    int64_t sum;
    if (a == unbounded || b == unbounded) return unbounded;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static int64_t bound_mul(int64_t a, int64_t b) {
    int64_t product;
    if (a == 0 || b == 0) return 0;
    if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

static Interval interval_mul(Interval a, Interval b) {
    int64_t corners[] = {bound_mul(a.lowest, b.lowest), bound_mul(a.lowest, b.highest), bound_mul(a.highest, b.lowest),
                         bound_mul(a.highest, b.highest)};
    Interval product = {corners[0], corners[0]};
    for (int i = 1; i < COUNT_OF(corners); i++) {
        if (corners[i] < product.lowest) product.lowest = corners[i];
        if (corners[i] > product.highest) product.highest = corners[i];
    }
    return product;
}

static Interval range_of_terms(const Term *terms, int count) {
    Interval total = {0, 0};
    for (const Term *term = terms; term < terms + count; term++) {
        Interval range = {term->factor, term->factor};
        for (int i = 0; i < term->degree; i++) range = interval_mul(range, term->atoms[i]->range);
        total.lowest = bound_add(total.lowest, range.lowest, INT64_MIN);
        total.highest = bound_add(total.highest, range.highest, INT64_MAX);
    }
    return total;
}

/* By degree and then by atoms. Multiplying two terms by a third keeps their order, which long division needs. */
static int compare_terms(const Term *a, const Term *b) {
    if (a->degree != b->degree) return b->degree - a->degree;
    for (int i = 0; i < a->degree; i++)
        if (a->atoms[i] != b->atoms[i]) return a->atoms[i]->id - b->atoms[i]->id;
    return 0;
}

void sum_add_term(Sum *sum, const Term *term) {
    if (term->factor == 0) return;
    Term *place = sum->at, *end = sum->at + sum->count;
    while (place < end && compare_terms(place, term) < 0) place++;
    if (place < end && compare_terms(place, term) == 0) {
        sum->lost |= __builtin_add_overflow(place->factor, term->factor, &place->factor);
        if (place->factor != 0) return;
        memmove(place, place + 1, (end - place - 1) * sizeof *place);
        sum->count--;
    } else if (sum->count == MAX_TERMS) {
        sum->lost = true;
    } else {
        memmove(place + 1, place, (end - place) * sizeof *place);
        *place = *term;
        sum->count++;
    }
}

static void add_product(Sum *sum, const Term *a, const Term *b) {
    Term product = {.degree = a->degree + b->degree};
    if (product.degree > MAX_DEGREE || __builtin_mul_overflow(a->factor, b->factor, &product.factor)) {
        sum->lost = true;
        return;
    }
    for (int i = 0, j = 0; i + j < product.degree;) {
        bool from_a = j == b->degree || (i < a->degree && a->atoms[i]->id <= b->atoms[j]->id);
        const Atom **next = &product.atoms[i + j];
        *next = from_a ? a->atoms[i++] : b->atoms[j++];
    }
    sum_add_term(sum, &product);
}

void sum_add(Sum *sum, Dim d, const Term *times) {
    sum->lost |= dim_is_unknown(d);
    if (d.poly)
        EACH(term, *d.poly) add_product(sum, term, times);
    if (d.number) add_product(sum, &(Term){.factor = d.number}, times);
}

void sum_add_scaled(Sum *sum, Dim d, int64_t factor) { sum_add(sum, d, &(Term){.factor = factor}); }

static bool same_poly(const void *a, const void *b) {
    const Poly *one = a, *other = b;
    if (one->count != other->count) return false;
    for (int i = 0; i < one->count; i++)
        if (one->at[i].factor != other->at[i].factor || compare_terms(&one->at[i], &other->at[i])) return false;
    return true;
}

static const Poly *intern(Ctx *cx, const Term *terms, int count) {
    DimTable *table = table_of(cx);
    Poly key = {.at = terms, .count = count, .newest = -1};
    uint64_t hash = hash_bytes(&count, sizeof count);
    EACH(term, key) {
        uint64_t atoms = 0;
        for (int i = 0; i < term->degree; i++) {
            atoms = atoms * 0x9E3779B97F4A7C15 + term->atoms[i]->id;
            key.weight += term->atoms[i]->weight;
            if (term->atoms[i]->newest > key.newest) key.newest = term->atoms[i]->newest;
        }
        hash = hash_mix(hash_mix(hash, atoms), term->factor);
    }
    if (key.weight > MAX_WEIGHT) return &unknown_poly;
    Poly *poly = map_get_hashed(&table->polys, &key, hash, same_poly);
    if (poly) return poly;
    poly = COPY(cx, &key, 1);
    poly->at = COPY(cx, terms, count);
    poly->range = range_of_terms(terms, count);
    poly->id = table->next_id++;
    PUSH(cx, table->in_order, poly);
    return *map_slot_hashed(cx, &table->polys, poly, hash, same_poly) = poly;
}

Dim dim_of_sum(Ctx *cx, const Sum *sum) {
    if (sum->lost) return dim_unknown();
    int count = sum->count;
    int64_t number = count && sum->at[count - 1].degree == 0 ? sum->at[--count].factor : 0;
    const Poly *poly = count ? intern(cx, sum->at, count) : NULL;
    return poly == &unknown_poly ? dim_unknown() : (Dim){number, poly};
}

Dim dim_of_term(Ctx *cx, const Term *term) {
    return term->degree && term->factor ? (Dim){0, intern(cx, term, 1)} : dim_of(term->factor);
}

static bool same_atom(const void *a, const void *b) {
    const Atom *one = a, *other = b;
    return one->kind == other->kind && dim_same(one->a, other->a) && dim_same(one->b, other->b);
}

static void absorb_operand(Atom *atom, Dim operand, uint64_t *hash) {
    *hash = hash_mix(hash_mix(*hash, operand.number), (uintptr_t)operand.poly);
    if (!operand.poly) return;
    atom->weight += operand.poly->weight;
    if (operand.poly->newest > atom->newest) atom->newest = operand.poly->newest;
}

Dim dim_of_atom(Ctx *cx, AtomKind kind, Dim a, Dim b, Interval range) {
    if (dim_is_unknown(a) || dim_is_unknown(b)) return dim_unknown();
    if (range.lowest == range.highest && !is_unbounded(range.lowest)) return dim_of(range.lowest);
    DimTable *table = table_of(cx);
    Atom key = {.kind = kind, .a = a, .b = b, .range = range, .weight = 1, .newest = -1};
    uint64_t hash = kind;
    absorb_operand(&key, a, &hash);
    absorb_operand(&key, b, &hash);
    Atom *atom = map_get_hashed(&table->atoms, &key, hash, same_atom);
    if (!atom) {
        atom = COPY(cx, &key, 1);
        atom->id = table->next_id++;
        *map_slot_hashed(cx, &table->atoms, atom, hash, same_atom) = atom;
    }
    const Dim *value = map_get_by_address(&table->values, atom);
    return value ? *value : dim_of_term(cx, &(Term){1, 1, {atom}});
}

bool dim_settle(Ctx *cx, const Atom *atom, Dim value) {
    DimTable *table = table_of(cx);
    bool is_simpler = !value.poly || value.poly->weight < atom->weight;
    if (!is_simpler || dim_is_unknown(value) || map_get_by_address(&table->values, atom)) return false;
    *map_slot_by_address(cx, &table->values, atom) = COPY(cx, &value, 1);
    PUSH(cx, table->settlements, {atom, value});
    return true;
}

bool dim_rule_out_zero(Dim size) {
    const Term *term = size.poly && size.poly->count == 1 && !size.number ? size.poly->at : NULL;
    if (!term || term->factor != 1 || term->degree != 1 || dim_lowest(size) > 0 || dim_highest(size) < 1) return false;
    ((Atom *)term->atoms[0])->range.lowest = ((Poly *)size.poly)->range.lowest = 1;
    return true;
}

void dim_narrow_ranges(Ctx *cx) {
    EACH(each, table_of(cx)->in_order) {
        Poly *poly = *each;
        Atom *atom = (Atom *)poly->at->atoms[0];
        bool is_an_operand = atom->kind == ATOM_BROADCAST || atom->kind == ATOM_MIN;
        if (is_an_operand && dim_lowest(atom->a) > 0 && dim_lowest(atom->b) > 0 && atom->range.lowest < 1)
            atom->range.lowest = 1;
        poly->range = range_of_terms(poly->at, poly->count);
    }
}

Settlements dim_settlements(Ctx *cx) { return table_of(cx)->settlements; }

Dim dim_symbol(Ctx *cx, const char *name, Interval range) {
    Atom *atom = NEW(cx, Atom, 1);
    *atom = (Atom){.kind = ATOM_SYMBOL, .name = name, .range = range, .weight = 1};
    atom->id = atom->newest = table_of(cx)->next_id++;
    return dim_of_term(cx, &(Term){1, 1, {atom}});
}

Dim dim_fresh(Ctx *cx) { return dim_symbol(cx, NULL, (Interval){0, INT64_MAX}); }

Dim dim_named(Ctx *cx, const char *name) {
    DimTable *table = table_of(cx);
    const Poly *poly = map_get(&table->names, name);
    if (!poly) {
        name = str_copy(cx, str_of(name));
        poly = dim_symbol(cx, name, (Interval){0, INT64_MAX}).poly;
        map_put(cx, &table->names, name, poly);
    }
    return (Dim){0, poly};
}

const Atom *dim_atom(Dim d, AtomKind kind) {
    if (d.number || !d.poly || d.poly->count != 1) return NULL;
    const Term *term = d.poly->at;
    return term->factor == 1 && term->degree == 1 && term->atoms[0]->kind == kind ? term->atoms[0] : NULL;
}

bool dim_precedes(Dim a, Dim b) {
    if (a.poly == b.poly) return a.number < b.number;
    return a.poly && (!b.poly || a.poly->id < b.poly->id);
}
