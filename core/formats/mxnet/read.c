#include "core/formats/mxnet/symbol.h"

#define HINTS "__* ctx_group"

static const Framework mxnet = {"MXNet",
                                (const Mapping *const[]){shared_elementwise, shared_tensor, mxnet_elementwise,
                                                         mxnet_tensor, mxnet_layers, mxnet_recurrent, NULL},
                                HINTS " num_args workspace cudnn_* force_mirroring mirror_stage sparse_grad"};
static const Framework nnvm = {
    "NNVM",
    (const Mapping *const[]){shared_elementwise, shared_tensor, nnvm_elementwise, nnvm_tensor, nnvm_layers, NULL},
    HINTS " num_args"};

/* A loss layer reads a label, which inference does not need. */
static int inputs_read(const SymbolNode *node) {
    bool is_loss = node->type && (strstr(node->type, "Output") || same(node->type, "Softmax"));
    return is_loss && node->inputs.count ? 1 : node->inputs.count;
}

static void mark_needed(Ctx *cx, Symbol *symbol) {
    EACH(head, symbol->heads) symbol->nodes.at[head->node].needed = true;
    for (int i = symbol->nodes.count - 1; i >= 0; i--)
        for (int j = 0; symbol->nodes.at[i].needed && j < inputs_read(&symbol->nodes.at[i]); j++)
            symbol->nodes.at[symbol->nodes.at[i].inputs.at[j].node].needed = true;
    EACH(node, symbol->nodes)
        if (node->needed && node->type && node->inputs.count)
            PUSH(cx, symbol->nodes.at[node->inputs.at[0].node].readers, node);
}

static Value *value_at(Ctx *cx, const Symbol *symbol, Port port) {
    const SymbolNode *node = &symbol->nodes.at[port.node];
    if (port.output < node->outputs.count) return node->outputs.at[port.output];
    fail(cx, E_UNSUPPORTED, "output %d of '%s' is read, and we make only %d", port.output, node->name,
         node->outputs.count);
    return NULL;
}

static bool looks_like_weight(const char *name) {
    static const char *const endings[] = {"_weight", "_bias", "_gamma", "_beta", "_mean", "_var", "_parameters"};
    const char *ending = strrchr(name, '_');
    return ending && names_have((Names){(const char **)endings, COUNT_OF(endings)}, ending);
}

static bool translate(Import *import, Symbol *symbol, SymbolNode *node, const ReadOptions *options) {
    Ctx *cx = import->cx;
    if (!node->type) {
        const Tensor *array = map_get(&symbol->arrays, node->name);
        if (!array && looks_like_weight(node->name) && !given_shape(options, node->name))
            return fail(cx, E_BAD_MODEL,
                        "the .params file has no array '%s'; send the one that was saved with this graph", node->name);
        node->outputs = (Values){0};
        PUSH(cx, node->outputs,
             array ? import_weight(import, node->name, array) : symbol_input(import, symbol, node, options));
        return ok(cx);
    }
    SourceOp op = {node->name, node->type, .attrs = node->attrs, .reader = symbol};
    for (int i = 0; i < inputs_read(node); i++) PUSH(cx, op.in, value_at(cx, symbol, node->inputs.at[i]));
    if (!ok(cx) || !import_op(import, &op)) return false;
    node->outputs = op.out;
    return true;
}

/* As list_outputs() has it. */
static const char *output_name(Ctx *cx, const SymbolNode *node, int output) {
    if (!node->type) return node->name;
    if (same(node->type, "make_loss")) return format(cx, "%s_loss", node->name);
    if (same(node->type, "RNN"))
        return format(cx, "%s_%s", node->name,
                      output == 0   ? "output"
                      : output == 1 ? "state_output"
                                    : "statecell_output");
    return node->outputs.count > 1 ? format(cx, "%s_output%d", node->name, output)
                                   : format(cx, "%s_output", node->name);
}

/* The variables of a cut are listed last, but read by earlier nodes. */
static Model *translate_all(Import *import, Symbol *symbol, Names head_names, const ReadOptions *options) {
    Ctx *cx = import->cx;
    for (int operators = 0; operators < 2; operators++)
        EACH(node, symbol->nodes)
            if (!ok(cx) ||
                (node->needed && (node->type != NULL) == operators && !translate(import, symbol, node, options)))
                return NULL;
    for (int i = 0; i < symbol->heads.count; i++) {
        Port head = symbol->heads.at[i];
        const char *name =
            head_names.count ? head_names.at[i] : output_name(cx, &symbol->nodes.at[head.node], head.output);
        import_output(import, name, value_at(cx, symbol, head));
    }
    return import_finish(import);
}

static bool translates(Ctx *cx, const Framework *framework, Symbol *symbol, const ReadOptions *options) {
    int notes = cx->notes.count;
    bool done = ok(cx) && translate_all(import_begin(cx, framework, "symbol"), symbol, (Names){0}, options);
    cx->notes.count = notes;
    return forgive(cx) && done;
}

/* A hinted size is left open if the graph also takes twice that, and its translation needs no number there. */
static void open_hinted_axes(Ctx *cx, const Framework *framework, Symbol *symbol, const ReadOptions *options) {
    int rank = 0;
    EACH(node, symbol->nodes) {
        bool is_input = node->needed && !node->type && !map_get(&symbol->arrays, node->name);
        if (is_input && !given_shape(options, node->name) && hinted_shape(node).count > rank)
            rank = hinted_shape(node).count;
    }
    uint32_t open = 0;
    for (int axis = 0; axis < rank; axis++) {
        symbol->open_axes = 0;
        symbol->doubled_axes = 1U << axis;
        if (!translates(cx, framework, symbol, options)) continue;
        symbol->open_axes = open | 1U << axis;
        symbol->doubled_axes = 0;
        if (translates(cx, framework, symbol, options)) open = symbol->open_axes;
    }
    symbol->open_axes = open;
    symbol->doubled_axes = 0;
}

static Model *read_symbol(Ctx *cx, Bundle *bundle, Str contents, const Framework *framework) {
    Symbol symbol = {0};
    Import *import = import_begin(cx, framework, "symbol");
    if (!symbol_parse(cx, contents, &symbol)) return NULL;
    Names head_names = symbol_cut(import, &symbol, &bundle->options);
    mark_needed(cx, &symbol);
    bool has_weights = false;
    EACH(node, symbol.nodes) {
        if (node->needed && node->type) import_check(import, node->type, node->name);
        has_weights |= node->needed && !node->type && looks_like_weight(node->name);
    }
    if (!import_all_known(import)) return NULL;
    const MappedFile *params = bundle_find(cx, bundle, is_params, "weights", has_weights ? "model-0000.params" : NULL);
    if (params && !params_read(cx, params->contents, &symbol.arrays)) error_prefix(&cx->error, "%s", params->name);
    if (!ok(cx)) return NULL;
    open_hinted_axes(cx, framework, &symbol, &bundle->options);
    return translate_all(import, &symbol, head_names, &bundle->options);
}

static Model *read_mxnet(Ctx *cx, Bundle *bundle, Str contents) { return read_symbol(cx, bundle, contents, &mxnet); }
static Model *read_nnvm(Ctx *cx, Bundle *bundle, Str contents) { return read_symbol(cx, bundle, contents, &nnvm); }

/* MXNet says its version, or in old files has "param". And only its layers begin with a capital. */
static bool is_nnvm_json(Str contents) {
    if (!is_symbol_json(contents) || memmem(contents.data, contents.size, "\"mxnet_version\"", 15)) return false;
    for (const char *op = contents.data, *end = op + contents.size; (op = memmem(op, end - op, "\"op\"", 4)); op++) {
        const char *quote = memchr(op + 4, '"', end - op - 4);
        if (quote && quote + 1 < end && quote[1] >= 'A' && quote[1] <= 'Z') return false;
    }
    return !memmem(contents.data, contents.size, "\"param\"", 7);
}

static Model *refuse_params(Ctx *cx, Bundle *bundle, Str contents) {
    fail(cx, E_BAD_MODEL,
         "'%s' holds weights, and the graph is missing; give the symbol's .json, with this file beside it",
         bundle->main);
    return NULL;
}

const Format nnvm_format = {"nnvm", is_nnvm_json, read_nnvm, &nnvm};
const Format mxnet_format = {"mxnet", is_symbol_json, read_mxnet, &mxnet};
const Format nnvm_params_format = {"nnvm", is_nnvm_params, refuse_params, &nnvm};
const Format mxnet_params_format = {"mxnet", is_params, refuse_params, &mxnet};
