/* Which nodes the outputs need, once the main graph is cut at the nodes that `inputs` and `outputs` name. */
#include "core/formats/mindir/mindir.h"

/* NULL if the main graph has none of that name. */
static const Ms__Node *node_named(Reader *r, const Ms__Graph *graph, const char *option, const char *name) {
    Names known = {0};
    PROTO_EACH(input, graph, inputs)
        if (same((*input)->name, name)) return NULL;
    PROTO_EACH(node, graph, nodes) {
        if (same(ms_node_name(*node), name) || same((*node)->outputs[0], name)) return *node;
        PUSH(r->cx, known, ms_node_name(*node));
    }
    import_lacks(r->import, option, name, known);
    return NULL;
}

Cuts ms_cuts(Reader *r, const Ms__Graph *graph, const char *option, Names names) {
    Cuts cuts = {0};
    EACH(name, names) {
        const Ms__Node *node = node_named(r, graph, option, *name);
        if (node) PUSH(r->cx, cuts, (Cut){*name, node});
    }
    return cuts;
}

static void want_results(Ctx *cx, Names *wanted, const Ms__Graph *graph) {
    PROTO_EACH(output, graph, outputs) PUSH(cx, *wanted, (*output)->name);
}

void ms_mark_needed(Reader *r, const Ms__Graph *graph, Cuts inputs, Cuts outputs) {
    Ctx *cx = r->cx;
    Map seen = {0};
    Names wanted = {0};
    r->is_cut = true;
    EACH(cut, inputs) map_put(cx, &seen, cut->node->outputs[0], cut);
    EACH(cut, outputs) PUSH(cx, wanted, cut->node->outputs[0]);
    if (!outputs.count) want_results(cx, &wanted, graph);
    while (wanted.count) {
        const char *name = wanted.at[--wanted.count];
        if (map_get(&seen, name)) continue;
        map_put(cx, &seen, name, name);
        const Ms__Graph *function = map_get(&r->functions, name);
        if (function) want_results(cx, &wanted, function);
        const Ms__Node *node = map_get(&r->makers, name);
        if (!node) continue;
        map_put(cx, &r->needed, name, node);
        PROTO_EACH(input, node, inputs) PUSH(cx, wanted, *input);
        if (!ms_operator_type(r, node)) PUSH(cx, wanted, node->op_type + strlen("REF::"));
    }
}
