#include "passes/edit/retype.h"

#include "core/infer/build.h"
#include "core/infer/infer.h"
#include "core/types/convert.h"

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

static Value *tensor_called(Ctx *cx, const char *option, Values values, const char *name) {
    Names known = {0};
    EACH(v, values) {
        PUSH(cx, known, (*v)->name);
        if (!same((*v)->name, name)) continue;
        if ((*v)->type.kind == KIND_TENSOR && !(*v)->type.optional && (*v)->declared &&
            dtype_converts((*v)->type.dtype))
            return *v;
        fail(cx, E_USAGE, "%s: '%s' is not a tensor of numbers", option, name);
    }
    fail(cx, E_USAGE, "%s: the model has no '%s' there%s", option, name, did_you_mean(cx, name, known));
    return NULL;
}

static const Declared *declared_as(Ctx *cx, const Value *v, DType dtype) {
    Declared *declared = COPY(cx, v->declared, 1);
    declared->dtype = dtype;
    declared->source = NULL;
    return declared;
}

static bool retype_input(Ctx *cx, Value *input, DType dtype) {
    Graph *g = input->graph;
    DType inside = input->type.dtype;
    if (input->weight || value_is_output(input))
        return fail(cx, E_USAGE, "input_types: '%s' has a default or is an output too, and so keeps its type",
                    input->name);
    input->declared = declared_as(cx, input, dtype);
    input->type.dtype = dtype;
    Value *cast = build_cast(&(Builder){cx, g, g->first}, input, inside);
    if (!cast) return false;
    value_set_name(cx, cast, fresh_value_name(cx, g->model, format(cx, "%s_as_%s", input->name, dtype_name(inside))));
    graph_redirect(cx, input, cast, cast->producer);
    return true;
}

static bool retype_output(Ctx *cx, Value *output, DType dtype) {
    Graph *g = output->graph;
    const char *name = output->name;
    if (output->is_input) return fail(cx, E_USAGE, "output_types: '%s' is an input too, and so keeps its type", name);
    Value *cast = build_cast(&(Builder){cx, g}, output, dtype);
    if (!cast) return false;
    cast->declared = declared_as(cx, output, dtype);
    output->declared = NULL;
    value_set_name(cx, output,
                   fresh_value_name(cx, g->model, format(cx, "%s_as_%s", name, dtype_name(output->type.dtype))));
    cast->name = name;
    for (int i = 0; i < g->exit->in_count; i++)
        if (g->exit->in[i] == output) node_set_input(cx, g->exit, i, cast);
    return true;
}

static bool retype_each(Ctx *cx, Graph *g, Names pairs, bool inputs) {
    const char *option = inputs ? "input_types" : "output_types";
    EACH(pair, pairs) {
        const char *colon = strrchr(*pair, ':');
        Value *v =
            tensor_called(cx, option, inputs ? g->inputs : graph_outputs(g), str_copy(cx, (Str){*pair, colon - *pair}));
        DType dtype = dtype_called(cx, option, colon + 1);
        if (!ok(cx) || (dtype != v->type.dtype && !(inputs ? retype_input : retype_output)(cx, v, dtype))) return false;
    }
    return true;
}

bool retype_interface(Ctx *cx, Model *model, Names input_types, Names output_types) {
    if (!input_types.count && !output_types.count) return true;
    return retype_each(cx, model->graph, input_types, true) && retype_each(cx, model->graph, output_types, false) &&
           infer_model(cx, model);
}
