/* Indexing by grids that each count along an axis of their own, as `mask[rows[:, None], columns]` does, is a Gather
 * along each axis. That needs no tensor of all the tuples. */
#include "passes/shape/ramp.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

/* The Range behind a grid, if the grid only broadcasts it along one axis, which goes to `axis`; else NULL. */
static Value *range_behind(Value *grid, const Ramp *ramp, int rank, int *axis) {
    int moving = 0;
    for (int i = 0; i < rank; i++)
        if (!dim_is(ramp->strides[i], 0)) {
            *axis = i;
            moving++;
        }
    const Type *whole = &grid->type;
    while (view_behind(grid) || made_by(grid, ONNX_Expand)) grid = grid->producer->in[0];
    return moving == 1 && grid->type.rank == 1 && dim_same(grid->type.dims[0], whole->dims[*axis]) ? grid : NULL;
}

static Value *gather_each_axis(Rewrite *rw, const Node *n) {
    Ramp grids[MAX_RANK];
    int depth = ramps_of_tuples(rw->b.cx, n->in[1], grids), rank = n->in[1]->type.rank - 1;
    Value *picked = n->in[0];
    if (!depth || attr_int(n, "batch_dims") || picked->type.rank != depth) return NULL;
    for (int i = 0, previous = -1, axis = 0; i < depth; i++, previous = axis) {
        Value *range = range_behind(n->in[1]->producer->in[i], &grids[i], rank, &axis);
        /* An empty grid keeps the others from being looked up, so they may be out of range. */
        if (!range || axis <= previous || dim_lowest(range->type.dims[0]) < 1) return NULL;
        picked = build(&rw->b, ONNX_Gather, VALUES(picked, range), ATTRS(int_attr("axis", i)));
    }
    const Type *result = &n->out[0]->type;
    if (!picked || !dim_same(type_count(rw->b.cx, &picked->type), type_count(rw->b.cx, result))) return NULL;
    return build_view(rw, picked, result, dim_of(1));
}

bool separate_grids(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!node_is(n, ONNX_GatherND) || !ok(run->cx)) continue;
        Rewrite rw = rewrite_at(run, run->pass, n);
        replace_if_it_saves(&rw, n->out[0], gather_each_axis(&rw, n), 1);
    }
    return ok(run->cx);
}
