/* JOB_CHECK_RULES. */
#include "api/job/job_state.h"
#include "api/json/escape.h"
#include "passes/engine/check/check.h"
#include "passes/pipeline/schedule.h"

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

static bool is_built_in(const Rule *rule) {
    for (const RuleFile *file = builtin_rule_files; file->name; file++)
        EACH(each, file->rules)
            if (same((*each)->name, rule->name)) return same((*each)->text, rule->text);
    return false;
}

/* What a job would refuse is no right rule: a name that is taken, or an order that cannot be. The command line checks
 * the built-in files too. */
static bool can_be_scheduled(const JobState *job, Rules rules) {
    Rules posted = {0};
    EACH(rule, rules)
        if (job->request->uploaded || !is_built_in(*rule)) PUSH(job->cx, posted, *rule);
    return schedule_passes(job->cx, posted, &(Schedule){0});
}

bool job_check_rules(JobState *job) {
    Ctx *cx = job->cx;
    const char *text = job->settings.policy.rules;
    Rules rules = {0};
    if (text && !rules_parse(cx, "rules", str_of(text), &rules)) return false;
    if (!rules.count) return fail(cx, E_USAGE, "there is no rule to check; one starts with 'rule NAME'");
    if (!can_be_scheduled(job, rules)) return false;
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
