#include "core/graph/history.h"

Model *model_new(Ctx *cx, OpFinder *find_op) {
    Model *model = NEW(cx, Model, 1);
    model->find_op = find_op;
    model->graph = graph_new(cx, model, NULL, "main");
    return model;
}

static bool same_function(const void *a, const void *b) {
    const Function *one = a, *other = b;
    return same(one->name, other->name) && same(one->domain, other->domain) && same(one->overload, other->overload);
}

static uint64_t function_hash(const Function *function) {
    return hash_mix(hash_bytes(function->name, strlen(function->name)),
                    hash_bytes(function->overload, strlen(function->overload)));
}

static void **function_slot(Ctx *cx, Model *model, const Function *function) {
    return map_slot_hashed(cx, &model->functions_by_key, function, function_hash(function), same_function);
}

Function *model_add_function(Ctx *cx, Model *model, const char *domain, const char *name, const char *overload) {
    if (model_function(model, domain, name, overload)) return NULL;
    Function *function = NEW(cx, Function, 1);
    *function = (Function){domain, name, overload, .body = graph_new(cx, model, NULL, name)};
    function->body->function = function;
    *function_slot(cx, model, function) = function;
    PUSH(cx, model->functions, function);
    return function;
}

Function *model_function(const Model *model, const char *domain, const char *name, const char *overload) {
    if (model->functions.count == 0) return NULL;
    Function key = {domain, name, overload};
    return map_get_hashed(&model->functions_by_key, &key, function_hash(&key), same_function);
}

void model_keep_functions(Ctx *cx, Model *model, const Map *wanted) {
    int kept = 0;
    EACH(function, model->functions) {
        if (map_get_by_address(wanted, *function)) {
            model->functions.at[kept++] = *function;
            continue;
        }
        *function_slot(cx, model, *function) = NULL;
        EACH_NODE(n, (*function)->body) history_note_erased(n);
    }
    model->functions.count = kept;
}

Graphs model_graphs(Ctx *cx, const Model *model) {
    Graphs graphs = {0};
    PUSH(cx, graphs, model->graph);
    EACH(function, model->functions) PUSH(cx, graphs, (*function)->body);
    for (int i = 0; i < graphs.count; i++)
        EACH_NODE(n, graphs.at[i])
            EACH(attr, n->attrs)
                if (attr_subgraph(attr)) PUSH(cx, graphs, attr->graph);
    return graphs;
}

Nodes model_counted_nodes(Ctx *cx, const Model *model) {
    Nodes nodes = {0};
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (!same(n->op_type, "Constant")) PUSH(cx, nodes, n);
    return nodes;
}

void model_number_nodes(Ctx *cx, Model *model) {
    Nodes nodes = model_counted_nodes(cx, model);
    int *numbers = model->node_numbers.at = NEW(cx, int, model->node_count);
    model->node_numbers.count = model->node_count;
    for (int id = 0; id < model->node_count; id++) numbers[id] = NO_NUMBER;
    for (int i = 0; i < nodes.count; i++) numbers[nodes.at[i]->id] = i;
}

int model_node_number(const Model *model, int id) {
    return id < model->node_numbers.count ? model->node_numbers.at[id] : NO_NUMBER;
}

const Node *model_find_node(Ctx *cx, const Model *model, bool (*test)(const Node *n)) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (test(n)) return n;
    return NULL;
}

Values model_values(Ctx *cx, const Model *model) {
    Values values = {0};
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs) {
        EACH(input, (*g)->inputs) PUSH(cx, values, *input);
        EACH(weight, (*g)->weights)
            if ((*weight)->name && !(*weight)->is_input) PUSH(cx, values, *weight);
        EACH_NODE(n, *g)
            for (int i = 0; i < n->out_count; i++)
                if (n->out[i]->name && node_has_output(n, i)) PUSH(cx, values, n->out[i]);
    }
    return values;
}

bool function_is_marked(const Function *function) {
    return same(function->domain, OWN_DOMAIN) || property_get(function->metadata, GROUP_MARK);
}

static Opset *opset_find(Opsets opsets, const char *domain) {
    if (same(domain, "ai.onnx")) domain = "";
    EACH(opset, opsets)
        if (same(same(opset->domain, "ai.onnx") ? "" : opset->domain, domain)) return opset;
    return NULL;
}

int opset_version(Opsets opsets, const char *domain) {
    const Opset *opset = opset_find(opsets, domain);
    return opset ? opset->version : 0;
}

void opset_set(Ctx *cx, Opsets *opsets, const char *domain, int version) {
    Opset *opset = opset_find(*opsets, domain);
    if (opset)
        opset->version = version;
    else
        PUSH(cx, *opsets, (Opset){domain, version});
}

Opsets *graph_opsets(const Graph *g) { return g->function ? &g->function->opsets : &g->model->opsets; }

const char *property_get(Properties properties, const char *key) {
    EACH(property, properties)
        if (same(property->key, key)) return property->value;
    return NULL;
}

void property_set(Ctx *cx, Properties *properties, const char *key, const char *value) {
    Properties changed = {0}; /* a copy, since a node's clones share its list */
    EACH(property, *properties)
        if (!same(property->key, key)) PUSH(cx, changed, *property);
    if (value) PUSH(cx, changed, (Property){key, value});
    *properties = changed;
}

void model_import_standard_operators(Ctx *cx, Model *model) {
    enum { COMMON_OPSET = 13 };
    int version = opset_version(model->opsets, "");
    EACH(function, model->functions)
        if (!version) version = opset_version((*function)->opsets, "");
    opset_set(cx, &model->opsets, "", version ? version : COMMON_OPSET);
}
