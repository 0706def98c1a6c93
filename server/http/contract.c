#include "server/http/contract.h"

#include <yaml.h>

#include "core/base/embedded.h"
#include "server/base/json.h"

extern const EmbeddedFile contract_files[];

/* The file spells numbers, booleans and null as JSON does. */
static json_t *from_scalar(const yaml_node_t *node) {
    const char *text = (const char *)node->data.scalar.value;
    bool plain = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    json_t *literal = plain ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    return literal ? literal : json_string(text);
}

static json_t *from_node(yaml_document_t *document, const yaml_node_t *node) {
    if (node->type == YAML_SCALAR_NODE) return from_scalar(node);
    if (node->type == YAML_SEQUENCE_NODE) {
        json_t *array = json_array();
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            json_array_append_new(array, from_node(document, yaml_document_get_node(document, *item)));
        return array;
    }
    json_t *object = json_object();
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++)
        json_object_set_new(object, (const char *)yaml_document_get_node(document, pair->key)->data.scalar.value,
                            from_node(document, yaml_document_get_node(document, pair->value)));
    return object;
}

const char *contract_as_json(Ctx *cx) {
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser)) ctx_out_of_memory(cx);
    yaml_parser_set_input_string(&parser, (const unsigned char *)contract_files[0].data, contract_files[0].size);
    if (!yaml_parser_load(&parser, &document))
        fail(cx, E_INTERNAL, "openapi.yaml, line %zu: %s", parser.problem_mark.line + 1, parser.problem);
    yaml_parser_delete(&parser);
    if (!ok(cx)) return NULL;
    json_t *contract = from_node(&document, yaml_document_get_root_node(&document));
    yaml_document_delete(&document);
    return json_print(cx, json_kept(cx, contract), JSON_COMPACT);
}
