#include "passes/rewrite.h"

#include "core/ops/vision/plugin.h"
#include "passes/convert/convert.h"
#include "passes/convert/forms.h"
#include "passes/cost.h"
#include "passes/naming.h"
#include "passes/origin.h"
#include "passes/rounding.h"
#include "passes/runtime_gaps.h"

static bool is_banned(const Policy *policy, const char *rule, const Node *anchor) {
    EACH(ban, policy->bans)
        if (same(ban->rule, rule) && (ban->lineage == EVERYWHERE || ban->lineage == anchor->lineage)) return true;
    return false;
}

bool rule_may_fire(const PassRun *run, const char *rule, const Node *anchor) {
    const Policy *policy = run->policy;
    if (policy->stops_early && run->log.count >= policy->most_rewrites) return false;
    if (is_banned(policy, rule, anchor)) return false;
    if (run->requested) return true;
    if (anchor->exempt) return false;
    return !names_have(policy->skip, rule) && (run->pass_selected || names_have(policy->passes, rule));
}

bool operator_is_allowed(const PassRun *run, const char *domain, const char *op_type) {
    const Policy *policy = run->policy;
    if (policy->opset && opset_lacks(policy->opset, domain, op_type)) return false;
    /* A composite that `allow` names stays, whatever the target. */
    if (policy->target == TARGET_PRIMITIVE && operator_is_composite(domain, op_type) &&
        !names_have(policy->allow, op_type))
        return false;
    if (!policy->forbid.count && !policy->allow.count) return true;
    if (same(domain, PLUGIN_DOMAIN)) return false;
    const char *qualified = qualified_op_type(run->cx, domain, op_type);
    if (names_have(policy->forbid, op_type) || names_have(policy->forbid, qualified)) return false;
    return !policy->allow.count || map_get(&run->allowed, op_type) || map_get(&run->allowed, qualified);
}

RuleTally *rule_tally(PassRun *run, const char *rule) {
    void **slot = map_slot(run->cx, &run->tallies_by_rule, rule);
    if (!*slot) {
        RuleTally *tally = *slot = NEW(run->cx, RuleTally, 1);
        *tally = (RuleTally){.pass = run->pass, .rule = rule};
        PUSH(run->cx, run->tallies, tally);
    }
    return *slot;
}

static RewriteRecord *open_record(PassRun *run, const char *rule, const Node *anchor) {
    const char *place = anchor->origin && anchor->origin->sources.count && !*anchor->name
                            ? anchor->origin->sources.at[0]
                            : node_handle(anchor);
    rule_tally(run, rule)->rewrites++;
    PUSH(run->cx, run->log, (RewriteRecord){rule, anchor->lineage, place, .requested = run->requested});
    return &run->log.at[run->log.count - 1];
}

static void record_values(Ctx *cx, RewriteRecord *record, Values values) {
    EACH(v, values)
        if (*v && (*v)->name && *(*v)->name) PUSH(cx, record->values, (*v)->name);
}

void rewrite_record(PassRun *run, const char *rule, const Node *anchor, Values changed) {
    record_values(run->cx, open_record(run, rule, anchor), changed);
}

Rewrite rewrite_at(PassRun *run, const char *rule, Node *anchor) {
    return (Rewrite){
        {run->cx, anchor->graph, anchor, .folds = true}, run, rule, anchor, .is_exact = run->pass_is_exact};
}

void rewrite_replace(Rewrite *rw, Value *old, Value *heir) {
    if (!heir)
        fail(rw->b.cx, E_UNSUPPORTED, "%s has nothing to put in the place of '%s'", rw->rule, old->name);
    else if (old != heir)
        PUSH(rw->b.cx, rw->replacements, (Replacement){old, heir});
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

static bool can_replace(const Replacement *each) {
    if (types_conflict(&each->old->type, &each->heir->type)) return false;
    EACH_USE(use, each->old)
        if (!value_is_ready_at(each->heir, use->node)) return false;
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
        if (!identity || identity->in[0] != each->heir || !replacing_needs_identity(each->old, each->heir))
            return false;
    }
    return true;
}

static bool node_is_allowed(const PassRun *run, const Node *n, Nodes idle) {
    return operator_is_allowed(run, n->domain, n->op_type) && !(run->forms && brings_forbidden_form(run, n, idle));
}

static bool is_permitted(const Rewrite *rw, const Fallout *fallout) {
    const PassRun *run = rw->run;
    if (changes_nothing(rw) || fallout->strands_kept || !rule_may_fire(run, rw->rule, rw->anchor)) return false;
    if (fallout->identities &&
        !(opset_version(*graph_opsets(rw->b.graph), "") && opcode_is_allowed(run, ONNX_Identity)))
        return false;
    EACH(n, fallout->idle)
        if ((*n)->exempt && !run->requested && !node_is(*n, ONNX_Constant)) return false;
    EACH(each, rw->replacements)
        if (!can_replace(each)) return false;
    EACH(n, fallout->made)
        if (!inputs_are_ready(*n) || !(run->requested || node_is_allowed(run, *n, fallout->idle))) return false;
    return true;
}

/* NULL if there is none. A conversion that was asked for cannot be left out, so only the verdict and the notes tell. */
static const char *objection_to(const Rewrite *rw, const Fallout *fallout) {
    if (!is_permitted(rw, fallout)) return "changes nothing, reads a later value, or is ruled out by the options";
    if (rw->run->requested) return NULL;
    if (!rounding_is_harmless(rw, fallout))
        return "may round differently, and a later node depends on the last bits; write `exact` if it does not";
    if (any_runtime_gap(fallout->made) && !any_runtime_gap(fallout->idle))
        return "needs a kernel that ONNX Runtime lacks for that type and opset";
    return NULL;
}

/* Readers were inferred in terms of the old value's symbols, which hold for the new one too. */
static void inherit_shape(Value *heir, const Value *old) {
    Type *t = &heir->type;
    if (heir->name || !heir->producer || t->kind != old->type.kind || !type_has_rank(&old->type)) return;
    for (int axis = 0; axis < old->type.rank; axis++)
        if (!type_has_rank(t) || !dim_is_number(t->dims[axis])) t->dims[axis] = old->type.dims[axis];
    t->rank = old->type.rank;
    heir->producer->stale = true;
}

static void apply(Rewrite *rw, const Fallout *fallout) {
    Ctx *cx = rw->b.cx;
    RewriteRecord *record = open_record(rw->run, rw->rule, rw->anchor);
    rounding_commit(rw, fallout);
    if (rw->run->requested && !names_have(rw->run->taken_apart, rw->anchor->op_type))
        PUSH(cx, rw->run->taken_apart, rw->anchor->op_type);
    name_new_nodes(rw, fallout);
    EACH(each, rw->replacements) {
        record_values(cx, record, VALUES(each->old));
        inherit_shape(each->heir, each->old);
        Node *identity = graph_replace(cx, each->old, each->heir);
        if (identity) identity->lineage = rw->anchor->lineage;
    }
    name_new_values(rw, fallout);
    EACH(n, fallout->made) record_values(cx, record, (Values){(*n)->out, (*n)->out_count});
    for (int i = rw->b.made.count - 1; i >= 0; i--) graph_erase_if_idle(cx, rw->b.made.at[i]);
    EACH(each, rw->replacements)
        if (each->old->producer) graph_erase_if_idle(cx, each->old->producer);
}

static int64_t gain_of(Ctx *cx, const Fallout *fallout) {
    int64_t gain = -(int64_t)fallout->identities * (NODE_COST - 1); /* an Identity is the cheapest node of all */
    EACH(n, fallout->idle) gain += node_cost(cx, *n);
    EACH(n, fallout->made) gain -= node_cost(cx, *n);
    return gain;
}

int64_t rewrite_gain(Rewrite *rw) {
    if (!ok(rw->b.cx)) return 0;
    Fallout fallout = rewrite_fallout(rw);
    return gain_of(rw->b.cx, &fallout);
}

static bool commit(Rewrite *rw, bool must_gain) {
    if (ok(rw->b.cx)) {
        Fallout fallout = rewrite_fallout(rw);
        rw->refusal = must_gain && gain_of(rw->b.cx, &fallout) <= 0 ? "would not pay" : objection_to(rw, &fallout);
        if (!rw->refusal) {
            apply(rw, &fallout);
            return true;
        }
    }
    rewrite_abandon(rw);
    return false;
}

bool rewrite_commit(Rewrite *rw) { return commit(rw, false); }

bool rewrite_commit_if_cheaper(Rewrite *rw) { return commit(rw, true); }

bool rewrite_value(PassRun *run, const char *rule, Value *old, Value *heir) {
    Rewrite rw = rewrite_at(run, rule, old->producer ? old->producer : old->uses->node);
    rewrite_replace(&rw, old, heir);
    return rewrite_commit(&rw);
}
