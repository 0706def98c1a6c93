/* A computed shape or bound becomes a constant where the operator can refer to its input. For an x of [b, s, 768], a
 * Reshape to [b, s, 12, 64] takes the target [0, 0, 12, 64]. */
#include "core/ops/tensor/common.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

static bool is_computed(const Value *v) { return v && !v->type.data; }

/* Numbers in the type and shape of `like`. */
static Value *constant_like(Builder *b, const Value *like, const int64_t numbers[]) {
    int64_t dims[MAX_RANK];
    const Tensor *t = tensor_small(b->cx, like->type.dtype, type_sizes(&like->type, dims), numbers, DT_INT64);
    return constant_new(b->cx, b->graph->model, t);
}

static Value *fix_reshape(Rewrite *rw, const Node *n) {
    if (!is_computed(n->in[1])) return NULL;
    return build_view(rw, n->in[0], &n->out[0]->type, view_nonzero(rw->b.cx, n, dim_of(1)));
}

static Value *fix_expand(Rewrite *rw, const Node *n) {
    const Type *from = &n->in[0]->type, *to = &n->out[0]->type;
    int64_t target[MAX_RANK];
    if (!is_computed(n->in[1]) || !type_has_rank(to) || !type_has_rank(from)) return NULL;
    for (int axis = 0, own = from->rank - to->rank; axis < to->rank; axis++, own++) {
        bool stays = own >= 0 && dim_same(from->dims[own], to->dims[axis]);
        if (!stays && !dim_is_number(to->dims[axis])) return NULL;
        target[axis] = stays ? 1 : to->dims[axis].number;
    }
    return build_with_input(&rw->b, n, 1, build_ints(&rw->b, (Ints){target, to->rank}));
}

/* A bound at a fixed distance from the end of the axis is a negative number: n - 2 on an axis of n becomes -2. That
 * needs n - 2 never to be negative, since it would then count from the end already. */
static bool constant_bound(Ctx *cx, Dim bound, Dim size, int64_t far, int64_t *number) {
    Dim from_end = dim_sub(cx, bound, size);
    if (dim_is_number(bound))
        *number = bound.number;
    else if (far && dim_at_most(cx, size, bound) == YES)
        *number = far;
    else if (dim_is_number(from_end) && from_end.number < 0 && dim_lowest(bound) >= 0)
        *number = from_end.number;
    else
        return false;
    return true;
}

static Value *fix_slice_bounds(Rewrite *rw, const Node *n, int operand) {
    Ctx *cx = rw->b.cx;
    const Value *bounds = node_input(n, operand), *steps = node_input(n, 4);
    if (!is_computed(bounds) || !bounds->type.items) return NULL;
    const Type *in = operand_types(cx, n);
    Axes axes;
    int64_t numbers[MAX_RANK], far = bounds->type.dtype == DT_INT32 ? INT32_MAX : INT64_MAX;
    if (!type_has_rank(in) || !absent_or_constant(&in[3]) ||
        !axes_of_operand(cx, &in[3], in->rank, type_length(&bounds->type), &axes) ||
        axes.count != type_length(&bounds->type))
        return NULL;
    for (int i = 0; i < axes.count; i++) {
        bool forwards = !steps || dim_lowest(type_item(&steps->type, i)) > 0;
        if (!constant_bound(cx, bounds->type.items[i], in->dims[axes.at[i]], forwards ? far : 0, &numbers[i]))
            return NULL;
    }
    return build_with_input(&rw->b, n, operand, constant_like(&rw->b, bounds, numbers));
}

static Value *fix_slice_starts(Rewrite *rw, const Node *n) { return fix_slice_bounds(rw, n, 1); }
static Value *fix_slice_ends(Rewrite *rw, const Node *n) { return fix_slice_bounds(rw, n, 2); }

static Value *fix_gather(Rewrite *rw, const Node *n) {
    Ctx *cx = rw->b.cx;
    const Type *data = &n->in[0]->type, *indices = &n->in[1]->type;
    int64_t numbers[MAX_ITEMS];
    int axis = node_axis_in(n, data);
    if (!indices->items || n->opset < 11 || axis < 0) return NULL;
    for (int i = 0; i < type_length(indices); i++) {
        numbers[i] = -1; /* the last of no elements fails either way */
        bool is_last = dim_is(dim_sub(cx, data->dims[axis], indices->items[i]), 1);
        if (!is_last && !constant_bound(cx, indices->items[i], data->dims[axis], 0, &numbers[i])) return NULL;
    }
    return build_with_input(&rw->b, n, 1, constant_like(&rw->b, n->in[1], numbers));
}

/* Sizes that are whole multiples of the input's are scales, which give the same sizes and the same coordinates. */
static Value *fix_resize(Rewrite *rw, const Node *n) {
    Builder *b = &rw->b;
    const Type *from = &n->in[0]->type, *to = &n->out[0]->type;
    const char *policy = attr_string(n, "keep_aspect_ratio_policy");
    if (!is_computed(node_input(n, 3)) || attr_of(n, "axes") || (*policy && !same(policy, "stretch")) ||
        same(attr_string(n, "coordinate_transformation_mode"), "tf_crop_and_resize") || !type_has_rank(from) ||
        to->rank != from->rank)
        return NULL;
    int64_t scales[MAX_RANK];
    for (int axis = 0; axis < from->rank; axis++) {
        Dim scale = dim_div(b->cx, to->dims[axis], from->dims[axis]);
        /* Runtimes multiply in float, which only a power of two leaves exact. */
        if (!dim_is_number(scale) || scale.number < 1 || (scale.number & (scale.number - 1)) ||
            !dim_same(dim_mul(b->cx, scale, from->dims[axis]), to->dims[axis]))
            return NULL;
        scales[axis] = scale.number;
    }
    Value *constant =
        constant_new(b->cx, b->graph->model, tensor_small(b->cx, DT_FLOAT, INTS(from->rank), scales, DT_INT64));
    return build_like(b, n, VALUES(n->in[0], n->in[1], constant));
}

static const struct {
    Opcode opcode;
    Value *(*fix)(Rewrite *rw, const Node *n); /* NULL if it cannot */
} fixes[] = {
    {ONNX_Reshape, fix_reshape},  {ONNX_Expand, fix_expand}, {ONNX_Slice, fix_slice_starts},
    {ONNX_Slice, fix_slice_ends}, {ONNX_Gather, fix_gather}, {ONNX_Resize, fix_resize},
};

bool fix_shape_operands(PassRun *run, Graph *g) {
    EACH_NODE(n, g)
        for (int i = 0; i < COUNT_OF(fixes) && !n->erased && ok(run->cx); i++) {
            if (!node_is(n, fixes[i].opcode) || n->in_count < 2) continue;
            Arena mark = temp_mark(run->cx);
            Rewrite rw = rewrite_at(run, run->pass, n);
            Value *fixed = fixes[i].fix(&rw, n);
            temp_release(run->cx, mark);
            replace_if_it_saves(&rw, n->out[0], fixed, 0);
        }
    return ok(run->cx);
}
