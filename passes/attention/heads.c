#include "passes/attention/heads.h"

#include <math.h>

#include "passes/shape/view.h"

Heads heads_in_order(Value *v) { return v && v->type.rank == 3 ? (Heads){v, {0, -1, 1, 2}} : (Heads){v, {0, 1, 2, 3}}; }

Heads heads_turned(Heads h) {
    return (Heads){h.value, {h.axes[BATCH], h.axes[HEAD], h.axes[FEATURE], h.axes[POSITION]}};
}

Dim heads_size(Heads h, HeadAxis axis) {
    return !h.value ? dim_unknown() : h.axes[axis] < 0 ? dim_of(1) : h.value->type.dims[h.axes[axis]];
}

int64_t heads_count(Heads h, HeadAxis axis) {
    Dim size = heads_size(h, axis);
    return dim_is_number(size) ? size.number : 0;
}

bool heads_have_order(Heads h, Ints axes) {
    return ints_equal(INTS(h.axes[BATCH], h.axes[HEAD], h.axes[POSITION], h.axes[FEATURE]), axes);
}

double scalar_factor(const Node *n, Value **operand) {
    if (!NODE_IS_ANY(n, ONNX_Mul, ONNX_Div)) return 0;
    int position = node_is(n, ONNX_Div) || n->in[1]->type.data;
    const Tensor *k = n->in[position]->type.data;
    if (!k || tensor_count(k) != 1 || k->rank > n->in[!position]->type.rank) return 0;
    double factor = node_is(n, ONNX_Div) ? 1 / tensor_real(k, 0) : tensor_real(k, 0);
    if (!(factor > 0 && isfinite(factor))) return 0;
    *operand = n->in[!position];
    return factor;
}

Heads heads_source(Heads h, double *factor) {
    for (;;) {
        const Node *n = h.value->producer;
        Ints perm = node_is(n, ONNX_Transpose) ? attr_ints(n, "perm") : NO_INTS;
        double by = factor ? scalar_factor(n, &h.value) : 0;
        if (factor && by != 0) {
            *factor *= by;
        } else if (perm.count && perm.count == n->in[0]->type.rank) {
            for (int i = 0; i < HEAD_AXES; i++) h.axes[i] = h.axes[i] < 0 ? -1 : (int)perm.at[h.axes[i]];
            h.value = n->in[0];
        } else {
            return h;
        }
    }
}

bool heads_unflatten(Heads *h) {
    const Node *view = view_behind(h->value);
    const Type *flat = &h->value->type, *whole = view ? &view->in[0]->type : NULL;
    if (!whole || flat->rank != 3 || whole->rank != 4 || h->axes[BATCH] != 0) return false;
    if (!dim_same(flat->dims[1], whole->dims[2]) || !dim_same(flat->dims[2], whole->dims[3])) return false;
    *h = (Heads){view->in[0], {0, 1, h->axes[POSITION] + 1, h->axes[FEATURE] + 1}};
    return true;
}

/* Whether `five` is `four` with its axis `at` cut in two. */
static bool splits_axis(const Type *four, const Type *five, int at) {
    if (four->rank != 4 || five->rank != 5) return false;
    for (int axis = 0; axis < 4; axis++)
        if (axis != at && !dim_same(four->dims[axis], five->dims[axis + (axis > at)])) return false;
    return dim_is_number(five->dims[at]) && dim_is_number(five->dims[at + 1]);
}

static bool gathers_each_head_in_turn(const Node *n, int axis) {
    const Tensor *indices = n->in[1]->type.data;
    Dim heads = n->in[0]->type.dims[axis];
    if (!indices || indices->rank != 1 || node_axis_in(n, &n->in[0]->type) != axis || !dim_is_number(heads) ||
        heads.number < 1 || indices->dims[0] % heads.number)
        return false;
    for (int64_t i = 0; i < indices->dims[0]; i++)
        if (tensor_int(indices, i) != i / (indices->dims[0] / heads.number)) return false;
    return true;
}

/* An Expand may also broadcast other axes, which attention does too. A Tile may not. */
static bool copies_along(const Node *n, int axis) {
    if (!NODE_IS_ANY(n, ONNX_Expand, ONNX_Tile)) return false;
    const Type *from = &n->in[0]->type, *to = &n->out[0]->type;
    if (from->rank != to->rank || !dim_is(from->dims[axis], 1) || dim_is(to->dims[axis], 1)) return false;
    if (node_is(n, ONNX_Expand)) return type_length(&n->in[1]->type) == to->rank;
    for (int other = 0; other < to->rank; other++)
        if (other != axis && !dim_same(from->dims[other], to->dims[other])) return false;
    return true;
}

Node *heads_unrepeat(Heads *h) {
    int at = h->axes[HEAD];
    Node *n = h->value->producer;
    if (at < 0 || !n) return NULL;
    Value *source = node_input(n, 0);
    if (node_is_view(n)) {
        if (!splits_axis(&h->value->type, &source->type, at) || !copies_along(source->producer, at + 1)) return NULL;
        n = source->producer;
        const Node *widening = view_behind(n->in[0]);
        if (!widening || !splits_axis(&widening->in[0]->type, &n->in[0]->type, at)) return NULL;
        source = widening->in[0];
    } else if (!copies_along(n, at) && !(node_is(n, ONNX_Gather) && gathers_each_head_in_turn(n, at))) {
        return NULL;
    }
    if (!dim_same(source->type.dims[h->axes[FEATURE]], heads_size(*h, FEATURE))) return NULL;
    h->value = source;
    return n;
}

Node *heads_cache(Heads h) {
    Node *n = made_by(h.value, ONNX_Concat);
    if (!n || n->in_count != 2 || !heads_have_order(h, INTS(0, 1, 2, 3)) || !heads_count(h, HEAD) ||
        node_axis_in(n, &h.value->type) != POSITION)
        return NULL;
    for (int i = 0; i < 2; i++) {
        const Type *part = &n->in[i]->type;
        if (part->rank != 4 || !dim_same(part->dims[HEAD], heads_size(h, HEAD)) ||
            !dim_same(part->dims[FEATURE], heads_size(h, FEATURE)))
            return NULL;
    }
    return n;
}

static bool lies_as_rows(Heads h) {
    return h.axes[BATCH] == 0 && h.axes[FEATURE] == h.value->type.rank - 1 &&
           (h.axes[HEAD] != 1 || heads_count(h, POSITION) == 1 || heads_count(h, HEAD) == 1);
}

bool heads_are_rows(Heads h) { return lies_as_rows(h) && (h.axes[HEAD] != 1 || view_behind(h.value)); }

static Value *build_in_order(Builder *b, Heads h, HeadAxis second, HeadAxis third) {
    if (h.axes[HEAD] < 0) return build_transpose(b, h.value, INTS(h.axes[BATCH], h.axes[POSITION], h.axes[FEATURE]));
    return build_transpose(b, h.value, INTS(h.axes[BATCH], h.axes[second], h.axes[third], h.axes[FEATURE]));
}

Value *build_rows(Rewrite *rw, Heads h) {
    if (!h.value) return NULL;
    Type rows = {KIND_TENSOR, .dtype = h.value->type.dtype, .rank = 3,
                 .dims = {heads_size(h, BATCH), heads_size(h, POSITION),
                          dim_of(heads_count(h, HEAD) * heads_count(h, FEATURE))}};
    Value *x = lies_as_rows(h) ? h.value : build_in_order(&rw->b, h, POSITION, HEAD);
    const Node *cut = x ? view_behind(x) : NULL;
    return cut && type_same_shape(&cut->in[0]->type, &rows) ? cut->in[0] : build_view(rw, x, &rows, dim_of(1));
}

Value *build_heads(Builder *b, Heads h) {
    Value *x = build_in_order(b, h, HEAD, POSITION);
    return h.axes[HEAD] < 0 ? BUILD(b, ONNX_Unsqueeze, x, build_ints(b, INTS(HEAD))) : x;
}

Heads build_cut(Builder *b, Value *rows, int64_t heads, int64_t features) {
    return (Heads){build_reshape(b, rows, INTS(0, 0, heads, features)), {0, 2, 1, 3}};
}

Value *build_sizes(Builder *b, Value *x, Ints axes) {
    return BUILD(b, ONNX_Gather, BUILD(b, ONNX_Shape, x), build_ints(b, axes));
}
