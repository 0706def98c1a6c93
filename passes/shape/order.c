#include "passes/shape/order.h"

#include "passes/shape/view.h"

enum { DEEPEST_INDEX = 8, LONGEST_CONSTANT = 1 << 16 };

/* An integer tensor whose element at (i, j, ...) is offset + i * strides[0] + j * strides[1] + ... */
typedef struct {
    Dim offset, strides[MAX_RANK];
} Ramp;

static bool ramp_of(Ctx *cx, const Value *v, int depth, Ramp *ramp);

static bool is_flat(const Ramp *ramp) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (!dim_is(ramp->strides[axis], 0)) return false;
    return true;
}

static void add_scaled(Ctx *cx, Ramp *sum, const Ramp *term, Dim factor) {
    sum->offset = dim_add(cx, sum->offset, dim_mul(cx, term->offset, factor));
    for (int axis = 0; axis < MAX_RANK; axis++)
        sum->strides[axis] = dim_add(cx, sum->strides[axis], dim_mul(cx, term->strides[axis], factor));
}

static bool ramp_of_constant(const Tensor *t, Ramp *ramp) {
    int64_t count = tensor_count(t);
    if (count == 0 || count > LONGEST_CONSTANT) return false;
    for (int64_t i = 0; i < count; i++)
        if (tensor_int(t, i) != (int32_t)tensor_int(t, i)) return false;
    ramp->offset = dim_of(tensor_int(t, 0));
    for (int axis = 0; axis < t->rank; axis++)
        if (t->dims[axis] > 1) ramp->strides[axis].number = tensor_int(t, tensor_span(t, axis + 1, t->rank)) - ramp->offset.number;
    for (int64_t i = 0; i < count; i++) {
        int64_t expected = ramp->offset.number, rest = i;
        for (int axis = t->rank - 1; axis >= 0; rest /= t->dims[axis--]) expected += rest % t->dims[axis] * ramp->strides[axis].number;
        if (tensor_int(t, i) != expected) return false;
    }
    return true;
}

static bool broadcast_ramp(Ctx *cx, const Value *operand, const Type *whole, int depth, Ramp *ramp) {
    Ramp own;
    int shift = whole->rank - operand->type.rank;
    if (!ramp_of(cx, operand, depth, &own) || shift < 0) return false;
    *ramp = (Ramp){own.offset};
    for (int axis = 0; axis < operand->type.rank; axis++) {
        if (dim_is(own.strides[axis], 0)) continue;
        if (!dim_same(operand->type.dims[axis], whole->dims[shift + axis])) return false;
        ramp->strides[shift + axis] = own.strides[axis];
    }
    return true;
}

/* Through a view that only adds and drops axes of size 1. */
static bool viewed_ramp(Ctx *cx, const Value *x, const Type *to, int depth, Ramp *ramp) {
    Ramp own;
    int next = 0;
    if (!ramp_of(cx, x, depth, &own)) return false;
    ramp->offset = own.offset;
    for (int axis = 0; axis < to->rank; axis++) {
        if (dim_is(to->dims[axis], 1)) continue;
        while (next < x->type.rank && dim_is(x->type.dims[next], 1)) next++;
        if (next == x->type.rank || !dim_same(x->type.dims[next], to->dims[axis])) return false;
        ramp->strides[axis] = own.strides[next++];
    }
    while (next < x->type.rank && dim_is(x->type.dims[next], 1)) next++;
    return next == x->type.rank;
}

static bool ramp_of(Ctx *cx, const Value *v, int depth, Ramp *ramp) {
    const Type *t = &v->type;
    const Node *n = v->producer;
    Ramp a, b;
    *ramp = (Ramp){0};
    if (!dtype_in(t->dtype, INDICES) || !type_has_rank(t) || depth++ == DEEPEST_INDEX) return false;
    if (t->data) return ramp_of_constant(t->data, ramp);
    if (type_length(t) == 1) return !dim_is_unknown(ramp->offset = type_item(t, 0));
    if (node_is(n, "Range")) {
        *ramp = (Ramp){type_item(&n->in[0]->type, 0), {type_item(&n->in[2]->type, 0)}};
        return true;
    }
    if (node_is_view(n)) return viewed_ramp(cx, n->in[0], t, depth, ramp);
    if (node_is(n, "Expand") || node_is(n, "Cast")) return broadcast_ramp(cx, n->in[0], t, depth, ramp);
    if ((!node_is(n, "Add") && !node_is(n, "Mul")) || n->opset < OLDEST_OPSET ||
        !broadcast_ramp(cx, n->in[0], t, depth, &a) || !broadcast_ramp(cx, n->in[1], t, depth, &b))
        return false;
    if (node_is(n, "Add")) {
        *ramp = a;
        add_scaled(cx, ramp, &b, dim_of(1));
        return true;
    }
    add_scaled(cx, ramp, is_flat(&a) ? &b : &a, is_flat(&a) ? a.offset : b.offset);
    return is_flat(&a) || is_flat(&b);
}

/* Whether the elements are 0, 1, 2 and so on, below `count`. */
static bool counts_up(Ctx *cx, const Ramp *ramp, const Type *t, int rank, Dim count) {
    for (int axis = 0; axis < rank; axis++)
        if (!dim_is(t->dims[axis], 1) && !dim_same(ramp->strides[axis], type_span(cx, t, axis + 1, rank))) return false;
    return dim_is(ramp->offset, 0) && dim_same(type_span(cx, t, 0, rank), count);
}

static bool gathers_everything(Ctx *cx, const Node *n) {
    const Type *data = &n->in[0]->type, *indices = &n->in[1]->type;
    int64_t axis = attr_int(n, "axis") + (attr_int(n, "axis") < 0 ? data->rank : 0);
    Ramp ramp;
    return axis >= 0 && axis < data->rank && dim_same(type_count(cx, indices), data->dims[axis]) &&
           ramp_of(cx, n->in[1], 0, &ramp) && counts_up(cx, &ramp, indices, indices->rank, data->dims[axis]);
}

/* Indexing by several grids, as in `x[rows, columns]`, joins them along a last axis. */
static bool gathers_every_tuple(Ctx *cx, const Node *n) {
    const Node *join = made_by(n->in[1], "Concat");
    const Type *data = &n->in[0]->type, *indices = &n->in[1]->type;
    int last = indices->rank - 1;
    if (!join || last < 0 || attr_int(n, "batch_dims") || join->in_count > data->rank ||
        (attr_int(join, "axis") != -1 && attr_int(join, "axis") != last))
        return false;
    Ramp place = {0}, grid;
    for (int i = 0; i < join->in_count; i++) {
        if (!dim_is(join->in[i]->type.dims[last], 1) || !broadcast_ramp(cx, join->in[i], indices, 0, &grid)) return false;
        /* A negative index counts from the end. */
        for (int axis = 0; axis < last; axis++)
            if (dim_lowest(grid.strides[axis]) < 0 || dim_lowest(grid.offset) < 0) return false;
        add_scaled(cx, &place, &grid, type_span(cx, data, i + 1, join->in_count));
    }
    return counts_up(cx, &place, indices, last, type_span(cx, data, 0, join->in_count));
}

static bool moves_only_unit_axes(const Node *transpose) {
    const Type *data = &transpose->in[0]->type;
    Ints perm = attr_ints(transpose, "perm");
    int64_t previous = -1;
    EACH(axis, perm) {
        if (*axis < 0 || *axis >= data->rank) return false;
        if (dim_is(data->dims[*axis], 1)) continue;
        if (*axis < previous) return false;
        previous = *axis;
    }
    return perm.count > 0;
}

bool adds_only_leading_axes(const Type *from, const Type *to) {
    if (!type_has_rank(from) || to->rank < from->rank) return false;
    for (int axis = 0, own = from->rank - to->rank; axis < to->rank; axis++, own++)
        if (!dim_same(to->dims[axis], own < 0 ? dim_of(1) : from->dims[own])) return false;
    return true;
}

bool keeps_element_order(Ctx *cx, const Node *n) {
    if (node_is(n, "Transpose")) return moves_only_unit_axes(n);
    if (node_is(n, "Expand")) return adds_only_leading_axes(&n->in[0]->type, &n->out[0]->type);
    if (node_is(n, "Gather")) return gathers_everything(cx, n);
    return node_is(n, "GatherND") ? gathers_every_tuple(cx, n) : node_is_view(n);
}
