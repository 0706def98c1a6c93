#include "passes/simplify/inline.h"

#include "core/infer/infer.h"
#include "passes/simplify/simplify.h"

Values splice_before(Ctx *cx, Node *host, Graph *inner, Values arguments) {
    for (int i = 0; i < inner->inputs.count && i < arguments.count; i++)
        if (arguments.at[i]) graph_redirect(cx, inner->inputs.at[i], arguments.at[i], NULL);
    Values results = graph_outputs(inner);
    graph_set_outputs(cx, inner, (Values){0});
    EACH_NODE(n, inner)
        if (!n->module) n->module = host->module;
    graph_absorb(cx, host->graph, inner, host);
    return results;
}

void replace_host(Ctx *cx, Node *host, Values results) {
    for (int i = 0; i < host->out_count; i++)
        if (value_is_needed(host->out[i])) graph_replace(cx, host->out[i], results.at[i]);
    graph_erase_if_dead(cx, host);
}

bool may_inline(const PassRun *run, const Node *host) {
    if (!rule_may_fire(run, run->pass, host)) return false;
    if (!host->function && node_refers_to_caller(host)) return false;
    for (int i = 0; i < host->out_count; i++)
        if (value_is_output(host->out[i]) && !run->requested && !opcode_is_allowed(run, ONNX_Identity)) return false;
    return true;
}

static bool inline_branch(Rewrite *rw, void *taken) {
    replace_host(rw->b.cx, rw->anchor, splice_before(rw->b.cx, rw->anchor, taken, (Values){0}));
    return true;
}

/* The nodes of an inlined branch are inferred in their turn, since they may settle the next condition. */
bool inline_branches(PassRun *run, Graph *g) {
    Ctx *cx = run->cx;
    for (Node *n = g->first, *next; n; n = next) {
        next = n->next;
        Dim condition = node_is(n, ONNX_If) ? type_item(&n->in[0]->type, 0) : dim_unknown();
        if (!dim_is_number(condition) || type_length(&n->in[0]->type) != 1 || !may_inline(run, n)) {
            if (n->stale && !infer_node(cx, n) && !forgive(cx)) return false;
            continue;
        }
        Graph *taken = attr_graph(n, condition.number ? "then_branch" : "else_branch");
        if (taken->first) next = taken->first;
        if (!rewrite_in_place(run, n, inline_branch, taken)) return ok(cx);
        if (next && next->erased) next = node_after(next);
    }
    return ok(cx);
}
