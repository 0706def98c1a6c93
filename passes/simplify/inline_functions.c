#include "passes/rewrite/cost.h"
#include "passes/simplify/inline.h"
#include "passes/simplify/simplify.h"

/* A body's nodes mean what its own opsets say, so the caller's must say the same. */
static bool opsets_agree(const Function *function, Opsets outer) {
    EACH(opset, function->opsets) {
        int version = opset_version(outer, opset->domain);
        if (version && version != opset->version) return false;
    }
    return true;
}

/* A body that passes an omitted input on as its output has nothing to inline. */
static bool has_all_results(const Node *call, const Graph *instance) {
    for (int i = 0; i < call->out_count; i++)
        if (value_is_needed(call->out[i]) && !node_input(instance->exit, i)) return false;
    return true;
}

static void prefix_names(Ctx *cx, Graph *instance, const Node *call) {
    const char *prefix = *call->name ? call->name : call->op_type;
    EACH_NODE(n, instance) {
        n->lineage = call->lineage;
        if (*n->name)
            n->name = fresh_node_name(cx, instance->model, format(cx, "%s/%s", prefix, n->name + (*n->name == '/')));
    }
}

bool inline_call(Ctx *cx, Node *call) {
    Opsets *outer = graph_opsets(call->graph);
    if (!opsets_agree(call->function, *outer)) {
        note(cx, "The function %s was not inlined, since it imports other opsets than its caller.", call->op_type);
        return false;
    }
    Graph *instance = function_instance(cx, call);
    if (!has_all_results(call, instance)) return false;
    EACH(opset, call->function->opsets) opset_set(cx, outer, opset->domain, opset->version);
    prefix_names(cx, instance, call);
    replace_host(cx, call, splice_before(cx, call, instance, (Values){call->in, call->in_count}));
    return true;
}

static bool inline_anchor(Rewrite *rw, void *unused) { return inline_call(rw->b.cx, rw->anchor); }

void rewrite_inlining_call(PassRun *run, Node *call) { rewrite_in_place(run, call, inline_anchor, NULL); }

static bool lowers_cost(const Function *function, int64_t calls) {
    int64_t size = graph_node_count(function->body);
    return !function_is_marked(function) && calls * size <= calls + size;
}

static Nodes calls_in(Ctx *cx, Graphs graphs) {
    Nodes calls = {0};
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (n->function) PUSH(cx, calls, n);
    return calls;
}

/* Only calls outside function bodies are inlined, a layer at a time, so no attribute reference is left to resolve. */
static bool inline_layer(PassRun *run) {
    Ctx *cx = run->cx;
    Nodes calls = calls_in(cx, model_graphs(cx, run->model));
    Map counts = {0};
    EACH(call, calls) {
        void **count = map_slot_by_address(cx, &counts, (*call)->function);
        *count = (void *)((intptr_t)*count + 1);
    }
    int before = run->log.count;
    EACH(each, calls) {
        Node *call = *each;
        if (call->erased || call->graph->function || !may_inline(run, call) || !in_time(cx)) continue;
        bool wanted =
            run->requested || lowers_cost(call->function, (intptr_t)map_get_by_address(&counts, call->function));
        if (wanted) rewrite_inlining_call(run, call);
    }
    return run->log.count > before;
}

bool inline_functions(PassRun *run) {
    while (run->model->functions.count && inline_layer(run)) remove_unused_definitions(run->cx, run->model);
    return ok(run->cx);
}
