/* Walks that look at the graph and build nothing. */
#include "core/formats/tensorflow/translator.h"

typedef VEC(const TfGraph *) TfGraphs;

static TfGraphs functions_of(Translator *t, const TfNode *node) {
    TfGraphs called = {0};
    if (!node->def) return called;
    if (map_get(&t->function_messages, node->op)) PUSH(t->cx, called, tf_function(t, node, NULL, -1));
    PROTO_EACH(entry, node->def, attr)
        if ((*entry)->key && (*entry)->value && (*entry)->value->func && *(*entry)->key != '_')
            PUSH(t->cx, called, tf_function(t, node, (*entry)->key, -1));
    return ok(t->cx) ? called : (TfGraphs){0};
}

bool tf_list_unknown(Translator *t, Ports outputs) {
    Ctx *cx = t->cx;
    Map seen = {0};
    Ports pending = {0};
    EACH(port, outputs) PUSH(cx, pending, *port);
    for (int next = 0; next < pending.count && ok(cx); next++) {
        TfNode *node = pending.at[next].node;
        bool fed = false;
        EACH(port, node->fed) fed |= port->index == pending.at[next].index;
        if (fed || !node->def || map_get_by_address(&seen, node)) continue;
        *map_slot_by_address(cx, &seen, node) = node;
        const char *name = node->fed.count ? format(cx, "%s:%d", node->name, pending.at[next].index) : node->name;
        if (!map_get(&t->function_messages, node->op)) import_check(t->import, node->op, name);
        EACH(input, node->in) PUSH(cx, pending, *input);
        TfGraphs called = functions_of(t, node);
        EACH(function, called) {
            if (map_get_by_address(&seen, *function)) continue;
            *map_slot_by_address(cx, &seen, *function) = node;
            EACH(result, (*function)->results) PUSH(cx, pending, *result);
        }
    }
    return import_all_known(t->import);
}

static bool writes_in_place(const TfNode *node) {
    return is_listed(node->op, "Assign Scatter*") && !is_listed(node->op, "ScatterNd ScatterNdNonAliasingAdd");
}

/* Freezing leaves a write a constant to go into. That keeps no state, and if nothing else reads it, only the write's
 * own result shows the change. An earlier write answers for itself. */
static bool is_private_write(const TfNode *node) {
    const TfNode *target = node->in.count ? node->in.at[0].node : NULL;
    if (!target || !(tf_is(target, "Const") || writes_in_place(target))) return false;
    EACH(user, target->users)
        if (*user != node && !(tf_is(*user, "Identity") && !(*user)->users.count && !(*user)->controls.count))
            return false;
    return true;
}

static bool changes_a_variable(const TfNode *node) {
    if (writes_in_place(node)) return !is_private_write(node);
    return is_listed(node->op, "Assign* ResourceScatter* ResourceApply* ResourceStridedSliceAssign StridedSliceAssign");
}

/* A function runs the nodes that nothing reads for their effects. */
static void push_effects(Ctx *cx, TfNodes *pending, const TfGraph *function) {
    EACH(node, function->nodes)
        if (!(*node)->users.count && !(*node)->known_pure) PUSH(cx, *pending, *node);
}

static bool all_pure(Translator *t, TfNodes pending) {
    Ctx *cx = t->cx;
    while (pending.count && ok(cx)) {
        TfNode *node = pending.at[--pending.count];
        if (node->known_pure) continue;
        if (changes_a_variable(node))
            return fail(cx, E_UNSUPPORTED,
                        "node '%s' (%s) changes a variable, and ONNX keeps no state between runs; export "
                        "the model for inference, with any state as inputs and outputs",
                        node->name, node->op);
        node->known_pure = true;
        EACH(control, node->controls) PUSH(cx, pending, *control);
        if (tf_passes_on(node) || writes_in_place(node)) PUSH(cx, pending, node->in.at[0].node);
        TfGraphs called = functions_of(t, node);
        EACH(function, called) push_effects(cx, &pending, *function);
    }
    return ok(cx);
}

bool tf_check_pure(Translator *t, TfNode *node) {
    TfNodes pending = {0};
    if (!node->known_pure) PUSH(t->cx, pending, node);
    return all_pure(t, pending);
}

bool tf_check_function_pure(Translator *t, const TfGraph *function) {
    TfNodes pending = {0};
    push_effects(t->cx, &pending, function);
    return all_pure(t, pending);
}
