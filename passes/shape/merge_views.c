#include "passes/shape/order.h"
#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { LONGEST_RUN = 8 };

/* A view of a view reads the first one's input, as far back as one node can say it. */
static void merge_run(PassRun *run, Node *last) {
    Ctx *cx = run->cx;
    Value *sources[LONGEST_RUN];
    int count = 0;
    Dim nonzero = view_nonzero(cx, last, dim_of(1));
    /* A lone Transpose is left for the passes that cancel it against another. */
    if (!node_is_view(last) && !node_is(last, "Transpose")) sources[count++] = last->in[0];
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

bool merge_views(PassRun *run, Graph *g) {
    EACH_NODE(n, g) {
        if (!ok(run->cx)) break;
        if (node_is(n, "Concat"))
            merge_across_concat(run, n);
        else if (keeps_element_order(run->cx, n))
            merge_run(run, n);
    }
    return ok(run->cx);
}
