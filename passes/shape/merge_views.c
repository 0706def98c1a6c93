#include "passes/shape/order.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { LONGEST_RUN = 8 };

/* A view of a view reads the first one's input, as far back as one node can express. */
static void merge_run(PassRun *run, Node *last) {
    Ctx *cx = run->cx;
    Value *sources[LONGEST_RUN];
    int count = 0;
    Dim nonzero = view_nonzero(cx, last, dim_of(1));
    /* A lone Transpose is left for the passes that cancel it against another. */
    if (!node_is_view(last) && !node_is(last, ONNX_Transpose)) sources[count++] = last->in[0];
    for (Node *n = last->in[0]->producer; count < LONGEST_RUN && keeps_element_order(cx, n); n = n->in[0]->producer) {
        sources[count++] = n->in[0];
        nonzero = view_nonzero(cx, n, nonzero);
    }
    while (count) {
        Rewrite rw = rewrite_at(run, run->pass, last);
        if (replace_if_it_saves(&rw, last->out[0], build_view_like(&rw, sources[--count], last, nonzero), 0)) return;
    }
}

/* The axis of `part` that starts where `axis` does in `view`, another shape of the same elements; or -1. */
static int matching_axis(Ctx *cx, const Type *part, const Type *view, int axis) {
    for (int own = 0; own < part->rank; own++)
        if (dim_same(type_span(cx, part, 0, own), type_span(cx, view, 0, axis))) return own;
    return -1;
}

static bool same_but_for_axis(const Type *a, const Type *b, int axis) {
    for (int other = 0; other < a->rank && a->rank == b->rank; other++)
        if (other != axis && !dim_same(a->dims[other], b->dims[other])) return false;
    return a->rank == b->rank;
}

/* A Concat of views, as stacking writes it, is one view of a Concat. */
static void merge_across_concat(PassRun *run, Node *n) {
    Ctx *cx = run->cx;
    const Type *whole = &n->out[0]->type;
    int axis = node_axis_in(n, whole);
    const Node *first = view_behind(n->in[0]);
    if (!first || axis < 0) return;
    int own_axis = matching_axis(cx, &first->in[0]->type, whole, axis);
    Values parts = {0};
    for (int i = 0; i < n->in_count; i++) {
        const Node *view = view_behind(n->in[i]);
        if (own_axis < 0 || !view || !same_but_for_axis(&view->in[0]->type, &first->in[0]->type, own_axis) ||
            !same_but_for_axis(&n->in[i]->type, whole, axis))
            return;
        PUSH(cx, parts, view->in[0]);
    }
    Rewrite rw = rewrite_at(run, run->pass, n);
    replace_if_it_saves(&rw, n->out[0], build_view(&rw, build_concat(&rw.b, parts, own_axis), whole, dim_of(1)), 1);
}

/* Likewise, views of every part of a Split are one view before it. A Reshape to more axes splits heads, and is left for
 * the attention rules to match. */
static void merge_across_split(PassRun *run, Node *n) {
    Ctx *cx = run->cx;
    const Node *first = value_sole_user(n->out[0]);
    int axis = node_axis_in(n, &n->in[0]->type);
    if (!node_is_view(first) || axis < 0) return;
    Type whole = first->out[0]->type;
    if (whole.rank >= n->in[0]->type.rank && !node_is(first, ONNX_Unsqueeze)) return;
    int own_axis = matching_axis(cx, &whole, &n->in[0]->type, axis);
    while (own_axis >= 0 && own_axis + 1 < whole.rank && dim_is(whole.dims[own_axis], 1)) own_axis++;
    VEC(int64_t) sizes = {0};
    int64_t total = 0;
    for (int i = 0; i < n->out_count; i++) {
        const Node *view = value_sole_user(n->out[i]);
        if (own_axis < 0 || !node_is_view(view) || view->in[0] != n->out[i] || view->graph != n->graph) return;
        const Type *part = &view->out[0]->type;
        if (!same_but_for_axis(part, &whole, own_axis) || !dim_is_number(part->dims[own_axis])) return;
        PUSH(cx, sizes, part->dims[own_axis].number);
        if (__builtin_add_overflow(total, part->dims[own_axis].number, &total)) return;
    }
    whole.dims[own_axis] = dim_of(total);
    if (!dim_same(type_count(cx, &whole), type_count(cx, &n->in[0]->type))) return;
    Rewrite rw = rewrite_at(run, run->pass, n);
    Value *x = build_view(&rw, n->in[0], &whole, dim_of(1));
    const Node *split = x ? build_node(&rw.b, ONNX_Split, VALUES(x, build_ints(&rw.b, (Ints){sizes.at, sizes.count})),
                                       ATTRS(int_attr("axis", own_axis)), n->out_count)
                          : NULL;
    for (int i = 1; i < n->out_count && split; i++)
        rewrite_replace(&rw, value_sole_user(n->out[i])->out[0], split->out[i]);
    replace_if_it_saves(&rw, first->out[0], split ? split->out[0] : NULL, 1);
}

bool merge_views(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!ok(run->cx)) break;
        if (node_is(n, ONNX_Concat))
            merge_across_concat(run, n);
        else if (n->out_count > 1 && node_is(n, ONNX_Split))
            merge_across_split(run, n);
        else if (keeps_element_order(run->cx, n))
            merge_run(run, n);
    }
    return ok(run->cx);
}

bool transposes_to_views(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!node_is(n, ONNX_Transpose) || !ok(run->cx) || !keeps_element_order(run->cx, n)) continue;
        Rewrite rw = rewrite_at(run, run->pass, n);
        replace_if_it_saves(&rw, n->out[0], build_view(&rw, n->in[0], &n->out[0]->type, dim_of(1)), 0);
    }
    return ok(run->cx);
}
