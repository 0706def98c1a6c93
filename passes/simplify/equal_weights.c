#include "passes/simplify/simplify.h"

/* Shape inference in other tools does not see an outer graph's constants, so small ones stay in their own graph. */
static const Graph *home_of(const Value *v) {
    const Graph *g = v->graph;
    while (g->parent && tensor_count(v->weight) > MAX_ITEMS) g = g->parent->graph;
    return g;
}

static bool are_equal(const void *a, const void *b) {
    const Value *one = a, *other = b;
    return home_of(one) == home_of(other) && tensor_equal(one->weight, other->weight);
}

/* Equal weights in two branches need a copy that both can see. */
static Value *hoist(PassRun *run, Value *v) {
    Value *outer = graph_add_weight(run->cx, (Graph *)home_of(v), NULL, v->weight);
    value_set_name(run->cx, outer, fresh_value_name(run->cx, run->model, v->name));
    return rewrite_value(run, run->pass, v, outer) ? outer : v;
}

bool merge_equal_weights(PassRun *run) {
    Ctx *cx = run->cx;
    Map seen = {0};
    Graphs graphs = model_graphs(cx, run->model);
    EACH(each, graphs) {
        Graph *g = *each;
        if (g->function && function_is_marked(g->function)) continue;
        for (int i = 0; i < g->weights.count && ok(cx); i++) {
            Value *v = g->weights.at[i];
            if (v->is_input || v->kept || value_is_output(v) || !v->use_count) continue;
            void **slot =
                map_slot_hashed(cx, &seen, v, hash_mix(tensor_hash(v->weight), (uintptr_t)home_of(v)), are_equal);
            if (*slot && !value_is_ready_at(*slot, g->exit)) *slot = hoist(run, *slot);
            if (*slot)
                rewrite_value(run, run->pass, v, *slot);
            else
                *slot = v;
        }
    }
    EACH(g, graphs) graph_sweep_weights(*g);
    return ok(cx);
}
