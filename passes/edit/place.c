#include "passes/edit/place.h"

#include "core/graph/module.h"
#include "core/infer/infer.h"
#include "passes/simplify/inline.h"

bool place_holds(const Place *place, const Node *n) {
    n = node_ancestor_in(n, place->graph);
    return n && map_get_by_address(&place->members, n);
}

static Node *call_on_the_way(Ctx *cx, const Model *model, const char *spelling) {
    const char *path = module_path(cx, spelling);
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (n->function && !(*g)->function && *n->name && path_is_within(path, node_path(cx, n))) return n;
    return NULL;
}

static Nodes nodes_at(Ctx *cx, Model *model, const char *spelling) {
    for (;;) {
        Nodes nodes = module_nodes(cx, model, spelling);
        Node *call = nodes.count ? NULL : call_on_the_way(cx, model, spelling);
        if (!call || !inline_call(cx, call)) return nodes;
        note(cx, "The call '%s' was inlined, so that an edit inside it leaves the function's other calls alone.",
             call->name);
        modules_assign(cx, model);
        if (!infer_model(cx, model)) return nodes;
    }
}

static void add_inputs(Ctx *cx, Place *place, Map *seen, Values values) {
    EACH(each, values) {
        Value *v = *each;
        if (!v || v->weight || v->type.data || map_get_by_address(seen, v) || place_holds(place, v->producer)) continue;
        *map_slot_by_address(cx, seen, v) = v;
        PUSH(cx, place->inputs, v);
    }
}

static bool is_read_outside(const Place *place, const Value *v) {
    EACH_USE(use, v)
        if (!place_holds(place, use->node)) return true;
    return false;
}

/* Constants that it shares with other modules are no results of its own. */
static void find_module_boundary(Ctx *cx, Place *place) {
    Map seen = {0};
    EACH(each, place->nodes) {
        const Node *n = *each;
        add_inputs(cx, place, &seen, (Values){n->in, n->in_count});
        add_inputs(cx, place, &seen, node_captures(cx, n));
        for (int i = 0; i < n->out_count; i++)
            if (!n->out[i]->type.data && is_read_outside(place, n->out[i])) PUSH(cx, place->outputs, n->out[i]);
    }
}

bool place_find(Ctx *cx, Model *model, const char *spelling, Place *place) {
    Nodes nodes = nodes_at(cx, model, spelling);
    if (!nodes.count) return fail_no_such_module(cx, model, spelling);
    *place = (Place){nodes.at[0]->graph};
    EACH(each, nodes) {
        Node *n = *each;
        if (n->graph == place->graph)
            PUSH(cx, place->nodes, *map_slot_by_address(cx, &place->members, n) = n);
        else if (!place_holds(place, n))
            return fail(cx, E_USAGE, "'%s' has nodes in several graphs, such as %s; name a part that lies in one",
                        spelling, node_label(cx, n));
    }
    const Node *first = place->nodes.at[0];
    if (place->nodes.count > 1) {
        find_module_boundary(cx, place);
    } else {
        for (int i = 0; i < first->in_count; i++) PUSH(cx, place->inputs, first->in[i]);
        add_inputs(cx, place, &(Map){0}, node_captures(cx, first));
        place->outputs = (Values){first->out, first->out_count};
    }
    return true;
}
