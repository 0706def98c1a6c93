/* Integers and lists of them are exact and may be symbolic. Anything with a float in it becomes a formula. */
#include "passes/engine/evaluate.h"

enum { MOST_FORMULA_TERMS = 24 };

typedef Dim DimOperation(Ctx *cx, Dim a, Dim b);

static Dim dim_negated(Ctx *cx, Dim a, Dim unused) { return dim_sub(cx, dim_of(0), a); }
static Dim dim_magnitude(Ctx *cx, Dim a, Dim unused) { return dim_max(cx, a, dim_negated(cx, a, a)); }

static const struct Arithmetic {
    Opcode opcode;
    FormulaOp operation;
    DimOperation *on_integers;
} operators[] = {
    {ONNX_Add, F_ADD, dim_add},
    {ONNX_Sub, F_SUB, dim_sub},
    {ONNX_Mul, F_MUL, dim_mul},
    {ONNX_Div, F_DIV, dim_div},
    {ONNX_Mod, F_MOD, dim_mod},
    {ONNX_Min, F_MIN, dim_min},
    {ONNX_Max, F_MAX, dim_max},
    {ONNX_Neg, F_NEG, dim_negated},
    {ONNX_Abs, F_ABS, dim_magnitude},
    {ONNX_Pow, F_POW},
    {ONNX_Sqrt, F_SQRT},
    {ONNX_Reciprocal, F_RECIPROCAL},
    {ONNX_Exp, F_EXP},
    {ONNX_Log, F_LOG},
};

static int length_of(Datum d) { return d.kind == D_LIST ? d.list.count : 1; }
static Dim dim_at(Datum d, int index) {
    return d.kind != D_LIST ? d.integer : d.list.at[d.list.count > 1 ? index : 0].integer;
}

static Datum on_integers(Evaluation *ev, DimOperation *operation, Datum a, Datum b) {
    if (a.kind == D_INTEGER && b.kind == D_INTEGER) return datum_dim(operation(ev->cx, a.integer, b.integer));
    int count = length_of(a) == 1 ? length_of(b) : length_of(a);
    if (length_of(b) != 1 && length_of(b) != count)
        return refuse(ev, "lists of %d and %d do not fit together", length_of(a), length_of(b));
    Datum *items = new_items(ev, count);
    for (int i = 0; i < count && items; i++) items[i] = datum_dim(operation(ev->cx, dim_at(a, i), dim_at(b, i)));
    return datum_list(items, items ? count : 0);
}

/* A part that is broadcast would be computed again for each copy, so it is computed beforehand. */
static const Formula *precomputed(Evaluation *ev, const Formula *part, const Formula *whole) {
    bool repeats = part && tensor_count(&part->tensor) < tensor_count(&whole->tensor);
    if (!part || part->operation == F_LEAF || (!repeats && part->terms <= MOST_FORMULA_TERMS / 2)) return part;
    const Tensor *elements = constant_elements(ev, datum_constant(part), DT_DOUBLE);
    return elements ? formula_leaf(ev->cx, elements, part->dtype) : NULL;
}

static const Formula *combine(Evaluation *ev, FormulaOp operation, const Formula *left, const Formula *right) {
    const Formula *whole = formula_apply(ev->cx, operation, left, right);
    if (!whole) return NULL;
    left = precomputed(ev, left, whole);
    right = precomputed(ev, right, whole);
    return ok(ev->cx) ? formula_apply(ev->cx, operation, left, right) : NULL;
}

static Datum apply(Evaluation *ev, const struct Arithmetic *op, Datum a, Datum b) {
    Ctx *cx = ev->cx;
    if (op->on_integers && datum_is_integral(datum_plain(cx, a)) && datum_is_integral(datum_plain(cx, b)))
        return on_integers(ev, op->on_integers, datum_plain(cx, a), datum_plain(cx, b));
    const Formula *left = datum_formula(cx, a), *right = datum_formula(cx, b);
    if (!left || !right) return (Datum){D_UNBOUND};
    /* A tensor of integers keeps its own kernel's rounding. */
    bool has_fractions = dtype_is_float(left->tensor.dtype) || dtype_is_float(right->tensor.dtype);
    if (left->dtype && !dtype_is_float(left->dtype) && (!has_fractions || op->operation == F_POW))
        return (Datum){D_UNBOUND};
    if (op->on_integers && !has_fractions) return (Datum){D_UNBOUND};
    return datum_constant(combine(ev, op->operation, left, op->operation >= F_ADD ? right : NULL));
}

Datum arithmetic(Evaluation *ev, Opcode opcode, Datums operands) {
    for (const struct Arithmetic *op = operators; op < operators + COUNT_OF(operators); op++)
        if (op->opcode == opcode && operands.count == (op->operation >= F_ADD ? 2 : 1))
            return apply(ev, op, operands.at[0], operands.at[operands.count - 1]);
    return (Datum){D_UNBOUND};
}

static Truth relates(Ctx *cx, FormulaOp relation, Dim a, Dim b) {
    if (relation == F_EQUAL) return dim_equal(a, b);
    return relation == F_AT_MOST ? dim_at_most(cx, a, b) : truth_not(dim_at_most(cx, b, a));
}

static Truths compare_integers(Ctx *cx, FormulaOp relation, Datum a, Datum b) {
    if (a.kind == D_LIST && b.kind == D_LIST && a.list.count != b.list.count) return (Truths){NO, NO, NO};
    Truths truths = {.every = YES, .some = NO};
    for (int i = 0; i < length_of(a.kind == D_LIST ? a : b); i++) {
        Truth truth = relates(cx, relation, dim_at(a, i), dim_at(b, i));
        truths.every = truth_and(truths.every, truth);
        truths.some = truth_or(truths.some, truth);
    }
    return truths;
}

static Truths compare_elements(Evaluation *ev, FormulaOp relation, Datum a, Datum b) {
    Datum plain_a = datum_plain(ev->cx, a), plain_b = datum_plain(ev->cx, b);
    if (datum_is_integral(plain_a) && datum_is_integral(plain_b))
        return compare_integers(ev->cx, relation, plain_a, plain_b);
    const Formula *left = datum_formula(ev->cx, a), *right = datum_formula(ev->cx, b);
    const Formula *answers = left && right ? combine(ev, relation, left, right) : NULL;
    if (answers) {
        FormulaSummary summary = formula_summary(ev->cx, answers);
        return (Truths){.every = summary.lowest > 0 ? YES : NO, .some = summary.highest > 0 ? YES : NO};
    }
    /* A value's contents are unknown, but its identity is known. */
    bool asks_contents = (a.kind == D_VALUE || a.kind == D_INTEGER) != (b.kind == D_VALUE || b.kind == D_INTEGER) ||
                         (a.kind == D_VALUE) != (b.kind == D_VALUE);
    bool is_absence = a.kind == D_NONE || b.kind == D_NONE;
    Truth truth = relation != F_EQUAL || (asks_contents && !is_absence) ? UNSURE : datum_same(ev->cx, a, b);
    return (Truths){.every = truth, .some = truth};
}

Datum compare(Evaluation *ev, const char *relation, Datum a, Datum b) {
    FormulaOp operation = *relation == '=' || *relation == '!' ? F_EQUAL : relation[1] ? F_AT_MOST : F_LESS;
    Truths truths = *relation == '>' ? compare_elements(ev, operation, b, a) : compare_elements(ev, operation, a, b);
    truths.holds = truths.every;
    if (*relation == '!') truths = (Truths){truth_not(truths.every), truth_not(truths.some), truth_not(truths.every)};
    return (Datum){D_TRUTH, .truth = truths};
}
