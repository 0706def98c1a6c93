#include "core/infer/infer.h"
#include "core/infer/links.h"
#include "passes/layout/conversions.h"

static bool read_conversion(Ctx *cx, const Node *n, Conversion *conversion) {
    const Str *records = attr_strings(n, LAYOUTS_ATTR).at;
    return layout_parse(cx, records[0].data, &conversion->from) && layout_parse(cx, records[1].data, &conversion->to);
}

static bool repack_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Conversion conversion;
    if (!read_conversion(cx, n, &conversion) || !type_has_rank(&in[0])) return ok(cx);
    Layout fitted = conversion.from, sized = conversion.to;
    if (!layout_fit(&fitted, &in[0]) || !layout_alike(&fitted, &conversion.from) ||
        !layout_take_sizes(&sized, &fitted, &in[0]) || !layout_alike(&sized, &conversion.to))
        return fail(cx, E_BAD_MODEL, "%s is not in the layout %s", type_text(cx, &in[0]),
                    layout_record(cx, &conversion.from));
    out[0] = converted_type(&conversion, &in[0]);
    return true;
}

static bool repack_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Conversion conversion;
    if (read_conversion(cx, n, &conversion)) tensor_repack(&conversion, &in[0], &out[0]);
    return ok(cx);
}

/* In no table, so no file can name it. It shares no code with the transforms that it checks. */
static const OpDef repack = {TRANSFORM,
                             OWN_DOMAIN,
                             .types = ANY_DTYPE,
                             .attrs = ATTR_DEFS(REQUIRED_ATTR(LAYOUTS_ATTR, STRINGS)),
                             .flags = OP_EXACT | OP_UNALIGNED,
                             .shape = repack_shape,
                             .eval = repack_eval};

/* Gives the verifier an inner value under its old name, by converting it to the old layout and back again for its
 * readers. A padded layout is left alone, since the round trip would clear any fault in the padding. */
static void bring_back(Ctx *cx, Value *v, const LayoutChange *change) {
    if (!v->producer || value_is_output(v) || v->type.rank != change->conversion.to.rank ||
        layout_is_padded(&change->conversion.to))
        return;
    Conversion back = conversion_back(&change->conversion);
    Node *place = v->producer->next, *old = placeholder_add(cx, v->graph, place, v, &back);
    Node *again = placeholder_add(cx, v->graph, place, old->out[0], &change->conversion);
    old->op = again->op = &repack;
    value_set_name(cx, old->out[0], change->old_name);
    graph_redirect(cx, v, again->out[0], old);
}

/* Whoever feeds a model must put zeros in the padding, and generated inputs do not. */
static void clear_padding(Ctx *cx, Value *input, const Layout *layout) {
    Node *n = placeholder_add(cx, input->graph, input->graph->first, input, &(Conversion){*layout, *layout});
    n->op = &repack;
    value_set_name(cx, n->out[0], format(cx, "%s, padded with zeros", input->name));
    graph_redirect(cx, input, n->out[0], n);
}

static bool clear_all_padding(Ctx *cx, Model *original, Model *result, const LayoutChanges *changes) {
    bool any = false;
    EACH(v, original->graph->inputs) {
        Layout layout;
        bool known = layout_declared(cx, *v, &layout);
        EACH(change, changes->inputs)
            if (same(change->name, (*v)->name)) {
                layout = change->conversion.from;
                known = true;
            }
        Value *twin = known && layout_is_padded(&layout) ? values_find(result->graph->inputs, (*v)->name) : NULL;
        if (!twin || twin->type.rank != layout.rank || value_is_output(*v) || value_is_output(twin)) continue;
        clear_padding(cx, *v, &layout);
        clear_padding(cx, twin, &layout);
        any = true;
    }
    return !any || (infer_model(cx, original) && infer_model(cx, result));
}

static Map values_by_name(Ctx *cx, const Model *model) {
    Map by_name = {0};
    Values values = model_values(cx, model);
    EACH(v, values)
        if (!(*v)->graph->function) map_put(cx, &by_name, (*v)->name, *v);
    return by_name;
}

static bool convert_back(Ctx *cx, const Model *original, Model *result, const LayoutChanges *changes) {
    if (!changes->inputs.count && !changes->outputs.count && !changes->inner.count) return true;
    Map before = values_by_name(cx, original), after = values_by_name(cx, result);
    EACH(change, changes->inner) {
        Value *v = map_get(&after, change->name);
        bool unpaired = v && !map_get(&before, change->name) && !map_get(&after, change->old_name);
        if (unpaired && map_get(&before, change->old_name)) bring_back(cx, v, change);
    }
    for (int side = 0; side < 2; side++)
        EACH(change, *(side ? &changes->outputs : &changes->inputs)) {
            Value *v = values_find(side ? graph_outputs(result->graph) : result->graph->inputs, change->name);
            Conversion back = conversion_back(&change->conversion);
            if (!v || v->type.rank != back.from.rank)
                return fail(cx, E_DIFFERS, "'%s' is not in the layout %s", change->name, layout_text(cx, &back.from));
            (side ? convert_output : convert_input)(cx, v, &back)->op = &repack;
        }
    model_name_values(cx, result);
    return infer_model(cx, result);
}

bool layouts_adapt(Ctx *cx, Model *original, Model *result, const LayoutChanges *changes) {
    return convert_back(cx, original, result, changes) && clear_all_padding(cx, original, result, changes);
}

static bool change_of(Ctx *cx, const Layouts *known, Values originals, const Value *v, LayoutChange *change) {
    *change = (LayoutChange){v->name, v->name};
    Conversion *conversion = &change->conversion;
    const Value *original = values_find(originals, v->name);
    if (!original || !layout_of(known, original) || !layout_declared(cx, v, &conversion->to)) return false;
    conversion->from = *layout_of(known, original);
    Layout sized = conversion->to;
    return layout_same_letters(&conversion->from, &sized) && !layout_equal(&conversion->from, &sized) &&
           layout_take_sizes(&sized, &conversion->from, &original->type) && layout_alike(&sized, &conversion->to);
}

LayoutChanges layout_changes_between(Ctx *cx, const Model *original, const Model *result) {
    Layouts known = layouts_infer(cx, original);
    LayoutChanges changes = {0};
    LayoutChange change;
    EACH(v, result->graph->inputs)
        if (change_of(cx, &known, original->graph->inputs, *v, &change)) PUSH(cx, changes.inputs, change);
    EACH(v, graph_outputs(result->graph))
        if (change_of(cx, &known, graph_outputs(original->graph), *v, &change)) PUSH(cx, changes.outputs, change);
    return changes;
}
