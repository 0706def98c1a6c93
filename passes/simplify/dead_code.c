#include "passes/simplify/simplify.h"

/* The index from which a control-flow node's outputs can go without changing the others. */
static int first_separable_output(const Node *n) {
    if (node_is(n, ONNX_If)) return 0;
    return node_is(n, ONNX_Loop) ? attr_graph(n, "body")->inputs.count - 2 : n->out_count;
}

static void drop_subgraph_outputs(Ctx *cx, Node *n, int index) {
    EACH(attr, n->attrs) {
        Graph *g = attr_subgraph(attr);
        if (!g) continue;
        Values outputs = {0};
        int dropped = index + g->exit->in_count - n->out_count; /* a Loop's body gives its condition first */
        for (int i = 0; i < g->exit->in_count; i++)
            if (i != dropped) PUSH(cx, outputs, g->exit->in[i]);
        graph_set_outputs(cx, g, outputs);
    }
}

static bool drop_optional_output(Rewrite *rw, void *output) {
    rewrite_describe(rw, rw->anchor, VALUES(output));
    node_drop_output(rw->anchor, ((Value *)output)->index, false);
    return true;
}

static bool drop_control_output(Rewrite *rw, void *output) {
    int index = ((Value *)output)->index;
    rewrite_describe(rw, rw->anchor, VALUES(output));
    drop_subgraph_outputs(rw->b.cx, rw->anchor, index);
    node_drop_output(rw->anchor, index, true);
    return true;
}

static bool erase_node(Rewrite *rw, void *unused) {
    graph_erase(rw->anchor);
    return true;
}

static void drop_dead_outputs(PassRun *run, Node *n) {
    if (node_refers_to_caller(n)) return;
    bool optional = n->out_count > 1 && node_has_trait(n, TRAIT_OPTIONAL_OUTPUTS);
    int first = optional ? 1 : first_separable_output(n);
    for (int i = n->out_count - 1; i >= first && i >= 0; i--) {
        if (i >= n->out_count || value_is_needed(n->out[i]) || (optional && !node_has_output(n, i))) continue;
        if (!rewrite_in_place(run, n, optional ? drop_optional_output : drop_control_output, n->out[i])) return;
    }
}

/* From the end, so that one sweep takes a whole chain. A node with no outputs can only be there for its effects. */
static void sweep_graph(PassRun *run, Graph *g) {
    for (Node *n = g->last; n; n = n->previous) {
        if (n->out_count && !node_is_needed(n) && rewrite_in_place(run, n, erase_node, NULL)) continue;
        if (node_is_needed(n)) drop_dead_outputs(run, n);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) sweep_graph(run, attr->graph);
    }
    graph_sweep_weights(g);
}

typedef struct {
    Map functions, domains;
} Reach;

static void reach_graph(Ctx *cx, Reach *reach, const Graph *g) {
    EACH_NODE(n, g) {
        if (*n->domain) map_put(cx, &reach->domains, n->domain, n);
        if (n->function && !map_get_by_address(&reach->functions, n->function)) {
            *map_slot_by_address(cx, &reach->functions, n->function) = n;
            reach_graph(cx, reach, n->function->body);
        }
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) reach_graph(cx, reach, attr->graph);
    }
}

void remove_unused_definitions(Ctx *cx, Model *model) {
    Reach reach = {0};
    reach_graph(cx, &reach, model->graph);
    model_keep_functions(cx, model, &reach.functions);
    Opsets used = {0};
    EACH(opset, model->opsets)
        if (!*opset->domain || same(opset->domain, "ai.onnx") || map_get(&reach.domains, opset->domain))
            PUSH(cx, used, *opset);
    if (used.count) model->opsets = used;
}

bool remove_dead_code(PassRun *run) {
    sweep_graph(run, run->model->graph);
    EACH(function, run->model->functions)
        if (!function_is_marked(*function)) sweep_graph(run, (*function)->body);
    remove_unused_definitions(run->cx, run->model);
    return ok(run->cx);
}
