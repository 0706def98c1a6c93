#include "core/graph/module.h"

/* PyTorch's TorchScript exporter repeats a container's name in its children's: "layer2/layer2.0". */
static const char *dotted(Ctx *cx, Str spelling) {
    Text path = {0};
    Str parent = {0};
    for (const char *at = spelling.data, *end = at + spelling.size; at < end; at++) {
        const char *slash = memchr(at, '/', end - at);
        Str segment = {at, (slash ? slash : end) - at}, own = segment;
        at += segment.size;
        if (!segment.size) continue;
        if (parent.size && parent.size < segment.size && segment.data[parent.size] == '.' &&
            memcmp(parent.data, segment.data, parent.size) == 0)
            own = (Str){segment.data + parent.size + 1, segment.size - parent.size - 1};
        if (path.size) text_append(cx, &path, str_of("."));
        text_append(cx, &path, own);
        parent = segment;
    }
    return text_string(&path);
}

const char *module_path(Ctx *cx, const char *spelling) { return dotted(cx, str_of(spelling)); }

/* PyTorch's newer exporter lists the scopes as Python prints them, the operator's own last:
 * "['', 'layer2', 'layer2.0', 'add']". */
static const char *module_from_metadata(Ctx *cx, const Node *n) {
    const char *scopes = property_get(n->metadata, "pkg.torch.onnx.name_scopes");
    const char *quotes[4] = {0}; /* the last four */
    for (const char *quote = scopes; quote && (quote = strchr(quote, '\'')); quote++) {
        memmove(quotes, quotes + 1, 3 * sizeof *quotes);
        quotes[3] = quote;
    }
    return quotes[0] ? str_copy(cx, (Str){quotes[0] + 1, quotes[1] - quotes[0] - 1}) : NULL;
}

static const char *module_of(Ctx *cx, const Node *n) {
    const char *module = module_from_metadata(cx, n), *slash = strrchr(n->name, '/');
    if (!module && slash) module = dotted(cx, (Str){n->name, slash - n->name});
    if (n->graph->parent && !(module && *module)) return n->graph->parent->module;
    const Function *function = n->graph->function;
    if (function) return module && *module ? format(cx, "%s.%s", function->name, module) : function->name;
    return module && *module ? module : NULL;
}

void node_assign_module(Ctx *cx, Node *n) { n->module = module_of(cx, n); }

void modules_assign(Ctx *cx, Model *model) {
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g) node_assign_module(cx, n);
}

const char *node_path(Ctx *cx, const Node *n) {
    const char *slash = strrchr(n->name, '/'), *own = slash ? slash + 1 : n->name;
    if (!n->module) return own;
    bool named_in_full = slash && !n->graph->function && !property_get(n->metadata, "pkg.torch.onnx.name_scopes");
    return named_in_full ? module_path(cx, n->name) : format(cx, "%s.%s", n->module, own);
}

bool path_is_within(const char *path, const char *module) {
    size_t length = strlen(module);
    return strncmp(path, module, length) == 0 && (length == 0 || path[length] == '\0' || path[length] == '.');
}

Nodes module_nodes(Ctx *cx, const Model *model, const char *spelling) {
    const char *module = module_path(cx, spelling);
    Graphs graphs = model_graphs(cx, model);
    Nodes found = {0};
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            /* A path takes memory to make, and most nodes can be told apart by their module alone. */
            bool may_match = !n->module || path_is_within(n->module, module) || path_is_within(module, n->module);
            if (same(n->name, spelling) || (may_match && path_is_within(node_path(cx, n), module))) PUSH(cx, found, n);
        }
    return found;
}

bool fail_no_such_module(Ctx *cx, const Model *model, const char *spelling) {
    Graphs graphs = model_graphs(cx, model);
    Names known = {0};
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            const char *slash = strrchr(n->name, '/');
            if (*n->name) PUSH(cx, known, n->name);
            if (slash && slash > n->name) PUSH(cx, known, str_copy(cx, (Str){n->name, slash - n->name}));
            if (n->module) PUSH(cx, known, n->module);
        }
    return fail(cx, E_USAGE, "the model has no node or module '%s'%s", spelling, did_you_mean(cx, spelling, known));
}
