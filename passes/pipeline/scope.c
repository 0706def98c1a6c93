#include "passes/pipeline/scope.h"

#include "core/graph/module.h"

static void set_exempt(Node *n, bool exempt);

static void set_graph_exempt(Graph *g, bool exempt) {
    EACH_NODE(n, g) set_exempt(n, exempt);
}

static void set_exempt(Node *n, bool exempt) {
    n->exempt = exempt;
    EACH(attr, n->attrs)
        if (attr_subgraph(attr)) set_graph_exempt(attr->graph, exempt);
}

/* A body serves all its calls, so to change it would change the exempt ones too. */
static void exempt_callees(Ctx *cx, Map *done, const Graph *g, bool whole) {
    EACH_NODE(n, g) {
        if (n->function && (whole || n->exempt) && !map_get_by_address(done, n->function)) {
            *map_slot_by_address(cx, done, n->function) = n;
            set_graph_exempt(n->function->body, true);
            exempt_callees(cx, done, n->function->body, true);
        }
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) exempt_callees(cx, done, attr->graph, whole);
    }
}

static bool mark_paths(Ctx *cx, Model *model, Names paths, bool exempt, bool in_functions) {
    EACH(path, paths) {
        if ((**path == '!') != exempt) continue;
        Nodes nodes = module_nodes(cx, model, *path + exempt);
        if (!nodes.count) return fail_no_such_module(cx, model, *path + exempt) || error_prefix(&cx->error, "scope");
        EACH(n, nodes)
            if (((*n)->graph->function != NULL) == in_functions) set_exempt(*n, exempt);
    }
    return true;
}

/* No run of ours goes into the subgraphs of an operator that we do not know, so no change there could be checked. */
static void exempt_unknown_subgraphs(Ctx *cx, const Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        if ((*g)->parent && !(*g)->parent->op) set_graph_exempt(*g, true);
}

static bool exempt_outside(Ctx *cx, Model *model, Names paths) {
    bool confines = false;
    EACH(path, paths) confines |= **path != '!';
    set_graph_exempt(model->graph, confines);
    if (!mark_paths(cx, model, paths, false, false) || !mark_paths(cx, model, paths, true, false)) return false;
    exempt_callees(cx, &(Map){0}, model->graph, false);
    return mark_paths(cx, model, paths, false, true) && mark_paths(cx, model, paths, true, true);
}

bool scope_apply(Ctx *cx, Model *model, Names paths) {
    if (paths.count && !exempt_outside(cx, model, paths)) return false;
    exempt_unknown_subgraphs(cx, model);
    return true;
}
