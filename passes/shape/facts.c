/* What a model's own success implies about its sizes. If the main graph fails wherever `batch` is 0, or wherever two
 * sizes differ, then no result needs keeping there, and the other passes may take it as given.
 *
 * A fact replaces a symbol in every type: by another with a narrower range, or by the expression that it must equal.
 * Or it settles an atom: if a mask of length m is added to scores of length n, and n values are then weighted by
 * the sum, broadcast(m, n) is n. That leaves m free to be 1, as it is in the original.
 * Only nodes that the outputs need are asked, and none in a subgraph, which may never run. */
#include "core/infer/infer.h"
#include "core/types/poly.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { MOST_SWEEPS = 6, MOST_QUOTIENTS = 64, LONGEST_CHAIN = 64, MOST_SETTLEMENTS = 256 };
/* Sizes below the first are tried one by one, and from there on in spans. */
enum { SMALL_SIZES = 64, LONGEST_SPAN = 1 << 16 };

typedef struct {
    Ctx *cx;
    Map values;                  /* a Dim for each symbol that is replaced, by address */
    Map rewrites;                /* a Resolved for each Poly, since most nodes have the sizes of their neighbours */
    int settled;                 /* atoms, in this sweep */
    VEC(const Atom *) quotients; /* that a Reshape takes for its -1, and so leave no remainder */
} Facts;

typedef struct {
    Dim value;
    size_t facts_known; /* at the time */
} Resolved;

static Dim replace_symbols(Facts *facts, Dim d) {
    Symbols symbols = {0};
    dim_list_symbols(d, &symbols);
    EACH(symbol, symbols) {
        const Dim *value = map_get_by_address(&facts->values, *symbol);
        if (value) d = dim_substitute(facts->cx, d, *symbol, *value);
    }
    return d;
}

/* `d` in terms of the symbols that have not been replaced. A value may mention symbols that were replaced later. */
static Dim resolved(Facts *facts, Dim d) {
    if (!d.poly || !facts->values.count) return d;
    void **slot = map_slot_by_address(facts->cx, &facts->rewrites, d.poly);
    if (!*slot) *slot = COPY(facts->cx, &((Resolved){{0, d.poly}, 0}), 1);
    Resolved *known = *slot;
    for (int step = 0; known->facts_known != facts->values.count; step++) {
        Dim next = step < LONGEST_CHAIN ? replace_symbols(facts, known->value) : dim_unknown();
        if (dim_same(next, known->value) || dim_is_unknown(next)) known->facts_known = facts->values.count;
        known->value = next;
    }
    return dim_add(facts->cx, known->value, dim_of(d.number));
}

static void record(Facts *facts, const Atom *symbol, Dim value) {
    *map_slot_by_address(facts->cx, &facts->values, symbol) = COPY(facts->cx, &value, 1);
}

static bool mentions(Dim d, const Atom *symbol) {
    Symbols symbols = {0};
    dim_list_symbols(d, &symbols);
    EACH(each, symbols)
        if (*each == symbol) return true;
    return symbols.count == MAX_SYMBOLS;
}

static Dim without_nonzero_factors(Ctx *cx, Dim d) {
    const Term leading = d.poly->at[0];
    for (int i = 0; i < leading.degree; i++) {
        Dim factor = dim_of_term(cx, &(Term){1, 1, {leading.atoms[i]}});
        Dim rest = dim_lowest(factor) > 0 ? dim_exact_quotient(cx, d, factor) : dim_unknown();
        if (!dim_is_unknown(rest)) d = rest;
    }
    return d;
}

/* What the term's atom must be for `gap` to be 0; unknown if that is no polynomial. */
static Dim solved_for(Ctx *cx, Dim gap, const Term *term) {
    if (term->degree > 1) return dim_unknown();
    return dim_exact_quotient(cx, dim_sub(cx, dim_of_term(cx, term), gap), dim_of(term->factor));
}

/* Several sizes broadcast to `whole`, and so does each of them alone. */
static void settle_members(Ctx *cx, Dim members, Dim whole) {
    const Atom *nest = dim_atom(members, ATOM_BROADCAST);
    const Atom *pair = nest ? NULL : dim_atom(dim_broadcast(cx, members, whole), ATOM_BROADCAST);
    if (pair) dim_settle(cx, pair, whole);
    if (!nest) return;
    settle_members(cx, nest->a, whole);
    settle_members(cx, nest->b, whole);
}

/* Solves `gap` = 0 for the newest symbol, so that sizes come to be told in terms of the inputs. */
static bool solve_for_symbol(Facts *facts, Dim gap) {
    for (int i = gap.poly->count - 1; i >= 0; i--) {
        const Term *term = &gap.poly->at[i];
        const Atom *symbol = term->atoms[0];
        Dim value = symbol->kind == ATOM_SYMBOL ? solved_for(facts->cx, gap, term) : dim_unknown();
        if (dim_is_unknown(value) || mentions(value, symbol) || dim_lowest(value) < 0) continue;
        record(facts, symbol, value);
        return true;
    }
    return false;
}

/* From broadcast(m, n) - n = 0 no symbol follows, but the value of that atom does. */
static void solve_for_other_atom(Facts *facts, Dim gap) {
    Ctx *cx = facts->cx;
    for (int i = gap.poly->count - 1; i >= 0; i--) {
        const Term *term = &gap.poly->at[i];
        const Atom *atom = term->atoms[0];
        if (atom->kind == ATOM_SYMBOL || !dim_settle(cx, atom, solved_for(cx, gap, term))) continue;
        if (atom->kind == ATOM_BROADCAST)
            settle_members(cx, dim_of_term(cx, &(Term){1, 1, {atom}}), solved_for(cx, gap, term));
        facts->settled++;
        return;
    }
}

static void learn_equal(Facts *facts, Dim a, Dim b) {
    if (dim_same(a, b)) return;
    Dim gap = dim_sub(facts->cx, resolved(facts, a), resolved(facts, b));
    if (!gap.poly || dim_is_unknown(gap)) return;
    gap = without_nonzero_factors(facts->cx, gap);
    if (gap.poly && !solve_for_symbol(facts, gap)) solve_for_other_atom(facts, gap);
}

static bool is_filled(Ctx *cx, const Type *t) { return dim_lowest(type_count(cx, t)) > 0; }

static void learn_from_concat(Facts *facts, const Node *n) {
    const Type *whole = &n->out[0]->type;
    int joined = node_axis_in(n, whole);
    for (int i = 0; i < n->in_count && joined >= 0; i++) {
        const Type *part = &n->in[i]->type;
        /* Runtimes let an operand without elements have any other sizes. */
        if (part->rank != whole->rank || !is_filled(facts->cx, part) || !is_filled(facts->cx, whole)) continue;
        for (int axis = 0; axis < whole->rank; axis++)
            if (axis != joined) learn_equal(facts, part->dims[axis], whole->dims[axis]);
    }
}

/* A table's first `past + new` columns are min(past + new, 1024). If they broadcast against `past + new`, the table was
 * long enough for that, and so for `past` too. */
static void learn_from_table(Facts *facts, Dim columns, Dim size) {
    Ctx *cx = facts->cx;
    if (!columns.poly || !size.poly || dim_highest(columns) < 2 || dim_highest(columns) >= dim_highest(size)) return;
    Dim length = dim_of(dim_highest(columns));
    if (!dim_same(columns, dim_min(cx, size, length))) return;
    learn_equal(facts, columns, size);
    EACH(term, *size.poly) {
        Dim part = dim_of_term(cx, term);
        if (dim_at_most(cx, part, size) == YES) learn_equal(facts, dim_min(cx, part, length), part);
    }
}

static Dim size_from_back(const Value *v, int back) {
    return v && back <= v->type.rank ? v->type.dims[v->type.rank - back] : dim_of(1);
}

static void learn_from_broadcast(Facts *facts, const Node *n) {
    for (int back = 1; back <= n->out[0]->type.rank; back++)
        for (int i = 0; i < n->in_count; i++) {
            Dim size = size_from_back(n->in[i], back);
            if (!dim_may_be(size, 1)) learn_equal(facts, size, size_from_back(n->out[0], back));
            for (int other = 0; other < n->in_count && other < 3; other++)
                learn_from_table(facts, size, size_from_back(n->in[other], back));
        }
}

/* `times * a / b`, where both quotients are exact; unknown unless that is a number. */
static Dim ratio_of(Ctx *cx, int64_t times, const Atom *a, const Atom *b) {
    Dim ratio = dim_exact_quotient(cx, dim_mul(cx, dim_of(times), dim_mul(cx, a->a, b->b)), dim_mul(cx, b->a, a->b));
    return dim_is_number(ratio) ? ratio : dim_unknown();
}

static bool is_quotient(const Facts *facts, const Atom *atom) {
    EACH(each, facts->quotients)
        if (*each == atom) return true;
    return false;
}

static void list_quotient(Facts *facts, const Node *n) {
    const Type *result = &n->out[0]->type;
    for (int axis = 0; axis < result->rank && facts->quotients.count < MOST_QUOTIENTS; axis++) {
        const Atom *atom = dim_atom(result->dims[axis], ATOM_FLOOR_DIV);
        if (atom && dim_is(type_item(&n->in[1]->type, axis), -1) && !is_quotient(facts, atom))
            PUSH(facts->cx, facts->quotients, atom);
    }
}

static bool quotient_may_be_one(const Facts *facts, const Atom *quotient) {
    EACH(other, facts->quotients)
        if (dim_lowest(ratio_of(facts->cx, 1, quotient, *other)) > 1) return false;
    return dim_at_most(facts->cx, quotient->a, quotient->b) != NO;
}

/* Exporters leave the number of heads to a -1, and take the other sizes from another input. It then is, say,
 * 9 * a / b for the queries and 3 * a / b for the keys. The first cannot be 1, so where it is broadcast against 9 it is
 * 9, and the second is 3. */
static void learn_from_batch_axes(Facts *facts, const Type *part, const Type *whole) {
    for (int back = 3; back <= part->rank && back <= whole->rank; back++) {
        const Atom *atom = dim_atom(part->dims[part->rank - back], ATOM_FLOOR_DIV);
        Dim size = whole->dims[whole->rank - back];
        if (!atom || !dim_is_number(size) || !is_quotient(facts, atom) || quotient_may_be_one(facts, atom)) continue;
        EACH(each, facts->quotients)
            facts->settled += dim_settle(facts->cx, *each, ratio_of(facts->cx, size.number, *each, atom));
    }
}

/* A size that is known to broadcast to another is 1, or that one. */
static bool is_positive_up_to(Ctx *cx, Dim size, Dim bound) {
    if (dim_lowest(size) < 1 || dim_lowest(bound) < 1) return false;
    if (dim_at_most(cx, size, bound) == YES) return true;
    Settlements settlements = dim_settlements(cx);
    for (int i = 0; i < settlements.count && i < MOST_SETTLEMENTS; i++) {
        const Atom *atom = settlements.at[i].atom;
        if (atom->kind == ATOM_BROADCAST && dim_same(settlements.at[i].value, bound) &&
            (dim_same(atom->a, size) || dim_same(atom->b, size)))
            return true;
    }
    return false;
}

/* A shape as the product of its numbers, and a list of the rest: [4 * b, s, 16] is 64, b and s. */
typedef struct {
    Dim fixed, open[MAX_RANK];
    int count;
} Factors;

static Factors factors_of(Ctx *cx, const Type *t) {
    Factors factors = {dim_of(1)};
    for (int axis = 0; axis < t->rank; axis++) {
        Dim size = t->dims[axis];
        bool is_one_term = size.poly && size.poly->count == 1 && !size.number;
        Dim fixed = dim_is_number(size) ? size : dim_of(is_one_term ? size.poly->at->factor : 1);
        factors.fixed = dim_mul(cx, factors.fixed, fixed);
        if (!dim_is_number(size)) factors.open[factors.count++] = dim_exact_quotient(cx, size, fixed);
    }
    return factors;
}

/* If a * b is c * d, and neither a nor b is above its partner, then each is equal to it. */
static void learn_equal_factors(Facts *facts, const Type *small, const Type *large) {
    Ctx *cx = facts->cx;
    Factors a = factors_of(cx, small), b = factors_of(cx, large);
    if (a.count < 2 || a.count != b.count || !dim_same(a.fixed, b.fixed) || dim_lowest(a.fixed) < 1) return;
    for (int i = 0; i < a.count; i++)
        if (!is_positive_up_to(cx, a.open[i], b.open[i])) return;
    for (int i = 0; i < a.count; i++) learn_equal(facts, a.open[i], b.open[i]);
}

/* Sizes broadcast to 0 if any of them is 0. */
static void learn_positive(Facts *facts, Dim size) {
    size = resolved(facts, size);
    const Atom *symbol = dim_atom(size, ATOM_SYMBOL), *pair = dim_atom(size, ATOM_BROADCAST);
    if (!symbol)
        facts->settled += dim_rule_out_zero(size);
    else if (symbol->range.lowest == 0 && symbol->range.highest > 0)
        record(facts, symbol, dim_symbol(facts->cx, symbol->name, (Interval){1, symbol->range.highest}));
    if (!pair) return;
    learn_positive(facts, pair->a);
    learn_positive(facts, pair->b);
}

/* If either side of a view has elements, no axis of the other is empty. Nor is one beside a Reshape's -1, which would
 * then have no answer. */
static void learn_nonempty_axes(Facts *facts, const Node *n) {
    const Type *data = &n->in[0]->type, *result = &n->out[0]->type;
    bool has_elements = is_filled(facts->cx, data) || is_filled(facts->cx, result);
    int wildcard = -1;
    for (int axis = 0; node_is(n, ONNX_Reshape) && n->in_count > 1 && axis < result->rank; axis++)
        if (dim_is(type_item(&n->in[1]->type, axis), -1)) wildcard = axis;
    for (int axis = 0; axis < result->rank; axis++)
        if (has_elements || (wildcard >= 0 && axis != wildcard)) learn_positive(facts, result->dims[axis]);
    for (int axis = 0; has_elements && axis < data->rank; axis++) learn_positive(facts, data->dims[axis]);
}

/* An index needs something to pick, unless the result is empty. */
static void learn_from_lookup(Facts *facts, const Node *n) {
    const Type *data = &n->in[0]->type, *indices = &n->in[1]->type;
    if (indices->rank < 0 || dim_lowest(resolved(facts, type_count(facts->cx, &n->out[0]->type))) < 1) return;
    bool has_tuples = node_is(n, ONNX_GatherND);
    if (has_tuples && (indices->rank == 0 || attr_int(n, "batch_dims"))) return;
    int64_t first = has_tuples ? 0 : node_axis_in(n, data);
    int64_t end = has_tuples ? dim_lowest(indices->dims[indices->rank - 1]) : first + 1;
    for (int64_t axis = first; axis >= 0 && axis < end && axis < data->rank; axis++)
        learn_positive(facts, data->dims[axis]);
}

static bool broadcasts(const Node *n) {
    return node_has_flag(n, OP_ELEMENTWISE) && n->in_count > 1 && !*n->domain && n->opset >= OLDEST_OPSET &&
           !node_is(n, ONNX_CastLike);
}

static void learn_equalities(Facts *facts, const Node *n) {
    const Type *first = &n->in[0]->type;
    if (node_is(n, ONNX_MatMul)) {
        const Type *second = &n->in[1]->type;
        if (first->rank > 0 && second->rank > 0)
            learn_equal(facts, first->dims[first->rank - 1], second->dims[second->rank > 1 ? second->rank - 2 : 0]);
        learn_from_batch_axes(facts, first, &n->out[0]->type);
        learn_from_batch_axes(facts, second, &n->out[0]->type);
    } else if (node_has_flag(n, OP_VIEW) && first->kind == KIND_TENSOR) {
        learn_equal(facts, type_count(facts->cx, first), type_count(facts->cx, &n->out[0]->type));
        if (node_is(n, ONNX_Reshape) && n->in_count > 1) list_quotient(facts, n);
        learn_nonempty_axes(facts, n);
        learn_equal_factors(facts, first, &n->out[0]->type);
        learn_equal_factors(facts, &n->out[0]->type, first);
    } else if (node_is(n, ONNX_Concat)) {
        learn_from_concat(facts, n);
    } else if (NODE_IS_ANY(n, ONNX_Gather, ONNX_GatherND)) {
        learn_from_lookup(facts, n);
    } else if (broadcasts(n)) {
        learn_from_broadcast(facts, n);
    }
}

static Dim supposed(Facts *facts, Dim d, const Atom *symbol, Dim size) {
    return dim_substitute(facts->cx, resolved(facts, d), symbol, size);
}

static bool fails_at(Facts *facts, const Node *n, const Atom *symbol, Dim size) {
    Ctx *cx = facts->cx;
    Arena mark = temp_mark(cx);
    Type *in = operand_types(cx, n);
    for (Type *t = in, *end = in + operand_count(n); t < end; t++) {
        for (int axis = 0; axis < t->rank; axis++) t->dims[axis] = supposed(facts, t->dims[axis], symbol, size);
        Dim *items = t->items ? TEMP(cx, Dim, type_length(t)) : NULL;
        for (int i = 0; items && i < type_length(t); i++) items[i] = supposed(facts, t->items[i], symbol, size);
        t->items = items;
    }
    bool fails = !op_shape(cx, n, in) && cx->error.code == E_BAD_MODEL;
    forgive(cx);
    temp_release(cx, mark);
    return fails;
}

static bool may_be_empty(Facts *facts, const Type *t, int first_axis) {
    for (int axis = first_axis; axis < t->rank; axis++)
        if (dim_lowest(resolved(facts, t->dims[axis])) < 1) return true;
    return false;
}

/* These refuse a shape in every runtime, if they do in ours. The rest of the test only spares work. */
static bool may_refuse_small_sizes(Facts *facts, const Node *n) {
    const Type *result = &n->out[0]->type;
    if (node_is(n, ONNX_Conv)) return may_be_empty(facts, result, 2);
    if (node_is(n, ONNX_Reshape)) return may_be_empty(facts, &n->in[0]->type, 0) || may_be_empty(facts, result, 0);
    for (int i = 0; i < n->in_count && broadcasts(n); i++) {
        const Type *part = n->in[i] ? &n->in[i]->type : result;
        for (int back = 1; back <= part->rank && back <= result->rank; back++) {
            Dim size = part->dims[part->rank - back];
            if (!dim_is(size, 1) && !dim_same(size, result->dims[result->rank - back])) return true;
        }
    }
    return false;
}

/* A stack of strided windows may need hundreds of samples, so this rules out whole spans of sizes at a time. */
static int64_t past_refused_spans(Facts *facts, const Node *n, const Atom *symbol, int64_t lowest) {
    for (int64_t span = LONGEST_SPAN; span > 0; span /= 2) {
        Dim any = span > 1 ? dim_symbol(facts->cx, NULL, (Interval){lowest, lowest + span - 1}) : dim_of(lowest);
        if (fails_at(facts, n, symbol, any)) lowest += span;
    }
    return lowest;
}

static void learn_lower_bounds(Facts *facts, const Node *n) {
    Symbols symbols = {0};
    for (int i = 0; i < n->in_count; i++) {
        const Type *t = n->in[i] ? &n->in[i]->type : &(Type){0};
        for (int axis = 0; axis < t->rank; axis++) dim_list_symbols(resolved(facts, t->dims[axis]), &symbols);
        for (int j = 0; t->items && j < type_length(t); j++) dim_list_symbols(resolved(facts, t->items[j]), &symbols);
    }
    EACH(symbol, symbols) {
        Interval range = (*symbol)->range;
        while (range.lowest < SMALL_SIZES && fails_at(facts, n, *symbol, dim_of(range.lowest))) range.lowest++;
        if (range.lowest >= SMALL_SIZES && range.lowest < LONGEST_SPAN &&
            fails_at(facts, n, *symbol, dim_of(range.lowest)))
            range.lowest = past_refused_spans(facts, n, *symbol, range.lowest);
        if (range.lowest > (*symbol)->range.lowest)
            record(facts, *symbol, dim_symbol(facts->cx, (*symbol)->name, range));
    }
}

/* By Node.id: whether an output needs it. TEMP memory. */
static const bool *nodes_that_run(Ctx *cx, const Graph *g) {
    bool *runs = TEMP(cx, bool, g->model->node_count);
    node_mark_producers(g->exit, runs);
    for (const Node *n = g->last; n; n = n->previous)
        if (runs[n->id]) node_mark_producers(n, runs);
    return runs;
}

static void sweep(Facts *facts, const Graph *g) {
    Ctx *cx = facts->cx;
    Arena mark = temp_mark(cx);
    const bool *runs = nodes_that_run(cx, g);
    EACH_NODE(n, g) {
        if (!runs[n->id] || !n->op || !node_input(n, 0) || !ok(cx)) continue;
        learn_equalities(facts, n);
        if (may_refuse_small_sizes(facts, n)) learn_lower_bounds(facts, n);
    }
    temp_release(cx, mark);
}

/* A fact about an atom outlives the symbols in it: if broadcast(m, n) is n, and k replaces n, then
 * broadcast(m, k) is k. */
static void settle_again(Facts *facts) {
    Settlements earlier = dim_settlements(facts->cx);
    EACH(each, earlier) learn_equal(facts, dim_of_term(facts->cx, &(Term){1, 1, {each->atom}}), each->value);
}

static void apply_to_value(Facts *facts, Value *v) {
    for (int axis = 0; axis < v->type.rank; axis++) {
        Dim size = resolved(facts, v->type.dims[axis]);
        if (!dim_is_unknown(size)) v->type.dims[axis] = size;
    }
}

static void apply_to_graph(Facts *facts, const Graph *g) {
    EACH(input, g->inputs) apply_to_value(facts, *input);
    EACH_NODE(n, g) {
        n->stale = true;
        for (int i = 0; i < n->out_count; i++) apply_to_value(facts, n->out[i]);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) apply_to_graph(facts, attr->graph);
    }
}

bool learn_sizes(PassRun *run) {
    for (int round = 0; round < MOST_SWEEPS && ok(run->cx); round++) {
        Facts facts = {run->cx};
        sweep(&facts, run->model->graph);
        if (facts.values.count) settle_again(&facts);
        if (!facts.values.count && !facts.settled) break;
        if (facts.settled) dim_narrow_ranges(run->cx);
        apply_to_graph(&facts, run->model->graph);
        infer_stale(run->cx, run->model);
    }
    return ok(run->cx);
}
