#include "core/infer/links.h"
#include "core/ops/tensor/common.h"
#include "passes/edit/interface.h"
#include "passes/layout/conversions.h"
#include "passes/layout/functions.h"

bool stated_conversion(Ctx *cx, const Node *n, Conversion *conversion) {
    if (!node_is_transform(n) || n->in_count != 1 || n->out_count != 1 ||
        !stated_layout(cx, n, 0, n->in[0], &conversion->from) || !stated_layout(cx, n, 1, n->out[0], &conversion->to) ||
        !layout_same_letters(&conversion->from, &conversion->to))
        return false;
    Layout sized = conversion->to;
    return layout_take_sizes(&sized, &conversion->from, &n->in[0]->type) && layout_alike(&sized, &conversion->to);
}

bool node_converts(Ctx *cx, const Node *n, const Layout *input, Layout *result) {
    const LayoutRule *rule = node_layout_rule(n);
    Conversion stated;
    if (rule && rule->kind == LAYOUT_PERMUTES && input->rank > 0 && input->rank == n->out[0]->type.rank) {
        Ints perm = transpose_perm(cx, n, input->rank);
        *result = (Layout){perm.count};
        for (int axis = 0; axis < perm.count; axis++) result->axes[axis] = input->axes[perm.at[axis]];
        return true;
    }
    if (!stated_conversion(cx, n, &stated) || !layout_alike(&stated.from, input)) return false;
    *result = layout_renamed(&stated.to, &stated.from, input);
    return true;
}

Layout layout_or_any(const Layouts *layouts, const Value *v) {
    if (layout_of(layouts, v)) return *layout_of(layouts, v);
    Layout any = {0};
    while (v->type.kind == KIND_TENSOR && any.rank < v->type.rank) {
        any.axes[any.rank].letter = (char)('A' + any.rank);
        any.rank++;
    }
    return any;
}

Node *placeholder_add(Ctx *cx, Graph *g, Node *before, Value *x, const Conversion *conversion) {
    Node *n = graph_add_node(cx, g, before, OWN_DOMAIN, TRANSFORM, 1, 1);
    n->function = NULL;
    node_set_input(cx, n, 0, x);
    node_set_attr(cx, n, conversion_attr(cx, conversion));
    n->out[0]->type = converted_type(conversion, &x->type);
    return n;
}

/* The names that the file gave to dimensions go along with them. */
static void declare_converted(Ctx *cx, Value *v, const Declared *old, const Conversion *conversion) {
    declare_as_inferred(cx, v);
    if (!old || old->rank != conversion->from.rank) return;
    Declared *declared = COPY(cx, v->declared, 1);
    for (int axis = 0; axis < declared->rank; axis++)
        if (declared->dims[axis].size < 0)
            declared->dims[axis] = old->dims[layout_find(&conversion->from, conversion->to.axes[axis].letter, false)];
    v->declared = declared;
}

Node *convert_at_source(Ctx *cx, Value *v, const Conversion *conversion) {
    Conversion back = conversion_back(conversion);
    v->type = converted_type(conversion, &v->type);
    Node *n = placeholder_add(cx, v->graph, v->producer ? v->producer->next : v->graph->first, v, &back);
    graph_redirect(cx, v, n->out[0], n);
    declare_converted(cx, v, v->declared, conversion);
    return n;
}

Node *convert_input(Ctx *cx, Value *v, const Conversion *conversion) {
    Node *n = convert_at_source(cx, v, conversion);
    const char *name = format(cx, "%s_%s", v->name, layout_text(cx, &conversion->from));
    value_set_name(cx, n->out[0], fresh_value_name(cx, v->graph->model, name));
    return n;
}

Node *convert_output(Ctx *cx, Value *v, const Conversion *conversion) {
    Graph *g = v->graph;
    Node *n = placeholder_add(cx, g, NULL, v, conversion);
    n->out[0]->name = v->name;
    declare_converted(cx, n->out[0], v->declared, conversion);
    v->name = fresh_value_name(cx, g->model, format(cx, "%s_%s", v->name, layout_text(cx, &conversion->from)));
    for (int i = 0; i < g->exit->in_count; i++)
        if (g->exit->in[i] == v) node_set_input(cx, g->exit, i, n->out[0]);
    return n;
}
