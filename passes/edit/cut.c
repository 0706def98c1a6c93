#include "passes/edit/cut.h"

#include "passes/edit/interface.h"

static Value *find_tensor(Ctx *cx, const Model *model, const char *option, const char *name) {
    Values values = model_values(cx, model);
    Names known = {0};
    EACH(v, values) {
        if ((*v)->graph != model->graph) continue;
        if (same((*v)->name, name)) return *v;
        PUSH(cx, known, (*v)->name);
    }
    fail(cx, E_USAGE, "%s: the main graph has no tensor '%s'%s", option, name, did_you_mean(cx, name, known));
    return NULL;
}

/* An input or output must state its type. */
static bool declare(Ctx *cx, Value *v, const char *option) {
    const Type *t = &v->type;
    if (v->is_input || value_is_output(v) || (v->declared && !t->dtype)) return true;
    if (!t->dtype || (t->kind == KIND_TENSOR && !type_has_rank(t)))
        return fail(cx, E_USAGE, "%s: the type and rank of '%s' cannot be inferred; cut at another tensor", option,
                    v->name);
    declare_as_inferred(cx, v);
    return true;
}

static bool cut_outputs(Ctx *cx, Model *model, Names names) {
    Values outputs = {0};
    for (int i = 0; i < names.count; i++) {
        if (names_have((Names){names.at, i}, names.at[i])) continue;
        Value *v = find_tensor(cx, model, "outputs", names.at[i]);
        if (!v || !declare(cx, v, "outputs")) return false;
        PUSH(cx, outputs, v);
    }
    if (outputs.count) graph_set_outputs(cx, model->graph, outputs);
    return true;
}

static bool drop_outputs(Ctx *cx, Graph *g, Names names) {
    Values outputs = graph_outputs(g), kept = {0};
    Names known = {0};
    EACH(v, outputs) {
        PUSH(cx, known, (*v)->name);
        if (!names_have(names, (*v)->name)) PUSH(cx, kept, *v);
    }
    EACH(name, names)
        if (!names_have(known, *name))
            return fail(cx, E_USAGE, "drop_outputs: the model has no output '%s'%s", *name,
                        did_you_mean(cx, *name, known));
    if (!names.count) return true;
    if (!kept.count) return fail(cx, E_USAGE, "drop_outputs: no output would be left; keep at least one");
    graph_set_outputs(cx, g, kept);
    return true;
}

static bool cut_input(Ctx *cx, Model *model, const char *name) {
    Value *v = find_tensor(cx, model, "inputs", name);
    if (!v || !declare(cx, v, "inputs")) return false;
    if (v->is_input) return true;
    Value *input = graph_add_input(cx, model->graph, name);
    input->declared = v->declared;
    value_set_name(cx, v, fresh_value_name(cx, model, name)); /* its node may stay, for another output */
    graph_redirect(cx, v, input, NULL);
    return true;
}

bool cut_model(Ctx *cx, Model *model, Names inputs, Names outputs, Names dropped) {
    Graph *g = model->graph;
    if (!cut_outputs(cx, model, outputs) || !drop_outputs(cx, g, dropped)) return false;
    EACH(name, inputs)
        if (!cut_input(cx, model, *name)) return false;
    for (Node *n = g->last; n; n = n->previous)
        if (!node_is_needed(n)) graph_erase(n);
    for (int i = g->inputs.count - 1; i >= 0; i--) {
        Value *input = g->inputs.at[i];
        if (names_have(inputs, input->name)) continue;
        if (!input->use_count)
            graph_remove_input(g, input);
        else if (inputs.count && !input->weight)
            note(cx, "The input '%s' stays, since the outputs still depend on it.", input->name);
    }
    graph_sweep_weights(g);
    return true;
}
