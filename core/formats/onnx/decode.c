/* From ONNX's messages to the graph. */
#include <inttypes.h>

#include "core/formats/onnx/onnx.h"
#include "core/ops/op.h"

typedef struct Scope {
    const struct Scope *outer;
    Graph *graph;
    Map values;
    int depth;
} Scope;

typedef struct {
    Ctx *cx;
    Model *model;
    int64_t sparse_bytes_left;
} Decoder;

static Value *look_up(const Scope *scope, const char *name) {
    Value *v = NULL;
    for (; scope && !v; scope = scope->outer) v = map_get(&scope->values, name);
    return v;
}

static bool define(Ctx *cx, Scope *scope, Value *v) {
    void **slot = map_slot(cx, &scope->values, v->name);
    if (*slot)
        return fail(cx, E_BAD_MODEL, "the value '%s' is defined twice in the graph '%s'; give each a name of its own",
                    v->name, scope->graph->name);
    *slot = v;
    return true;
}

static ValueSource *source_of(Ctx *cx, Value *v) {
    if (!v->source) v->source = NEW(cx, ValueSource, 1);
    return (ValueSource *)v->source;
}

static void declare(Ctx *cx, Value *v, const Onnx__ValueInfo *info) {
    if (v->declared || !info->type) return;
    Declared declared = onnx_decode_type(info->type);
    v->declared = COPY(cx, &declared, 1);
}

static void decode_value_infos(Ctx *cx, Scope *scope, Onnx__ValueInfo *const *infos, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Value *v = map_get(&scope->values, or_empty(infos[i]->name));
        if (!v || source_of(cx, v)->info) continue;
        source_of(cx, v)->info = infos[i];
        if (!v->weight) declare(cx, v, infos[i]);
    }
}

static Properties decode_entries(Ctx *cx, Onnx__Entry *const *entries, size_t count) {
    Properties properties = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(cx, properties, (Property){or_empty(entries[i]->key), or_empty(entries[i]->value)});
    return properties;
}

static bool decode_opsets(Ctx *cx, Onnx__Opset *const *imports, size_t count, Opsets *opsets) {
    if (count > MAX_OPSETS) return fail(cx, E_LIMIT, "%zu opsets are past the limit of %d", count, MAX_OPSETS);
    for (size_t i = 0; i < count; i++) {
        if (imports[i]->version < 0 || imports[i]->version > INT32_MAX)
            return fail(cx, E_BAD_MODEL, "%" PRId64 " is not the version of an opset", imports[i]->version);
        opset_set(cx, opsets, or_empty(imports[i]->domain), (int)imports[i]->version);
    }
    return true;
}

static void keep(const Scope *scope, const char *name) {
    Value *v = look_up(scope, or_empty(name));
    if (v) v->kept = true;
}

/* Parts that only pass through can refer to values by name, and those must stay. */
static bool keep_mentioned(ProtobufCMessage *message, void *scope) {
    if (message->descriptor == &onnx__node__descriptor)
        PROTO_EACH(name, (Onnx__Node *)message, input) keep(scope, *name);
    if (message->descriptor == &onnx__annotation__descriptor)
        PROTO_EACH(entry, (Onnx__Annotation *)message, parameters) keep(scope, (*entry)->value);
    if (message->descriptor == &onnx__training__descriptor) {
        PROTO_EACH(entry, (Onnx__Training *)message, initialization_binding) keep(scope, (*entry)->key);
        PROTO_EACH(entry, (Onnx__Training *)message, update_binding) keep(scope, (*entry)->key);
    }
    return true;
}

static bool decode_graph(Decoder *d, const Onnx__Graph *message, Scope *scope);

static Graph *decode_subgraph(Decoder *d, const Onnx__Graph *message, const Scope *outer) {
    if (outer->depth >= MAX_GRAPH_DEPTH) {
        fail(d->cx, E_LIMIT, "subgraphs are nested past the limit of %d", MAX_GRAPH_DEPTH);
        return NULL;
    }
    Scope scope = {outer, graph_new(d->cx, d->model, outer->graph, ""), .depth = outer->depth + 1};
    return decode_graph(d, message, &scope) ? scope.graph : NULL;
}

/* Some early exporters leave the type out. */
static AttributeType type_of(const Onnx__Attribute *message) {
    if (message->type) return message->type;
    if (message->has_f) return ONNX_FLOAT;
    if (message->has_i) return ONNX_INT;
    if (message->has_s) return ONNX_STRING;
    if (message->t) return ONNX_TENSOR;
    if (message->g) return ONNX_GRAPH;
    if (message->n_floats) return ONNX_FLOATS;
    if (message->n_ints) return ONNX_INTS;
    return message->n_strings ? ONNX_STRINGS : ONNX_UNDEFINED;
}

static AttrKind kind_of(AttributeType type) {
    static const AttrKind kinds[] = {
        [ONNX_FLOAT] = ATTR_FLOAT,   [ONNX_INT] = ATTR_INT,         [ONNX_STRING] = ATTR_STRING,
        [ONNX_TENSOR] = ATTR_TENSOR, [ONNX_GRAPH] = ATTR_GRAPH,     [ONNX_FLOATS] = ATTR_FLOATS,
        [ONNX_INTS] = ATTR_INTS,     [ONNX_STRINGS] = ATTR_STRINGS,
    };
    return (unsigned)type < (unsigned)COUNT_OF(kinds) ? kinds[type] : ATTR_OTHER;
}

static Str terminated(Ctx *cx, ProtobufCBinaryData bytes) { return (Str){str_copy(cx, proto_str(bytes)), bytes.len}; }

static Strs decode_strings(Ctx *cx, const Onnx__Attribute *message) {
    Str *strings = NEW(cx, Str, message->n_strings);
    for (size_t i = 0; i < message->n_strings; i++) strings[i] = terminated(cx, message->strings[i]);
    return (Strs){strings, (int)message->n_strings};
}

static bool decode_attr(Decoder *d, const Onnx__Attribute *message, Scope *scope, Attr *attr) {
    Ctx *cx = d->cx;
    AttrSource *source = COPY(cx, &(AttrSource){message}, 1);
    *attr = (Attr){or_empty(message->name), kind_of(type_of(message)), .source = source};
    if (*or_empty(message->ref_attr_name)) {
        attr->reference = message->ref_attr_name;
        return scope->graph->function || fail(cx, E_BAD_MODEL, "the attribute '%s' refers to '@%s' outside a function",
                                              attr->name, attr->reference);
    }
    if ((attr->kind == ATTR_TENSOR && !message->t) || (attr->kind == ATTR_GRAPH && !message->g))
        return fail(cx, E_BAD_MODEL, "the attribute '%s' has no value", attr->name);
    switch (attr->kind) {
    case ATTR_INT: attr->i = message->i; break;
    case ATTR_FLOAT: attr->f = message->f; break;
    case ATTR_STRING: attr->s = terminated(cx, message->s); break;
    case ATTR_INTS: attr->ints = (Ints){message->ints, (int)message->n_ints}; break;
    case ATTR_FLOATS: attr->floats = (Floats){message->floats, (int)message->n_floats}; break;
    case ATTR_STRINGS: attr->strings = decode_strings(cx, message); break;
    case ATTR_GRAPH: return (attr->graph = decode_subgraph(d, message->g, scope));
    case ATTR_OTHER: return proto_visit((void *)message, keep_mentioned, scope);
    case ATTR_TENSOR: {
        Tensor *t = NEW(cx, Tensor, 1);
        attr->tensor = source->tensor = t;
        return onnx_decode_tensor(cx, message->t, t) || error_prefix(&cx->error, "the attribute '%s'", attr->name);
    }
    }
    return true;
}

/* The list is TEMP memory. */
static Attrs decode_attrs(Decoder *d, Onnx__Attribute *const *messages, size_t count, Scope *scope) {
    if (count > MAX_ATTRIBUTES) fail(d->cx, E_LIMIT, "%zu attributes are past the limit of %d", count, MAX_ATTRIBUTES);
    Attr *attrs = TEMP(d->cx, Attr, ok(d->cx) ? count : 0);
    for (size_t i = 0; i < count && ok(d->cx) && decode_attr(d, messages[i], scope, &attrs[i]); i++)
        if (attrs_find((Attrs){attrs, (int)i}, attrs[i].name))
            fail(d->cx, E_BAD_MODEL, "the attribute '%s' is given twice", attrs[i].name);
    return (Attrs){attrs, ok(d->cx) ? (int)count : 0};
}

static bool add_node(Decoder *d, const Onnx__Node *message, Scope *scope) {
    Ctx *cx = d->cx;
    if (d->model->node_count > MAX_NODES)
        return fail(cx, E_LIMIT, "the model is past the limit of %d nodes", MAX_NODES);
    Opsets *opsets = graph_opsets(scope->graph);
    if (same(or_empty(message->domain), MICROSOFT) && !opset_version(*opsets, MICROSOFT)) {
        note(cx, "The model uses " MICROSOFT " without importing it. It is taken at version 1, as ONNX Runtime does.");
        opset_set(cx, opsets, MICROSOFT, 1);
    }
    Node *n = graph_add_node(cx, scope->graph, NULL, or_empty(message->domain), or_empty(message->op_type),
                             (int)message->n_input, (int)message->n_output);
    if (n->op) n->op_type = n->op->name; /* every pass reads it, and this copy stays in the processor's cache */
    n->source = message;
    n->doc = message->doc_string;
    n->metadata = decode_entries(cx, message->metadata_props, message->n_metadata_props);
    node_set_name(cx, n, or_empty(message->name));
    if (*or_empty(message->overload)) {
        n->overload = message->overload;
        node_resolve(n);
    }
    for (int i = 0; i < n->out_count; i++) {
        value_set_name(cx, n->out[i], message->output[i]);
        if (*message->output[i] && !define(cx, scope, n->out[i])) return false;
    }
    return *n->op_type || fail(cx, E_BAD_MODEL, "node number %d of '%s' names no operator", n->id, scope->graph->name);
}

static bool connect_node(Decoder *d, Node *n, Scope *scope) {
    Ctx *cx = d->cx;
    const Onnx__Node *message = n->source;
    for (int i = 0; i < n->in_count; i++) {
        if (!*message->input[i]) continue;
        Value *v = look_up(scope, message->input[i]);
        if (!v)
            return fail(cx, E_BAD_MODEL, "%s reads '%s', which no input, initializer or node defines",
                        node_label(cx, n), message->input[i]);
        node_set_input(cx, n, i, v);
    }
    if (!message->n_attribute) return true;
    Arena mark = temp_mark(cx);
    node_set_attrs(cx, n, decode_attrs(d, message->attribute, message->n_attribute, scope));
    temp_release(cx, mark);
    return ok(cx) || error_prefix(&cx->error, "%s", node_label(cx, n));
}

/* All are defined before any is connected, since a file may list them in any order. */
static bool decode_nodes(Decoder *d, Onnx__Node *const *messages, size_t count, Scope *scope) {
    for (size_t i = 0; i < count; i++)
        if (!add_node(d, messages[i], scope)) return false;
    EACH_NODE(n, scope->graph)
        if (!connect_node(d, n, scope)) return false;
    return graph_sort(d->cx, scope->graph);
}

static Value *add_input(Ctx *cx, Scope *scope, const char *name) {
    if (!*name) fail(cx, E_BAD_MODEL, "an input of '%s' has no name", scope->graph->name);
    Value *v = graph_add_input(cx, scope->graph, name);
    return ok(cx) && define(cx, scope, v) ? v : NULL;
}

static Value *find_output(Ctx *cx, const Scope *scope, const char *name) {
    Value *v = look_up(scope, name);
    if (!v)
        fail(cx, E_BAD_MODEL, "no input, initializer or node defines '%s', an output of '%s'", name,
             scope->graph->name);
    return v;
}

static bool add_weight(Decoder *d, Scope *scope, const Onnx__Tensor *dense, const Onnx__SparseTensor *sparse) {
    Ctx *cx = d->cx;
    const Onnx__Tensor *named = sparse ? sparse->values : dense;
    if (!named || !*or_empty(named->name))
        return fail(cx, E_BAD_MODEL, "an initializer of '%s' has no name", scope->graph->name);
    Tensor t;
    if (!(sparse ? onnx_decode_sparse(cx, sparse, &d->sparse_bytes_left, &t) : onnx_decode_tensor(cx, dense, &t)))
        return error_prefix(&cx->error, "the initializer '%s'", named->name);
    Value *v = map_get(&scope->values, named->name);
    if (v && !v->weight)
        graph_set_default(cx, v, &t);
    else if (!define(cx, scope, v = graph_add_weight(cx, scope->graph, named->name, &t)))
        return false;
    ValueSource *source = source_of(cx, v);
    source->tensor = dense;
    source->sparse = sparse;
    source->weight = v->weight;
    return true;
}

static bool decode_input(Ctx *cx, const Onnx__ValueInfo *info, Scope *scope) {
    Value *v = add_input(cx, scope, or_empty(info->name));
    if (!v) return false;
    source_of(cx, v)->info = info;
    declare(cx, v, info);
    const Onnx__Shape *shape = info->type && info->type->tensor_type ? info->type->tensor_type->shape : NULL;
    if (shape && shape->n_dim > MAX_RANK)
        return fail(cx, E_LIMIT, "the input '%s' has rank %zu, past the limit of %d", v->name, shape->n_dim, MAX_RANK);
    return true;
}

static bool decode_graph(Decoder *d, const Onnx__Graph *message, Scope *scope) {
    Ctx *cx = d->cx;
    Graph *g = scope->graph;
    g->name = or_empty(message->name);
    g->source = message;
    PROTO_EACH(info, message, input)
        if (!decode_input(cx, *info, scope)) return false;
    PROTO_EACH(tensor, message, initializer)
        if (!add_weight(d, scope, *tensor, NULL)) return false;
    PROTO_EACH(sparse, message, sparse_initializer)
        if (!add_weight(d, scope, NULL, *sparse)) return false;
    if (!decode_nodes(d, message->node, message->n_node, scope)) return false;

    Values outputs = {0};
    PROTO_EACH(info, message, output) {
        Value *v = find_output(cx, scope, or_empty((*info)->name));
        if (!v) return false;
        PUSH(cx, outputs, v);
        if (v->graph != g) continue;
        source_of(cx, v)->output_info = *info;
        declare(cx, v, *info);
    }
    graph_set_outputs(cx, g, outputs);
    decode_value_infos(cx, scope, message->value_info, message->n_value_info);
    PROTO_EACH(annotation, message, quantization_annotation) proto_visit(*annotation, keep_mentioned, scope);
    return true;
}

static bool declare_function(Decoder *d, const Onnx__Function *message) {
    Function *function = model_add_function(d->cx, d->model, or_empty(message->domain), or_empty(message->name),
                                            or_empty(message->overload));
    if (!function) return fail(d->cx, E_BAD_MODEL, "the function '%s' is defined twice", or_empty(message->name));
    function->source = message;
    function->metadata = decode_entries(d->cx, message->metadata_props, message->n_metadata_props);
    PROTO_EACH(name, message, attribute) PUSH(d->cx, function->parameters, *name);
    return decode_opsets(d->cx, message->opset_import, message->n_opset_import, &function->opsets);
}

static bool decode_function(Decoder *d, Function *function) {
    Ctx *cx = d->cx;
    const Onnx__Function *message = function->source;
    Scope scope = {.graph = function->body};
    Arena mark = temp_mark(cx);
    Attrs defaults = decode_attrs(d, message->attribute_proto, message->n_attribute_proto, &scope);
    function->defaults = (Attrs){COPY(cx, defaults.at, defaults.count), defaults.count};
    temp_release(cx, mark);
    PROTO_EACH(name, message, input)
        if (!add_input(cx, &scope, *name)) return false;
    if (!ok(cx) || !decode_nodes(d, message->node, message->n_node, &scope)) return false;
    Values outputs = {0};
    PROTO_EACH(name, message, output) PUSH(cx, outputs, find_output(cx, &scope, *name));
    graph_set_outputs(cx, function->body, outputs);
    decode_value_infos(cx, &scope, message->value_info, message->n_value_info);
    return ok(cx);
}

static bool check_header(Ctx *cx, const Onnx__Model *message) {
    if (!message->graph) return fail(cx, E_BAD_MODEL, "the model has no graph; the file may be truncated");
    if (message->ir_version < OLDEST_IR_VERSION || message->ir_version > 1000)
        return fail(cx, E_UNSUPPORTED,
                    "the model has IR version %" PRId64 ", and we read %d and later; export it again",
                    message->ir_version, OLDEST_IR_VERSION);
    if (!message->n_opset_import)
        return fail(cx, E_BAD_MODEL,
                    "the model imports no opset; the file may be truncated, so download or copy it again");
    if (message->ir_version > NEWEST_IR_VERSION)
        note(cx, "IR version %" PRId64 " is newer than %d, the newest that we know; its new fields pass through.",
             message->ir_version, NEWEST_IR_VERSION);
    return true;
}

static bool decode_model(Decoder *d, const Onnx__Model *message) {
    Ctx *cx = d->cx;
    Model *model = d->model;
    model->source = message;
    model->ir_version = (int)message->ir_version;
    model->metadata = decode_entries(cx, message->metadata_props, message->n_metadata_props);
    if (!decode_opsets(cx, message->opset_import, message->n_opset_import, &model->opsets)) return false;
    PROTO_EACH(function, message, functions)
        if (!declare_function(d, *function)) return false;
    Scope scope = {.graph = model->graph};
    if (!decode_graph(d, message->graph, &scope)) return false;
    PROTO_EACH(training, message, training_info) proto_visit(*training, keep_mentioned, &scope);
    EACH(function, model->functions)
        if (!decode_function(d, *function)) return error_prefix(&cx->error, "the function '%s'", (*function)->name);
    return true;
}

Model *onnx_decode(Ctx *cx, const Onnx__Model *message) {
    if (!check_header(cx, message)) return NULL;
    Decoder decoder = {cx, model_new(cx, op_find), MAX_EXPANDED_BYTES};
    return decode_model(&decoder, message) ? decoder.model : NULL;
}
