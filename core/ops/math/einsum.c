/* Einsum takes its operands two at a time. Each pair is arranged as batches of matrices, and multiplied. */
#include <assert.h>
#include <ctype.h>

#include "core/ops/expect.h"
#include "core/ops/math/matmul.h"
#include "core/ops/math/schemas.h"

/* An axis has a label: a letter, or one of those that stand for the axes of the ellipsis, counted from the last. */
enum { LETTERS = 52, LABELS = LETTERS + MAX_RANK };
typedef uint64_t LabelSet;

typedef struct {
    int count;
    int labels[LABELS];
} Term;

typedef struct {
    int operands;
    Term *terms, result;
    Dim sizes[LABELS];
    LabelSet used;
} Equation;

static LabelSet only(int label) { return (LabelSet)1 << label; }

static LabelSet labels_of(const Term *term) {
    LabelSet set = 0;
    for (int i = 0; i < term->count; i++) set |= only(term->labels[i]);
    return set;
}

static void append_labels(Term *term, LabelSet set) {
    for (int label = 0; label < LABELS; label++)
        if (set & only(label)) term->labels[term->count++] = label;
}

static bool is_letter(char c) { return isascii(c) && isalpha(c); }

/* Reads up to the comma or arrow that ends the term. An ellipsis stands for `spread` axes. */
static bool parse_term(Ctx *cx, const char **text, int spread, Term *term) {
    bool spread_yet = false;
    for (const char *at = *text; *at && *at != ',' && *at != '-'; *text = at) {
        if (starts_with(at, "...") && !spread_yet && spread >= 0 && term->count + spread <= MAX_RANK) {
            while (spread > 0) term->labels[term->count++] = LETTERS + --spread;
            spread_yet = true;
            at += 3;
        } else if (is_letter(*at) && term->count < MAX_RANK) {
            term->labels[term->count++] = *at < 'a' ? *at - 'A' : *at - 'a' + LETTERS / 2;
            at++;
        } else if (*at++ != ' ') {
            return fail(cx, E_BAD_MODEL, "the equation does not fit its operands at '%.20s'", at - 1);
        }
    }
    return true;
}

static int letters_in_term(const char *text) {
    int letters = 0;
    for (; *text && *text != ',' && *text != '-'; text++) letters += is_letter(*text);
    return letters;
}

static bool learn_sizes(Ctx *cx, Equation *equation, const Term *term, const Type *operand, LabelSet *repeated) {
    if (!expect_rank(cx, operand, term->count, "by the equation, an operand")) return false;
    for (int axis = 0; axis < term->count; axis++) {
        int label = term->labels[axis];
        Type known = {KIND_TENSOR, .rank = 1, .dims = {equation->sizes[label]}}, given = known;
        given.dims[0] = operand->dims[axis];
        bool seen = equation->used & only(label);
        if (seen && !broadcast_with(cx, &given, &known)) return false;
        if (seen) *repeated |= only(label);
        equation->sizes[label] = given.dims[0];
        equation->used |= only(label);
    }
    return true;
}

static bool parse_result(Ctx *cx, const char *text, LabelSet repeated, Equation *equation) {
    Term *result = &equation->result;
    int spread = __builtin_popcountll(equation->used >> LETTERS);
    if (!*text) { /* the ellipsis, and then the letters that occur once */
        parse_term(cx, &(const char *){"..."}, spread, result);
        append_labels(result, equation->used & ~repeated & (only(LETTERS) - 1));
        return true;
    }
    if (!starts_with(text, "->")) return fail(cx, E_BAD_MODEL, "the equation must have one term for each operand");
    text += 2;
    if (!parse_term(cx, &text, spread, result)) return false;
    if (*text || labels_of(result) & ~equation->used || __builtin_popcountll(labels_of(result)) != result->count)
        return fail(cx, E_BAD_MODEL, "the equation's result must name axes of the operands, each once");
    return true;
}

/* Returns false, with no error, if an operand's rank is unknown. */
static bool parse_equation(Ctx *cx, const Node *n, const Type in[], Equation *equation) {
    *equation = (Equation){operand_count(n), TEMP(cx, Term, operand_count(n))};
    const char *text = attr_string(n, "equation");
    LabelSet repeated = 0;
    for (int i = 0; i < equation->operands; i++) {
        if (i > 0 && *text++ != ',') return fail(cx, E_BAD_MODEL, "the equation must have one term for each operand");
        if (!type_has_rank(&in[i]) || !parse_term(cx, &text, in[i].rank - letters_in_term(text), &equation->terms[i]) ||
            !learn_sizes(cx, equation, &equation->terms[i], &in[i], &repeated))
            return false;
    }
    return parse_result(cx, text, repeated, equation);
}

static bool einsum_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Equation equation;
    if (!parse_equation(cx, n, in, &equation) || !set_rank(cx, &out[0], equation.result.count)) return ok(cx);
    for (int axis = 0; axis < out[0].rank; axis++) out[0].dims[axis] = equation.sizes[equation.result.labels[axis]];
    return true;
}

static Dim size_of(Ctx *cx, const Equation *equation, LabelSet set) {
    Dim size = dim_of(1);
    for (int label = 0; label < LABELS; label++)
        if (set & only(label)) size = dim_mul(cx, size, equation->sizes[label]);
    return size;
}

/* The labels that the result, or an operand after this one, still needs. */
static LabelSet *needed_later(Ctx *cx, const Equation *equation) {
    LabelSet *needed = TEMP(cx, LabelSet, equation->operands), set = labels_of(&equation->result);
    for (int i = equation->operands - 1; i >= 0; i--) {
        needed[i] = set;
        set |= labels_of(&equation->terms[i]);
    }
    return needed;
}

static Dim einsum_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Equation equation;
    if (!parse_equation(cx, n, in, &equation)) return dim_unknown();
    LabelSet *needed = needed_later(cx, &equation), held = labels_of(&equation.terms[0]);
    Dim flops = equation.operands == 1 ? size_of(cx, &equation, held) : dim_of(0);
    for (int i = 1; i < equation.operands; i++) {
        held |= labels_of(&equation.terms[i]);
        flops = dim_add(cx, flops, dim_mul(cx, dim_of(2), size_of(cx, &equation, held)));
        held &= needed[i];
    }
    return flops;
}

/* Elements, and how far apart they lie along each label. A diagonal adds two strides, and broadcasting has none. */
typedef struct {
    Tensor data;
    LabelSet labels;
    int64_t strides[LABELS];
} Labelled;

static Labelled label_tensor(const Tensor *t, const Term *term, const int64_t *dims) {
    assert(term->count >= 0);
    Labelled labelled = {tensor_share(t), labels_of(term)};
    int64_t stride = 1;
    for (int axis = term->count - 1; axis >= 0; stride *= dims[axis--])
        if (dims[axis] != 1) labelled.strides[term->labels[axis]] += stride;
    return labelled;
}

/* Copies the elements to `to`, with their axes in the order of the term. */
static void arrange(const Equation *equation, const Labelled *x, const Term *order, Tensor *to) {
    int64_t index[LABELS] = {0}, from = 0;
    for (int64_t at = 0, count = tensor_count(to); at < count; at++) {
        if (to->dtype == DT_FLOAT)
            ((float *)to->data)[at] = ((const float *)x->data.data)[from];
        else
            memcpy(tensor_at(to, at), tensor_at(&x->data, from), sizeof(uint64_t));
        for (int axis = order->count - 1; axis >= 0; axis--) {
            int label = order->labels[axis];
            from += x->strides[label];
            if (++index[axis] < equation->sizes[label].number) break;
            from -= index[axis] * x->strides[label];
            index[axis] = 0;
        }
    }
}

/* A tensor with one axis for each of three groups of labels. */
static bool alloc_matrices(Ctx *cx, const Equation *equation, DType dtype, const LabelSet groups[3], Term *order,
                           Tensor *t) {
    int64_t dims[3];
    *order = (Term){0};
    for (int i = 0; i < 3; i++) {
        Dim size = size_of(cx, equation, groups[i]);
        if (!dim_is_number(size)) return fail(cx, E_LIMIT, "a product on the way to its result is too large");
        dims[i] = size.number;
        append_labels(order, groups[i]);
    }
    return tensor_alloc(cx, t, dtype, (Ints){dims, 3});
}

/* Replaces `a` by its product with `b`, summed over the labels that are not `needed`. */
static bool contract(Ctx *cx, const Equation *equation, Labelled *a, const Labelled *b, LabelSet needed) {
    LabelSet batch = a->labels & b->labels & needed, summed = (a->labels | b->labels) & ~needed;
    LabelSet rows = a->labels & needed & ~batch, columns = b->labels & needed & ~batch;
    const LabelSet groups[3][3] = {{batch, rows, summed}, {batch, summed, columns}, {batch, rows, columns}};
    Tensor matrices[3] = {0};
    Term order;
    for (int i = 0; i < 3 && alloc_matrices(cx, equation, a->data.dtype, groups[i], &order, &matrices[i]); i++)
        if (i < 2) arrange(equation, i ? b : a, &order, &matrices[i]);
    if (ok(cx)) {
        int64_t dims[LABELS];
        for (int axis = 0; axis < order.count; axis++) dims[axis] = equation->sizes[order.labels[axis]].number;
        matmul(&matrices[0], &matrices[1], &matrices[2]);
        tensor_release(&a->data);
        *a = label_tensor(&matrices[2], &order, dims);
    }
    for (int i = 0; i < 3; i++) tensor_release(&matrices[i]);
    return ok(cx);
}

/* Sums over the labels that are not `needed`, as a product with ones. */
static bool sum_out(Ctx *cx, const Equation *equation, Labelled *x, LabelSet needed) {
    if (!(x->labels & ~needed)) return true;
    uint64_t room;
    Labelled ones = {{KIND_TENSOR, x->data.dtype, .data = &room}};
    tensor_set_int(&ones.data, 0, 1);
    return contract(cx, equation, x, &ones, needed);
}

static bool einsum_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Type *types = TEMP(cx, Type, operand_count(n));
    for (int i = 0; i < operand_count(n); i++) types[i] = type_of_tensor(&in[i]);
    Equation equation;
    if (!parse_equation(cx, n, types, &equation)) return false;
    LabelSet *needed = needed_later(cx, &equation);
    Labelled result = label_tensor(&in[0], &equation.terms[0], in[0].dims);
    sum_out(cx, &equation, &result, needed[0]);
    for (int i = 1; i < equation.operands && ok(cx); i++) {
        Labelled next = label_tensor(&in[i], &equation.terms[i], in[i].dims);
        if (sum_out(cx, &equation, &next, needed[i] | result.labels))
            contract(cx, &equation, &result, &next, needed[i]);
        tensor_release(&next.data);
    }
    if (ok(cx)) arrange(&equation, &result, &equation.result, &out[0]);
    tensor_release(&result.data);
    return ok(cx);
}

const OpDef einsum_ops[] = {
    {"Einsum", .since = 12, TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 28),
     .operands = OPERANDS({"inputs", 0, VARIADIC}), .attrs = ATTR_DEFS(REQUIRED_ATTR("equation", STRING)),
     .flags = WIDENED, .shape = einsum_shape, .eval = einsum_eval, .flops = einsum_flops,
     .traits = TRAIT_CONTRACTS | TRAIT_COMPOSITE},
    {0},
};
