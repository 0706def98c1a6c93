/* Einsum as Transpose, Unsqueeze, MatMul, Mul and ReduceSum. It needs no Reshape, and so no sizes. */
#include <ctype.h>

#include "passes/convert/convert.h"

/* A value with a letter for each axis. The axes of an ellipsis get the digits, counted from its end. */
typedef struct {
    Value *value;
    char labels[2 * MAX_RANK + 4];
} Term;

static bool has(const char *labels, char label) { return label && strchr(labels, label); }
static void append(Term *t, char label) { t->labels[strlen(t->labels)] = label; }
static int axis_of(const Term *t, char label) { return (int)(strchr(t->labels, label) - t->labels); }

/* Reads up to a comma, an arrow or the end. Inference has checked the equation against the ranks. */
static const char *read_term(const char *text, int rank, Term *t) {
    size_t length = strcspn(text, ",-");
    int hidden = rank;
    for (size_t i = 0; i < length; i++) hidden -= isalpha((unsigned char)text[i]) != 0;
    for (size_t i = 0; i < length; i++) {
        if (isalpha((unsigned char)text[i])) append(t, text[i]);
        while (text[i] == '.' && hidden > 0) append(t, (char)('0' + --hidden));
    }
    return text + length + (text[length] == ',');
}

static int count_label(const Term terms[], int count, char label) {
    int total = 0;
    for (int i = 0; i < count; i++)
        for (const char *own = terms[i].labels; *own; own++) total += *own == label;
    return total;
}

/* Without an arrow, the result has the ellipsis, and then each letter that comes once. */
static void imply_result(const Term terms[], int count, Term *result) {
    for (int hidden = MAX_RANK - 1; hidden >= 0; hidden--)
        if (count_label(terms, count, (char)('0' + hidden))) append(result, (char)('0' + hidden));
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (count_label(terms, count, (char)letter) == 1) append(result, (char)letter);
}

/* The term with these axes, which include all of its own; the others have size 1. A `~` is such an axis too. */
static Value *arranged(Builder *b, const Term *t, const char *wanted) {
    int64_t perm[sizeof t->labels], added[sizeof t->labels];
    int own = 0, others = 0;
    for (int axis = 0; wanted[axis]; axis++) {
        if (has(t->labels, wanted[axis]))
            perm[own++] = axis_of(t, wanted[axis]);
        else
            added[others++] = axis;
    }
    Value *turned = build_transpose(b, t->value, (Ints){perm, own});
    return others ? BUILD(b, ONNX_Unsqueeze, turned, build_ints(b, (Ints){added, others})) : turned;
}

/* Sums over the axes that none of `readers` has. */
static void sum_unread(Builder *b, Term *t, const Term readers[], int count) {
    Term left = {t->value};
    int64_t axes[sizeof t->labels], fillers[sizeof t->labels];
    int summed = 0, squeezed = 0;
    for (int axis = 0; t->labels[axis]; axis++) {
        if (t->labels[axis] == '~')
            fillers[squeezed++] = axis - summed;
        else if (count_label(readers, count, t->labels[axis]))
            append(&left, t->labels[axis]);
        else
            axes[summed++] = axis;
    }
    if (summed)
        left.value = build(b, ONNX_ReduceSum, VALUES(left.value, build_ints(b, (Ints){axes, summed})),
                           ATTRS(int_attr("keepdims", 0)));
    if (squeezed) left.value = BUILD(b, ONNX_Squeeze, left.value, build_ints(b, (Ints){fillers, squeezed}));
    *t = left;
}

/* The last axis that only `t` has, or a filler. */
static char own_label(const Term *t, const Term *other) {
    for (int axis = (int)strlen(t->labels) - 1; axis >= 0; axis--)
        if (!has(other->labels, t->labels[axis])) return t->labels[axis];
    return '~';
}

static bool may_be_one(Dim size) { return dim_is_unknown(size) || (dim_lowest(size) <= 1 && !dim_is(size, 0)); }

/* The axis for a MatMul to sum over, or 0. One of size 1 may broadcast, which MatMul's does not. */
static char contracted_label(const Term *x, const Term *y, const Term readers[], int count) {
    for (int axis = (int)strlen(x->labels) - 1; axis >= 0; axis--) {
        char label = x->labels[axis];
        if (!has(y->labels, label) || count_label(readers, count, label)) continue;
        Dim one = x->value->type.dims[axis], other = y->value->type.dims[axis_of(y, label)];
        bool are_equal = dim_same(one, other) && !dim_is_unknown(one);
        if (are_equal ? !dim_is(one, 1) : !may_be_one(one) && !may_be_one(other)) return label;
    }
    return 0;
}

static void append_others(Term *product, const Term *factor, const char *left_out) {
    for (const char *label = factor->labels; *label; label++)
        if (!has(product->labels, *label) && !has(left_out, *label)) append(product, *label);
}

/* All axes but those of the matrices become batch axes, over which the factors broadcast. In "bij,bjk->bik", j is the
 * depth, i the rows, k the columns and b the batch. With no depth there are no matrices, and a Mul does it. */
static Term multiplied(Builder *b, const Term *x, const Term *y, const Term readers[], int count) {
    char depth = contracted_label(x, y, readers, count);
    char rows = own_label(x, y), columns = own_label(y, x);
    const char *matrix_axes = depth ? format(b->cx, "%c%c%c", depth, rows, columns) : "";
    Term product = {0};
    append_others(&product, x, matrix_axes);
    append_others(&product, y, matrix_axes);
    if (!depth) {
        product.value = BUILD(b, ONNX_Mul, arranged(b, x, product.labels), arranged(b, y, product.labels));
        return product;
    }
    Value *left = arranged(b, x, format(b->cx, "%s%c%c", product.labels, rows, depth));
    Value *right = arranged(b, y, format(b->cx, "%s%c%c", product.labels, depth, columns));
    product.value = BUILD(b, ONNX_MatMul, left, right);
    append(&product, rows);
    append(&product, columns);
    return product;
}

/* Where an axis comes twice, all but the diagonal is zeroed, and one of the two is summed over. */
static void take_diagonals(Builder *b, Term *t) {
    for (int axis = (int)strlen(t->labels) - 1; axis > 0 && ok(b->cx); axis--) {
        int first = axis_of(t, t->labels[axis]), rank = (int)strlen(t->labels);
        if (first == axis) continue;
        Value *size = BUILD(b, ONNX_Gather, BUILD(b, ONNX_Shape, t->value), build_int(b, axis)), *along[2];
        Value *places = BUILD(b, ONNX_Range, build_int(b, 0), size, build_int(b, 1));
        for (int side = 0; side < 2; side++) {
            char wanted[MAX_RANK + 1] = {0};
            memset(wanted, '~', rank);
            wanted[side ? axis : first] = 'i';
            along[side] = arranged(b, &(Term){places, "i"}, wanted);
        }
        Value *kept = BUILD(b, ONNX_Where, BUILD(b, ONNX_Equal, along[0], along[1]), t->value,
                            build_scalar(b, t->value->type.dtype, 0));
        t->value = build(b, ONNX_ReduceSum, VALUES(kept, build_ints(b, INTS(axis))), ATTRS(int_attr("keepdims", 0)));
        memmove(t->labels + axis, t->labels + axis + 1, rank - axis);
    }
}

/* `terms` ends with the result's, so whatever follows a term is what may still read its axes. */
static Value *build_einsum(Builder *b, Term terms[], int count) {
    for (int i = 0; i < count; i++) take_diagonals(b, &terms[i]);
    for (int i = 1; i < count && ok(b->cx); i++) {
        sum_unread(b, &terms[i - 1], terms + i, count + 1 - i);
        if (ok(b->cx)) terms[i] = multiplied(b, &terms[i - 1], &terms[i], terms + i + 1, count - i);
    }
    if (ok(b->cx)) sum_unread(b, &terms[count - 1], terms + count, 1);
    return ok(b->cx) ? arranged(b, &terms[count - 1], terms[count].labels) : NULL;
}

static void decompose_einsum(PassRun *run, Node *n, int most_nodes) {
    Term *terms = NEW(run->cx, Term, n->in_count + 1);
    const char *text = attr_string(n, "equation");
    for (int i = 0; i < n->in_count; i++) {
        if (!type_has_rank(&n->in[i]->type) || !type_has_rank(&n->out[0]->type)) return;
        terms[i].value = n->in[i];
        text = read_term(text, n->in[i]->type.rank, &terms[i]);
    }
    if (*text)
        read_term(text + 1, n->out[0]->type.rank, &terms[n->in_count]);
    else
        imply_result(terms, n->in_count, &terms[n->in_count]);
    Rewrite rw = rewrite_at(run, run->pass, n);
    rewrite_replace(&rw, n->out[0], build_einsum(&rw.b, terms, n->in_count));
    if (rw.b.made.count <= most_nodes)
        rewrite_commit(&rw);
    else
        rewrite_abandon(&rw);
}

bool decompose_einsums(PassRun *run, Graph *g) {
    if (opcode_is_allowed(run, ONNX_Einsum)) return true;
    EACH_NODE(n, g)
        if (node_is(n, ONNX_Einsum) && ok(run->cx)) decompose_einsum(run, n, MAX_NODES);
    return ok(run->cx);
}

bool simplify_einsums(PassRun *run, Graph *g) {
    EACH_NODE(n, g)
        if (node_is(n, ONNX_Einsum) && dtype_is_float(n->out[0]->type.dtype) && ok(run->cx))
            decompose_einsum(run, n, 1);
    return ok(run->cx);
}
