/* ONNX's text syntax, to its messages.
 *
 *     model     = header? graph function*
 *     graph     = name body
 *     function  = header? name ('<' attributes '>')? body
 *     body      = '(' values ')' '=>' '(' values ')' ('<' values '>')? '{' node* '}'
 *     value     = type? name ('=' elements)?
 *     node      = ('[' name ']')? names '=' operator ('<' attributes '>')? '(' names ')' ('<' attributes '>')?
 *     attribute = word (':' word)? '=' (item | '[' items ']')
 */

#include "core/formats/onnx/parse_values.h"

const char *const attribute_type_names[ONNX_ATTRIBUTE_TYPES] = {
    "undefined", "float",   "int",    "string",        "tensor",         "graph",      "floats",      "ints",
    "strings",   "tensors", "graphs", "sparse_tensor", "sparse_tensors", "type_proto", "type_protos",
};

static Onnx__Graph *parse_graph(Scanner *s, int depth);

static void parse_number_item(Scanner *s, Onnx__Attribute *item, bool as_float) {
    Scanner ahead = *s;
    item->type = scan_number(&ahead).whole && !as_float ? ONNX_INT : ONNX_FLOAT;
    item->has_i = item->type == ONNX_INT;
    item->has_f = !item->has_i;
    if (item->has_i)
        item->i = scan_integer(s, INT64_MIN, INT64_MAX);
    else
        item->f = scan_number(s).narrow;
}

static void parse_typed_item(Scanner *s, Onnx__Attribute *item) {
    Onnx__Type *type = parse_type(s, 0);
    char *name = accept_name(s);
    bool is_tensor = scan_accept(s, '=') || name || scan_peek(s) == '{';
    item->type = is_tensor ? ONNX_TENSOR : ONNX_TYPE;
    if (is_tensor)
        item->t = parse_elements(s, type, name);
    else
        item->tp = type;
}

static void parse_item(Scanner *s, Onnx__Attribute *item, AttributeType expected, int depth) {
    if (scan_sees_number(s)) {
        parse_number_item(s, item, expected == ONNX_FLOAT);
    } else if (scan_peek(s) == '"') {
        item->type = ONNX_STRING;
        item->has_s = true;
        item->s = proto_bytes(parse_string(s));
    } else if (onnx_is_type_word(scan_peek_word(s))) {
        parse_typed_item(s, item);
    } else if (scan_peek_word(s).size) {
        item->type = ONNX_GRAPH;
        item->g = parse_graph(s, depth + 1);
    } else {
        scan_expected(s, "an attribute's value");
    }
    if (expected && (AttributeType)item->type != expected)
        scan_fail(s, "expected a value of type %s before this, not %s", attribute_type_names[expected],
                  attribute_type_names[item->type]);
}

static const AttributeType list_types[ONNX_ATTRIBUTE_TYPES] = {
    [ONNX_FLOAT] = ONNX_FLOATS,
    [ONNX_INT] = ONNX_INTS,
    [ONNX_STRING] = ONNX_STRINGS,
    [ONNX_TENSOR] = ONNX_TENSORS,
    [ONNX_GRAPH] = ONNX_GRAPHS,
    [ONNX_TYPE] = ONNX_TYPES,
    [ONNX_SPARSE_TENSOR] = ONNX_SPARSE_TENSORS,
};

static AttributeType item_type(AttributeType list) {
    for (AttributeType type = ONNX_FLOAT; list && type < ONNX_ATTRIBUTE_TYPES; type++)
        if (list_types[type] == list) return type;
    return list;
}

static void parse_list(Scanner *s, Onnx__Attribute *attr, int depth) {
    Ctx *cx = s->cx;
    EACH_ITEM(s, '[', ']') {
        Onnx__Attribute item = ONNX__ATTRIBUTE__INIT;
        parse_item(s, &item, item_type(attr->type), depth);
        attr->type = list_types[item.type];
        if (item.has_i) PROTO_APPEND(cx, attr, ints, item.i);
        if (item.has_f) PROTO_APPEND(cx, attr, floats, item.f);
        if (item.has_s) PROTO_APPEND(cx, attr, strings, item.s);
        if (item.t) PROTO_APPEND(cx, attr, tensors, item.t);
        if (item.g) PROTO_APPEND(cx, attr, graphs, item.g);
        if (item.tp) PROTO_APPEND(cx, attr, type_protos, item.tp);
    }
    if (item_type(attr->type) == (AttributeType)attr->type)
        scan_fail(s, "an empty list needs its type, as in '%s: ints = []'", attr->name);
}

static Onnx__Attribute *parse_attribute(Scanner *s, char *name, int depth) {
    Onnx__Attribute *attr = PROTO_NEW(s->cx, onnx__attribute);
    attr->name = name;
    if (scan_accept(s, ':')) {
        for (AttributeType type = ONNX_FLOAT; type < ONNX_ATTRIBUTE_TYPES; type++)
            if (word_is(scan_peek_word(s), attribute_type_names[type])) attr->type = type;
        if (!attr->type) scan_expected(s, "an attribute's type, such as ints");
        scan_word(s);
    }
    scan_require(s, '=');
    if (scan_accept(s, '@'))
        attr->ref_attr_name = parse_name(s, "the name of one of the function's attributes");
    else if (scan_peek(s) == '[')
        parse_list(s, attr, depth);
    else
        parse_item(s, attr, attr->type, depth);
    attr->has_type = attr->type != ONNX_UNDEFINED;
    return attr;
}

static void parse_attributes(Scanner *s, Onnx__Node *node, int depth) {
    if (scan_peek(s) != '<') return;
    EACH_ITEM(s, '<', '>')
        PROTO_APPEND(s->cx, node, attribute, parse_attribute(s, parse_name(s, "an attribute's name"), depth));
}

/* Nothing before a comma is an empty name; nothing after the last one is nothing. */
static char **parse_names(Scanner *s, size_t *count) {
    VEC(char *) names = {0};
    do {
        char *name = accept_name(s);
        if (name || scan_peek(s) == ',') PUSH(s->cx, names, (char *)or_empty(name));
    } while (scan_accept(s, ','));
    *count = names.count;
    return names.at;
}

static Onnx__Node *parse_node(Scanner *s, int depth) {
    Onnx__Node *node = PROTO_NEW(s->cx, onnx__node);
    if (scan_accept(s, '[')) {
        node->name = accept_name(s);
        scan_require(s, ']');
    }
    node->output = parse_names(s, &node->n_output);
    if (!scan_accept(s, '=')) scan_expected(s, node->n_output ? "'='" : "a node or '}'");
    Text domain = {0};
    for (node->op_type = parse_name(s, "an operator"); scan_accept(s, '.');
         node->op_type = parse_name(s, "an operator"))
        text_printf(s->cx, &domain, "%s%s", domain.size ? "." : "", node->op_type);
    node->domain = domain.data;
    if (scan_accept(s, ':')) node->overload = parse_name(s, "the name of an overload");
    parse_attributes(s, node, depth);
    scan_require(s, '(');
    node->input = parse_names(s, &node->n_input);
    if (!scan_accept(s, ')')) scan_expected(s, "an input's name or ')'");
    parse_attributes(s, node, depth);
    return node;
}

static Onnx__Node **parse_nodes(Scanner *s, int depth, size_t *count) {
    VEC(Onnx__Node *) nodes = {0};
    scan_require(s, '{');
    while (ok(s->cx) && !scan_accept(s, '}')) PUSH(s->cx, nodes, parse_node(s, depth));
    *count = nodes.count;
    return nodes.at;
}

static void parse_arrow(Scanner *s) {
    if (!scan_accept(s, '=') || !scan_accept(s, '>')) scan_expected(s, "'=>'");
}

static bool accept_initializer(Scanner *s, Onnx__Graph *graph, const Onnx__ValueInfo *info) {
    if (!scan_accept(s, '=')) return false;
    PROTO_APPEND(s->cx, graph, initializer, parse_elements(s, info->type, info->name));
    return true;
}

static Onnx__Graph *parse_graph(Scanner *s, int depth) {
    Onnx__Graph *graph = PROTO_NEW(s->cx, onnx__graph);
    if (!within_depth(s, depth)) return graph;
    graph->name = parse_name(s, "a graph's name");
    if (scan_peek(s) == '(') {
        EACH_ITEM(s, '(', ')') {
            PROTO_APPEND(s->cx, graph, input, parse_value(s));
            accept_initializer(s, graph, graph->input[graph->n_input - 1]);
        }
    }
    parse_arrow(s);
    EACH_ITEM(s, '(', ')') PROTO_APPEND(s->cx, graph, output, parse_value(s));
    if (scan_peek(s) == '<') {
        EACH_ITEM(s, '<', '>') {
            Onnx__ValueInfo *info = parse_value(s);
            if (!accept_initializer(s, graph, info)) PROTO_APPEND(s->cx, graph, value_info, info);
        }
    }
    graph->node = parse_nodes(s, depth, &graph->n_node);
    return graph;
}

static Onnx__Opset *opset_new(Ctx *cx, const char *domain, int64_t version) {
    Onnx__Opset *opset = PROTO_NEW(cx, onnx__opset);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    return opset;
}

static Onnx__Opset **parse_opsets(Scanner *s, size_t *count) {
    Onnx__Model list = ONNX__MODEL__INIT;
    EACH_ITEM(s, '[', ']') {
        char *domain = parse_text(s);
        scan_require(s, ':');
        PROTO_APPEND(s->cx, &list, opset_import, opset_new(s->cx, domain, scan_integer(s, 0, INT32_MAX)));
    }
    *count = list.n_opset_import;
    return list.opset_import;
}

static void parse_metadata(Scanner *s, Onnx__Model *model) {
    EACH_ITEM(s, '[', ']') PROTO_APPEND(s->cx, model, metadata_props, parse_entry(s));
}

/* Takes "KEY:" if that comes next. */
static bool accept_key(Scanner *s, const char *key) {
    return word_is(scan_peek_word(s), key) && scan_word(s).size && scan_require(s, ':');
}

static void parse_function_header(Scanner *s, Onnx__Function *function) {
    EACH_ITEM(s, '<', '>') {
        if (accept_key(s, "opset_import"))
            function->opset_import = parse_opsets(s, &function->n_opset_import);
        else if (accept_key(s, "domain"))
            function->domain = parse_text(s);
        else if (accept_key(s, "overload"))
            function->overload = parse_text(s);
        else if (accept_key(s, "doc_string"))
            function->doc_string = parse_text(s);
        else
            scan_expected(s, "domain, opset_import, overload or doc_string");
    }
}

static char *parse_function_value(Scanner *s, Onnx__Function *function) {
    Onnx__ValueInfo *info = parse_value(s);
    if (info->type) PROTO_APPEND(s->cx, function, value_info, info);
    return info->name;
}

static Onnx__Function *parse_function(Scanner *s) {
    Ctx *cx = s->cx;
    Onnx__Function *function = PROTO_NEW(cx, onnx__function);
    if (scan_peek(s) == '<') parse_function_header(s, function);
    function->name = parse_name(s, "a function, or the end of the text");
    if (scan_peek(s) == '<') {
        EACH_ITEM(s, '<', '>') {
            char *name = parse_name(s, "an attribute's name");
            if (scan_peek(s) == ':' || scan_peek(s) == '=')
                PROTO_APPEND(cx, function, attribute_proto, parse_attribute(s, name, 0));
            else
                PROTO_APPEND(cx, function, attribute, name);
        }
    }
    EACH_ITEM(s, '(', ')') PROTO_APPEND(cx, function, input, parse_function_value(s, function));
    parse_arrow(s);
    EACH_ITEM(s, '(', ')') PROTO_APPEND(cx, function, output, parse_function_value(s, function));
    if (scan_peek(s) == '<')
        EACH_ITEM(s, '<', '>') parse_function_value(s, function);
    function->node = parse_nodes(s, 0, &function->n_node);
    return function;
}

static void parse_model_header(Scanner *s, Onnx__Model *model) {
    EACH_ITEM(s, '<', '>') {
        if (accept_key(s, "ir_version")) {
            model->ir_version = scan_integer(s, 0, INT32_MAX);
        } else if (accept_key(s, "opset_import")) {
            model->opset_import = parse_opsets(s, &model->n_opset_import);
        } else if (accept_key(s, "metadata_props")) {
            parse_metadata(s, model);
        } else if (accept_key(s, "model_version")) {
            model->has_model_version = true;
            model->model_version = scan_integer(s, INT64_MIN, INT64_MAX);
        } else if (accept_key(s, "producer_name")) {
            model->producer_name = parse_text(s);
        } else if (accept_key(s, "producer_version")) {
            model->producer_version = parse_text(s);
        } else if (accept_key(s, "domain")) {
            model->domain = parse_text(s);
        } else if (accept_key(s, "doc_string")) {
            model->doc_string = parse_text(s);
        } else {
            scan_expected(s, "a field of the header, such as ir_version or opset_import");
        }
    }
}

typedef struct {
    Ctx *cx;
    Onnx__Model *model;
    Map imported;
} Defaults;

static bool import_domain(ProtobufCMessage *message, void *argument) {
    Defaults *defaults = argument;
    const char *domain = message->descriptor == &onnx__node__descriptor ? ((Onnx__Node *)message)->domain : NULL;
    if (!domain || same(domain, "ai.onnx") || map_get(&defaults->imported, domain)) return true;
    map_put(defaults->cx, &defaults->imported, domain, domain);
    PROTO_APPEND(defaults->cx, defaults->model, opset_import, opset_new(defaults->cx, domain, 1));
    return true;
}

Onnx__Model *onnx_parse(Ctx *cx, Str text, int default_opset) {
    Scanner scanner = scanner_of(cx, text), *s = &scanner;
    if (!within_node_limit(scanner)) return NULL;
    Onnx__Model *model = PROTO_NEW(cx, onnx__model);
    model->has_ir_version = true;
    model->ir_version = DEFAULT_IR_VERSION;
    if (scan_peek(s) == '<') parse_model_header(s, model);
    model->graph = parse_graph(s, 0);
    while (!scan_at_end(s)) PROTO_APPEND(cx, model, functions, parse_function(s));
    if (!ok(cx)) return NULL;
    if (!model->n_opset_import) {
        PROTO_APPEND(cx, model, opset_import, opset_new(cx, "", default_opset));
        proto_visit(model, import_domain, &(Defaults){cx, model});
    }
    PROTO_EACH(function, model, functions) {
        if ((*function)->n_opset_import) continue;
        (*function)->opset_import = model->opset_import;
        (*function)->n_opset_import = model->n_opset_import;
    }
    return model;
}

/* It starts "<KEY:" or "NAME (TYPE", or with no inputs. */
bool onnx_text_resembles(Str text) {
    static const char *const keys[] = {"ir_version", "opset_import",  "producer_name", "producer_version",
                                       "domain",     "model_version", "doc_string",    "metadata_props"};
    Scanner scanner = scanner_of(&(Ctx){0}, text), *s = &scanner;
    if (scan_accept(s, '<')) {
        Str key = scan_word(s);
        for (int i = 0; i < COUNT_OF(keys); i++)
            if (word_is(key, keys[i])) return scan_peek(s) == ':';
        return false;
    }
    if (!scan_word(s).size || !scan_accept(s, '(')) return false;
    return onnx_is_type_word(scan_word(s)) || (scan_accept(s, ')') && scan_accept(s, '='));
}
