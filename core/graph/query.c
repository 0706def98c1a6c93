#include "core/graph/graph.h"

bool node_is_needed(const Node *n) {
    for (int i = 0; i < n->out_count; i++)
        if (value_is_needed(n->out[i])) return true;
    return false;
}

Node *value_sole_user(const Value *v) {
    if (!v->uses || v->kept || value_is_output(v)) return NULL;
    Node *user = v->uses->node;
    EACH_USE(use, v)
        if (use->node != user) return NULL;
    return user->graph == v->graph ? user : NULL;
}

Node *node_ancestor_in(const Node *n, const Graph *g) {
    while (n && n->graph != g) n = n->graph->parent;
    return (Node *)n;
}

bool value_is_ready_at(const Value *v, const Node *n) {
    if (!v->graph) return v->weight != NULL;
    const Node *reader = node_ancestor_in(n, v->graph);
    return reader && (!v->producer || (!v->producer->erased && v->producer->order < reader->order));
}

void node_mark_producers(const Node *n, bool marks[]) {
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && n->in[i]->producer) marks[n->in[i]->producer->id] = true;
}

bool node_has_subgraphs(const Node *n) {
    EACH(attr, n->attrs)
        if (attr_subgraph(attr)) return true;
    return false;
}

bool node_refers_to_caller(const Node *n) {
    EACH(attr, n->attrs)
        if (attr->reference) return true;
    return false;
}

typedef struct {
    const Node *holder;
    Values found;
    Map seen;
} CaptureSearch;

static bool is_inside(const Graph *g, const Node *holder) {
    while (g->parent && g->parent != holder) g = g->parent->graph;
    return g->parent == holder;
}

static void search_subgraphs(Ctx *cx, CaptureSearch *search, const Node *n);

static void search_node(Ctx *cx, CaptureSearch *search, const Node *n) {
    for (int i = 0; i < n->in_count; i++) {
        Value *v = n->in[i];
        if (!v || is_inside(v->graph, search->holder)) continue;
        void **seen = map_slot_by_address(cx, &search->seen, v);
        if (!*seen) PUSH(cx, search->found, v);
        *seen = v;
    }
    search_subgraphs(cx, search, n);
}

static void search_subgraphs(Ctx *cx, CaptureSearch *search, const Node *n) {
    EACH(attr, n->attrs) {
        if (!attr_subgraph(attr) || attr->graph->parent != n) continue;
        EACH_NODE(inner, attr->graph) search_node(cx, search, inner);
        search_node(cx, search, attr->graph->exit);
    }
}

Values node_captures(Ctx *cx, const Node *n) {
    CaptureSearch search = {.holder = n};
    search_subgraphs(cx, &search, n);
    return search.found;
}

bool nodes_have(Nodes nodes, const Node *n) {
    EACH(each, nodes)
        if (*each == n) return true;
    return false;
}
