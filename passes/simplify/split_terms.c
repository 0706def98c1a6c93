/* A number that is added to one part of a layer's result goes into that part of its bias. Layers that steer a
 * normalisation are written so: (scale, shift) = Split(Linear(style)), and then 1 + scale. */
#include <math.h>

#include "passes/shape/view.h"
#include "passes/simplify/simplify.h"

/* Adding a large number may be a way to round, and a tiny one guards against zero. A bias would lose both. */
static const double LARGEST_TERM = 16, SMALLEST_TERM = 1.0 / 1024;
/* A term keeps about 10 bits beside a float bias this many times its size, and 4 beside a 16-bit one. */
enum { WIDEST_RATIO = 8192, WIDEST_NARROW_RATIO = 64 };

/* Which input of the node that makes `rows` is a constant with a number for each column; or -1. */
static int bias_position(const Value *rows) {
    const Node *n = rows->producer;
    int position = -1;
    if (node_is(n, ONNX_Gemm) && attr_float(n, "beta") == 1) position = 2;
    for (int i = 0; i < 2 && node_is(n, ONNX_Add); i++)
        if (made_by(n->in[i], ONNX_MatMul)) position = 1 - i;
    const Value *bias = position < 0 || n->opset < OLDEST_OPSET ? NULL : node_input(n, position);
    if (!bias || !bias->type.data || bias->type.rank != 1 || rows->type.rank < 1) return -1;
    return dim_same(bias->type.dims[0], rows->type.dims[rows->type.rank - 1]) ? position : -1;
}

/* The number that the only reader of `part` adds to it; or 0. */
static double term_added(const Value *part) {
    const Node *add = value_sole_user(part);
    if (!node_is(add, ONNX_Add) || add->graph != part->graph || add->opset < OLDEST_OPSET) return 0;
    const Type *term = &add->in[add->in[0] == part]->type;
    double number;
    if (!term->data || !tensor_is_uniform(term->data, &number) || !type_same_shape(&add->out[0]->type, &part->type))
        return 0;
    return fabs(number) >= SMALLEST_TERM && fabs(number) <= LARGEST_TERM ? number : 0;
}

static bool splits_columns(Ctx *cx, const Node *split, const Value *rows) {
    const Type *whole = &split->in[0]->type;
    int axis = node_axis_in(split, whole);
    for (int i = 0; i < split->out_count && axis >= 0; i++)
        if (!type_has_rank(&split->out[i]->type) || !dim_is_number(split->out[i]->type.dims[axis])) return false;
    return axis >= 0 && dim_same(whole->dims[axis], rows->type.dims[rows->type.rank - 1]) &&
           dim_is(type_span(cx, whole, axis + 1, whole->rank), 1);
}

static Value *column_terms(Builder *b, const Node *split) {
    const Type *whole = &split->in[0]->type;
    int axis = node_axis_in(split, whole);
    Tensor terms = {0};
    if (!tensor_alloc(b->cx, &terms, whole->dtype, INTS(whole->dims[axis].number))) return NULL;
    int64_t column = 0;
    for (int i = 0; i < split->out_count; i++) {
        double term = term_added(split->out[i]);
        for (int64_t left = split->out[i]->type.dims[axis].number; left > 0; left--)
            tensor_set_real(&terms, column++, term);
    }
    Value *constant = build_constant(b, &terms);
    tensor_release(&terms);
    return constant;
}

static bool swallows(const Tensor *bias, const Tensor *terms) {
    double ratio = dtype_size(bias->dtype) < 4 ? WIDEST_NARROW_RATIO : WIDEST_RATIO;
    for (int64_t i = 0; i < tensor_count(bias); i++)
        if (tensor_real(terms, i) != 0 && fabs(tensor_real(bias, i)) > fabs(tensor_real(terms, i)) * ratio) return true;
    return false;
}

static void fold_terms_of(PassRun *run, Node *split) {
    const Node *view = view_behind(split->in[0]);
    const Value *rows = view ? view->in[0] : split->in[0];
    int position = bias_position(rows);
    if (position < 0 || !dtype_is_float(rows->type.dtype) || !splits_columns(run->cx, split, rows)) return;
    bool any = false;
    for (int i = 0; i < split->out_count; i++) any |= term_added(split->out[i]) != 0;
    if (!any || !value_sole_user(rows) || !value_sole_user(split->in[0])) return;

    Rewrite rw = rewrite_at(run, run->pass, split);
    Value *own = rows->producer->in[position], *terms = column_terms(&rw.b, split);
    if (!terms || swallows(own->type.data, terms->type.data)) {
        rewrite_abandon(&rw);
        return;
    }
    Value *bias = BUILD(&rw.b, ONNX_Add, own, terms);
    Value *whole = build_with_input(&rw.b, rows->producer, position, bias);
    Values inputs = {COPY(run->cx, split->in, split->in_count), split->in_count};
    inputs.at[0] = view ? build_with_input(&rw.b, view, 0, whole) : whole;
    const Node *new = build_node_like(&rw.b, split, inputs);
    for (int i = 0; i < split->out_count && new; i++) {
        Value *part = split->out[i];
        rewrite_replace(&rw, term_added(part) != 0 ? value_sole_user(part)->out[0] : part, new->out[i]);
    }
    rewrite_commit_if_cheaper(&rw);
}

bool fold_split_terms(PassRun *run, Graph *g) {
    EACH_NODE(n, g)
        if (n->out_count > 1 && node_is(n, ONNX_Split) && ok(run->cx)) fold_terms_of(run, n);
    return ok(run->cx);
}
