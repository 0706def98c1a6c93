#include "passes/rewrite/rewrite.h"

#include "core/graph/history.h"
#include "passes/rewrite/cost.h"
#include "passes/rewrite/forms.h"
#include "passes/rewrite/naming.h"
#include "passes/rewrite/origin.h"
#include "passes/rewrite/rounding.h"
#include "passes/targets/runtime_gaps.h"

static void add_names(Ctx *cx, Names *names, Values values) {
    EACH(v, values)
        if (*v && (*v)->name && *(*v)->name) PUSH(cx, *names, (*v)->name);
}

static RewriteRecord record_at(const Rewrite *rw, const Node *anchor) {
    const char *place = anchor->origin && anchor->origin->sources.count && !*anchor->name
                            ? anchor->origin->sources.at[0]
                            : node_handle(anchor);
    return (RewriteRecord){rw->rule, anchor->lineage, place, .requested = rw->run->requested,
                           .number = model_node_number(rw->run->model, anchor->lineage)};
}

static void add_to_log(const Rewrite *rw) {
    rule_tally(rw->run, rw->rule)->rewrites++;
    PUSH(rw->b.cx, rw->run->log, rw->record);
}

Rewrite rewrite_at(PassRun *run, const char *rule, Node *anchor) {
    return (Rewrite){
        {run->cx, anchor->graph, anchor, .folds = true}, run, rule, anchor, .is_exact = run->pass_is_exact};
}

void rewrite_replace(Rewrite *rw, Value *old, Value *successor) {
    if (!successor)
        fail(rw->b.cx, E_UNSUPPORTED, "%s has nothing to put in the place of '%s'", rw->rule, old->name);
    else if (old != successor)
        PUSH(rw->b.cx, rw->replacements, (Replacement){old, successor});
}

void rewrite_attribute(Rewrite *rw, Node *n) {
    for (int i = (int)rw->made_for.count; i < rw->b.made.count; i++)
        *map_slot_by_address(rw->b.cx, &rw->made_for, rw->b.made.at[i]) = n;
}

void rewrite_abandon(Rewrite *rw) {
    build_undo(&rw->b);
    rw->replacements.count = 0;
    forgive(rw->b.cx);
}

bool types_conflict(const Type *a, const Type *b) {
    if (a->dtype && b->dtype && (a->dtype != b->dtype || a->kind != b->kind || a->optional != b->optional)) return true;
    if (!type_has_rank(a) || !type_has_rank(b)) return false;
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
        if (dim_equal(a->dims[axis], b->dims[axis]) == NO) return true;
    return a->rank != b->rank;
}

static bool can_replace(const Replacement *each, Nodes dead) {
    if (types_conflict(&each->old->type, &each->successor->type)) return false;
    EACH_USE(use, each->old)
        if (!value_is_ready_at(each->successor, use->node) && !nodes_have(dead, use->node)) return false;
    return true;
}

static bool inputs_are_ready(const Node *n) {
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && !value_is_ready_at(n->in[i], n)) return false;
    return true;
}

/* Putting an Identity in the place of an equal one would go on for ever. */
static bool changes_nothing(const Rewrite *rw) {
    EACH(each, rw->replacements) {
        const Node *identity = made_by(each->old, ONNX_Identity);
        if (!identity || identity->in[0] != each->successor || !replacing_needs_identity(each->old, each->successor))
            return false;
    }
    return true;
}

static bool node_is_allowed(const PassRun *run, const Node *n, Nodes dead) {
    return operator_is_allowed(run, n->domain, n->op_type) && !(run->forms && brings_forbidden_form(run, n, dead));
}

static bool is_permitted(const Rewrite *rw, const Effects *effects) {
    const PassRun *run = rw->run;
    if (changes_nothing(rw) || effects->orphans_kept || !rule_may_fire(run, rw->rule, rw->anchor)) return false;
    if (effects->identities &&
        !(opset_version(*graph_opsets(rw->b.graph), "") && opcode_is_allowed(run, ONNX_Identity)))
        return false;
    EACH(n, effects->dead)
        if ((*n)->exempt && !run->requested && !node_is(*n, ONNX_Constant)) return false;
    EACH(each, rw->replacements)
        if (!can_replace(each, effects->dead)) return false;
    EACH(n, effects->made)
        if (!inputs_are_ready(*n) || !(run->requested || node_is_allowed(run, *n, effects->dead))) return false;
    return true;
}

/* NULL if there is none. A conversion that was asked for cannot be left out, so only the verdict and the notes tell. */
static const char *objection_to(const Rewrite *rw, const Effects *effects) {
    if (!is_permitted(rw, effects)) return "changes nothing, reads a later value, or is ruled out by the options";
    if (rw->run->requested) return NULL;
    if (!rounding_is_harmless(rw, effects))
        return "may round differently, and a later node depends on the last bits; write `exact` if it does not";
    if (any_runtime_gap(effects->made) && !any_runtime_gap(effects->dead))
        return "needs a kernel that ONNX Runtime lacks for that type and opset";
    return NULL;
}

/* Readers were inferred in terms of the old value's symbols, which hold for its successor too. If the old one is
 * [batch, 8] and a new Reshape gives [?, 8], that becomes [batch, 8]. */
static void inherit_shape(Value *successor, const Value *old) {
    Type *t = &successor->type;
    if (successor->name || !successor->producer || t->kind != old->type.kind || !type_has_rank(&old->type)) return;
    for (int axis = 0; axis < old->type.rank; axis++)
        if (!type_has_rank(t) || !dim_is_number(t->dims[axis])) t->dims[axis] = old->type.dims[axis];
    t->rank = old->type.rank;
    successor->producer->stale = true;
}

static void apply(Rewrite *rw, const Effects *effects) {
    Ctx *cx = rw->b.cx;
    rw->record = record_at(rw, rw->anchor);
    Change *outer = history_enter(cx, rw->run->model, (Change){rw->rule});
    history_note_made(cx, rw->run->model, effects->made);
    rounding_commit(rw, effects);
    if (rw->run->requested && !names_have(rw->run->taken_apart, rw->anchor->op_type))
        PUSH(cx, rw->run->taken_apart, rw->anchor->op_type);
    name_new_nodes(rw, effects);
    EACH(each, rw->replacements) {
        add_names(cx, &rw->record.values, VALUES(each->old));
        inherit_shape(each->successor, each->old);
        Node *identity = graph_replace(cx, each->old, each->successor);
        if (identity) identity->lineage = rw->anchor->lineage;
    }
    name_new_values(rw, effects);
    EACH(n, effects->made) add_names(cx, &rw->record.values, (Values){(*n)->out, (*n)->out_count});
    for (int i = rw->b.made.count - 1; i >= 0; i--) graph_erase_if_dead(cx, rw->b.made.at[i]);
    EACH(each, rw->replacements)
        if (each->old->producer) graph_erase_if_dead(cx, each->old->producer);
    history_resume(rw->run->model, outer);
    add_to_log(rw);
}

static int64_t gain_of(Ctx *cx, const Effects *effects) {
    int64_t gain = -(int64_t)effects->identities * (NODE_COST - 1); /* an Identity is the cheapest node of all */
    EACH(n, effects->dead) gain += node_cost(cx, *n);
    EACH(n, effects->made) gain -= node_cost(cx, *n);
    return gain;
}

int64_t rewrite_gain(Rewrite *rw) {
    if (!ok(rw->b.cx)) return 0;
    Effects effects = rewrite_effects(rw);
    return gain_of(rw->b.cx, &effects);
}

static bool commit(Rewrite *rw, bool must_gain) {
    if (ok(rw->b.cx)) {
        Effects effects = rewrite_effects(rw);
        rw->refusal = must_gain && gain_of(rw->b.cx, &effects) <= 0 ? "would not pay" : objection_to(rw, &effects);
        if (!rw->refusal) {
            apply(rw, &effects);
            return true;
        }
    }
    rewrite_abandon(rw);
    return false;
}

bool rewrite_commit(Rewrite *rw) { return commit(rw, false); }

bool rewrite_commit_if_cheaper(Rewrite *rw) { return commit(rw, true); }

bool rewrite_value(PassRun *run, const char *rule, Value *old, Value *successor) {
    Rewrite rw = rewrite_at(run, rule, old->producer ? old->producer : old->uses->node);
    rewrite_replace(&rw, old, successor);
    return rewrite_commit(&rw);
}

void rewrite_describe(Rewrite *rw, const Node *anchor, Values changed) {
    rw->record = record_at(rw, anchor);
    add_names(rw->b.cx, &rw->record.values, changed);
}

bool rewrite_in_place(PassRun *run, Node *anchor, InPlaceEdit *edit, void *context) {
    if (!run->requested && !rule_may_fire(run, run->pass, anchor)) return false;
    Rewrite rw = rewrite_at(run, run->pass, anchor);
    rw.b.folds = false;
    rewrite_describe(&rw, anchor, (Values){anchor->out, anchor->out_count});
    Change *outer = history_enter(run->cx, run->model, (Change){rw.rule});
    bool has_changed = edit(&rw, context) && ok(run->cx);
    if (has_changed) {
        history_note_changed(run->cx, anchor);
        add_to_log(&rw);
    }
    history_resume(run->model, outer);
    return has_changed;
}
