/* JOB_CHECK_RULES. */
#include "api/job/job_state.h"
#include "api/json/escape.h"
#include "passes/engine/check/check.h"

static const char *const status_names[] = {
    [RULE_HOLDS] = "holds", [RULE_WRONG] = "wrong", [RULE_UNTESTED] = "untested"};

static json_t *finding_json(const Rule *rule, const RuleFinding *finding) {
    json_t *entry = json_pack("{s:o, s:s, s:i}", "name", json_of_text(rule->name), "status",
                              status_names[finding->status], "graphs", finding->graphs);
    if (finding->message) json_object_set_new(entry, "message", json_of_text(finding->message));
    if (finding->before) json_object_set_new(entry, "before", json_of_text(finding->before));
    if (finding->after) json_object_set_new(entry, "after", json_of_text(finding->after));
    return entry;
}

bool job_check_rules(JobState *job) {
    Ctx *cx = job->cx;
    const char *text = job->settings.policy.rules;
    Rules rules = {0};
    if (text && !rules_parse(cx, "rules", str_of(text), &rules)) return false;
    if (!rules.count) return fail(cx, E_USAGE, "there is no rule to check; one starts with 'rule NAME'");
    json_t *findings = json_kept(cx, json_array());
    RuleStatus worst = RULE_HOLDS;
    for (int i = 0; i < rules.count; i++) {
        RuleFinding finding;
        progress(cx, "checking", (double)i / rules.count);
        if (!rule_check(cx, rules.at[i], job->settings.checks.seed, job->settings.checks.thorough, &finding))
            return false;
        if (worst != RULE_WRONG && finding.status != RULE_HOLDS) worst = finding.status;
        json_array_append_new(findings, finding_json(rules.at[i], &finding));
    }
    job->report = json_pack("{s:s, s:O}", "status", status_names[worst], "rules", findings);
    return true;
}
