#include "core/ops/tensor/common.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

/* A Slice that keeps every size may still reverse an axis. */
static bool slice_keeps_order(Ctx *cx, const Node *n) {
    const Type *data = &n->in[0]->type;
    SliceRange ranges[MAX_RANK];
    Arena mark = temp_mark(cx);
    bool keeps = slice_ranges(cx, operand_types(cx, n), ranges);
    temp_release(cx, mark);
    forgive(cx);
    for (int axis = 0; axis < data->rank && keeps; axis++)
        keeps = ranges[axis].step > 0 || dim_highest(data->dims[axis]) <= 1;
    return keeps;
}

bool remove_shape_no_ops(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        bool is_slice = node_is(n, ONNX_Slice);
        if (!is_slice && !node_is_view(n) && !node_is(n, ONNX_Expand) && !node_is(n, ONNX_Tile)) continue;
        if (!value_is_needed(n->out[0]) || !type_same_shape(&n->in[0]->type, &n->out[0]->type)) continue;
        if (!is_slice || slice_keeps_order(run->cx, n)) rewrite_value(run, run->pass, n->out[0], n->in[0]);
    }
    return ok(run->cx);
}
