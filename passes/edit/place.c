#include "passes/edit/place.h"

#include "core/graph/module.h"
#include "passes/simplify/inline.h"

bool place_holds(const Place *place, const Node *n) {
    n = node_ancestor_in(n, place->graph);
    return n && map_get_by_address(&place->members, n);
}

static Node *call_on_the_way(Ctx *cx, const Graph *g, const char *path) {
    EACH_NODE(n, g) {
        if (n->function && *n->name && path_is_within(path, node_path(cx, n))) return n;
        EACH(attr, n->attrs) {
            Node *inner = attr_subgraph(attr) ? call_on_the_way(cx, attr->graph, path) : NULL;
            if (inner) return inner;
        }
    }
    return NULL;
}

static Nodes nodes_at(Revision *revision, const char *spelling) {
    Ctx *cx = revision->cx;
    for (;;) {
        Nodes nodes = revision_nodes_at(revision, spelling);
        Node *call = nodes.count ? NULL : call_on_the_way(cx, revision->model->graph, module_path(cx, spelling));
        if (!call || !inline_call(cx, call)) return nodes;
        note(cx, "The call '%s' was inlined, so that an edit inside it leaves the function's other calls alone.",
             call->name);
        if (!revision_settle(revision, call->graph) || !revision_infer(revision, call->graph)) return nodes;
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

bool place_find(Revision *revision, const char *spelling, Place *place) {
    Ctx *cx = revision->cx;
    Nodes nodes = nodes_at(revision, spelling);
    if (!nodes.count) return fail_no_such_module(cx, revision->model, spelling);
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
