#include "core/graph/graph.h"

/* What a model remembers of each name that it has ever held. */
typedef struct {
    int holders;
    int last_suffix; /* so that many fresh names from one hint take linear time */
} NameRecord;

static NameRecord *record_of(Ctx *cx, Map *names, const char *name) {
    void **slot = map_slot(cx, names, name);
    if (!*slot) *slot = NEW(cx, NameRecord, 1);
    return *slot;
}

void value_set_name(Ctx *cx, Value *v, const char *name) {
    v->name = name;
    if (name && *name) record_of(cx, &v->graph->model->value_names, name)->holders++;
}

void node_set_name(Ctx *cx, Node *n, const char *name) {
    n->name = name;
    if (*name) record_of(cx, &n->graph->model->node_names, name)->holders++;
}

static const char *fresh_name(Ctx *cx, Map *names, const char *hint) {
    NameRecord *taken = map_get(names, hint);
    const char *name = hint;
    while (taken && map_get(names, name)) name = format(cx, "%s_%d", hint, ++taken->last_suffix);
    record_of(cx, names, name);
    return name;
}

const char *fresh_value_name(Ctx *cx, Model *model, const char *hint) {
    return fresh_name(cx, &model->value_names, *hint ? hint : "value");
}

const char *fresh_node_name(Ctx *cx, Model *model, const char *hint) {
    return fresh_name(cx, &model->node_names, *hint ? hint : "node");
}

bool value_name_is_shared(const Value *v) {
    const NameRecord *record = v->name ? map_get(&v->graph->model->value_names, v->name) : NULL;
    return record && record->holders > 1;
}

bool node_name_is_shared(const Node *n) {
    const NameRecord *record = map_get(&n->graph->model->node_names, n->name);
    return record && record->holders > 1;
}

static void name_if_nameless(Ctx *cx, Value *v, const char *hint) {
    if (!v->name) value_set_name(cx, v, fresh_value_name(cx, v->graph->model, hint));
}

void node_name_values(Ctx *cx, Node *n) {
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && n->in[i]->weight && n->in[i]->graph) name_if_nameless(cx, n->in[i], "constant");
    for (int i = 0; i < n->out_count; i++)
        if (!n->out[i]->name) name_if_nameless(cx, n->out[i], format(cx, "%s_output", *n->name ? n->name : n->op_type));
}

void model_name_values(Ctx *cx, Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs) {
        EACH(input, (*g)->inputs) name_if_nameless(cx, *input, "input");
        EACH(weight, (*g)->weights) name_if_nameless(cx, *weight, "constant");
        EACH_NODE(n, *g) node_name_values(cx, n);
    }
}

Value *values_find(Values values, const char *name) {
    EACH(v, values)
        if (same((*v)->name, name)) return *v;
    return NULL;
}

Names values_names(Ctx *cx, Values values) {
    Names names = {0};
    EACH(v, values) PUSH(cx, names, (*v)->name);
    return names;
}

const char *qualified_op_type(Ctx *cx, const char *domain, const char *op_type) {
    return *domain ? format(cx, "%s.%s", domain, op_type) : op_type;
}

const char *node_label(Ctx *cx, const Node *n) {
    if (*n->name) return format(cx, "node '%s' (%s)", n->name, n->op_type);
    if (n->out_count && n->out[0]->name) return format(cx, "the %s node that makes '%s'", n->op_type, n->out[0]->name);
    return format(cx, "a %s node", n->op_type);
}
