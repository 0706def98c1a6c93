#include "core/graph/graph.h"

void graph_redirect(Ctx *cx, Value *old, Value *new, const Node *spared) {
    for (Use *use = old->uses, *next; use; use = next) {
        next = use->next;
        if (use->node != spared) node_set_input(cx, use->node, use->index, new);
    }
}

static bool name_is_promised(const Value *v) { return value_is_output(v) || v->kept; }

/* A value that is defined sooner brings the name into scope for subgraphs, which may have a value of that name. */
static bool name_would_clash(const Value *old, const Value *new) {
    return (new->name || !new->producer) && value_name_is_shared(old);
}

/* Runtimes want each output of a graph to be a value of its own, made in that graph. */
bool replacing_needs_identity(const Value *old, const Value *new) {
    if (!name_is_promised(old)) return false;
    if (name_is_promised(new) || new->is_input || (new->graph &&new->graph != old->graph)) return true;
    return (old->kept || old->graph == old->graph->model->graph) && name_would_clash(old, new);
}

static void take_identity_of(Ctx *cx, Value *heir, Value *old) {
    heir->name = old->name;
    heir->declared = old->declared;
    heir->kept = old->kept;
    old->kept = false;
    if (old->name) old->name = fresh_value_name(cx, old->graph->model, old->name); /* its node may live on */
}

static Node *identity_in_place_of(Ctx *cx, const Value *old, Value *new) {
    Graph *g = old->graph;
    Node *place = old->producer ? old->producer : g->first;
    if (new->producer &&new->graph == g && place->order <= new->producer->order) place = new->producer->next;
    Node *identity = graph_add_node(cx, g, place, "", "Identity", 1, 1);
    node_set_input(cx, identity, 0, new);
    identity->out[0]->type = new->type;
    identity->out[0]->type.data = NULL;
    return identity;
}

Node *graph_replace(Ctx *cx, Value *old, Value *new) {
    if (old == new) return NULL;
    Node *identity = replacing_needs_identity(old, new) ? identity_in_place_of(cx, old, new) : NULL;
    if (identity) new = identity->out[0];
    if (!new->graph) {
        new->graph = old->graph;
        PUSH(cx, old->graph->weights, new);
    }
    bool inherits = name_is_promised(old) || (!new->name &&new->graph == old->graph);
    if (inherits && !name_would_clash(old, new))
        take_identity_of(cx, new, old);
    else if (value_is_output(old))
        new->declared = old->declared;
    graph_redirect(cx, old, new, NULL);
    return identity;
}
