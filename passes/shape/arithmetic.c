/* Shape arithmetic that must stay is shared, and built anew from its meaning where that takes fewer nodes. */
#include "passes/shape/shape.h"
#include "passes/shape/sizes.h"

static bool has_size_result(const Node *n) { return n->out_count == 1 && is_size_arithmetic(n->out[0]); }

/* Reading the shape of a value with one reader would keep runtimes, and our own rules, from fusing the two nodes. */
static bool may_read_shape(const Value *v) {
    return v->is_input || v->use_count > 1 || (v->uses && node_has_trait(v->uses->node, TRAIT_READS_SHAPE));
}

static Sizes sizes_at_start(PassRun *run, const Graph *g) {
    Sizes sizes = {run->cx};
    const Graph *outermost = g->function ? g->function->body : run->model->graph;
    for (int i = 0; i < outermost->inputs.count && i < MAX_ITEMS; i++)
        sizes_offer_shape(&sizes, outermost->inputs.at[i]);
    EACH(input, g->inputs) sizes_offer_shape(&sizes, *input);
    return sizes;
}

static void offer_captures(Sizes *sizes, const Node *n) {
    for (int i = 0; i < n->in_count; i++) {
        Value *v = n->in[i];
        if (!v || v->graph == n->graph) continue;
        sizes_offer_shape(sizes, v);
        if (is_size_arithmetic(v)) sizes_offer_contents(sizes, v);
    }
}

static void offer_result_shapes(Sizes *sizes, const Node *n) {
    for (int i = 0; i < n->out_count; i++)
        if (may_read_shape(n->out[i])) sizes_offer_shape(sizes, n->out[i]);
}

/* Goes through the graph, and replaces each value by an equal one, or with `rebuilds` by a cheaper one too. */
static int improve_each(PassRun *run, Graph *g, bool rebuilds) {
    Sizes sizes = sizes_at_start(run, g);
    int left = 0;
    EACH_NODE(n, g) {
        offer_captures(&sizes, n);
        offer_result_shapes(&sizes, n);
        if (!has_size_result(n) || !value_is_needed(n->out[0]) || !ok(run->cx)) continue;
        Value *old = n->out[0], *successor = sizes_find(&sizes, &old->type, n);
        Rewrite rw = rewrite_at(run, run->pass, n);
        if (!successor && rebuilds) successor = sizes_build(&sizes, &rw.b, &old->type);
        if (successor) rewrite_replace(&rw, old, successor);
        if (successor && rewrite_commit_if_cheaper(&rw)) continue;
        rewrite_abandon(&rw);
        sizes_offer_contents(&sizes, old);
        left++;
    }
    return left;
}

static bool leaves_arithmetic(const Value *v) {
    EACH_USE(use, v)
        if (use->node->graph != v->graph || !has_size_result(use->node)) return true;
    return v->kept;
}

/* Results that share their steps gain nothing one by one, so this builds all that other nodes read in one go. */
static void rebuild_all(PassRun *run, Graph *g) {
    Sizes sizes = sizes_at_start(run, g);
    Rewrite rw = {0};
    EACH_NODE(n, g) {
        offer_captures(&sizes, n);
        offer_result_shapes(&sizes, n);
        if (!has_size_result(n) || !leaves_arithmetic(n->out[0])) continue;
        if (!rw.anchor) rw = rewrite_at(run, run->pass, n);
        rw.b.before = n;
        Value *successor = sizes_build(&sizes, &rw.b, &n->out[0]->type);
        if (successor)
            rewrite_replace(&rw, n->out[0], successor);
        else
            sizes_offer_contents(&sizes, n->out[0]);
    }
    if (rw.anchor) rewrite_commit_if_cheaper(&rw);
}

bool share_shape_arithmetic(PassRun *run, Graph *g) {
    if (improve_each(run, g, false) > 0) {
        rebuild_all(run, g);
        improve_each(run, g, true);
    }
    return ok(run->cx);
}
