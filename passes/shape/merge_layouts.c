/* However many views and Transposes follow one another, together they cut the elements into factors and reorder those:
 *
 *     [s, b, 128] -> Reshape [s, 4*b, 32] -> Transpose [4*b, s, 32] -> Reshape [b, 4, s, 32]
 *
 * has the factors s, 4*b and 32, in the order 1 0 2. One Transpose does that, with a view on one side or both. */
#include <assert.h>

#include "core/ops/tensor/common.h"
#include "core/types/poly.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { LONGEST_CHAIN = 8, MOST_PARTS = 16 };

typedef struct {
    Dim size;
    int place; /* among the factors, in the order that the source has them */
} Factor;

typedef struct {
    Factor at[MAX_RANK];
    int count;
    Dim nonzero; /* as for `build_view` */
} Factors;

static bool is_layout_node(const Node *n) { return node_is_view(n) || node_is(n, ONNX_Transpose); }

static Factors factors_of(Ctx *cx, const Value *source) {
    Dim count = type_count(cx, &source->type);
    return (Factors){{{count}}, !dim_is(count, 1), dim_of(1)};
}

static void remove_factor(Factors *factors, int index) {
    int place = factors->at[index].place;
    memmove(&factors->at[index], &factors->at[index + 1], (--factors->count - index) * sizeof *factors->at);
    for (int i = 0; i < factors->count; i++) factors->at[i].place -= factors->at[i].place > place;
}

static void join_neighbours(Ctx *cx, Factors *factors) {
    for (int i = factors->count - 1; i > 0; i--) {
        if (factors->at[i].place != factors->at[i - 1].place + 1) continue;
        factors->at[i - 1].size = dim_mul(cx, factors->at[i - 1].size, factors->at[i].size);
        remove_factor(factors, i);
    }
}

static bool cut_factor(Ctx *cx, Factors *factors, int index, Dim outer) {
    Factor *cut = &factors->at[index];
    Dim inner = dim_exact_quotient(cx, cut->size, outer);
    if (dim_is_unknown(inner) || factors->count == MAX_RANK) return false;
    for (int i = 0; i < factors->count; i++) factors->at[i].place += factors->at[i].place > cut->place;
    memmove(cut + 1, cut, (factors->count++ - index) * sizeof *cut);
    cut[0].size = outer;
    cut[1] = (Factor){inner, cut->place + 1};
    return true;
}

/* Cuts factors until each axis of `t` is whole ones: those from `starts[axis]` up to `starts[axis + 1]`. */
static bool align_with(Ctx *cx, Factors *factors, const Type *t, int starts[]) {
    int next = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        starts[axis] = next;
        for (Dim rest = t->dims[axis]; !dim_is(rest, 1); next++) {
            if (next == factors->count) return false;
            Dim fewer = dim_exact_quotient(cx, rest, factors->at[next].size);
            if (dim_is_unknown(fewer) && !cut_factor(cx, factors, next, rest)) return false;
            rest = dim_is_unknown(fewer) ? dim_of(1) : fewer;
        }
    }
    if (type_has_rank(t)) starts[t->rank] = next;
    return type_has_rank(t) && next == factors->count;
}

/* Reorders the factors as the node does. False if a Transpose would cut one where it does not divide. */
static bool follow(Ctx *cx, Factors *factors, const Node *n) {
    const Type *t = &n->in[0]->type;
    int starts[MAX_RANK + 1];
    factors->nonzero = view_nonzero(cx, n, factors->nonzero);
    if (!node_is(n, ONNX_Transpose)) return true;
    if (!align_with(cx, factors, t, starts) || n->out[0]->type.rank != t->rank) return false;
    const Factors before = *factors;
    Arena mark = temp_mark(cx);
    Ints perm = transpose_perm(cx, n, t->rank);
    factors->count = 0;
    EACH(axis, perm)
        for (int i = starts[*axis]; i < starts[*axis + 1]; i++) factors->at[factors->count++] = before.at[i];
    temp_release(cx, mark);
    join_neighbours(cx, factors);
    return true;
}

static int unit_axes(const Type *t) {
    int count = 0;
    for (int axis = 0; axis < t->rank; axis++) count += dim_is(t->dims[axis], 1);
    return count;
}

/* If each axis of `t` is one factor, where it stands on the other side of the Transpose. Axes of size 1 go where
 * `other` has them, if it has as many. */
static bool places_of_axes(Ctx *cx, Factors factors, const Type *t, const Type *other, int64_t places[]) {
    int starts[MAX_RANK + 1], wide[MAX_RANK], units[MAX_RANK], wide_count = 0, unit_count = 0;
    if (!align_with(cx, &factors, t, starts) || factors.count != t->rank - unit_axes(t)) return false;
    if (other->rank != t->rank || unit_axes(other) != unit_axes(t)) other = t;
    for (int axis = 0; axis < t->rank; axis++)
        if (dim_is(other->dims[axis], 1))
            units[unit_count++] = axis;
        else
            wide[wide_count++] = axis;
    for (int axis = 0, unit = 0; axis < t->rank; axis++)
        places[axis] = dim_is(t->dims[axis], 1) ? units[unit++] : wide[factors.at[starts[axis]].place];
    return true;
}

/* A view of `x`, and a Transpose that gives the shape `to`. */
static Value *transpose_last(Rewrite *rw, Value *x, const Factors *factors, const Type *to) {
    int64_t perm[MAX_RANK];
    if (!places_of_axes(rw->b.cx, *factors, to, &x->type, perm)) return NULL;
    Type source = *to;
    for (int axis = 0; axis < to->rank; axis++) source.dims[perm[axis]] = to->dims[axis];
    Value *view = build_view(rw, x, &source, factors->nonzero);
    return view ? build_transpose(&rw->b, view, (Ints){perm, to->rank}) : NULL;
}

/* A Transpose of the axes that `x` has. */
static Value *transpose_first(Rewrite *rw, Value *x, const Factors *factors, const Type *to) {
    Factors inverse = *factors;
    int64_t places[MAX_RANK], perm[MAX_RANK];
    for (int i = 0; i < factors->count; i++) inverse.at[factors->at[i].place] = (Factor){factors->at[i].size, i};
    if (!places_of_axes(rw->b.cx, inverse, &x->type, to, places)) return NULL;
    for (int axis = 0; axis < x->type.rank; axis++) perm[places[axis]] = axis;
    return build_transpose(&rw->b, x, (Ints){perm, x->type.rank});
}

/* What `last` gives, from the source of the factors. */
static Value *build_layout(Rewrite *rw, Value *x, const Factors *factors, const Node *last) {
    const Type *to = &last->out[0]->type;
    assert(x);
    Value *moved = factors->count <= 1 ? x : transpose_last(rw, x, factors, to);
    if (!moved) moved = transpose_first(rw, x, factors, to);
    if (!moved) {
        Type plain = type_tensor(to->dtype, factors->count);
        for (int i = 0; i < factors->count; i++) plain.dims[i] = factors->at[i].size;
        moved = transpose_last(rw, x, factors, &plain);
    }
    return build_view_like(rw, moved, last, factors->nonzero);
}

static bool commit_if_leaner(Rewrite *rw) {
    if (nodes_saved(rw) >= 0) return rewrite_commit_if_cheaper(rw);
    rewrite_abandon(rw);
    return false;
}

/* The layout nodes that lead to `v` and nowhere else, the last first. */
static int chain_behind(const Value *v, Node *chain[]) {
    int length = 0;
    for (; length < LONGEST_CHAIN && is_layout_node(v->producer) && (length == 0 || value_sole_user(v));
         v = v->producer->in[0])
        chain[length++] = v->producer;
    return length;
}

static bool follow_chain(Ctx *cx, Factors *factors, Node *const chain[], int length) {
    while (length)
        if (!follow(cx, factors, chain[--length])) return false;
    return true;
}

static void merge_chain(PassRun *run, Node *last) {
    Node *chain[LONGEST_CHAIN];
    for (int length = chain_behind(last->out[0], chain); length >= 3; length--) {
        Value *source = chain[length - 1]->in[0];
        Factors factors = factors_of(run->cx, source);
        if (!follow_chain(run->cx, &factors, chain, length)) continue;
        Rewrite rw = rewrite_at(run, run->pass, last);
        rewrite_replace(&rw, last->out[0], build_layout(&rw, source, &factors, last));
        if (commit_if_leaner(&rw)) return;
    }
}

/* The Gathers that take each index of one axis, if they are all that reads `v`. Returns the axis, or -1. */
static int axis_taken_apart(const Value *v, Node *parts[MOST_PARTS]) {
    const Type *t = &v->type;
    int axis = -1;
    EACH_USE(use, v) {
        Node *n = use->node;
        if (!node_is(n, ONNX_Gather) || use->index != 0 || n->graph != v->graph || type_length(&n->in[1]->type) != 1)
            return -1;
        int own = node_axis_in(n, t);
        Dim index = type_item(&n->in[1]->type, 0);
        if (own < 0 || (axis >= 0 && own != axis) || !dim_is(t->dims[own], v->use_count) || !dim_is_number(index) ||
            index.number < 0 || index.number >= v->use_count || parts[index.number])
            return -1;
        parts[index.number] = n;
        axis = own;
    }
    return axis;
}

/* The axis of the source that begins with this factor, or -1. */
static int axis_led_by(Ctx *cx, const Type *source, const Factors *factors, const Factor *leader) {
    Dim before = dim_of(1);
    EACH(factor, *factors)
        if (factor->place < leader->place) before = dim_mul(cx, before, factor->size);
    for (int axis = 0; axis < source->rank; axis++)
        if (dim_same(type_span(cx, source, 0, axis), before) && dim_is_number(source->dims[axis]) &&
            source->dims[axis].number % leader->size.number == 0)
            return axis;
    return -1;
}

static void rebuild_part(Rewrite *rw, Value *part, Factors factors, Node *last) {
    for (Node *next; is_layout_node(next = value_sole_user(last->out[0])) && next->in[0] == last->out[0]; last = next) {
        Factors further = factors;
        if (!follow(rw->b.cx, &further, next)) break;
        factors = further;
    }
    rw->b.before = last;
    rewrite_replace(rw, last->out[0], build_layout(rw, part, &factors, last));
}

/* Gathers that take a tensor apart, as for queries, keys and values, become a Split ahead of the layout changes. */
static void split_ahead(PassRun *run, const Value *v) {
    Ctx *cx = run->cx;
    Node *parts[MOST_PARTS] = {0}, *chain[LONGEST_CHAIN];
    int count = v->use_count, starts[MAX_RANK + 1];
    int axis = count >= 2 && count <= MOST_PARTS && !v->kept ? axis_taken_apart(v, parts) : -1;
    if (axis < 0) return;
    int length = chain_behind(v, chain);
    Value *source = length ? chain[length - 1]->in[0] : (Value *)v;
    Factors factors = factors_of(cx, source);
    if (!follow_chain(cx, &factors, chain, length) || !align_with(cx, &factors, &v->type, starts) ||
        starts[axis + 1] != starts[axis] + 1)
        return;
    int source_axis = axis_led_by(cx, &source->type, &factors, &factors.at[starts[axis]]);
    if (source_axis < 0) return;
    remove_factor(&factors, starts[axis]);
    join_neighbours(cx, &factors);
    int64_t sizes[MOST_PARTS];
    Node *first = parts[0];
    for (int i = 0; i < count; i++) {
        sizes[i] = source->type.dims[source_axis].number / count;
        if (parts[i]->order < first->order) first = parts[i];
    }
    Rewrite rw = rewrite_at(run, run->pass, first);
    const Node *split = build_node(&rw.b, ONNX_Split, VALUES(source, build_ints(&rw.b, (Ints){sizes, count})),
                                   ATTRS(int_attr("axis", source_axis)), count);
    for (int i = 0; split && i < count; i++) rebuild_part(&rw, split->out[i], factors, parts[i]);
    commit_if_leaner(&rw);
}

bool merge_layouts(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!ok(run->cx)) break;
        if (node_is(n, ONNX_Gather) && n->in[0]->uses->node == n) split_ahead(run, n->in[0]);
        if (!is_layout_node(n)) continue;
        /* Views around an Expand are a repeat, which other passes recognise whole. */
        const Node *user = value_sole_user(n->out[0]);
        if (!is_layout_node(user) && !(node_is_view(n) && node_is(user, ONNX_Expand))) merge_chain(run, n);
    }
    return ok(run->cx);
}
