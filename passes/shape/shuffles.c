/* A Transpose between two views that only reorders one axis, as a channel shuffle does, is a Gather on that axis. The
 * Gather needs no shapes at run time, and moves the same blocks. */
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { LONGEST_AXIS = 1 << 14 };

/* The axis of `whole` that the axes of `split` from `begin` up to `end` make up, or -1. */
static int axis_made_of(Ctx *cx, const Type *whole, const Type *split, int begin, int end) {
    for (int axis = 0; axis < whole->rank; axis++)
        if (dim_same(whole->dims[axis], type_span(cx, split, begin, end)) &&
            dim_same(type_span(cx, whole, 0, axis), type_span(cx, split, 0, begin)) &&
            dim_same(type_span(cx, whole, axis + 1, whole->rank), type_span(cx, split, end, split->rank)))
            return axis;
    return -1;
}

static Value *shuffled_indices(Builder *b, const Type *split, Ints perm, int begin, int end) {
    Tensor places = {KIND_TENSOR, DT_INT64, end - begin};
    int64_t inner_perm[MAX_RANK];
    for (int axis = begin; axis < end; axis++) {
        if (!dim_is_number(split->dims[axis]) || split->dims[axis].number > LONGEST_AXIS) return NULL;
        places.dims[axis - begin] = split->dims[axis].number;
        inner_perm[axis - begin] = perm.at[axis] - begin;
    }
    int count = (int)tensor_count(&places);
    int64_t *in_order = places.data = TEMP(b->cx, int64_t, count), *shuffled = TEMP(b->cx, int64_t, count);
    for (int i = 0; i < count; i++) in_order[i] = i;
    tensor_copy_transposed(&(Tensor){.data = shuffled}, &places, (Ints){inner_perm, end - begin});
    return build_ints(b, (Ints){shuffled, count});
}

static void shuffle_to_gather(PassRun *run, Node *last, const Node *transpose, Value *x) {
    Ctx *cx = run->cx;
    const Type *split = &transpose->in[0]->type;
    Ints perm = transpose_perm(cx, transpose, split->rank);
    int begin = 0, end = split->rank;
    while (begin < end && perm.at[begin] == begin) begin++;
    while (begin < end && perm.at[end - 1] == end - 1) end--;
    int axis = axis_made_of(cx, &x->type, split, begin, end);
    /* On the last axis a Gather copies element by element, which is slower than a Transpose. */
    if (begin == end || axis < 0 || dim_highest(type_span(cx, split, end, split->rank)) < 16 ||
        dim_highest(x->type.dims[axis]) > LONGEST_AXIS)
        return;
    Rewrite rw = rewrite_at(run, run->pass, last);
    Value *indices = shuffled_indices(&rw.b, split, perm, begin, end);
    rewrite_replace(&rw, last->out[0], build(&rw.b, "Gather", VALUES(x, indices), ATTRS(int_attr("axis", axis))));
    rewrite_commit_if_cheaper(&rw);
}

bool shuffles_to_gather(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        const Node *transpose = node_is_view(n) ? made_by(n->in[0], "Transpose") : NULL;
        const Node *first = transpose ? view_behind(transpose->in[0]) : NULL;
        if (!first || !type_same_shape(&first->in[0]->type, &n->out[0]->type) || !ok(run->cx)) continue;
        if (attr_of(transpose, "perm") && attr_ints(transpose, "perm").count != first->out[0]->type.rank) continue;
        Arena mark = temp_mark(run->cx);
        if (type_has_rank(&first->out[0]->type)) shuffle_to_gather(run, n, transpose, first->in[0]);
        temp_release(run->cx, mark);
    }
    return ok(run->cx);
}
