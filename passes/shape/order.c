#include "passes/shape/order.h"

#include "passes/shape/ramp.h"
#include "passes/shape/view.h"

/* Whether the elements are 0, 1, 2 and so on, below `count`. */
static bool counts_up(Ctx *cx, const Ramp *ramp, const Type *t, int rank, Dim count) {
    for (int axis = 0; axis < rank; axis++)
        if (!dim_is(t->dims[axis], 1) && !dim_same(ramp->strides[axis], type_span(cx, t, axis + 1, rank))) return false;
    return dim_is(ramp->offset, 0) && dim_same(type_span(cx, t, 0, rank), count);
}

static bool gathers_everything(Ctx *cx, const Node *n) {
    const Type *data = &n->in[0]->type, *indices = &n->in[1]->type;
    int axis = node_axis_in(n, data);
    Ramp ramp;
    return axis >= 0 && dim_same(type_count(cx, indices), data->dims[axis]) && ramp_of_indices(cx, n->in[1], &ramp) &&
           counts_up(cx, &ramp, indices, indices->rank, data->dims[axis]);
}

static bool gathers_every_tuple(Ctx *cx, const Node *n) {
    const Type *data = &n->in[0]->type, *indices = &n->in[1]->type;
    Ramp place = {0}, grids[MAX_RANK];
    int depth = ramps_of_tuples(cx, n->in[1], grids), last = indices->rank - 1;
    if (depth == 0 || depth > data->rank || attr_int(n, "batch_dims")) return false;
    for (int i = 0; i < depth; i++) {
        /* A negative index counts from the end. */
        if (dim_lowest(grids[i].offset) < 0) return false;
        for (int axis = 0; axis < last; axis++)
            if (dim_lowest(grids[i].strides[axis]) < 0) return false;
        ramp_add(cx, &place, &grids[i], type_span(cx, data, i + 1, depth));
    }
    return counts_up(cx, &place, indices, last, type_span(cx, data, 0, depth));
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
    if (node_is(n, ONNX_Transpose)) return moves_only_unit_axes(n);
    if (node_is(n, ONNX_Expand)) return adds_only_leading_axes(&n->in[0]->type, &n->out[0]->type);
    if (node_is(n, ONNX_Gather)) return gathers_everything(cx, n);
    return node_is(n, ONNX_GatherND) ? gathers_every_tuple(cx, n) : node_is_view(n);
}
