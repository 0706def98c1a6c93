#include "core/graph/history.h"

void graph_redirect(Ctx *cx, Value *old, Value *successor, const Node *spared) {
    for (Use *use = old->uses, *next; use; use = next) {
        next = use->next;
        if (use->node != spared) node_set_input(cx, use->node, use->index, successor);
    }
}

static bool name_is_promised(const Value *v) { return value_is_output(v) || v->kept; }

/* A value that is defined sooner brings the name into scope for subgraphs, which may have a value of that name. */
static bool name_would_clash(const Value *old, const Value *successor) {
    return (successor->name || !successor->producer) && value_name_is_shared(old);
}

/* Runtimes want each output of a graph to be a value of its own, made in that graph. */
bool replacing_needs_identity(const Value *old, const Value *successor) {
    if (!name_is_promised(old)) return false;
    if (name_is_promised(successor) || successor->is_input || (successor->graph && successor->graph != old->graph))
        return true;
    return (old->kept || old->graph == old->graph->model->graph) && name_would_clash(old, successor);
}

static void take_name_of(Ctx *cx, Value *successor, Value *old) {
    successor->name = old->name;
    successor->declared = old->declared;
    successor->kept = old->kept;
    old->kept = false;
    if (old->name) old->name = fresh_value_name(cx, old->graph->model, old->name); /* its node may live on */
}

static Node *identity_in_place_of(Ctx *cx, const Value *old, Value *successor) {
    Graph *g = old->graph;
    Node *place = old->producer ? old->producer : g->first;
    if (successor->producer && successor->graph == g && place->order <= successor->producer->order)
        place = successor->producer->next;
    Node *identity = graph_add_node(cx, g, place, "", "Identity", 1, 1);
    node_set_input(cx, identity, 0, successor);
    identity->out[0]->type = successor->type;
    identity->out[0]->type.data = NULL;
    return identity;
}

Node *graph_replace(Ctx *cx, Value *old, Value *successor) {
    if (old == successor) return NULL;
    Node *identity = replacing_needs_identity(old, successor) ? identity_in_place_of(cx, old, successor) : NULL;
    if (identity) successor = identity->out[0];
    if (!successor->graph) {
        successor->graph = old->graph;
        PUSH(cx, old->graph->weights, successor);
    }
    bool inherits = name_is_promised(old) || (!successor->name && successor->graph == old->graph);
    if (inherits && !name_would_clash(old, successor))
        take_name_of(cx, successor, old);
    else if (value_is_output(old))
        successor->declared = old->declared;
    history_note_replaced(cx, old, successor);
    graph_redirect(cx, old, successor, NULL);
    return identity;
}
