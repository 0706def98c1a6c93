/* The slices of TensorFlow, which MindSpore has too. */
#include "core/formats/import/layers.h"

typedef VEC(int64_t) Numbers;

static Ints ints_of(Numbers numbers) { return (Ints){numbers.at, numbers.count}; }

static Value *single(Builder *b, Value *list, int index) {
    Dim item = type_item(&list->type, index);
    return dim_is_number(item) ? build_int(b, item.number)
                               : pick_along(b, build_cast(b, list, DT_INT64), 0, build_int(b, index));
}

static Value *as_list(Builder *b, Value *scalar) {
    return scalar && scalar->type.data ? build_ints(b, INTS(tensor_int(scalar->type.data, 0)))
                                       : with_axes(b, scalar, INTS(0));
}

void translate_slice(SourceOp *op) {
    Builder *b = op->b;
    Value *starts = build_cast(b, op->in.at[1], DT_INT64), *sizes = build_cast(b, op->in.at[2], DT_INT64);
    Values ends = {0};
    for (int i = 0, count = (int)known_size(op, sizes, 0); i < count && i <= MAX_RANK && ok(op->cx); i++) {
        Dim given = type_item(&sizes->type, i);
        Value *size = single(b, sizes, i), *rest = build_int(b, INT64_MAX);
        Value *end = dim_is(given, -1) ? rest : BUILD(b, "Add", single(b, starts, i), size);
        if (!dim_is_number(given) && dim_lowest(given) < 0)
            end = BUILD(b, "Where", BUILD(b, "Less", size, build_int(b, 0)), rest, end);
        PUSH(op->cx, ends, as_list(b, end));
    }
    give(op, ends.count ? BUILD(b, "Slice", op->in.at[0], starts, build_concat(b, ends, 0)) : op->in.at[0]);
}

/* What StridedSlice's masks say, as three steps: a Slice, a Gather for each axis that goes, and new axes. */
typedef struct {
    Values starts, ends, picks;
    Numbers axes, steps, picked_axes, new_axes;
} Plan;

static void plan_range(SourceOp *op, Plan *plan, int entry, int axis, int64_t step) {
    Ctx *cx = op->cx;
    Builder *b = op->b;
    bool from_edge = take_int(op, "begin_mask", 0) >> entry & 1, to_edge = take_int(op, "end_mask", 0) >> entry & 1;
    if (from_edge && to_edge && step == 1) return;
    Value *start = from_edge ? build_int(b, step > 0 ? 0 : -1) : single(b, op->in.at[1], entry);
    Value *end = to_edge ? build_int(b, step > 0 ? INT64_MAX : INT64_MIN) : single(b, op->in.at[2], entry);
    /* Going down from before the first element gives nothing, where ONNX would give that element. */
    const Type *x = &op->in.at[0]->type;
    if (step < 0 && start && axis < x->rank && dim_highest(dim_add(cx, type_item(&start->type, 0), x->dims[axis])) < 0)
        start = end = build_int(b, 0);
    PUSH(cx, plan->starts, as_list(b, start));
    PUSH(cx, plan->ends, as_list(b, end));
    PUSH(cx, plan->axes, axis);
    PUSH(cx, plan->steps, step);
}

static Plan plan_strided_slice(SourceOp *op) {
    Ctx *cx = op->cx;
    Plan plan = {0};
    Ints steps = known_ints(op, op->in.at[3], "strides");
    int64_t ellipsis = take_int(op, "ellipsis_mask", 0), added = take_int(op, "new_axis_mask", 0) & ~ellipsis;
    int64_t dropped = take_int(op, "shrink_axis_mask", 0);
    if (steps.count > 2 * MAX_RANK || type_length(&op->in.at[1]->type) != steps.count ||
        type_length(&op->in.at[2]->type) != steps.count)
        fail(cx, E_BAD_MODEL, "its begin, end and strides must be short lists of one fixed length");
    for (int entry = 0, axis = 0, result_axis = 0; entry < steps.count && ok(cx); entry++) {
        if (ellipsis >> entry & 1) {
            int skipped = known_rank(op, op->in.at[0]) - axis;
            for (int later = entry + 1; later < steps.count; later++) skipped -= !(added >> later & 1);
            if (skipped < 0) fail(cx, E_BAD_MODEL, "it has more indices than its operand has axes");
            axis += skipped;
            result_axis += skipped;
        } else if (added >> entry & 1) {
            PUSH(cx, plan.new_axes, result_axis++);
        } else if (dropped >> entry & 1) {
            PUSH(cx, plan.picks, single(op->b, op->in.at[1], entry));
            PUSH(cx, plan.picked_axes, axis++);
        } else {
            plan_range(op, &plan, entry, axis++, steps.at[entry]);
            result_axis++;
        }
    }
    return plan;
}

void translate_strided_slice(SourceOp *op) {
    Builder *b = op->b;
    Plan plan = plan_strided_slice(op);
    Value *x = op->in.at[0];
    if (plan.axes.count)
        x = BUILD(b, "Slice", x, build_concat(b, plan.starts, 0), build_concat(b, plan.ends, 0),
                  build_ints(b, ints_of(plan.axes)), build_ints(b, ints_of(plan.steps)));
    for (int i = plan.picks.count - 1; i >= 0; i--) x = pick_along(b, x, plan.picked_axes.at[i], plan.picks.at[i]);
    take_attr(op, "begin_mask");
    take_attr(op, "end_mask");
    give(op, with_axes(b, x, ints_of(plan.new_axes)));
}
