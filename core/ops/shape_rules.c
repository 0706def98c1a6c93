#include <inttypes.h>

#include "core/ops/op.h"

bool wrap_axis(Ctx *cx, int64_t axis, int rank, int *out) {
    *out = 0;
    if (axis < -rank || axis >= rank)
        return fail(cx, E_BAD_MODEL, "axis %" PRId64 " does not exist at rank %d", axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return true;
}

bool set_rank(Ctx *cx, Type *t, int64_t rank) {
    if (rank > MAX_RANK) return fail(cx, E_LIMIT, "rank %" PRId64 " is past the limit of %d", rank, MAX_RANK);
    *t = type_tensor(t->dtype, rank < 0 ? RANK_UNKNOWN : (int)rank);
    return true;
}

static Dim dim_from_end(const Type *t, int back) { return back <= t->rank ? t->dims[t->rank - back] : dim_of(1); }

bool broadcast_with(Ctx *cx, Type *t, const Type *other) {
    if (!type_has_rank(t) || !type_has_rank(other)) return set_rank(cx, t, RANK_UNKNOWN);
    Type joint = type_tensor(t->dtype, t->rank > other->rank ? t->rank : other->rank);
    for (int back = 1; back <= joint.rank; back++) {
        Dim a = dim_from_end(t, back), b = dim_from_end(other, back);
        if (dim_is_number(a) && dim_is_number(b) && a.number != b.number && a.number != 1 && b.number != 1)
            return fail(cx, E_BAD_MODEL, "%s and %s do not broadcast", type_text(cx, t), type_text(cx, other));
        joint.dims[joint.rank - back] = dim_broadcast(cx, a, b);
    }
    *t = joint;
    return true;
}

bool shape_of_first(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return true;
}

bool shape_of_broadcast(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    for (int i = 1, count = operand_count(n); i < count; i++) {
        if (!type_present(&in[i])) continue;
        if (!broadcast_with(cx, &out[0], &in[i])) return false;
        if (!out[0].dtype && !operand_def(n->op, i)->types) out[0].dtype = in[i].dtype;
    }
    return true;
}
