#include "passes/shape/view.h"

#include "core/types/poly.h"
#include "passes/rewrite/effects.h"

bool node_is_view(const Node *n) { return n && node_has_flag(n, OP_VIEW) && !*n->domain && !node_is(n, ONNX_Identity); }

Dim view_nonzero(Ctx *cx, const Node *n, Dim nonzero) {
    const Type *result = &n->out[0]->type;
    for (int axis = 0; node_is(n, ONNX_Reshape) && axis < result->rank; axis++) {
        if (!dim_is(type_item(&n->in[1]->type, axis), -1)) continue;
        for (int other = 0; other < result->rank; other++) {
            Dim more = other == axis || dim_lowest(result->dims[other]) > 0 ? nonzero
                                                                            : dim_mul(cx, nonzero, result->dims[other]);
            if (!dim_is_unknown(more)) nonzero = more;
        }
    }
    return nonzero;
}

static bool is_never_zero(Ctx *cx, Dim size, Dim nonzero) {
    return dim_lowest(size) > 0 || !dim_is_unknown(dim_exact_quotient(cx, nonzero, size));
}

/* Each size is a number, a 0 that copies, or the one -1, which needs the others not to be 0. */
static bool constant_target(Ctx *cx, const Type *from, const Type *to, Dim nonzero, int64_t target[]) {
    int wildcard = -1;
    for (int axis = 0; axis < to->rank; axis++) {
        Dim size = to->dims[axis];
        if (dim_is_number(size) && size.number > 0) {
            target[axis] = size.number;
        } else if (axis < from->rank && dim_same(size, from->dims[axis])) {
            target[axis] = 0;
        } else {
            if (wildcard >= 0) return false;
            target[wildcard = axis] = -1;
        }
    }
    for (int axis = 0; axis < to->rank && wildcard >= 0; axis++)
        if (axis != wildcard && !is_never_zero(cx, to->dims[axis], nonzero)) return false;
    return true;
}

/* The axes of size 1 that `longer` has beyond `shorter`; none unless the two are otherwise equal. */
static Ints extra_axes(const Type *longer, const Type *shorter, int64_t axes[]) {
    int matched = 0, count = 0;
    for (int axis = 0; axis < longer->rank; axis++) {
        if (matched < shorter->rank && dim_same(longer->dims[axis], shorter->dims[matched]))
            matched++;
        else if (dim_is(longer->dims[axis], 1))
            axes[count++] = axis;
        else
            return NO_INTS;
    }
    return matched == shorter->rank ? (Ints){axes, count} : NO_INTS;
}

static int flatten_axis(Ctx *cx, const Type *from, const Type *to) {
    for (int axis = 0; to->rank == 2 && axis <= from->rank; axis++)
        if (dim_same(type_span(cx, from, 0, axis), to->dims[0]) &&
            dim_same(type_span(cx, from, axis, from->rank), to->dims[1]))
            return axis;
    return -1;
}

Value *build_view(Rewrite *rw, Value *x, const Type *to, Dim nonzero) {
    Builder *b = &rw->b;
    if (!x || !type_has_rank(to)) return NULL;
    const Type *from = &x->type;
    if (type_same_shape(from, to)) return x;
    int64_t list[MAX_RANK];
    bool grows = to->rank > from->rank;
    Opcode opcode = grows ? ONNX_Unsqueeze : ONNX_Squeeze;
    Ints axes = grows ? extra_axes(to, from, list) : extra_axes(from, to, list);
    if (axes.count && opcode_is_allowed(rw->run, opcode)) return BUILD(b, opcode, x, build_ints(b, axes));
    if (constant_target(b->cx, from, to, nonzero, list)) return build_reshape(b, x, (Ints){list, to->rank});
    int axis = flatten_axis(b->cx, from, to);
    return axis < 0 ? NULL : build(b, ONNX_Flatten, VALUES(x), ATTRS(int_attr("axis", axis)));
}

/* Whether the target means the same for `x`: an entry that can be 0 copies a size from the input. */
static bool target_carries_over(const Node *reshape, const Type *x) {
    const Type *target = &reshape->in[1]->type, *own = &reshape->in[0]->type;
    if (attr_int(reshape, "allowzero")) return true;
    for (int axis = 0; axis < type_length(target); axis++) {
        bool copies_alike = axis < own->rank && axis < x->rank && dim_same(own->dims[axis], x->dims[axis]);
        bool cannot_copy = type_has_rank(own) && axis >= own->rank;
        if (dim_may_be(type_item(target, axis), 0) && !copies_alike && !cannot_copy) return false;
    }
    return type_length(target) >= 0;
}

Value *build_view_like(Rewrite *rw, Value *x, const Node *like, Dim nonzero) {
    Value *view = build_view(rw, x, &like->out[0]->type, nonzero);
    if (view || !x || !node_is(like, ONNX_Reshape) || !target_carries_over(like, &x->type)) return view;
    return build_like(&rw->b, like, VALUES(x, like->in[1]));
}

int node_axis_in(const Node *n, const Type *t) {
    int64_t axis = attr_int(n, "axis");
    if (!type_has_rank(t) || axis < -t->rank || axis >= t->rank) return -1;
    return (int)(axis < 0 ? axis + t->rank : axis);
}

Value *build_with_input(Builder *b, const Node *n, int index, Value *input) {
    Value **inputs = COPY(b->cx, n->in, n->in_count);
    inputs[index] = input;
    return input ? build_like(b, n, (Values){inputs, n->in_count}) : NULL;
}

int nodes_saved(const Rewrite *rw) {
    if (!ok(rw->b.cx)) return INT32_MIN;
    Effects effects = rewrite_effects(rw);
    return effects.dead.count - effects.made.count - effects.identities;
}

bool replace_if_it_saves(Rewrite *rw, Value *old, Value *successor, int nodes) {
    if (successor) rewrite_replace(rw, old, successor);
    if (successor && nodes_saved(rw) >= nodes) return rewrite_commit(rw);
    rewrite_abandon(rw);
    return false;
}
