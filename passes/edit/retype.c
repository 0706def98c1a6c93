#include "passes/edit/retype.h"

#include "core/infer/build.h"
#include "core/infer/infer.h"
#include "core/types/convert.h"
#include "passes/rewrite/forms.h"

static DType dtype_called(Ctx *cx, const char *option, const char *name) {
    static const char *const aliases[][2] = {
        {"float32", "float"}, {"fp32", "float"}, {"float64", "double"}, {"fp16", "float16"}, {"bf16", "bfloat16"}};
    Names known = {0};
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (same(name, aliases[i][0])) name = aliases[i][1];
    for (DType dtype = DT_FLOAT; dtype < DT_COUNT; dtype++)
        if (dtype_converts(dtype)) PUSH(cx, known, dtype_name(dtype));
    if (!names_have(known, name))
        fail(cx, E_USAGE, "%s: there is no numeric type '%s'%s", option, name, did_you_mean(cx, name, known));
    return dtype_named(name);
}

static bool holds_numbers(const Value *v) {
    return v->type.kind == KIND_TENSOR && !v->type.optional && v->declared && dtype_converts(v->type.dtype);
}

/* So that *:float16 leaves token ids alone, a glob takes the floats that it matches for a float type and the integers
 * for an integer type. Only if there are none does it take the rest. */
static Values tensors_matching(Ctx *cx, const char *option, Values values, const char *glob, DType dtype) {
    Values alike = {0}, others = {0};
    EACH(each, values) {
        const Value *v = *each;
        if (!holds_numbers(v) || v->weight || !glob_matches(glob, v->name)) continue;
        if (dtype_is_float(dtype) ? dtype_is_float(v->type.dtype) : dtype_is_integer(v->type.dtype))
            PUSH(cx, alike, *each);
        else
            PUSH(cx, others, *each);
    }
    if (!alike.count && !others.count)
        fail(cx, E_USAGE, "%s: the model has no '%s' there%s", option, glob,
             did_you_mean(cx, glob, values_names(cx, values)));
    return alike.count ? alike : others;
}

/* `to` differs from the value's type in its element type, or else has rank 1 for 0 or the reverse. */
static Value *converted(Builder *b, Value *v, const Type *to) {
    model_import_standard_operators(b->cx, b->graph->model);
    if (to->dtype != v->type.dtype) return build_cast(b, v, to->dtype);
    return build_reshape(b, v, to->rank ? INTS(1) : NO_INTS);
}

static const Declared *declared_as(Ctx *cx, const Value *v, const Type *to) {
    Declared *declared = v->declared ? COPY(cx, v->declared, 1) : NEW(cx, Declared, 1);
    if (to->rank != v->type.rank) *declared = (Declared){KIND_TENSOR, .rank = 1, .dims = {{1}}};
    if (to->dtype != v->type.dtype) declared->earlier_dtype = v->type.dtype;
    declared->dtype = to->dtype;
    declared->source = NULL;
    return declared;
}

static void name_inner_value(Ctx *cx, Value *inner, const char *name, const Type *outer) {
    const char *kind = inner->type.dtype == outer->dtype ? "scalar" : dtype_name(inner->type.dtype);
    value_set_name(cx, inner, fresh_value_name(cx, inner->graph->model, format(cx, "%s_as_%s", name, kind)));
}

static bool retype_input(Ctx *cx, const char *option, Value *input, const Type *to) {
    Graph *g = input->graph;
    Type inside = input->type;
    if (input->weight || value_is_output(input))
        return fail(cx, E_USAGE, "%s: '%s' has a default or is an output too, and so keeps its type", option,
                    input->name);
    input->declared = declared_as(cx, input, to);
    input->type = *to;
    Value *inner = converted(&(Builder){cx, g, g->first}, input, &inside);
    if (!inner) return false;
    name_inner_value(cx, inner, input->name, to);
    graph_redirect(cx, input, inner, inner->producer);
    return true;
}

static bool retype_output(Ctx *cx, const char *option, Value *output, const Type *to) {
    Graph *g = output->graph;
    const char *name = output->name;
    if (output->is_input) return fail(cx, E_USAGE, "%s: '%s' is an input too, and so keeps its type", option, name);
    Value *outer = converted(&(Builder){cx, g}, output, to);
    if (!outer) return false;
    outer->declared = declared_as(cx, output, to);
    output->declared = NULL;
    name_inner_value(cx, output, name, to);
    outer->name = name;
    for (const Use *use = output->uses, *next; use; use = next) {
        next = use->next;
        if (use->node == g->exit) node_set_input(cx, g->exit, use->index, outer);
    }
    return true;
}

/* The DType that each value is to get, by address. A name goes before a glob, and a later glob before an earlier. */
static Map wanted_types(Ctx *cx, const char *option, Values values, Names pairs) {
    Map wanted = {0};
    for (int by_name = 0; by_name < 2; by_name++)
        EACH(pair, pairs) {
            const char *colon = strrchr(*pair, ':'), *name = str_copy(cx, (Str){*pair, colon - *pair});
            Value *named = values_find(values, name);
            if ((named != NULL) != by_name) continue;
            DType *dtype = COPY(cx, &(DType){dtype_called(cx, option, colon + 1)}, 1);
            if (named && !holds_numbers(named)) fail(cx, E_USAGE, "%s: '%s' is not a tensor of numbers", option, name);
            Values chosen = named ? VALUES(named) : tensors_matching(cx, option, values, name, *dtype);
            EACH(v, chosen) *map_slot_by_address(cx, &wanted, *v) = dtype;
        }
    return wanted;
}

static bool retype_each(Ctx *cx, Graph *g, Names pairs, bool inputs) {
    const char *option = inputs ? "input_types" : "output_types";
    Values values = inputs ? g->inputs : graph_outputs(g);
    Map wanted = wanted_types(cx, option, values, pairs);
    for (int i = 0; i < values.count && ok(cx); i++) {
        Value *v = values.at[i];
        const DType *dtype = map_get_by_address(&wanted, v);
        if (!dtype || *dtype == v->type.dtype) continue;
        Type to = v->type;
        to.dtype = *dtype;
        (inputs ? retype_input : retype_output)(cx, option, v, &to);
    }
    return ok(cx);
}

bool retype_interface(Ctx *cx, Model *model, Names input_types, Names output_types) {
    if (!input_types.count && !output_types.count) return true;
    return retype_each(cx, model->graph, input_types, true) && retype_each(cx, model->graph, output_types, false) &&
           infer_model(cx, model);
}

static bool lift_each(Ctx *cx, Values values, bool inputs) {
    EACH(v, values) {
        Type to = type_tensor((*v)->type.dtype, 1);
        to.dims[0] = dim_of(1);
        if (is_scalar(*v) && !(inputs ? retype_input : retype_output)(cx, "forbid=" FORM_SCALARS, *v, &to))
            return false;
    }
    return true;
}

bool lift_interface(Ctx *cx, Model *model) {
    return lift_each(cx, model->graph->inputs, true) && lift_each(cx, graph_outputs(model->graph), false) &&
           infer_model(cx, model);
}
