/* Makes the plan's rewrites. The model is a second copy of the one that was studied, so its nodes have the same ids. */
#include "passes/quantize/study.h"

static const char *const rule_names[FORM_COUNT] = {NULL,
                                                   "quantize-weights8",
                                                   "quantize-weights4",
                                                   "quantize-blockwise",
                                                   "quantize-rows",
                                                   "quantize-dynamic",
                                                   "quantize-static"};

static Node **nodes_by_id(Ctx *cx, const Model *model) {
    Node **nodes = NEW(cx, Node *, model->node_count);
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs)
        EACH_NODE(n, *g) nodes[n->id] = n;
    return nodes;
}

static bool commit(Rewrite *rw) {
    Error error = rw->b.cx->error;
    if (rewrite_commit(rw) || !ok(rw->b.cx)) return ok(rw->b.cx);
    return fail(rw->b.cx, E_INTERNAL, "%s at %s: %s", rw->rule, node_label(rw->b.cx, rw->anchor),
                error.code ? error.message : rw->refusal);
}

static bool rewrite_layer(Emitter *e, PassRun *run, const Layer *layer, Node *const nodes[]) {
    const Choice *choice = choice_of(layer->group);
    Node *n = nodes[layer->node->id], *last = covers_last(layer, choice, true) ? nodes[layer->last->id] : n;
    Rewrite rw = rewrite_at(run, rule_names[choice->form], n);
    rw.b.folds = false;
    e->b = &rw.b;
    Values outputs = emit_layer(e, layer, choice, (Values){n->in, n->in_count});
    for (int i = 0; i < outputs.count; i++)
        if (node_has_output(last, i)) rewrite_replace(&rw, last->out[i], outputs.at[i]);
    e->b = NULL;
    return commit(&rw);
}

/* norm(x) * factors + terms is the norm with gain * factors, and shift * factors + terms. */
static bool fold_into_norm(PassRun *run, Value *scaled) {
    Ctx *cx = run->cx;
    Value *normalised = scaled->producer->in[0], *factors = scaled->producer->in[1];
    int shift, gain = norm_gain_position(normalised, &shift);
    if (gain < 0 || value_sole_user(normalised) != scaled->producer) return true;
    Node *norm = normalised->producer, *add = value_sole_user(scaled);
    bool takes_terms = shift >= 0 && node_is(add, ONNX_Add) && add->in[1]->type.data;
    Rewrite rw = rewrite_at(run, "quantize-fold-into-norm", norm);
    int count = takes_terms && shift >= norm->in_count ? shift + 1 : norm->in_count;
    Values inputs = {NEW(cx, Value *, count), count};
    memcpy(inputs.at, norm->in, norm->in_count * sizeof(Value *));
    inputs.at[gain] = BUILD(&rw.b, ONNX_Mul, inputs.at[gain], factors);
    if (shift >= 0 && node_input(norm, shift)) inputs.at[shift] = BUILD(&rw.b, ONNX_Mul, inputs.at[shift], factors);
    if (takes_terms)
        inputs.at[shift] = inputs.at[shift] ? BUILD(&rw.b, ONNX_Add, inputs.at[shift], add->in[1]) : add->in[1];
    const Node *made = build_node_like(&rw.b, norm, inputs);
    for (int i = 0; made && i < norm->out_count; i++) {
        Value *old = i ? norm->out[i] : takes_terms ? add->out[0] : scaled;
        if (value_is_needed(old)) rewrite_replace(&rw, old, made->out[i]);
    }
    return commit(&rw);
}

bool quantize_layers(PassRun *run) {
    Ctx *cx = run->cx;
    Study *study = run->policy->study;
    if (run->model->node_count != study->node_count)
        return fail(cx, E_INTERNAL, "the passes gave another model this time");
    Node **nodes = nodes_by_id(cx, run->model);
    Emitter e = {study, .rounds_pairs = true};
    EACH(layer, study->layers)
        if ((*layer)->group && choice_of((*layer)->group)->form != FORM_FLOAT && !rewrite_layer(&e, run, *layer, nodes))
            return false;
    EACH(scaled, e.scaled)
        if (!fold_into_norm(run, *scaled)) return false;
    Graphs graphs = model_graphs(cx, run->model);
    EACH(g, graphs) graph_sweep_weights(*g);
    return true;
}
