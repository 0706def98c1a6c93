/* From the graph to ONNX's messages, which borrow its names and weights. */
#include "core/formats/onnx/onnx.h"

typedef struct {
    Ctx *cx;
    EncodeOptions options;
    TensorMessages *tensors;
    SizeNames size_names;
} Encoder;

/* An empty string is written only where the source had one. */
static char *text_or_absent(const char *text, char *before) {
    if (*text) return (char *)text;
    return before && !*before ? before : NULL;
}

static Onnx__Entry **encode_entries(Ctx *cx, Properties properties, size_t *count) {
    *count = properties.count;
    Onnx__Entry **entries = NEW(cx, Onnx__Entry *, *count);
    for (size_t i = 0; i < *count; i++) {
        entries[i] = PROTO_NEW(cx, onnx__entry);
        entries[i]->key = (char *)properties.at[i].key;
        entries[i]->value = (char *)properties.at[i].value;
    }
    return entries;
}

static Onnx__Opset **encode_opsets(Ctx *cx, Opsets opsets, Onnx__Opset *const *before, size_t *count) {
    Onnx__Opset **imports = NEW(cx, Onnx__Opset *, opsets.count);
    for (size_t i = 0; i < (size_t)opsets.count; i++) {
        bool as_before = i < *count && same(or_empty(before[i]->domain), opsets.at[i].domain);
        imports[i] = PROTO_COPY(cx, onnx__opset, as_before ? before[i] : NULL);
        if (!as_before) imports[i]->domain = (char *)opsets.at[i].domain;
        imports[i]->has_version = true;
        imports[i]->version = opsets.at[i].version;
    }
    *count = opsets.count;
    return imports;
}

static char **names_of(Ctx *cx, Values values, size_t *count) {
    *count = values.count;
    char **names = NEW(cx, char *, *count);
    for (size_t i = 0; i < *count; i++) names[i] = (char *)(values.at[i] ? or_empty(values.at[i]->name) : "");
    return names;
}

/* A tensor that is as it was read keeps the form that it had. */
static Onnx__Tensor *encode_tensor(Encoder *e, const Tensor *t, const Onnx__Tensor *source, bool unchanged) {
    Onnx__Tensor *message = PROTO_COPY(e->cx, onnx__tensor, source);
    if (!source || !unchanged) onnx_encode_tensor(e->cx, t, message);
    if (e->options.strip) {
        message->doc_string = NULL;
        message->n_metadata_props = 0;
    }
    if (e->tensors) PUSH(e->cx, *e->tensors, message);
    return message;
}

static bool weight_is_as_read(const Value *v) {
    const Tensor *now = v->weight, *read = v->source ? ((const ValueSource *)v->source)->weight : NULL;
    return read && now->data == read->data && now->dtype == read->dtype &&
           ints_equal(tensor_dims(now), tensor_dims(read));
}

static Onnx__Tensor *encode_weight(Encoder *e, const Value *v) {
    const ValueSource *source = v->source;
    Onnx__Tensor *message = encode_tensor(e, v->weight, source ? source->tensor : NULL, weight_is_as_read(v));
    message->name = (char *)v->name;
    return message;
}

static Onnx__Graph *encode_graph(Encoder *e, const Graph *g);

static void encode_attr_value(Encoder *e, const Attr *attr, Onnx__Attribute *message) {
    const AttrSource *source = attr->source;
    switch (attr->kind) {
    case ATTR_INT:
        message->has_i = true;
        message->i = attr->i;
        break;
    case ATTR_FLOAT:
        message->has_f = true;
        message->f = attr->f;
        break;
    case ATTR_STRING:
        message->has_s = true;
        message->s = proto_bytes(attr->s);
        break;
    case ATTR_INTS:
        message->n_ints = attr->ints.count;
        message->ints = (int64_t *)attr->ints.at;
        break;
    case ATTR_FLOATS:
        message->n_floats = attr->floats.count;
        message->floats = (float *)attr->floats.at;
        break;
    case ATTR_STRINGS:
        message->strings = NEW(e->cx, ProtobufCBinaryData, attr->strings.count);
        EACH(s, attr->strings) message->strings[message->n_strings++] = proto_bytes(*s);
        break;
    case ATTR_TENSOR:
        message->t = encode_tensor(e, attr->tensor, source ? source->message->t : NULL,
                                   source && source->tensor == attr->tensor);
        break;
    case ATTR_GRAPH: message->g = encode_graph(e, attr->graph); break;
    case ATTR_OTHER: break;
    }
}

static Onnx__Attribute *encode_attr(Encoder *e, const Attr *attr) {
    static const AttributeType types[] = {
        [ATTR_FLOAT] = ONNX_FLOAT,   [ATTR_INT] = ONNX_INT,         [ATTR_STRING] = ONNX_STRING,
        [ATTR_TENSOR] = ONNX_TENSOR, [ATTR_GRAPH] = ONNX_GRAPH,     [ATTR_FLOATS] = ONNX_FLOATS,
        [ATTR_INTS] = ONNX_INTS,     [ATTR_STRINGS] = ONNX_STRINGS,
    };
    const Onnx__Attribute *source = attr->source ? ((const AttrSource *)attr->source)->message : NULL;
    Onnx__Attribute *message = PROTO_COPY(e->cx, onnx__attribute, attr->kind == ATTR_OTHER ? source : NULL);
    if (source) message->base = source->base;
    message->name = (char *)attr->name;
    message->doc_string = source && !e->options.strip ? source->doc_string : NULL;
    message->ref_attr_name = (char *)attr->reference;
    if (attr->kind != ATTR_OTHER) {
        message->has_type = true;
        message->type = types[attr->kind];
    }
    if (!attr->reference) encode_attr_value(e, attr, message);
    return message;
}

static Onnx__Attribute **encode_attrs(Encoder *e, Attrs attrs, size_t *count) {
    *count = attrs.count;
    Onnx__Attribute **messages = NEW(e->cx, Onnx__Attribute *, *count);
    for (size_t i = 0; i < *count; i++) messages[i] = encode_attr(e, &attrs.at[i]);
    return messages;
}

/* What stands now where the node as it was read had this name; NULL if nothing does. */
static char *name_in_place_of(const char *name, const Onnx__Node *before, const Onnx__Node *now) {
    for (size_t i = 0; i < before->n_input && i < now->n_input; i++)
        if (same(before->input[i], name)) return *now->input[i] ? now->input[i] : NULL;
    for (size_t i = 0; i < before->n_output && i < now->n_output; i++)
        if (same(before->output[i], name)) return *now->output[i] ? now->output[i] : NULL;
    return NULL;
}

/* A sharding specification must name one of its node's own values. */
static void follow_sharded_values(Ctx *cx, const Onnx__Node *before, Onnx__Node *now) {
    now->n_device_configurations = 0;
    PROTO_EACH(each, before, device_configurations) {
        Onnx__NodeDevices *devices = PROTO_COPY(cx, onnx__node_devices, *each);
        devices->n_sharding_spec = 0;
        PROTO_EACH(old, *each, sharding_spec) {
            Onnx__Sharding *spec = PROTO_COPY(cx, onnx__sharding, *old);
            spec->tensor_name = name_in_place_of(or_empty(spec->tensor_name), before, now);
            if (spec->tensor_name) PROTO_APPEND(cx, devices, sharding_spec, spec);
        }
        PROTO_APPEND(cx, now, device_configurations, devices);
    }
}

static Onnx__Node *encode_node(Encoder *e, const Node *n) {
    Ctx *cx = e->cx;
    Onnx__Node *message = PROTO_COPY(cx, onnx__node, n->source);
    message->input = names_of(cx, (Values){n->in, n->in_count}, &message->n_input);
    message->output = names_of(cx, (Values){n->out, n->out_count}, &message->n_output);
    if (message->n_device_configurations) follow_sharded_values(cx, n->source, message);
    message->name = text_or_absent(n->name, message->name);
    message->op_type = (char *)n->op_type;
    if (*n->domain || !same(or_empty(message->domain), "ai.onnx"))
        message->domain = text_or_absent(n->domain, message->domain);
    message->overload = text_or_absent(n->overload, message->overload);
    message->attribute = encode_attrs(e, n->attrs, &message->n_attribute);
    message->doc_string = e->options.strip ? NULL : (char *)n->doc;
    message->metadata_props =
        encode_entries(cx, e->options.strip ? (Properties){0} : n->metadata, &message->n_metadata_props);
    return message;
}

static Onnx__ValueInfo *encode_info(Encoder *e, const Value *v, const Onnx__ValueInfo *source, const Declared *type) {
    Onnx__ValueInfo *info = PROTO_COPY(e->cx, onnx__value_info, source);
    info->name = (char *)v->name;
    info->type = onnx_encode_type(e->cx, type);
    if (e->options.strip) {
        info->doc_string = NULL;
        info->n_metadata_props = 0;
    }
    return info;
}

static const Onnx__ValueInfo *info_of(const Value *v) {
    return v->source ? ((const ValueSource *)v->source)->info : NULL;
}

/* The types inside a function are those of its latest call, so they say nothing about the others. */
static Declared inferred_type(const Value *v) {
    return v->graph->function ? onnx_decode_type(NULL) : declared_from(&v->type);
}

static Declared inner_type(Encoder *e, const Value *v) {
    Declared type = inferred_type(v);
    /* Told that the shapes are equal, ONNX Runtime normalises in place, and so loses the signs. */
    if (v->producer && same(v->producer->op_type, "Normalizer")) type.rank = RANK_UNKNOWN;
    for (int axis = 0; axis < type.rank; axis++) {
        const Dim *size = &v->type.dims[axis];
        if (!dim_is_number(*size) && !dim_is_unknown(*size))
            type.dims[axis].name = size_name(e->cx, &e->size_names, size);
    }
    return type;
}

static Onnx__ValueInfo *encode_input(Encoder *e, const Value *v) {
    Declared type = v->declared ? *v->declared : inferred_type(v);
    return encode_info(e, v, info_of(v), &type);
}

static Onnx__ValueInfo *encode_output(Encoder *e, const Value *v) {
    const Onnx__ValueInfo *source = v->source ? ((const ValueSource *)v->source)->output_info : NULL;
    Declared type = v->declared ? *v->declared : inferred_type(v);
    if (v->is_input && source && source->type) type = onnx_decode_type(source->type);
    if (!v->graph->function) type = declared_refined(&type, &v->type);
    return encode_info(e, v, source ? source : info_of(v), &type);
}

/* NULL if there is nothing to say. The file's own word stands only where inference has none. */
static Onnx__ValueInfo *encode_inner_value(Encoder *e, const Value *v) {
    const Node *n = v->producer;
    bool opaque = v->graph->function || (n && !n->op && !n->function) || type_stays_as_read(v->type.kind);
    Declared type = opaque && v->declared ? *v->declared : inner_type(e, v);
    const Onnx__ValueInfo *source = info_of(v);
    bool annotated = source && !e->options.strip && (source->doc_string || source->n_metadata_props);
    bool typed = (type.dtype != DT_UNDEFINED && type.kind != KIND_MAP) || type.source;
    return annotated || (typed && (!v->weight || v->is_input)) ? encode_info(e, v, source, &type) : NULL;
}

typedef VEC(Onnx__ValueInfo *) Infos;

static void add_inner_value(Encoder *e, Infos *infos, const Value *v, bool with_interface) {
    if (value_is_omitted(v) || (!with_interface && (v->is_input || value_is_output(v)))) return;
    Onnx__ValueInfo *info = encode_inner_value(e, v);
    if (info) PUSH(e->cx, *infos, info);
}

/* ONNX Runtime runs the subgraphs of its search operators in sessions of their own, which know only their own types. */
static void add_captures(Encoder *e, Infos *infos, const Graph *g) {
    Values captures = g->parent && !g->parent->op ? node_captures(e->cx, g->parent) : (Values){0};
    EACH(v, captures) {
        bool is_read_here = false;
        EACH_USE(use, *v) is_read_here |= node_ancestor_in(use->node, g) != NULL;
        Declared type = inner_type(e, *v);
        if (is_read_here && type.dtype) PUSH(e->cx, *infos, encode_info(e, *v, NULL, &type));
    }
}

static Onnx__ValueInfo **encode_value_infos(Encoder *e, const Graph *g, bool with_interface, size_t *count) {
    Infos infos = {0};
    add_captures(e, &infos, g);
    EACH(input, g->inputs) add_inner_value(e, &infos, *input, with_interface);
    EACH(weight, g->weights) add_inner_value(e, &infos, *weight, with_interface);
    EACH_NODE(n, g)
        for (int i = 0; i < n->out_count; i++) add_inner_value(e, &infos, n->out[i], with_interface);
    *count = infos.count;
    return infos.at;
}

static void add_initializer(Encoder *e, Onnx__Graph *message, const Value *v) {
    const Onnx__SparseTensor *source = v->source ? ((const ValueSource *)v->source)->sparse : NULL;
    if (!source || e->options.dense || !weight_is_as_read(v)) {
        PROTO_APPEND(e->cx, message, initializer, encode_weight(e, v));
        return;
    }
    Onnx__SparseTensor *sparse = PROTO_COPY(e->cx, onnx__sparse_tensor, source);
    sparse->values = PROTO_COPY(e->cx, onnx__tensor, source->values);
    sparse->values->name = (char *)v->name;
    PROTO_APPEND(e->cx, message, sparse_initializer, sparse);
}

static void drop_orphan_annotations(Ctx *cx, const Graph *g, Onnx__Graph *message) {
    Map names = {0};
    EACH(input, g->inputs) map_put(cx, &names, (*input)->name, g);
    EACH(weight, g->weights) map_put(cx, &names, (*weight)->name, g);
    EACH_NODE(n, g)
        for (int i = 0; i < n->out_count; i++) map_put(cx, &names, n->out[i]->name, g);
    message->n_quantization_annotation = 0;
    PROTO_EACH(annotation, (const Onnx__Graph *)g->source, quantization_annotation)
        if (map_get(&names, or_empty((*annotation)->tensor_name)))
            PROTO_APPEND(cx, message, quantization_annotation, *annotation);
}

static Onnx__Graph *encode_graph(Encoder *e, const Graph *g) {
    Ctx *cx = e->cx;
    Onnx__Graph *message = PROTO_COPY(cx, onnx__graph, g->source);
    message->name = (char *)(*or_empty(g->name) ? g->name : "graph");
    message->n_node = message->n_initializer = message->n_sparse_initializer = message->n_input = message->n_output = 0;
    EACH(input, g->inputs) PROTO_APPEND(cx, message, input, encode_input(e, *input));
    EACH(weight, g->weights) add_initializer(e, message, *weight);
    EACH_NODE(n, g) PROTO_APPEND(cx, message, node, encode_node(e, n));
    EACH(output, graph_outputs(g)) PROTO_APPEND(cx, message, output, encode_output(e, *output));
    message->value_info = encode_value_infos(e, g, false, &message->n_value_info);
    if (message->n_quantization_annotation) drop_orphan_annotations(cx, g, message);
    if (e->options.strip) {
        message->doc_string = NULL;
        message->n_metadata_props = 0;
    }
    return message;
}

/* A function has no initializers. */
static Onnx__Node *encode_as_constant(Encoder *e, const Value *weight) {
    Onnx__Node *message = PROTO_NEW(e->cx, onnx__node);
    Attr value = tensor_attr("value", weight->weight);
    message->op_type = "Constant";
    PROTO_APPEND(e->cx, message, output, (char *)weight->name);
    PROTO_APPEND(e->cx, message, attribute, encode_attr(e, &value));
    return message;
}

static Onnx__Function *encode_function(Encoder *e, const Function *function) {
    Ctx *cx = e->cx;
    const Graph *body = function->body;
    Onnx__Function *message = PROTO_COPY(cx, onnx__function, function->source);
    message->name = (char *)function->name;
    message->domain = text_or_absent(function->domain, message->domain);
    message->overload = text_or_absent(function->overload, message->overload);
    message->opset_import = encode_opsets(cx, function->opsets, message->opset_import, &message->n_opset_import);
    message->input = names_of(cx, body->inputs, &message->n_input);
    message->output = names_of(cx, graph_outputs(body), &message->n_output);
    message->n_attribute = function->parameters.count;
    message->attribute = (char **)function->parameters.at;
    message->attribute_proto = encode_attrs(e, function->defaults, &message->n_attribute_proto);
    message->metadata_props = encode_entries(cx, function->metadata, &message->n_metadata_props);
    message->n_node = 0;
    EACH(weight, body->weights) PROTO_APPEND(cx, message, node, encode_as_constant(e, *weight));
    EACH_NODE(n, body) PROTO_APPEND(cx, message, node, encode_node(e, n));
    message->value_info = encode_value_infos(e, body, true, &message->n_value_info);
    if (e->options.strip) message->doc_string = NULL;
    return message;
}

Onnx__Model *onnx_encode(Ctx *cx, Model *model, EncodeOptions options, TensorMessages *tensors) {
    Encoder encoder = {cx, options, tensors, size_names_for(cx, model)};
    onnx_settle_names(cx, model);
    Onnx__Model *message = PROTO_COPY(cx, onnx__model, model->source);
    if (!model->source) {
        message->producer_name = "graphlathe";
        message->producer_version = GRAPHLATHE_VERSION;
    }
    message->ir_version = model->ir_version ? model->ir_version : DEFAULT_IR_VERSION;
    message->opset_import = encode_opsets(cx, model->opsets, message->opset_import, &message->n_opset_import);
    message->metadata_props = encode_entries(cx, model->metadata, &message->n_metadata_props);
    message->graph = encode_graph(&encoder, model->graph);
    message->n_functions = 0;
    EACH(function, model->functions) PROTO_APPEND(cx, message, functions, encode_function(&encoder, *function));
    if (options.strip) message->doc_string = NULL;
    return ok(cx) && onnx_settle_ir_version(cx, message, options.ir_version) ? message : NULL;
}
