#include "core/interp/interp.h"

#include <inttypes.h>

static const char *declared_text(Ctx *cx, const Declared *declared) {
    Text text = {0};
    if (declared->kind == KIND_MAP)
        return format(cx, "a map: the arrays NAME.keys of %s, and NAME.values of %s", dtype_name(declared->key_dtype),
                      dtype_name(declared->dtype));
    text_printf(cx, &text, "%s%s", declared->kind == KIND_SEQUENCE ? "a sequence of " : "",
                dtype_name(declared->dtype));
    for (int axis = 0; axis < declared->rank; axis++) {
        text_printf(cx, &text, axis ? "," : "[");
        if (declared->dims[axis].size >= 0)
            text_printf(cx, &text, "%" PRId64, declared->dims[axis].size);
        else
            text_printf(cx, &text, "%s", declared->dims[axis].name ? declared->dims[axis].name : "?");
    }
    text_printf(cx, &text, "%s", declared->rank > 0 ? "]" : declared->rank == 0 ? "[]" : "");
    return text_string(&text);
}

static bool fits(const Tensor *t, const Declared *declared) {
    if (declared->kind == KIND_OTHER || declared->dtype == DT_UNDEFINED) return true;
    if (t->kind != declared->kind) return false;
    if (t->kind == KIND_MAP) return t->dtype == declared->dtype && map_keys(t)->dtype == declared->key_dtype;
    if (t->kind == KIND_SEQUENCE) return t->dims[0] == 0 || t->dtype == declared->dtype;
    if (t->dtype != declared->dtype || (declared->rank != RANK_UNKNOWN && t->rank != declared->rank)) return false;
    for (int axis = 0; axis < declared->rank; axis++)
        if (declared->dims[axis].size >= 0 && declared->dims[axis].size != t->dims[axis]) return false;
    return true;
}

static bool bind_input(Ctx *cx, const Value *input, const Tensor *given, Tensor *bound) {
    const Declared *declared = input->declared;
    if (!given || !tensor_present(given)) {
        *bound = input->weight ? *input->weight : (Tensor){0};
        return input->weight || (declared && declared->optional) ||
               fail(cx, E_BAD_DATA, "the input '%s' is missing; supply it as %s", input->name,
                    declared ? declared_text(cx, declared) : "an array of that name");
    }
    *bound = *given;
    return !declared || fits(given, declared) ||
           fail(cx, E_BAD_DATA, "the input '%s' must be %s, but is %s%s%s", input->name, declared_text(cx, declared),
                given->kind == KIND_SEQUENCE ? "a sequence of " : "", dtype_name(given->dtype),
                given->kind == KIND_TENSOR ? ints_text(cx, tensor_dims(given)) : "");
}

/* An archive of arrays holds a map as two. */
static NamedTensors with_map_joined(Ctx *cx, NamedTensors feed, const char *name) {
    const Tensor *keys = tensor_named(feed, format(cx, "%s.keys", name)),
                 *values = tensor_named(feed, format(cx, "%s.values", name));
    NamedTensor map = {name};
    if (!keys || !values || !tensor_of_map(cx, &map.tensor, keys, values)) return feed;
    NamedTensors joined = {0};
    PUSH(cx, joined, map);
    EACH(item, feed)
        if (&item->tensor != keys && &item->tensor != values) PUSH(cx, joined, *item);
    return joined;
}

bool interp_bind(Ctx *cx, const Graph *g, NamedTensors feed, Tensor inputs[]) {
    Map given = {0}, known = {0};
    Names names = {0};
    EACH(input, g->inputs) {
        map_put(cx, &known, (*input)->name, *input);
        PUSH(cx, names, (*input)->name);
        if ((*input)->type.kind == KIND_MAP) feed = with_map_joined(cx, feed, (*input)->name);
    }
    if (!ok(cx)) return false;
    EACH(item, feed) {
        if (!map_get(&known, item->name))
            return fail(cx, E_BAD_DATA, "the model has no input '%s'%s", item->name,
                        did_you_mean(cx, item->name, names));
        map_put(cx, &given, item->name, &item->tensor);
    }
    for (int i = 0; i < g->inputs.count; i++)
        if (!bind_input(cx, g->inputs.at[i], map_get(&given, g->inputs.at[i]->name), &inputs[i])) return false;
    return true;
}

Session *interp_open(Ctx *cx, const Model *model) {
    Program *program = NEW(cx, Program, 1);
    return program_of_graph(cx, model->graph, program) ? session_open(cx, program) : NULL;
}

bool interp_run_node(Ctx *cx, const Node *n, const Tensor inputs[], Tensor outputs[]) {
    Program program;
    for (int i = 0; i < n->out_count; i++) outputs[i] = (Tensor){0};
    return program_of_node(cx, n, &program) && session_run(session_open(cx, &program), inputs, outputs);
}
