/* Next versions and successors form a graph without cycles. Each node's fate is worked out once, after the fates of the
 * nodes that follow it, and holds a bounded list, so the time is linear. */
#include "passes/rewrite/provenance.h"

typedef enum { UNSEEN, OPEN, SETTLED } State;

typedef struct {
    State state;
    Fate fate;
} Entry;

struct Provenance {
    Ctx *cx;
    const Model *model;
    Entry *entries;   /* by Node.id */
    Map replacements; /* by Change: an Entry for what it made */
    Nodes pending;
};

const char *fate_name(FateKind kind) {
    static const char *const names[FATE_COUNT] = {"kept", "moved", "changed", "replaced", "folded", "dead"};
    return names[kind];
}

Provenance *provenance_of(Ctx *cx, Model *model) {
    Provenance *p = NEW(cx, Provenance, 1);
    *p = (Provenance){cx, model, NEW(cx, Entry, model->node_count)};
    history_resume(model, NULL);
    model_number_nodes(cx, model);
    return p;
}

/* Lists are shared, so one is copied before it grows. */
static void add_successors(Ctx *cx, Fate *fate, Nodes more) {
    if (!fate->successors.count) {
        fate->successors = (Nodes){more.at, more.count, more.count};
        return;
    }
    EACH(n, more)
        if (fate->successors.count < MOST_SUCCESSORS && !nodes_have(fate->successors, *n))
            PUSH(cx, fate->successors, *n);
}

/* The fate that several nodes have together. Those that are folded count only if all are. */
static Fate joint_fate(const Provenance *p, Nodes nodes) {
    Fate fates[2] = {{FATE_KEPT}, {FATE_FOLDED}};
    EACH(n, nodes) {
        const Entry *entry = &p->entries[(*n)->id];
        if (entry->state != SETTLED) continue;
        Fate *joint = &fates[entry->fate.kind == FATE_FOLDED];
        if (!joint->rules || entry->fate.kind > joint->kind)
            *joint = (Fate){entry->fate.kind, entry->fate.rules, joint->successors};
        add_successors(p->cx, joint, entry->fate.successors);
    }
    return fates[!fates[0].rules];
}

static bool is_in_result(const Provenance *p, const Node *n) { return model_node_number(p->model, n->id) != NO_NUMBER; }

static Nodes producers_of(Ctx *cx, Values values) {
    Nodes producers = {0};
    EACH(v, values)
        if ((*v)->producer && (*v)->producer->history) PUSH(cx, producers, (*v)->producer);
    return producers;
}

/* NULL unless the node went as one of a group, with all of the change's new nodes in their place. */
static Entry *replacement_of(Provenance *p, const Node *n) {
    const Change *change = n->history->erased_by;
    if (!change || !change->made.count) return NULL;
    void **entry = map_slot_by_address(p->cx, &p->replacements, change);
    if (!*entry) *entry = NEW(p->cx, Entry, 1);
    return *entry;
}

static Nodes followers_of(Provenance *p, const Node *n) {
    if (n->history->next_versions.count || is_in_result(p, n)) return n->history->next_versions;
    Entry *replacement = replacement_of(p, n);
    if (!replacement) return producers_of(p->cx, n->history->successors);
    return replacement->state == SETTLED ? (Nodes){0} : n->history->erased_by->made;
}

static Fate fate_of_erased(Provenance *p, const Node *n) {
    const Change *change = n->history->erased_by;
    Entry *replacement = replacement_of(p, n);
    if (replacement && replacement->state != SETTLED) *replacement = (Entry){SETTLED, joint_fate(p, change->made)};
    Nodes producers = replacement ? (Nodes){0} : producers_of(p->cx, n->history->successors);
    Fate after = replacement ? replacement->fate : joint_fate(p, producers);
    bool has_new = replacement != NULL;
    EACH(producer, producers) has_new |= (*producer)->history->made_by == change;
    RuleList *rules = history_rules(p->cx, n);
    return (Fate){has_new && after.kind != FATE_FOLDED ? FATE_REPLACED : FATE_FOLDED,
                  change ? rule_list_with(p->cx, rules, change->rule) : rules, after.successors};
}

static Fate fate_of(Provenance *p, Node *n) {
    const NodeHistory *history = n->history;
    if (!is_in_result(p, n))
        return history->next_versions.count ? joint_fate(p, history->next_versions) : fate_of_erased(p, n);
    FateKind kind = history->is_changed ? FATE_CHANGED : history->is_moved ? FATE_MOVED : FATE_KEPT;
    Fate fate = {kind, history_rules(p->cx, n), {COPY(p->cx, &n, 1), 1, 1}};
    /* A node of a function that stays, while some of its calls were inlined. */
    Fate copies = joint_fate(p, history->next_versions);
    if (copies.kind == FATE_FOLDED) return fate;
    if (copies.kind > kind) fate = (Fate){copies.kind, copies.rules, fate.successors};
    add_successors(p->cx, &fate, copies.successors);
    return fate;
}

/* Depth first, without recursion: a chain can be as long as the graph. */
static Fate settle(Provenance *p, Node *start) {
    PUSH(p->cx, p->pending, start);
    while (p->pending.count) {
        Node *n = p->pending.at[p->pending.count - 1];
        Entry *entry = &p->entries[n->id];
        if (entry->state != UNSEEN) {
            if (entry->state == OPEN) *entry = (Entry){SETTLED, fate_of(p, n)};
            p->pending.count--;
            continue;
        }
        entry->state = OPEN;
        Nodes followers = followers_of(p, n);
        EACH(next, followers)
            if (p->entries[(*next)->id].state == UNSEEN) PUSH(p->cx, p->pending, *next);
    }
    return p->entries[start->id].fate;
}

Nodes survivors_of(Provenance *p, Node *n) {
    Fate fate = settle(p, n);
    return fate.kind == FATE_FOLDED ? (Nodes){0} : fate.successors;
}

Fate fate_of_original(Provenance *p, const OriginalNode *original) {
    Fate fate = settle(p, original->node);
    const Change *end = original->node->history->erased_by;
    if (fate.kind == FATE_FOLDED && (!original->reaches_output || (end && end->discards)))
        return (Fate){FATE_DEAD, fate.rules};
    EACH(n, fate.successors)
        if (fate.kind < FATE_REPLACED &&
            !(same((*n)->op_type, original->op_type) && same((*n)->domain, original->domain)))
            fate.kind = FATE_REPLACED;
    return fate;
}
