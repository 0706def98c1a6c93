#include "passes/rewrite/run.h"

void *pass_state(PassRun *run, const char *type, size_t size) {
    void **slot = map_slot(run->cx, &run->states, type);
    if (!*slot) *slot = NEW(run->cx, max_align_t, size / sizeof(max_align_t) + 1);
    return *slot;
}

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

RuleTally *rule_tally(PassRun *run, const char *rule) {
    void **slot = map_slot(run->cx, &run->tallies_by_rule, rule);
    if (!*slot) {
        RuleTally *tally = *slot = NEW(run->cx, RuleTally, 1);
        *tally = (RuleTally){.pass = run->pass, .rule = rule};
        PUSH(run->cx, run->tallies, tally);
    }
    return *slot;
}
