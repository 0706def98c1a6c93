#include "passes/engine/fire.h"

#include "passes/engine/evaluate.h"
#include "passes/rewrite/rounding.h"

/* An input or output of a new node takes memory, and so counts as several steps. */
enum { STEPS_PER_PORT = 8 };

typedef struct {
    Match *m;
    Rewrite rw;
    Evaluation ev;
    Values results; /* NULL for an optional output that is not there */
} Firing;

static bool give_up(Firing *f, int progress, const Expr *part, const char *reason) {
    Match *m = f->m;
    int before = m->progress;
    m->progress = progress;
    if (is_closest_yet(m) && !error_is_fatal(m->cx->error.code)) {
        if (!ok(m->cx)) reason = format(m->cx, "fails: %s", m->cx->error.message);
        record_miss(m, f->ev.failed_at ? f->ev.failed_at : part, reason);
    }
    m->progress = before;
    return false;
}

static const char *why_not(Truth truth) { return truth == NO ? "does not hold" : "cannot be shown to hold"; }

static bool guard_holds(Firing *f, const Expr *guard, int progress) {
    Truth truth = datum_holds(evaluate(&f->ev, guard));
    return truth == YES || give_up(f, progress, guard, why_not(truth));
}

static bool guards_hold(Firing *f) {
    int progress = GUARDS_REACHED;
    for (const Condition *condition = f->m->conditions; condition; condition = condition->earlier)
        if (!guard_holds(f, condition->guard, progress++)) return false;
    EACH(guard, f->m->rule->body->guards)
        if (!guard_holds(f, *guard, progress++)) return false;
    return true;
}

static void list_results(Firing *f) {
    const RuleBody *body = f->m->rule->body;
    Datums *parts = TEMP(f->ev.cx, Datums, body->results.count);
    int count = 0;
    for (int i = 0; i < body->results.count; i++) {
        parts[i] = evaluate_all(&f->ev, body->results.at[i].replaced);
        count += parts[i].count;
    }
    f->results.at = TEMP(f->ev.cx, Value *, count);
    for (int i = 0; i < body->results.count; i++)
        EACH(d, parts[i]) f->results.at[f->results.count++] = d->kind == D_VALUE ? d->value : NULL;
}

/* Results mostly come in the order of their node's outputs, which spares a wide node the search. */
static bool is_result(const Firing *f, const Value *v) {
    if (v->index < f->results.count && f->results.at[v->index] == v) return true;
    f->m->steps += f->results.count;
    EACH(result, f->results)
        if (*result == v) return true;
    return false;
}

static bool will_be_dead(const Match *m, const Node *n) {
    for (const Found *found = m->nodes; found; found = found->earlier)
        if (found->node == n) return found->is_dead;
    return false;
}

static bool only_dead_nodes_read(const Match *m, const Value *v) {
    EACH_USE(use, v)
        if (!will_be_dead(m, use->node)) return false;
    return !v->kept;
}

/* Marks the matched nodes that the rewrite would leave dead, and returns whether that is all of them. */
static bool mark_dead(const Firing *f) {
    for (Found *found = f->m->nodes; found; found = found->earlier) found->is_dead = true;
    bool all = true;
    for (bool changed = true; changed;) {
        changed = false;
        for (Found *found = f->m->nodes; found; found = found->earlier)
            for (int i = 0; i < found->node->out_count && found->is_dead; i++) {
                const Value *v = found->node->out[i];
                if (only_dead_nodes_read(f->m, v) || is_result(f, v)) continue;
                all = found->is_dead = false;
                changed = true;
            }
    }
    return all;
}

/* A weight that others read as well stays for them, so a changed copy of it makes the model grow. */
static int64_t bytes_freed(const Match *m) {
    int64_t bytes = 0;
    for (const Found *found = m->nodes; found; found = found->earlier)
        for (int i = 0; i < found->node->in_count && found->is_dead; i++) {
            const Value *v = found->node->in[i];
            if (v && v->type.data && v->uses == &found->node->uses[i] && only_dead_nodes_read(m, v))
                bytes += (int64_t)tensor_bytes(v->type.data);
        }
    return bytes;
}

/* Several results may lie far apart, so what replaces them goes as late as it can. */
static Node *first_reader(const Firing *f) {
    Graph *g = f->m->anchor->graph;
    Node *first = g->exit;
    EACH(result, f->results) {
        if (!*result) continue;
        EACH_USE(use, *result) {
            Node *reader = node_ancestor_in(use->node, g);
            if (reader->order < first->order) first = reader;
        }
    }
    return first;
}

static bool results_can_be_replaced(Firing *f) {
    const Expr *pattern = f->m->rule->body->results.at[0].pattern;
    bool any_needed = false;
    EACH(result, f->results) {
        if (!*result) continue;
        any_needed |= value_is_needed(*result);
        if (!will_be_dead(f->m, (*result)->producer))
            return give_up(f, RESULT_NEEDED, pattern, "leaves out an output that is needed");
    }
    return any_needed;
}

static Datums build_replacements(Firing *f) {
    const RuleBody *body = f->m->rule->body;
    int count = f->results.count;
    bool *wanted = TEMP(f->ev.cx, bool, count);
    for (int i = 0; i < count; i++) wanted[i] = f->results.at[i] != NULL;
    if (!body->group) return evaluate_emits(&f->ev, body->emits, wanted, count);
    const Node *call = build_group(&f->rw.b, f->m, f->results);
    Datum *outputs = TEMP(f->ev.cx, Datum, count);
    for (int i = 0, next = 0; i < count && call; i++) outputs[i] = datum_value(wanted[i] ? call->out[next++] : NULL);
    return (Datums){outputs, call ? count : 0};
}

static void replace_results(Firing *f) {
    Datums given = build_replacements(f);
    if (given.count != f->results.count)
        refuse(&f->ev, "it gives %d values for %d results", given.count, f->results.count);
    for (int i = 0; i < given.count && ok(f->ev.cx); i++) {
        Value *old = f->results.at[i];
        if (!old || !value_is_needed(old)) continue;
        Value *successor = value_from(&f->ev, given.at[i], old->type.dtype);
        if (!successor) refuse(&f->ev, "it gives none for '%s', which is needed", old->name);
        if (successor && types_conflict(&old->type, &successor->type))
            refuse(&f->ev, "it gives %s in the place of %s", type_text(f->ev.cx, &successor->type),
                   type_text(f->ev.cx, &old->type));
        if (ok(f->ev.cx)) rewrite_replace(&f->rw, old, successor);
    }
}

static void note_newer_opset(const Firing *f) {
    const OpDef *op = f->ev.too_new;
    if (op && !f->rw.run->requested && !f->m->rule->body->is_single_node &&
        operator_is_allowed(f->rw.run, "", op->name))
        note(f->ev.cx, "With opset=%d or later, several nodes could become one %s.", op->since, op->name);
}

static void list_readers(const Firing *f, Nodes *touched) {
    EACH(each, f->rw.replacements)
        EACH_USE(use, each->old)
            if (use->node->graph == f->m->anchor->graph && use->node->out_count) PUSH(f->ev.cx, *touched, use->node);
}

/* Charges for the nodes that were made, and the readers that would move to them. */
static bool is_affordable(Firing *f) {
    Match *m = f->m;
    EACH(n, f->rw.b.made) m->steps += STEPS_PER_PORT * ((int64_t)(*n)->in_count + (*n)->out_count);
    EACH(each, f->rw.replacements) m->steps += each->old->use_count;
    return m->steps + f->ev.steps <= m->allowance;
}

/* A rule that neither finds nor makes a node that rounds need not say so. */
static bool is_exact(Firing *f) {
    const RuleBody *body = f->m->rule->body;
    if (body->exact) return datum_holds(evaluate(&f->ev, body->exact)) == YES;
    bool rounds = false;
    for (const Found *found = f->m->nodes; found; found = found->earlier) rounds |= node_rounds(found->node);
    EACH(n, f->rw.b.made) rounds |= node_rounds(*n);
    return body->group || !rounds;
}

static bool rewrite_match(Firing *f, Nodes *touched) {
    const RuleBody *body = f->m->rule->body;
    const Expr *ending = body->group ? body->group : body->emits.at[0];
    list_results(f);
    bool all_dead = mark_dead(f);
    if (!results_can_be_replaced(f)) return false;
    if (body->results.count > 1) f->rw.b.before = first_reader(f);
    f->ev.room = f->rw.run->requested ? INT64_MAX : bytes_freed(f->m) + f->rw.run->policy->fold_limit;
    replace_results(f);
    f->rw.is_exact = ok(f->ev.cx) && is_exact(f);
    if (!ok(f->ev.cx)) {
        note_newer_opset(f);
        return give_up(f, EMIT_FAILED, ending, NULL);
    }
    if (!is_affordable(f)) return give_up(f, EMIT_COSTLY, ending, "takes more steps than the rule has left");
    if (!all_dead && (body->group || rewrite_gain(&f->rw) <= 0))
        return give_up(f, EMIT_COSTLY, ending, "would not pay, since other nodes read a value inside the match");
    int before = touched->count;
    list_readers(f, touched);
    EACH(n, f->rw.b.made) PUSH(f->ev.cx, *touched, *n);
    if (rewrite_commit(&f->rw)) return true;
    touched->count = before;
    return give_up(f, COMMIT_REFUSED, ending, f->rw.refusal);
}

/* In TEMP memory. */
static void begin_firing(Firing *f, PassRun *run, Match *m) {
    Ctx *cx = m->cx;
    int slots = m->rule->body->slot_count;
    *f = (Firing){m, rewrite_at(run, m->rule->name, m->anchor)};
    f->ev = (Evaluation){cx, &f->rw.b, run, memcpy(TEMP(cx, Datum, slots), m->slots, slots * sizeof(Datum))};
    f->ev.room = run->policy->fold_limit;
    f->ev.most_steps = m->allowance > m->steps ? m->allowance - m->steps : 1;
}

static void end_firing(Firing *f, bool fired) {
    if (!fired) rewrite_abandon(&f->rw);
    f->m->steps += f->ev.steps;
    evaluation_close(&f->ev);
}

bool fire(PassRun *run, Match *m, Nodes *touched) {
    Arena mark = temp_mark(m->cx);
    Firing f;
    begin_firing(&f, run, m);
    bool fired = guards_hold(&f) && rewrite_match(&f, touched);
    end_firing(&f, fired);
    temp_release(m->cx, mark);
    return fired;
}

/* An evaluation that fails leaves its `let` names as none, so each guard gets one of its own. */
static bool guard_may_hold(PassRun *run, Match *m, const Expr *guard, const bool awaited[]) {
    Arena mark = temp_mark(m->cx);
    Firing f;
    begin_firing(&f, run, m);
    f.ev.awaited = awaited;
    Truth truth = datum_holds(evaluate(&f.ev, guard));
    bool may_hold = truth == YES || f.ev.met_awaited || give_up(&f, m->progress, guard, why_not(truth));
    end_firing(&f, false);
    temp_release(m->cx, mark);
    return may_hold;
}

bool may_fire(PassRun *run, Match *m, int found) {
    const RuleBody *body = m->rule->body;
    Arena mark = temp_mark(m->cx);
    bool *awaited = TEMP(m->cx, bool, body->slot_count), may = true;
    for (int slot = 0; slot < body->slot_count; slot++) awaited[slot] = body->last_results[slot] >= found;
    for (const Condition *condition = m->conditions; condition && may; condition = condition->earlier)
        may = guard_may_hold(run, m, condition->guard, awaited);
    EACH(guard, body->guards) may = may && guard_may_hold(run, m, *guard, awaited);
    temp_release(m->cx, mark);
    return may;
}
