#include "passes/schedule.h"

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
static Step posted_step(Ctx *cx, const Rule *rule) {
    Step step = {{rule->name, rule->summary, PHASE_POSTED}, .before = rule->before, .after = rule->after};
    PUSH(cx, step.rules, rule);
    return step;
}

static bool answers_to(const Step *step, const char *name) {
    EACH(rule, step->rules)
        if (same((*rule)->name, name)) return true;
    return same(step->pass.name, name);
}

static bool answers_to_any(const Step *step, Names names) {
    EACH(name, names)
        if (answers_to(step, *name)) return true;
    return false;
}

static bool must_precede(const Step *a, const Step *b) {
    return a != b && (answers_to_any(a, b->after) || answers_to_any(b, a->before));
}

static bool orderings_exist(Ctx *cx, Names known, const Step *step, Names names) {
    EACH(name, names)
        if (!names_have(known, *name))
            return fail(cx, E_USAGE, "'%s' is ordered against '%s', which is no pass or rule%s", step->pass.name, *name,
                        did_you_mean(cx, *name, known));
    return true;
}

typedef enum { WAITING, ON_PATH, PLACED } Mark;

/* Places whatever must precede a step, and then the step. It joins the latest phase among those. */
static bool place(Ctx *cx, Schedule steps, Mark marks[], int index, Schedule *sorted) {
    Step *step = &steps.at[index];
    if (marks[index] == ON_PATH)
        return fail(cx, E_USAGE, "`before` and `after` form a cycle through '%s'; remove one of them", step->pass.name);
    if (marks[index] == PLACED) return true;
    marks[index] = ON_PATH;
    for (int other = 0; other < steps.count; other++) {
        if (!must_precede(&steps.at[other], step)) continue;
        if (!place(cx, steps, marks, other, sorted)) return false;
        if (step->pass.phase < steps.at[other].pass.phase) step->pass.phase = steps.at[other].pass.phase;
    }
    marks[index] = PLACED;
    PUSH(cx, *sorted, *step);
    return true;
}

bool schedule_passes(Ctx *cx, Rules posted, Schedule *schedule) {
    Schedule steps = {0};
    for (const Pass *pass = pass_table; pass->name; pass++) {
        Step step = {*pass, .before = listed(cx, pass->before), .after = listed(cx, pass->after)};
        if (pass->rules && !find_builtin(cx, pass->rules, &step.rules)) return false;
        PUSH(cx, steps, step);
    }
    Names known = schedule_names(cx, steps);
    EACH(rule, posted) {
        if (names_have(known, (*rule)->name))
            return fail(cx, E_USAGE, "there is a pass or rule called '%s' already; give yours another name",
                        (*rule)->name);
        PUSH(cx, known, (*rule)->name);
        PUSH(cx, steps, posted_step(cx, *rule));
    }
    Mark *marks = NEW(cx, Mark, steps.count);
    for (int i = 0; i < steps.count; i++) {
        const Step *step = &steps.at[i];
        if (!orderings_exist(cx, known, step, step->before) || !orderings_exist(cx, known, step, step->after) ||
            !place(cx, steps, marks, i, schedule))
            return false;
    }
    return true;
}

Names schedule_names(Ctx *cx, Schedule schedule) {
    Names names = {0};
    EACH(step, schedule) {
        PUSH(cx, names, step->pass.name);
        EACH(rule, step->rules) PUSH(cx, names, (*rule)->name);
    }
    return names;
}
