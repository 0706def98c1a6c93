#include "core/graph/graph.h"

void graph_redirect(Ctx *cx, Value *old, Value *heir, const Node *spared) {
    for (Use *use = old->uses, *next; use; use = next) {
        next = use->next;
        if (use->node != spared) node_set_input(cx, use->node, use->index, heir);
    }
}

static bool name_is_promised(const Value *v) { return value_is_output(v) || v->kept; }

/* A value that is defined sooner brings the name into scope for subgraphs, which may have a value of that name. */
static bool name_would_clash(const Value *old, const Value *heir) {
    return (heir->name || !heir->producer) && value_name_is_shared(old);
}

/* Runtimes want each output of a graph to be a value of its own, made in that graph. */
bool replacing_needs_identity(const Value *old, const Value *heir) {
    if (!name_is_promised(old)) return false;
    if (name_is_promised(heir) || heir->is_input || (heir->graph && heir->graph != old->graph)) return true;
    return (old->kept || old->graph == old->graph->model->graph) && name_would_clash(old, heir);
}

static void take_identity_of(Ctx *cx, Value *heir, Value *old) {
    heir->name = old->name;
    heir->declared = old->declared;
    heir->kept = old->kept;
    old->kept = false;
    if (old->name) old->name = fresh_value_name(cx, old->graph->model, old->name); /* its node may live on */
}

static Node *identity_in_place_of(Ctx *cx, const Value *old, Value *heir) {
    Graph *g = old->graph;
    Node *place = old->producer ? old->producer : g->first;
    if (heir->producer && heir->graph == g && place->order <= heir->producer->order) place = heir->producer->next;
    Node *identity = graph_add_node(cx, g, place, "", "Identity", 1, 1);
    node_set_input(cx, identity, 0, heir);
    identity->out[0]->type = heir->type;
    identity->out[0]->type.data = NULL;
    return identity;
}

Node *graph_replace(Ctx *cx, Value *old, Value *heir) {
    if (old == heir) return NULL;
    Node *identity = replacing_needs_identity(old, heir) ? identity_in_place_of(cx, old, heir) : NULL;
    if (identity) heir = identity->out[0];
    if (!heir->graph) {
        heir->graph = old->graph;
        PUSH(cx, old->graph->weights, heir);
    }
    bool inherits = name_is_promised(old) || (!heir->name && heir->graph == old->graph);
    if (inherits && !name_would_clash(old, heir))
        take_identity_of(cx, heir, old);
    else if (value_is_output(old))
        heir->declared = old->declared;
    graph_redirect(cx, old, heir, NULL);
    return identity;
}
