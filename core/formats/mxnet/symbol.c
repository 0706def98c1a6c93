#include "core/formats/mxnet/symbol.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

bool is_symbol_json(Str contents) {
    Str s = str_without_bom(contents);
    while (s.size && isspace((unsigned char)*s.data)) s = (Str){s.data + 1, s.size - 1};
    size_t start = s.size < 4096 ? s.size : 4096;
    return str_starts(s, "{") && memmem(s.data, start, "\"op\"", 4) && memmem(s.data, s.size, "\"nodes\"", 7);
}

/* An item that is left open, as in slice's (None, 1), reads as INT64_MAX. */
static Attr tuple_attr(Ctx *cx, const char *name, const char *text) {
    VEC(int64_t) ints = {0};
    VEC(float) floats = {0};
    bool whole = true;
    for (const char *at = text; *(at += strspn(at, "()[], L"));) {
        char *end = (char *)at + strlen("None");
        double number = starts_with(at, "None") ? 0x1p63 : strtod(at, &end);
        if (end == at) return string_attr(name, text);
        whole &= number == trunc(number);
        PUSH(cx, ints, fabs(number) < 0x1p63 ? (int64_t)number : INT64_MAX);
        PUSH(cx, floats, (float)number);
        at = end;
    }
    return whole ? ints_attr(name, (Ints){ints.at, ints.count}) : floats_attr(name, (Floats){floats.at, floats.count});
}

static Attr literal_attr(Ctx *cx, const char *name, const char *text) {
    if (*text == '(' || *text == '[') return tuple_attr(cx, name, text);
    if (same(text, "True") || same(text, "true")) return int_attr(name, 1);
    if (same(text, "False") || same(text, "false")) return int_attr(name, 0);
    char *end;
    double number = strtod(text, &end);
    if (end == text || (*end && !same(end, "L"))) return string_attr(name, text);
    return number == trunc(number) && fabs(number) < 0x1p53 ? int_attr(name, (int64_t)number)
                                                            : float_attr(name, (float)number);
}

/* Before MXNet 0.9 the operator's own are in "param", and "attr" has only hints for training. */
static Attrs read_attrs(Ctx *cx, const json_t *node) {
    const json_t *given = json_object_get(node, "param"), *value;
    if (!given) given = json_object_get(node, "attrs");
    if (!given) given = json_object_get(node, "attr");
    AttrList attrs = {0};
    const char *name;
    json_object_foreach((json_t *)given, name, value) {
        const char *text = json_string_value(value);
        if (!text) fail(cx, E_BAD_MODEL, "the attribute '%s' must be a string", name);
        bool is_hint = strstr(name, "lr_mult") || strstr(name, "wd_mult");
        if (text && !same(text, "None") && !is_hint) PUSH(cx, attrs, literal_attr(cx, name, text));
    }
    return (Attrs){attrs.at, attrs.count};
}

static Ports read_ports(Ctx *cx, const json_t *list, int nodes_before) {
    Ports ports = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *node = json_array_get(json_array_get(list, i), 0);
        json_int_t index = json_integer_value(node),
                   output = json_integer_value(json_array_get(json_array_get(list, i), 1));
        if (!json_is_integer(node) || index < 0 || index >= nodes_before || output < 0 || output > INT32_MAX)
            fail(cx, E_BAD_MODEL, "it reads a node that does not come before it");
        PUSH(cx, ports, (Port){(int)index, (int)output});
    }
    return ports;
}

static void release_json(void *json) { json_decref(json); }

bool symbol_parse(Ctx *cx, Str contents, Symbol *symbol) {
    if (contents.size > MAX_SYMBOL_BYTES)
        return fail(cx, E_LIMIT, "the graph's JSON is past the limit of %d MiB", MAX_SYMBOL_BYTES >> 20);
    json_error_t error;
    Str text = str_without_bom(contents);
    json_t *root = json_loadb(text.data, text.size, 0, &error);
    if (!root)
        return fail(cx, E_BAD_MODEL, "line %d, column %d: the JSON is damaged or truncated: %s", error.line,
                    error.column, error.text);
    ctx_defer(cx, release_json, root);
    const json_t *nodes = json_object_get(root, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *name = json_string_value(json_object_get(node, "name")),
                   *type = json_string_value(json_object_get(node, "op"));
        if (!name || !*name || !type) return fail(cx, E_BAD_MODEL, "node %zu needs a \"name\" and an \"op\"", i);
        PUSH(cx, symbol->nodes,
             (SymbolNode){name, same(type, "null") ? NULL : type,
                          read_ports(cx, json_object_get(node, "inputs"), (int)i), read_attrs(cx, node)});
        if (!ok(cx)) return error_prefix(&cx->error, "node '%s'", name);
    }
    symbol->heads = read_ports(cx, json_object_get(root, "heads"), symbol->nodes.count);
    return ok(cx) || error_prefix(&cx->error, "\"heads\"");
}
