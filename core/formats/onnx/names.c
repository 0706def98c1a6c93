/* The graph connects values by pointer, and a file by name. */
#include "core/formats/onnx/onnx.h"

/* Holds only the names that several values have had. */
typedef struct Scope {
    const struct Scope *outer;
    Map values;
} Scope;

static bool is_read_inside(const Value *v, const Graph *g) {
    EACH_USE(use, v)
        if (node_ancestor_in(use->node, g)) return true;
    return false;
}

/* A subgraph's input or weight may hide an outer value that the subgraph does not read. A node's output may only take
 * the name of one that is computed later. */
static bool clashes(const Value *v, const Value *other) {
    if (other->graph == v->graph || is_read_inside(other, v->graph)) return true;
    return v->producer && value_is_ready_at(other, v->producer);
}

static void settle_value(Ctx *cx, Scope *scope, Value *v) {
    if (!value_name_is_shared(v)) return;
    for (const Scope *each = scope; each; each = each->outer) {
        Value *other = map_get(&each->values, v->name);
        if (!other || other == v || !clashes(v, other)) continue;
        /* Of two in one graph, an output keeps the name. */
        Value *renamed = each == scope && value_is_output(v) && !other->is_input ? other : v;
        value_set_name(cx, renamed, fresh_value_name(cx, v->graph->model, v->name));
        if (renamed == v) return;
    }
    map_put(cx, &scope->values, v->name, v);
}

static void settle_graph(Ctx *cx, Graph *g, const Scope *outer) {
    Scope scope = {outer};
    Map node_names = {0};
    EACH(input, g->inputs) settle_value(cx, &scope, *input);
    EACH(weight, g->weights) settle_value(cx, &scope, *weight);
    EACH_NODE(n, g) {
        for (int i = 0; i < n->out_count; i++) settle_value(cx, &scope, n->out[i]);
        if (!*n->name) continue;
        void **namesake = map_slot(cx, &node_names, n->name); /* ONNX Runtime refuses two nodes of one name */
        if (*namesake) node_set_name(cx, n, fresh_node_name(cx, g->model, n->name));
        *namesake = n;
    }
    EACH_NODE(n, g)
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) settle_graph(cx, attr->graph, &scope);
}

void onnx_settle_names(Ctx *cx, Model *model) {
    model_name_values(cx, model);
    settle_graph(cx, model->graph, NULL);
    EACH(function, model->functions) settle_graph(cx, (*function)->body, NULL);
}
