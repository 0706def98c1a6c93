/* Every conversion is made straight from the value at the start of its chain, and once for each layout. */
#include "passes/layout/conversions.h"

#include <assert.h>

#include "passes/layout/functions.h"
#include "passes/rewrite/origin.h"

typedef struct {
    Layout layout;
    Value *value;
} Form;

/* One tensor in each layout that exists of it so far. The first is the one that the others are made from. */
typedef VEC(Form) Forms;

typedef struct {
    Forms *forms;
    Layout layout;
} Route;

static const Route *set_route(Converter *converter, const Value *v, Forms *forms, const Layout *layout) {
    Route *route = NEW(converter->cx, Route, 1);
    *route = (Route){forms, *layout};
    return *map_slot_by_address(converter->cx, &converter->routes, v) = route;
}

/* `stated` is how the reader sees the value, or NULL if it takes any view. */
static const Route *route_of(Converter *converter, Value *v, const Layout *stated) {
    const Route *known = map_get_by_address(&converter->routes, v);
    if (known && (!stated || layout_alike(stated, &known->layout))) return known;
    Forms *forms = NEW(converter->cx, Forms, 1);
    PUSH(converter->cx, *forms, (Form){stated ? *stated : layout_or_any(&converter->layouts, v), v});
    return set_route(converter, v, forms, &forms->at[0].layout);
}

static Value *existing_form(const Forms *forms, const Layout *layout) {
    EACH(form, *forms)
        if (layout_equal(&form->layout, layout)) return form->value;
    return NULL;
}

/* "x" for x_NHWC, if that is its layout. */
static const char *name_without_layout(Ctx *cx, const char *name, const Layout *layout) {
    const char *suffix = name ? strrchr(name, '_') : NULL;
    if (!suffix || suffix == name || !same(suffix + 1, layout_text(cx, layout))) return name ? name : "value";
    return str_copy(cx, (Str){name, suffix - name});
}

static const char *name_in_layout(Converter *converter, const char *name, const Conversion *conversion) {
    Ctx *cx = converter->cx;
    const char *wanted =
        format(cx, "%s_%s", name_without_layout(cx, name, &conversion->from), layout_text(cx, &conversion->to));
    return fresh_value_name(cx, converter->model, wanted);
}

static const char *form_name(Converter *converter, const Form *source, const Layout *layout) {
    const LayoutChange *change = map_get_by_address(&converter->renamed, source->value);
    if (change) return name_in_layout(converter, change->old_name, &(Conversion){change->conversion.from, *layout});
    return name_in_layout(converter, source->value->name, &(Conversion){source->layout, *layout});
}

static Value *repacked(Ctx *cx, const Value *constant, const Conversion *conversion) {
    Type type = converted_type(conversion, &constant->type);
    int64_t dims[MAX_RANK];
    Tensor t;
    if (!tensor_alloc_lasting(cx, &t, type.dtype, type_sizes(&type, dims))) return NULL;
    tensor_repack(conversion, constant->type.data, &t);
    Value *made = graph_add_weight(cx, constant->graph, NULL, &t);
    tensor_release(&t);
    return made;
}

/* It goes into the source's own graph, so that subgraphs share it and a loop does not repeat it. */
static Value *add_form(Converter *converter, Forms *forms, const Layout *layout, Node *reader) {
    Value *source = forms->at[0].value;
    assert(source);
    Conversion conversion = {forms->at[0].layout, *layout};
    Builder b = {converter->cx, source->graph, node_ancestor_in(reader, source->graph)};
    Value *made =
        source->type.data ? repacked(b.cx, source, &conversion) : build_conversion(converter, &b, source, &conversion);
    if (!made) return NULL;
    PUSH(b.cx, *forms, (Form){*layout, made});
    set_route(converter, made, forms, layout);
    return made;
}

Value *converted_for(Converter *converter, Node *reader, Value *x, const Conversion *conversion) {
    if (layout_equal(&conversion->from, &conversion->to)) return x;
    Graph *g = reader->graph;
    if (!x->type.data)
        return placeholder_add(converter->cx, g, reader == g->exit ? NULL : reader, x, conversion)->out[0];
    const Route *route = route_of(converter, x, &conversion->from);
    Layout wanted = layout_renamed(&conversion->to, &conversion->from, &route->layout);
    Value *made = existing_form(route->forms, &wanted);
    if (made) return made;
    made = add_form(converter, route->forms, &wanted, reader);
    if (made) value_set_name(converter->cx, made, form_name(converter, &route->forms->at[0], &wanted));
    return made;
}

void remember_rebuilt(Converter *converter, Value *made, const char *old_name, const Conversion *conversion) {
    LayoutChange *change = NEW(converter->cx, LayoutChange, 1);
    *change = (LayoutChange){.old_name = old_name, .conversion = *conversion};
    *map_slot_by_address(converter->cx, &converter->renamed, made) = change;
    PUSH(converter->cx, converter->rebuilt, made);
}

void remember_successor(Converter *converter, Value *made, const Value *old, const Conversion *conversion) {
    const LayoutChange *earlier = map_get_by_address(&converter->renamed, old);
    if (!earlier || !layout_alike(&earlier->conversion.to, &conversion->from)) {
        remember_rebuilt(converter, made, old->name, conversion);
        return;
    }
    Layout to = layout_renamed(&conversion->to, &conversion->from, &earlier->conversion.to);
    remember_rebuilt(converter, made, earlier->old_name, &(Conversion){earlier->conversion.from, to});
}

static bool is_only_converted(Ctx *cx, const Value *v, const Layout *layout) {
    EACH_USE(use, v)
        if (!node_converts(cx, use->node, layout, &(Layout){0})) return false;
    return !v->kept;
}

static bool goes_between(Ctx *cx, const Form *source, const Layout *layout, const char *from, const char *to) {
    return same(layout_text(cx, &source->layout), from) && same(layout_text(cx, layout), to);
}

/* Back ends look for the Transposes around an InstanceNormalization by these names. */
static const char *conversion_name(Ctx *cx, const Form *source, const Layout *layout, const Value *made) {
    const Node *norm = made_by(source->value, ONNX_InstanceNormalization);
    if (norm && goes_between(cx, source, layout, "NCHW", "NHWC")) return format(cx, "%s_post_nc2nh", node_handle(norm));
    EACH_USE(use, made)
        if (node_is(use->node, ONNX_InstanceNormalization) && goes_between(cx, source, layout, "NHWC", "NCHW"))
            return format(cx, "%s_pre_nh2nc", node_handle(use->node));
    return made->name;
}

static void build_in_place_of(Converter *converter, Node *n, Forms *forms, const Layout *layout) {
    Ctx *cx = converter->cx;
    Value *made = add_form(converter, forms, layout, n);
    if (!made) return;
    graph_replace(cx, n->out[0], made);
    if (!made->name) value_set_name(cx, made, form_name(converter, &forms->at[0], layout));
    if (!made->producer) return;
    const char *name = conversion_name(cx, &forms->at[0], layout, made);
    node_set_name(cx, made->producer, fresh_node_name(cx, converter->model, name));
    const Node *source = forms->at[0].value->producer;
    made->producer->module = source ? source->module : NULL;
    made->producer->origin = origin_new(cx, LAYOUT_PASS, (Nodes){(Node **)&source, source != NULL});
}

static void settle(Converter *converter, Node *n, Nodes *spent) {
    Ctx *cx = converter->cx;
    Conversion stated;
    bool placeholder = stated_conversion(cx, n, &stated);
    if (!placeholder && !node_is(n, ONNX_Transpose)) return;
    const Route *input = route_of(converter, n->in[0], placeholder ? &stated.from : NULL);
    Layout layout;
    if (!node_converts(cx, n, &input->layout, &layout)) return;
    Forms *forms = input->forms;
    set_route(converter, n->out[0], forms, &layout);
    Value *existing = existing_form(forms, &layout), *source = forms->at[0].value;
    if (!placeholder && !existing && n->in[0] == source && n->graph == source->graph && !source->type.data) {
        PUSH(cx, *forms, (Form){layout, n->out[0]});
    } else if (!is_only_converted(cx, n->out[0], &layout)) {
        if (existing)
            graph_replace(cx, n->out[0], existing);
        else
            build_in_place_of(converter, n, forms, &layout);
    }
    PUSH(cx, *spent, n);
}

static void settle_graph(Converter *converter, Graph *g, Nodes *spent) {
    EACH_NODE(n, g) {
        if (!ok(converter->cx)) return;
        settle(converter, n, spent);
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) settle_graph(converter, attr->graph, spent);
    }
}

/* Naming comes last, since a value that turns out to be an output takes that name. */
static void name_rebuilt(Converter *converter, Value *made) {
    LayoutChange *change = map_get_by_address(&converter->renamed, made);
    if (made->producer && made->producer->erased) return;
    if (!made->name && change->old_name && layout_equal(&change->conversion.from, &change->conversion.to))
        made->name = change->old_name; /* an earlier job left it in this very layout */
    if (!made->name)
        value_set_name(converter->cx, made, name_in_layout(converter, change->old_name, &change->conversion));
    change->name = made->name;
    if (change->old_name) PUSH(converter->cx, converter->changes->inner, *change);
}

bool conversions_settle(Converter *converter) {
    Nodes spent = {0};
    settle_graph(converter, converter->model->graph, &spent);
    for (int i = spent.count - 1; i >= 0; i--)
        if (!spent.at[i]->erased) graph_erase_if_dead(converter->cx, spent.at[i]);
    EACH(made, converter->rebuilt) name_rebuilt(converter, *made);
    return ok(converter->cx);
}
