#include "core/graph/history.h"
#include "core/ops/tensor/common.h"
#include "passes/edit/interface.h"
#include "passes/layout/functions.h"
#include "passes/layout/plan.h"
#include "passes/rewrite/origin.h"
#include "passes/simplify/permuted.h"

static int place_in(const Layout *layout, LayoutAxis axis) { return layout_find(layout, axis.letter, axis.block); }

/* Broadcasting adds only leading axes, so any other that an operand lacks is inserted. */
static Value *with_missing_axes(Builder *b, Value *x, const Layout *own, const Layout *whole) {
    int64_t missing[MAX_RANK];
    int count = 0, first = place_in(whole, own->axes[0]);
    for (int axis = first; axis < whole->rank; axis++)
        if (place_in(own, whole->axes[axis]) < 0) missing[count++] = axis - first;
    return count ? BUILD(b, ONNX_Unsqueeze, x, build_ints(b, (Ints){missing, count})) : x;
}

static Node *build_elementwise(Builder *b, const Site *site, Values inputs) {
    const Layout *whole = &site->ends.at[0].chosen;
    EACH(end, site->ends)
        if (end->port.reader)
            inputs.at[end->port.index] = with_missing_axes(b, inputs.at[end->port.index], &end->chosen, whole);
    EACH(input, inputs)
        if (*input && (*input)->type.rank > whole->rank) *input = build_reshape(b, *input, INTS(1));
    return build_node_like(b, site->node, inputs);
}

static Type chosen_type(const End *end) {
    Conversion conversion = end_conversion(end);
    return converted_type(&conversion, &end->port.value->type);
}

/* Along a blocked axis, the parts are counted in blocks. */
static Node *build_split(Builder *b, const Site *site, Value *x, int axis) {
    int64_t *sizes = NEW(b->cx, int64_t, site->ends.count);
    for (int i = 1; i < site->ends.count; i++) sizes[i - 1] = chosen_type(&site->ends.at[i]).dims[axis].number;
    return build_node(b, ONNX_Split, VALUES(x, build_ints(b, (Ints){sizes, site->ends.count - 1})),
                      ATTRS(int_attr("axis", axis)), site->node->out_count);
}

static Node *build_along_axes(Builder *b, const Site *site, Values inputs) {
    const End *data = &site->ends.at[0];
    AxisList axes;
    int64_t places[MAX_RANK];
    node_axes(b->cx, site->node, &axes);
    if (axes.count == 0) return build_node_like(b, site->node, inputs);
    for (int axis = 0; axis < data->written.rank; axis++)
        places[axis] = data->written.axes[axis].block ? -1 : place_in(&data->chosen, data->written.axes[axis]);
    char letter = data->written.axes[axes.at[0]].letter;
    bool blocked = layout_find(&data->written, letter, true) >= 0 || layout_find(&data->chosen, letter, true) >= 0;
    if (blocked && node_is(site->node, ONNX_Split)) return build_split(b, site, inputs.at[0], (int)places[axes.at[0]]);
    return build_on_other_axes(b, site->node, places, data->chosen.rank, inputs);
}

static Node *build_regrouped(Builder *b, const Site *site, Value *x) {
    int64_t target[MAX_RANK];
    Type from = chosen_type(&site->ends.at[0]), to = chosen_type(&site->ends.at[1]);
    reshape_target(&from, &to, target);
    return build_node(b, ONNX_Reshape, VALUES(x, build_ints(b, (Ints){target, to.rank})), NO_ATTRS, 1);
}

/* Fixed sizes, which all blocked ones are, follow the new shape as constants; a Gather then picks the old one. */
static Node *build_measure(Builder *b, const Site *site, Value *x) {
    const End *data = &site->ends.at[0];
    const Type *t = &data->port.value->type;
    int64_t fixed[MAX_RANK], picks[MAX_RANK];
    int fixed_count = 0, count = 0, begin, end;
    shape_node_axes(site->node, t->rank, &begin, &end);
    for (int axis = begin; axis < end; axis++) {
        bool is_fixed = dim_is_number(t->dims[axis]);
        picks[count++] = is_fixed ? data->chosen.rank + fixed_count : place_in(&data->chosen, data->written.axes[axis]);
        if (is_fixed) fixed[fixed_count++] = t->dims[axis].number;
    }
    Value *sizes = BUILD(b, ONNX_Shape, x);
    if (fixed_count) sizes = build_concat(b, VALUES(sizes, build_ints(b, (Ints){fixed, fixed_count})), 0);
    return build_node(b, ONNX_Gather, VALUES(sizes, build_ints(b, (Ints){picks, count})), NO_ATTRS, 1);
}

static Node *build_as_function(Converter *converter, Builder *b, const Site *site, Values inputs) {
    Conversion *conversions = NEW(b->cx, Conversion, inputs.count + 1);
    EACH(end, site->ends) conversions[end->port.reader ? end->port.index : inputs.count] = end_conversion(end);
    return build_wrapped(converter, b, site->node, inputs, conversions);
}

static Node *build_site(Converter *converter, Builder *b, const Site *site, Values inputs) {
    switch (site->rule->kind) {
    case LAYOUT_ANY: return build_elementwise(b, site, inputs);
    case LAYOUT_AXES:
    case LAYOUT_QUANTISES: return build_along_axes(b, site, inputs);
    case LAYOUT_REGROUPS: return build_regrouped(b, site, inputs.at[0]);
    case LAYOUT_MEASURES: return build_measure(b, site, inputs.at[0]);
    default: return build_as_function(converter, b, site, inputs);
    }
}

/* The mask is true outside the padding, and broadcasts along the letters that have none. */
static Value *with_zero_padding(Builder *b, Value *x, const Layout *layout) {
    Conversion packing = {.to = *layout};
    int64_t plain[MAX_RANK], packed[MAX_RANK];
    for (int axis = 0; axis < layout->rank; axis++) {
        int block = layout_find(layout, layout->axes[axis].letter, true);
        bool padded = block >= 0 && layout_axis_is_padded(layout->axes[block]);
        packed[axis] = padded ? x->type.dims[axis].number : 1;
        if (block == axis && !padded) packing.to.axes[axis] = (LayoutAxis){layout->axes[axis].letter, 1, 1};
        if (block == axis) continue;
        plain[packing.from.rank] = padded ? layout->axes[block].size : 1;
        packing.from.axes[packing.from.rank++] = layout->axes[axis];
    }
    Tensor ones = {0}, mask = {0};
    if (tensor_alloc(b->cx, &ones, DT_BOOL, (Ints){plain, packing.from.rank}) &&
        tensor_alloc(b->cx, &mask, DT_BOOL, (Ints){packed, layout->rank})) {
        memset(ones.data, 1, tensor_bytes(&ones));
        tensor_repack(&packing, &ones, &mask);
        x = BUILD(b, ONNX_Where, build_constant(b, &mask), x, build_scalar(b, x->type.dtype, 0));
    }
    tensor_release(&ones);
    tensor_release(&mask);
    return ok(b->cx) ? x : NULL;
}

static void hand_over(Converter *converter, Builder *b, const End *end, Value *made) {
    Value *old = end->port.value;
    Conversion conversion = end_conversion(end), back = conversion_back(&conversion);
    if (!site_keeps_zeros(b->cx, end->site, &end->chosen)) made = with_zero_padding(b, made, &end->chosen);
    if (!made) return;
    if (!site_keeps_zeros(b->cx, end->site, &end->written) && !value_is_output(old) && !old->kept)
        old->name = NULL; /* what it held in its padding is lost */
    if (!layout_equal(&conversion.from, &conversion.to)) {
        remember_successor(converter, made, old, &conversion);
        made = placeholder_add(b->cx, b->graph, b->before, made, &back)->out[0];
    }
    made->type = old->type; /* its readers were inferred in terms of these symbols */
    graph_replace(b->cx, old, made);
}

static void inherit(Ctx *cx, Node *successor, Node *old, Nodes made) {
    const Origin *origin = origin_new(cx, LAYOUT_PASS, (Nodes){&old, 1});
    EACH(n, made) {
        (*n)->origin = origin;
        (*n)->module = old->module;
        (*n)->lineage = old->lineage;
        (*n)->exempt = old->exempt;
    }
    history_note_version(cx, old, successor);
    successor->name = old->name;
    successor->doc = old->doc;
    successor->metadata = old->metadata;
}

static void rebuild_node(Converter *converter, const Site *site, Nodes *old_nodes) {
    Node *n = site->node;
    Builder b = {converter->cx, n->graph, n, .folds = true};
    Values inputs = {COPY(b.cx, n->in, n->in_count), n->in_count};
    EACH(end, site->ends) {
        Conversion conversion = end_conversion(end);
        if (end->port.reader)
            inputs.at[end->port.index] = converted_for(converter, n, n->in[end->port.index], &conversion);
    }
    Node *rebuilt = ok(b.cx) ? build_site(converter, &b, site, inputs) : NULL;
    if (!rebuilt) return;
    EACH(end, site->ends)
        if (!end->port.reader) hand_over(converter, &b, end, rebuilt->out[end->port.value->index]);
    for (int i = 0; i < n->out_count && ok(b.cx); i++) /* those that have no axes to move */
        if (value_is_needed(n->out[i])) graph_replace(b.cx, n->out[i], rebuilt->out[i]);
    inherit(b.cx, rebuilt, n, b.made);
    PUSH(b.cx, *old_nodes, n);
}

/* A node with subgraphs stays, and the values that it passes on change in place. */
static void rewire(Converter *converter, const End *end) {
    Ctx *cx = converter->cx;
    Conversion conversion = end_conversion(end);
    Node *reader = end->port.reader;
    history_note_changed(cx, end->site->node);
    if (reader) {
        Value *converted = converted_for(converter, reader, reader->in[end->port.index], &conversion);
        if (!converted) return;
        node_set_input(cx, reader, end->port.index, converted);
        if (reader == reader->graph->exit) declare_as_inferred(cx, converted);
        return;
    }
    Value *v = end->port.value, *successor = convert_at_source(cx, v, &conversion)->out[0];
    remember_rebuilt(converter, v, v->name, &conversion);
    successor->name = v->name;
    successor->kept = v->kept;
    declare_as_inferred(cx, successor);
    v->name = NULL;
    v->kept = false;
}

bool plan_carry_out(const Plan *plan, Converter *converter) {
    Nodes old_nodes = {0};
    EACH(site, plan->sites) {
        if (!site_changes(*site) || !in_time(plan->cx)) continue;
        if (!node_has_subgraphs((*site)->node))
            rebuild_node(converter, *site, &old_nodes);
        else
            EACH(end, (*site)->ends) rewire(converter, end);
    }
    for (int i = old_nodes.count - 1; i >= 0 && ok(plan->cx); i--) graph_erase(old_nodes.at[i]);
    return ok(plan->cx);
}
