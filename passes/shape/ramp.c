#include "passes/shape/ramp.h"

#include "passes/shape/view.h"

enum { DEEPEST_INDEX = 8, LONGEST_CONSTANT = 1 << 16 };

static bool ramp_of(Ctx *cx, const Value *v, int depth, Ramp *ramp);

static bool is_flat(const Ramp *ramp) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (!dim_is(ramp->strides[axis], 0)) return false;
    return true;
}

void ramp_add(Ctx *cx, Ramp *sum, const Ramp *term, Dim factor) {
    sum->offset = dim_add(cx, sum->offset, dim_mul(cx, term->offset, factor));
    for (int axis = 0; axis < MAX_RANK; axis++)
        sum->strides[axis] = dim_add(cx, sum->strides[axis], dim_mul(cx, term->strides[axis], factor));
}

/* The arithmetic wraps, as that of the indices would. */
static bool ramp_of_constant(const Tensor *t, Ramp *ramp) {
    int64_t count = tensor_count(t);
    if (count == 0 || count > LONGEST_CONSTANT) return false;
    uint64_t offset = tensor_int(t, 0), strides[MAX_RANK] = {0};
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->dims[axis] > 1) strides[axis] = tensor_int(t, tensor_span(t, axis + 1, t->rank)) - offset;
        ramp->strides[axis] = dim_of((int64_t)strides[axis]);
    }
    for (int64_t i = count - 1; i > 0; i--) {
        uint64_t expected = offset;
        int64_t rest = i;
        for (int axis = t->rank - 1; axis >= 0; rest /= t->dims[axis--])
            expected += rest % t->dims[axis] * strides[axis];
        if ((uint64_t)tensor_int(t, i) != expected) return false;
    }
    ramp->offset = dim_of((int64_t)offset);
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
    if (type_length(t) == 1) {
        ramp->offset = type_item(t, 0);
        return !dim_is_unknown(ramp->offset);
    }
    if (node_is(n, ONNX_Range)) {
        *ramp = (Ramp){type_item(&n->in[0]->type, 0), {type_item(&n->in[2]->type, 0)}};
        return true;
    }
    if (node_is_view(n)) return viewed_ramp(cx, n->in[0], t, depth, ramp);
    if (node_is(n, ONNX_Expand) || node_is(n, ONNX_Cast)) return broadcast_ramp(cx, n->in[0], t, depth, ramp);
    if (!NODE_IS_ANY(n, ONNX_Add, ONNX_Sub, ONNX_Mul) || n->opset < OLDEST_OPSET ||
        !broadcast_ramp(cx, n->in[0], t, depth, &a) || !broadcast_ramp(cx, n->in[1], t, depth, &b))
        return false;
    if (!node_is(n, ONNX_Mul)) {
        *ramp = a;
        ramp_add(cx, ramp, &b, dim_of(node_is(n, ONNX_Add) ? 1 : -1));
        return true;
    }
    ramp_add(cx, ramp, is_flat(&a) ? &b : &a, is_flat(&a) ? a.offset : b.offset);
    return is_flat(&a) || is_flat(&b);
}

bool ramp_of_indices(Ctx *cx, const Value *indices, Ramp *ramp) { return ramp_of(cx, indices, 0, ramp); }

bool ramp_broadcast_to(Ctx *cx, const Value *indices, const Type *whole, Ramp *ramp) {
    return broadcast_ramp(cx, indices, whole, 0, ramp);
}

int ramps_of_tuples(Ctx *cx, const Value *tuples, Ramp grids[MAX_RANK]) {
    const Node *join = made_by(tuples, ONNX_Concat);
    int last = tuples->type.rank - 1;
    if (!join || last < 0 || join->in_count > MAX_RANK || node_axis_in(join, &tuples->type) != last) return 0;
    for (int i = 0; i < join->in_count; i++) {
        const Type *grid = &join->in[i]->type;
        if (grid->rank <= last || !dim_is(grid->dims[last], 1) ||
            !broadcast_ramp(cx, join->in[i], &tuples->type, 0, &grids[i]))
            return 0;
    }
    return join->in_count;
}
