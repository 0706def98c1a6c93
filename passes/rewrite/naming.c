#include "passes/rewrite/naming.h"

#include "core/graph/history.h"
#include "passes/rewrite/origin.h"

static void take_over(Node *successor, const Node *old) {
    successor->name = old->name;
    successor->module = old->module;
    successor->doc = old->doc;
    successor->metadata = old->metadata;
    successor->lineage = old->lineage;
}

/* "conv1.weight_1" tells a reader more than "constant_17". */
static void name_weights_after(Ctx *cx, const Node *successor, const Node *old) {
    for (int i = 0; i < successor->in_count; i++) {
        Value *weight = successor->in[i];
        const Value *before = node_input(old, i);
        if (weight && weight->weight && !weight->name && before && before->weight && before->name)
            value_set_name(cx, weight, fresh_value_name(cx, successor->graph->model, before->name));
    }
}

/* Dead nodes by operator, each list with its first node last. */
static Map group_by_operator(Ctx *cx, Nodes nodes) {
    Map groups = {0};
    for (int i = nodes.count - 1; i >= 0; i--) {
        void **slot = map_slot(cx, &groups, nodes.at[i]->op_type);
        if (!*slot) *slot = NEW(cx, Nodes, 1);
        PUSH(cx, *(Nodes *)*slot, nodes.at[i]);
    }
    return groups;
}

static Nodes sources_of(const Rewrite *rw, const Effects *effects) {
    Nodes sources = {0};
    EACH(n, effects->dead)
        if (!node_is(*n, ONNX_Constant)) PUSH(rw->b.cx, sources, *n);
    PUSH(rw->b.cx, sources, rw->anchor);
    return sources;
}

static const char *stem_of(const Origin *origin) {
    return origin->sources.count ? origin->sources.at[0] : origin->rule;
}

static void name_by_attribution(const Rewrite *rw, const Effects *effects) {
    Ctx *cx = rw->b.cx;
    Map is_free = {0};
    EACH(n, effects->dead) *map_slot_by_address(cx, &is_free, *n) = *n;
    for (int i = effects->made.count - 1; i >= 0; i--) { /* a copy comes after the nodes that prepare its inputs */
        Node *n = effects->made.at[i], *old = map_get_by_address(&rw->made_for, n);
        n->origin = origin_new(cx, rw->rule, (Nodes){&old, 1});
        take_over(n, old);
        if (same(n->op_type, old->op_type) && map_get_by_address(&is_free, old)) {
            *map_slot_by_address(cx, &is_free, old) = NULL;
            history_note_version(cx, old, n);
            continue;
        }
        n->doc = NULL;
        if (*old->name) n->name = fresh_node_name(cx, rw->run->model, format(cx, "%s_%s", old->name, n->op_type));
    }
}

void name_new_nodes(const Rewrite *rw, const Effects *effects) {
    if (rw->made_for.count) name_by_attribution(rw, effects);
    if (rw->made_for.count || !effects->made.count) return;
    Ctx *cx = rw->b.cx;
    const Origin *origin = origin_new(cx, rw->rule, sources_of(rw, effects));
    Map dead_by_operator = group_by_operator(cx, effects->dead);
    const Node *anchor = rw->anchor;
    bool anchor_is_free = false;
    EACH(n, effects->dead) anchor_is_free |= *n == anchor;
    Nodes nameless = {0};
    EACH(each, effects->made) {
        Node *n = *each;
        Nodes *alike = map_get(&dead_by_operator, n->op_type);
        const Node *old = alike && alike->count ? alike->at[--alike->count] : NULL;
        n->origin = origin;
        if (!old) {
            PUSH(cx, nameless, n);
            continue;
        }
        take_over(n, old);
        history_note_version(cx, old, n);
        name_weights_after(cx, n, old);
        anchor_is_free &= old != anchor;
    }
    /* A node that an earlier rule remade with others has them all as its sources, and any of them may be the first. */
    const char *stem = anchor->origin && names_have(origin->sources, anchor->name) ? anchor->name : stem_of(origin);
    EACH(each, nameless) {
        Node *n = *each;
        take_over(n, anchor);
        if (anchor_is_free && n == rw->replacements.at[0].successor->producer) continue;
        n->doc = NULL;
        if (*anchor->name) n->name = fresh_node_name(cx, rw->run->model, format(cx, "%s_%s", stem, n->op_type));
    }
}

static void name_if_nameless(Ctx *cx, Value *v, const char *stem, const char *suffix) {
    if (v && !v->name) value_set_name(cx, v, fresh_value_name(cx, v->graph->model, format(cx, "%s_%s", stem, suffix)));
}

void name_new_values(const Rewrite *rw, const Effects *effects) {
    Ctx *cx = rw->b.cx;
    EACH(each, effects->made) {
        const Node *n = *each;
        const char *stem = *n->name ? n->name : stem_of(n->origin);
        for (int i = 0; i < n->in_count; i++) name_if_nameless(cx, n->in[i], stem, "constant");
        for (int i = 0; i < n->out_count; i++) name_if_nameless(cx, n->out[i], stem, *n->name ? "output" : n->op_type);
    }
    EACH(each, rw->replacements) name_if_nameless(cx, each->successor, node_handle(rw->anchor), "constant");
}
