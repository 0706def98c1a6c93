#include "passes/shape/shape.h"
#include "passes/shape/view.h"

enum { LONGEST_RUN = 8 };

/* A view of a view reads the first one's input, as far back as one node can say it. */
static bool merge_run(PassRun *run, Node *last) {
    Value *sources[LONGEST_RUN];
    int count = 0;
    Dim nonzero = view_nonzero(run->cx, last, dim_of(1));
    for (Node *view = view_behind(last->in[0]); view && count < LONGEST_RUN; view = view_behind(view->in[0])) {
        sources[count++] = view->in[0];
        nonzero = view_nonzero(run->cx, view, nonzero);
    }
    while (count) {
        Rewrite rw = rewrite_at(run, run->pass, last);
        rewrite_replace(&rw, last->out[0], build_view_like(&rw, sources[--count], last, nonzero));
        if (rewrite_commit(&rw)) return true;
    }
    return false;
}

/* The one operand of an elementwise node that is more than a single number, or -1. */
static int streaming_input(const Node *n) {
    int found = -1;
    if (!n || !node_has_flag(n, OP_ELEMENTWISE) || n->out_count != 1 || n->opset < OLDEST_OPSET) return -1;
    for (int i = 0; i < n->in_count; i++) {
        if (!n->in[i] || type_length(&n->in[i]->type) == 1) continue;
        if (found >= 0) return -1;
        found = i;
    }
    return found;
}

static Value *build_on_other_input(Builder *b, const Node *n, Value *x) {
    Value **inputs = COPY(b->cx, n->in, n->in_count);
    inputs[streaming_input(n)] = x;
    Node *copy = x ? build_like(b, n, (Values){inputs, n->in_count}) : NULL;
    return copy ? copy->out[0] : NULL;
}

/* Elementwise nodes between two views work on any shape, so the views meet. */
static void merge_across_elementwise(PassRun *run, Node *last) {
    Node *between[LONGEST_RUN];
    int count = 0;
    Value *x = last->in[0];
    for (; count < LONGEST_RUN && value_sole_user(x) && streaming_input(x->producer) >= 0; count++) {
        between[count] = x->producer;
        x = x->producer->in[streaming_input(x->producer)];
    }
    const Node *first = view_behind(x);
    if (!count || !first) return;
    Rewrite rw = rewrite_at(run, run->pass, last);
    for (x = first->in[0]; count;) x = build_on_other_input(&rw.b, between[--count], x);
    Dim nonzero = view_nonzero(run->cx, first, view_nonzero(run->cx, last, dim_of(1)));
    rewrite_replace(&rw, last->out[0], build_view_like(&rw, x, last, nonzero));
    rewrite_commit_if_cheaper(&rw);
}

bool merge_views(PassRun *run, Graph *g) {
    EACH_NODE(n, g)
        if (node_is_view(n) && ok(run->cx) && !merge_run(run, n)) merge_across_elementwise(run, n);
    return ok(run->cx);
}
