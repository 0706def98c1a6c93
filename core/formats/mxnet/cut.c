/* Cuts the symbol at the tensors that `inputs` and `outputs` name. */
#include <stdlib.h>

#include "core/formats/mxnet/symbol.h"

/* NODE or NODE:1 as in the translation, and NODE_output or NODE_output1 as in get_internals(). -1 if it is neither. */
static int output_named(const SymbolNode *node, const char *name) {
    if (!starts_with(name, node->name)) return -1;
    const char *rest = name + strlen(node->name);
    if (!*rest || same(rest, "_output")) return 0;
    const char *digits = *rest == ':' ? rest + 1 : starts_with(rest, "_output") ? rest + strlen("_output") : "";
    size_t count = strspn(digits, "0123456789");
    return count && count < 6 && !digits[count] ? (int)strtol(digits, NULL, 10) : -1;
}

static bool find_port(Import *import, const Symbol *symbol, const char *option, const char *name, Port *port) {
    Names known = {0};
    for (int i = symbol->nodes.count - 1; i >= 0; i--) {
        *port = (Port){i, output_named(&symbol->nodes.at[i], name)};
        if (port->output >= 0) return true;
        PUSH(import->cx, known, symbol->nodes.at[i].name);
    }
    import_lacks(import, option, name, known);
    return false;
}

static void redirect(Ports ports, Port from, Port to) {
    EACH(port, ports)
        if (port->node == from.node && port->output == from.output) *port = to;
}

Names symbol_cut(Import *import, Symbol *symbol, const ReadOptions *options) {
    Ctx *cx = import->cx;
    Ports heads = {0};
    Port port;
    EACH(name, options->outputs)
        if (find_port(import, symbol, "outputs", *name, &port)) PUSH(cx, heads, port);
    bool all_found = heads.count && heads.count == options->outputs.count;
    if (all_found) symbol->heads = heads;
    EACH(name, options->inputs) {
        if (!find_port(import, symbol, "inputs", *name, &port) || !symbol->nodes.at[port.node].type) continue;
        Port variable = {symbol->nodes.count};
        PUSH(cx, symbol->nodes, (SymbolNode){*name});
        EACH(node, symbol->nodes) redirect(node->inputs, port, variable);
        redirect(symbol->heads, port, variable);
    }
    return all_found ? options->outputs : (Names){0};
}
