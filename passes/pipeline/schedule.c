#include "passes/pipeline/schedule.h"

static Names listed(Ctx *cx, const char *const names[MOST_ORDERINGS]) {
    Names list = {0};
    for (int i = 0; i < MOST_ORDERINGS && names[i]; i++) PUSH(cx, list, names[i]);
    return list;
}

static bool find_builtin(Ctx *cx, const char *file_name, Rules *rules) {
    const RuleFile *file = builtin_rule_files;
    while (file->name && !same(file->name, file_name)) file++;
    *rules = file->rules;
    return file->name || fail(cx, E_INTERNAL, "the pass table names %s, which was not built in", file_name);
}

/* Posted rules come after the requested conversions and before simplification, unless they say otherwise. */
static ScheduledPass posted_entry(Ctx *cx, const Rule *rule) {
    ScheduledPass entry = {{rule->name, rule->summary, PHASE_USER_RULES}, .before = rule->before, .after = rule->after};
    PUSH(cx, entry.rules, rule);
    return entry;
}

static bool answers_to(const ScheduledPass *entry, const char *name) {
    EACH(rule, entry->rules)
        if (same((*rule)->name, name)) return true;
    return same(entry->pass.name, name);
}

static bool answers_to_any(const ScheduledPass *entry, Names names) {
    EACH(name, names)
        if (answers_to(entry, *name)) return true;
    return false;
}

static bool must_precede(const ScheduledPass *a, const ScheduledPass *b) {
    return a != b && (answers_to_any(a, b->after) || answers_to_any(b, a->before));
}

static bool orderings_exist(Ctx *cx, Names known, const ScheduledPass *entry, Names names) {
    EACH(name, names)
        if (!names_have(known, *name))
            return fail(cx, E_USAGE, "'%s' is ordered against '%s', which is no pass or rule%s", entry->pass.name,
                        *name, did_you_mean(cx, *name, known));
    return true;
}

typedef enum { WAITING, ON_PATH, PLACED } Mark;

/* Places whatever must precede a pass, and then the pass. It joins the latest phase among those. */
static bool place(Ctx *cx, Schedule entries, Mark marks[], int index, Schedule *sorted) {
    ScheduledPass *entry = &entries.at[index];
    if (marks[index] == ON_PATH)
        return fail(cx, E_USAGE, "`before` and `after` form a cycle through '%s'; remove one of them",
                    entry->pass.name);
    if (marks[index] == PLACED) return true;
    marks[index] = ON_PATH;
    for (int other = 0; other < entries.count; other++) {
        if (!must_precede(&entries.at[other], entry)) continue;
        if (!place(cx, entries, marks, other, sorted)) return false;
        if (entry->pass.phase < entries.at[other].pass.phase) entry->pass.phase = entries.at[other].pass.phase;
    }
    marks[index] = PLACED;
    PUSH(cx, *sorted, *entry);
    return true;
}

bool schedule_passes(Ctx *cx, Rules posted, Schedule *schedule) {
    Schedule entries = {0};
    for (const Pass *pass = pass_table; pass->name; pass++) {
        ScheduledPass entry = {*pass, .before = listed(cx, pass->before), .after = listed(cx, pass->after)};
        if (pass->rules && !find_builtin(cx, pass->rules, &entry.rules)) return false;
        PUSH(cx, entries, entry);
    }
    Names known = schedule_names(cx, entries);
    EACH(rule, posted) {
        if (names_have(known, (*rule)->name))
            return fail(cx, E_USAGE, "there is a pass or rule called '%s' already; give yours another name",
                        (*rule)->name);
        PUSH(cx, known, (*rule)->name);
        PUSH(cx, entries, posted_entry(cx, *rule));
    }
    EACH(rule, posted)
        if (!rule_orderings_exist(cx, *rule, known)) return false;
    Mark *marks = NEW(cx, Mark, entries.count);
    for (int i = 0; i < entries.count; i++) {
        const ScheduledPass *entry = &entries.at[i];
        if (!orderings_exist(cx, known, entry, entry->before) || !orderings_exist(cx, known, entry, entry->after) ||
            !place(cx, entries, marks, i, schedule))
            return false;
    }
    return true;
}

Names schedule_names(Ctx *cx, Schedule schedule) {
    Names names = {0};
    EACH(entry, schedule) {
        PUSH(cx, names, entry->pass.name);
        EACH(rule, entry->rules) PUSH(cx, names, (*rule)->name);
    }
    return names;
}
