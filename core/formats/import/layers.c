#include "core/formats/import/layers.h"

#include <math.h>

const Ints *given_shape(const ReadOptions *options, const char *input) {
    const Ints *by_glob = NULL;
    EACH(shape, options->shapes) {
        if (shape->is_dimension) continue;
        if (same(shape->name, input)) return &shape->dims;
        if (glob_matches(shape->name, input)) by_glob = &shape->dims;
    }
    return by_glob;
}

Ints both_sides(Ctx *cx, Ints pads) {
    int64_t *both = NEW(cx, int64_t, 2 * (size_t)pads.count);
    for (int i = 0; i < pads.count; i++) both[i] = both[pads.count + i] = pads.at[i];
    return (Ints){both, 2 * pads.count};
}

/* A pool pads no further than its window, and counts either all its padding or none. Pad does what is beyond that. */
Value *pool_layer(SourceOp *op, const char *op_type, Value *x, const PoolLayer *pool) {
    Builder *b = op->b;
    int rank = pool->rank;
    int64_t pads[2 * MAX_RANK];
    bool averages = same(op_type, "AveragePool"), overhangs = false, padded = false, too_wide = false;
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = pool->pads[axis];
        pads[rank + axis] = pool->pads[axis] + pool->overhang[axis];
        overhangs |= pool->overhang[axis] > 0;
        padded |= pool->pads[axis] > 0;
        too_wide |= pads[rank + axis] >= pool->kernel[axis];
    }
    bool counts = averages && pool->counts_padding;
    if (averages ? counts && padded && overhangs : too_wide) {
        if (pool->gives_places) unsupported(op, "the mask of a pool that pads by a whole window");
        Ints apart = averages ? both_sides(op->cx, (Ints){pool->pads, rank})
                              : (Ints){COPY(op->cx, pads, 2 * (size_t)rank), 2 * rank};
        x = BUILD(b, "Pad", x, build_ints(b, apart), scalar_like(op, x, averages ? 0 : -INFINITY),
                  build_ints(b, axis_range(op->cx, 2, 2 + rank)));
        for (int i = 0; i < apart.count; i++) pads[i] -= apart.at[i];
    }
    Attrs attrs =
        ATTRS(ints_attr("kernel_shape", (Ints){pool->kernel, rank}), ints_attr("strides", (Ints){pool->strides, rank}),
              ints_attr("pads", (Ints){pads, 2 * rank}), int_attr("count_include_pad", 1));
    attrs.count -= !counts || overhangs;
    const Node *n = build_node(b, op_type, VALUES(x), attrs, 1 + pool->gives_places);
    return n ? n->out[0] : NULL;
}

Value *repeat_pixels(Builder *b, Value *x, int64_t down, int64_t across) {
    Value *scales = build_constant(b, tensor_small(b->cx, DT_FLOAT, INTS(4), INTS(1, 1, down, across).at, DT_INT64));
    return build(
        b, "Resize", VALUES(x, NULL, scales),
        ATTRS(string_attr("coordinate_transformation_mode", "asymmetric"), string_attr("nearest_mode", "floor")));
}

int axis_within(SourceOp *op, int64_t axis, int rank) {
    int wrapped;
    wrap_axis(op->cx, axis, rank, &wrapped);
    return wrapped;
}

Ints axis_range(Ctx *cx, int begin, int end) {
    VEC(int64_t) axes = {0};
    for (int axis = begin; axis < end; axis++) PUSH(cx, axes, axis);
    return (Ints){axes.at, axes.count};
}

Value *aligned_at(SourceOp *op, Value *v, const Value *x, int64_t axis) {
    int own = known_rank(op, v), rank = known_rank(op, x);
    Ints added = axis_range(op->cx, own, own ? rank - axis_within(op, axis, rank) : 0);
    return with_axes(op->b, v, added);
}

Value *slice_axis(Builder *b, Value *x, int64_t axis, int64_t begin, int64_t end) {
    return BUILD(b, "Slice", x, build_ints(b, INTS(begin)), build_ints(b, INTS(end)), build_ints(b, INTS(axis)));
}

Value *crop_like(SourceOp *op, Value *x, Value *like, int first_axis, Ints offsets) {
    Builder *b = op->b;
    Value *sizes = build(b, "Shape", VALUES(like), ATTRS(int_attr("start", first_axis))),
          *starts = build_ints(b, offsets);
    return BUILD(b, "Slice", x, starts, BUILD(b, "Add", starts, sizes),
                 build_ints(b, axis_range(op->cx, first_axis, known_rank(op, x))));
}

Value *reduce_axes(Builder *b, const char *op_type, Value *x, Ints axes, bool keeps) {
    return build(b, op_type, VALUES(x, axes.count ? build_ints(b, axes) : NULL), ATTRS(int_attr("keepdims", keeps)));
}

Value *with_axes(Builder *b, Value *x, Ints axes) {
    return axes.count ? BUILD(b, "Unsqueeze", x, build_ints(b, axes)) : x;
}

Value *pick_along(Builder *b, Value *x, int64_t axis, Value *index) {
    return build(b, "Gather", VALUES(x, index), ATTRS(int_attr("axis", axis)));
}

Value *filled_with(Builder *b, Value *shape, DType dtype, double value) {
    if (!dtype_in(dtype, NUMBERS | ONLY(BOOL)))
        fail(b->cx, E_UNSUPPORTED, "the type %s is not supported here", dtype_name(dtype));
    if (!ok(b->cx)) return NULL;
    return build(b, "ConstantOfShape", VALUES(shape),
                 ATTRS(tensor_attr("value", tensor_small(b->cx, dtype, INTS(1), &value, DT_DOUBLE))));
}

Value *gather_batched(SourceOp *op, Value *x, Value *indices, int64_t axis, int64_t batch) {
    Builder *b = op->b;
    if (!batch) return pick_along(b, x, axis, indices);
    if (axis_within(op, axis, known_rank(op, x)) != batch)
        unsupported(op, "an axis that does not follow the batch_dims");
    Value *places = with_axes(b, build_cast(b, indices, DT_INT64), INTS(-1));
    return build(b, "GatherND", VALUES(x, places), ATTRS(int_attr("batch_dims", batch)));
}

void translate_cumulative_sum(SourceOp *op) {
    Attrs attrs =
        ATTRS(int_attr("exclusive", take_int(op, "exclusive", 0)), int_attr("reverse", take_int(op, "reverse", 0)));
    give(op, build(op->b, "CumSum", op->in, attrs));
}

void translate_is_finite(SourceOp *op) {
    Builder *b = op->b;
    give(op, BUILD(b, "Not", BUILD(b, "Or", BUILD(b, "IsNaN", op->in.at[0]), BUILD(b, "IsInf", op->in.at[0]))));
}

void translate_squeeze(SourceOp *op) {
    Ints axes = take_ints(op, "axis", NO_INTS);
    give(op, BUILD(op->b, "Squeeze", op->in.at[0], axes.count ? build_ints(op->b, axes) : NULL));
}
