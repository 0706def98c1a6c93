#include "core/graph/history.h"

typedef struct {
    Map *copies;
    const Node *call; /* gives the attributes that the nodes refer to, or NULL to keep the references */
} Cloner;

static const char OMITTED; /* in `copies`, for an input that a call leaves out */

static Graph *clone_graph(Ctx *cx, const Cloner *cloner, const Graph *g, const Graph *outer);

static Value *copy_of(const Cloner *cloner, Value *v) {
    void *copy = v ? map_get_by_address(cloner->copies, v) : NULL;
    if (copy == &OMITTED) return NULL;
    return copy ? copy : v;
}

static void record_copy(Ctx *cx, const Cloner *cloner, const Value *v, Value *copy) {
    copy->declared = v->declared;
    copy->source = v->source;
    *map_slot_by_address(cx, cloner->copies, v) = copy;
}

static Attrs clone_attrs(Ctx *cx, const Cloner *cloner, const Node *n, const Graph *into) {
    Attr *attrs = NEW(cx, Attr, n->attrs.count);
    int count = 0;
    EACH(attr, n->attrs) {
        const Attr *given = attr;
        if (attr->reference && cloner->call) {
            given = attrs_find(cloner->call->attrs, attr->reference);
            if (!given) given = attrs_find(cloner->call->function->defaults, attr->reference);
            if (!given) continue;
        }
        Attr *copy = &attrs[count++];
        *copy = *given;
        copy->name = attr->name;
        if (attr_subgraph(given))
            copy->graph = clone_graph(cx, given == attr ? cloner : &(Cloner){cloner->copies}, given->graph, into);
    }
    return (Attrs){attrs, count};
}

static Node *clone_node(Ctx *cx, const Cloner *cloner, const Node *n, Graph *into, Node *before) {
    Node *copy = graph_add_node(cx, into, before, n->domain, n->op_type, n->in_count, n->out_count);
    node_set_name(cx, copy, n->name);
    copy->overload = n->overload;
    copy->op = n->op;
    copy->function = n->function;
    copy->opset = n->opset;
    copy->lineage = n->lineage;
    copy->origin = n->origin;
    if (copy->history) copy->history->copy_of = n;
    copy->module = n->module;
    copy->exempt = n->exempt;
    copy->doc = n->doc;
    copy->metadata = n->metadata;
    copy->source = n->source;
    for (int i = 0; i < n->in_count; i++) node_set_input(cx, copy, i, copy_of(cloner, n->in[i]));
    node_set_attrs(cx, copy, clone_attrs(cx, cloner, n, into));
    for (int i = 0; i < n->out_count; i++) {
        value_set_name(cx, copy->out[i], n->out[i]->name);
        record_copy(cx, cloner, n->out[i], copy->out[i]);
    }
    return copy;
}

static Graph *clone_graph(Ctx *cx, const Cloner *cloner, const Graph *g, const Graph *outer) {
    Graph *copy = graph_new(cx, g->model, outer, g->name);
    copy->source = g->source;
    for (int i = 0; i < g->inputs.count; i++) {
        const Value *input = g->inputs.at[i];
        Value *made = graph_add_input(cx, copy, input->name);
        if (input->weight) graph_set_default(cx, made, input->weight);
        record_copy(cx, cloner, input, made);
        if (cloner->call && g == cloner->call->function->body && !node_input(cloner->call, i))
            *map_slot_by_address(cx, cloner->copies, input) = (void *)&OMITTED;
    }
    EACH(weight, g->weights)
        if (!(*weight)->is_input)
            record_copy(cx, cloner, *weight, graph_add_weight(cx, copy, (*weight)->name, (*weight)->weight));
    EACH_NODE(n, g) clone_node(cx, cloner, n, copy, NULL);
    Values outputs = {0};
    for (int i = 0; i < g->exit->in_count; i++) PUSH(cx, outputs, copy_of(cloner, g->exit->in[i]));
    graph_set_outputs(cx, copy, outputs);
    return copy;
}

Node *node_clone(Ctx *cx, const Node *n, Graph *into, Node *before, Map *copies) {
    return clone_node(cx, &(Cloner){copies}, n, into, before);
}

Graph *graph_clone(Ctx *cx, const Graph *g, const Graph *outer, Map *copies) {
    return clone_graph(cx, &(Cloner){copies}, g, outer);
}

Graph *function_instance(Ctx *cx, const Node *call) {
    const Graph *body = call->function->body;
    return clone_graph(cx, &(Cloner){&(Map){0}, call}, body, body);
}
