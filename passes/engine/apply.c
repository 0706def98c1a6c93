/* The worklist. Rules of several nodes start at a graph's end, so that a pattern is met whole before any rule can
 * change a part of it.
 *
 * Two things keep the work linear. First, a wide node is tried again only when nothing else is pending, and once for
 * all the changes to its inputs. Of a chain of 1,000 Concats, neighbours thus merge in pairs, and then in fours, where
 * one Concat that took in the others one by one would copy its growing inputs 1,000 times. Second, a rule has only so
 * many steps at each node, and what it takes beyond them comes from a reserve for the whole job. */
#include "passes/engine/fire.h"

enum { FREE_IF_IT_FIRES = 4 * FREE_RULE_STEPS, STEPS_PER_VALUE = 100 };

typedef struct {
    const Rule *rule;
    const Rule *parsed; /* NULL until it is needed */
    RuleTally *tally;
    Miss miss;
    int64_t spent; /* of its reserve */
    bool stopped, ran_short;
} Tracked;

typedef VEC(Tracked *) Candidates;

typedef struct {
    Map by_operator;              /* Candidates, by the type of a rule's last node */
    const Candidates **by_opcode; /* those that have been looked up there */
    bool looks_upstream;
    MissPolicy misses;
} Index;

/* The chain of rules that made a node from those of the model. Rules that undo each other, as Relu -> Max -> Relu ->
 * ..., show as a chain that keeps growing. A rewrite that consumes an earlier node makes progress, so its chain
 * continues from the earliest such node. */
typedef struct Derivation {
    Tracked *maker;
    const struct Derivation *parent;
    int generation;
} Derivation;

typedef struct {
    Map tracked, indexes, derivations;
    Nodes pending;
    Nodes postponed; /* the wide ones, in the order in which they came */
    Map is_postponed;
    int64_t reserve;    /* of each rule */
    int64_t nodes_left; /* that rewrites of rewrites may make; a rule that multiplies nodes ends here first */
} RuleMemory;

typedef struct {
    PassRun *run;
    RuleMemory *memory;
    Tracked *tried;
    bool fits_sketch; /* if not, the rule is matched only to learn how close it comes */
} Attempt;

static RuleMemory *memory_of(PassRun *run) {
    RuleMemory *memory = PASS_STATE(run, RuleMemory);
    if (memory->reserve) return memory;
    memory->nodes_left = (int64_t)MAX_RULE_GENERATIONS * (run->model->node_count + MAX_RULE_TERMS);
    memory->reserve = MAX_RULE_RESERVE + (int64_t)STEPS_PER_VALUE * run->model->value_count;
    return memory;
}

static Tracked *tracked(PassRun *run, const Rule *rule) {
    void **slot = map_slot(run->cx, &memory_of(run)->tracked, rule->name);
    if (!*slot) {
        Tracked *new = *slot = NEW(run->cx, Tracked, 1);
        new->rule = rule;
    }
    return *slot;
}

/* NULL only if the job has failed meanwhile. */
static const Rule *parsed(Ctx *cx, Tracked *each) {
    Rules alone = {0};
    if (each->rule->body) return each->rule;
    if (!each->parsed && rules_parse(cx, each->rule->name, str_of(each->rule->excerpt), &alone))
        each->parsed = alone.at[0];
    return each->parsed;
}

static Index *index_of(PassRun *run, Rules rules, MissPolicy misses) {
    Ctx *cx = run->cx;
    Index *index = map_get_by_address(&memory_of(run)->indexes, rules.at);
    if (index) return index;
    index = NEW(cx, Index, 1);
    *map_slot_by_address(cx, &memory_of(run)->indexes, rules.at) = index;
    index->misses = misses;
    int operators;
    op_list(&operators);
    index->by_opcode = NEW(cx, const Candidates *, 1 + operators);
    EACH(rule, rules) {
        Tracked *each = tracked(run, *rule);
        if (misses == IGNORE_MISSES) each->miss.progress = INT32_MAX;
        index->looks_upstream |= !(*rule)->is_single_node;
        EACH(root, (*rule)->roots) {
            void **slot = map_slot(cx, &index->by_operator, *root);
            if (!*slot) *slot = NEW(cx, Candidates, 1);
            PUSH(cx, *(Candidates *)*slot, each);
        }
    }
    return index;
}

static const Derivation *oldest_derivation(const RuleMemory *memory, const Match *m) {
    const Derivation *oldest = NULL;
    for (const Found *found = m->nodes; found; found = found->earlier) {
        if (!found->node->erased) continue;
        const Derivation *derivation = map_get_by_address(&memory->derivations, found->node);
        if (!derivation) return NULL;
        if (!oldest || derivation->generation < oldest->generation) oldest = derivation;
    }
    return oldest;
}

/* Built-in rules go on working, unless they alone are at fault. */
static void stop_cycle(PassRun *run, const Derivation *derivation, const Node *at) {
    Names names = {0};
    VEC(Tracked *) culprits = {0};
    bool any_posted = false;
    for (int since = derivation->generation / 2; derivation && derivation->generation > since;
         derivation = derivation->parent) {
        if (names_have(names, derivation->maker->rule->name)) continue;
        PUSH(run->cx, names, derivation->maker->rule->name);
        PUSH(run->cx, culprits, derivation->maker);
        any_posted |= same(derivation->maker->tally->pass, derivation->maker->rule->name);
    }
    EACH(culprit, culprits) (*culprit)->stopped = !any_posted || same((*culprit)->tally->pass, (*culprit)->rule->name);
    note(run->cx,
         names.count > 1 ? "The rules '%s' undo each other at %s, and were stopped."
                         : "The rule '%s' keeps rewriting its own result at %s, and was stopped.",
         names_join(run->cx, names, "' and '"), node_label(run->cx, at));
    EACH(culprit, culprits)
        if (!(*culprit)->stopped)
            note(run->cx, "The built-in rule '%s' goes on. To keep what your rule makes, name that one in `skip`.",
                 (*culprit)->rule->name);
}

static void postpone_wide_nodes(Ctx *cx, RuleMemory *memory, int first) {
    int kept = first;
    for (int i = first; i < memory->pending.count; i++) {
        Node *n = memory->pending.at[i];
        if (n->in_count + n->out_count <= WIDE) {
            memory->pending.at[kept++] = n;
        } else if (!map_get_by_address(&memory->is_postponed, n)) {
            *map_slot_by_address(cx, &memory->is_postponed, n) = n;
            PUSH(cx, memory->postponed, n);
        }
    }
    memory->pending.count = kept;
}

static bool may_accept_match(Match *m, int found) { return may_fire(((Attempt *)m->owner)->run, m, found); }

static bool accept_match(Match *m) {
    Attempt *attempt = m->owner;
    RuleMemory *memory = attempt->memory;
    int first_new_id = attempt->run->model->node_count, first_touched = memory->pending.count;
    if (!attempt->fits_sketch || !fire(attempt->run, m, &memory->pending)) return false;
    const Derivation *parent = oldest_derivation(memory, m);
    Derivation *derivation = NEW(m->cx, Derivation, 1);
    *derivation = (Derivation){attempt->tried, parent, parent ? parent->generation + 1 : 1};
    for (int i = first_touched; i < memory->pending.count; i++)
        if (memory->pending.at[i]->id >= first_new_id)
            *map_slot_by_address(m->cx, &memory->derivations, memory->pending.at[i]) = derivation;
    postpone_wide_nodes(m->cx, memory, first_touched);
    if (parent) memory->nodes_left -= attempt->run->model->node_count - first_new_id;
    if (derivation->generation >= MAX_RULE_GENERATIONS || (parent && memory->nodes_left < 0))
        stop_cycle(attempt->run, derivation, m->anchor);
    return true;
}

/* A conversion that was asked for must be made, whatever it takes. */
static bool try_rule(Attempt *attempt, const Rule *rule, Node *n) {
    PassRun *run = attempt->run;
    Tracked *tried = attempt->tried;
    int64_t left = attempt->memory->reserve - tried->spent;
    Match m = {.cx = run->cx,
               .rule = rule,
               .anchor = n,
               .miss = &tried->miss,
               .accept = accept_match,
               .may_accept = may_accept_match,
               .owner = attempt,
               .allowance = run->requested ? INT64_MAX : left + FREE_RULE_STEPS};
    bool fired = match_rule(&m);
    int64_t extra = m.steps - (fired ? FREE_IF_IT_FIRES : FREE_RULE_STEPS);
    if (extra > 0) tried->spent += extra < left ? extra : left;
    if (fired || m.steps <= m.allowance || tried->ran_short || !same(tried->tally->pass, rule->name)) return fired;
    tried->ran_short = true;
    note(run->cx,
         "The rule '%s' has used up its steps for matching. From %s on, it skips nodes with very many "
         "inputs or consumers.",
         rule->name, node_label(run->cx, n));
    return false;
}

static const Candidates *candidates_for(Index *index, const Node *n) {
    static const Candidates none;
    const Candidates **known = &index->by_opcode[node_opcode(n)];
    if (!*known || !n->op) *known = map_get(&index->by_operator, n->op_type);
    if (!*known) *known = &none;
    return *known;
}

static bool try_rules(PassRun *run, RuleMemory *memory, Index *index, Node *n) {
    if (n->erased || !n->out_count) return false;
    const Candidates *candidates = candidates_for(index, n);
    EACH(each, *candidates) {
        Tracked *tried = *each;
        Attempt attempt = {run, memory, tried, sketch_fits(tried->rule->sketch, n->out[0])};
        if (!attempt.fits_sketch && index->misses == IGNORE_MISSES) continue;
        if (tried->stopped || !rule_may_fire(run, tried->rule->name, n)) continue;
        if (!tried->tally) tried->tally = rule_tally(run, tried->rule->name);
        double start = seconds_now();
        const Rule *rule = parsed(run->cx, tried);
        bool fired = rule && try_rule(&attempt, rule, n);
        tried->tally->seconds += seconds_now() - start;
        if (fired || !in_time(run->cx)) return fired;
    }
    return false;
}

static bool drain(PassRun *run, RuleMemory *memory, Index *index) {
    bool fired = false;
    for (int next = 0; ok(run->cx) && (memory->pending.count || next < memory->postponed.count);) {
        bool is_pending = memory->pending.count > 0;
        Node *n = is_pending ? memory->pending.at[--memory->pending.count] : memory->postponed.at[next++];
        if (!is_pending) *map_slot_by_address(run->cx, &memory->is_postponed, n) = NULL;
        fired |= try_rules(run, memory, index, n);
    }
    memory->pending.count = memory->postponed.count = 0;
    return fired;
}

bool rules_apply(PassRun *run, Graph *g, Rules rules, MissPolicy misses) {
    if (!rules.count) return true;
    Index *index = index_of(run, rules, misses);
    RuleMemory *memory = memory_of(run);
    Nodes *pending = &memory->pending;
    for (bool fired = true; fired && ok(run->cx);) {
        /* Where no pattern has parts, going forwards moves each use only once along a chain that dissolves. */
        for (Node *n = index->looks_upstream ? g->first : g->last; n; n = index->looks_upstream ? n->next : n->previous)
            PUSH(run->cx, *pending, n);
        fired = drain(run, memory, index);
    }
    return ok(run->cx);
}

const char *rule_closest_miss(PassRun *run, const Rule *rule) {
    const Miss *miss = &tracked(run, rule)->miss;
    if (miss->text) return format(run->cx, "it came closest %s", miss->text);
    return format(run->cx, "it met no %s that it was allowed to change", names_join(run->cx, rule->roots, " or "));
}

int rule_progress(PassRun *run, const Rule *rule) { return tracked(run, rule)->miss.progress; }
