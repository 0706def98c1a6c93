#include "passes/schedule.h"

#include <pthread.h>
#include <stdatomic.h>

#include "core/base/parallel.h"

static Names listed(Ctx *cx, const char *const names[MOST_ORDERINGS]) {
    Names list = {0};
    for (int i = 0; i < MOST_ORDERINGS && names[i]; i++) PUSH(cx, list, names[i]);
    return list;
}

/* The built-in rules that were parsed ahead of need. They stay for as long as the process lives. */
typedef struct {
    Ctx cx;
    Map files; /* Rules by the file's name */
} Parsed;

/* A thread starts on the files while the model is read, and the job's own thread helps with those that are left. */
static struct {
    Parsed by_helper, by_job;
    atomic_int next_pass;
    bool with_optional, started, under_way;
    pthread_t helper;
} ahead;

static bool parse_file(Ctx *cx, const char *file_name, Rules *rules) {
    for (const EmbeddedFile *file = builtin_rule_files; file->name; file++)
        if (same(file->name, file_name)) return rules_parse(cx, file_name, (Str){file->data, file->size}, rules);
    return fail(cx, E_INTERNAL, "the pass table names %s, which was not built in", file_name);
}

static bool parse_unclaimed(Ctx *cx, void *files) {
    int count = 0;
    while (pass_table[count].name) count++;
    for (int i; ok(cx) && (i = ahead.next_pass++) < count;) {
        const Pass *pass = &pass_table[i];
        if (!pass->rules || !(ahead.with_optional || !pass->wanted || pass->wanted(&(Policy){0}))) continue;
        Rules *rules = NEW(cx, Rules, 1);
        if (parse_file(cx, pass->rules, rules)) map_put(cx, files, pass->rules, rules);
    }
    return ok(cx);
}

/* A failure here only means that the job parses for itself. */
static void *parse_ahead(void *into) {
    Parsed *parsed = into;
    ctx_guard(&parsed->cx, parse_unclaimed, &parsed->files);
    return NULL;
}

void schedule_warm_up(void) {
    if (ahead.started) return;
    ahead.started = ahead.with_optional = true;
    parse_ahead(&ahead.by_job);
}

static void await_parsing(void *unused) {
    if (!ahead.under_way) return;
    parse_ahead(&ahead.by_job);
    pthread_join(ahead.helper, NULL);
    ahead.under_way = false;
}

void schedule_parse_meanwhile(Ctx *cx) {
    if (ahead.started || parallel_threads() == 1) return;
    ctx_defer(cx, await_parsing, NULL);
    ahead.started = true;
    ahead.under_way = pthread_create(&ahead.helper, NULL, parse_ahead, &ahead.by_helper) == 0;
}

static bool parse_builtin(Ctx *cx, const char *file_name, Rules *rules) {
    await_parsing(NULL);
    const Rules *parsed = map_get(&ahead.by_helper.files, file_name);
    if (!parsed) parsed = map_get(&ahead.by_job.files, file_name);
    if (!parsed) return parse_file(cx, file_name, rules);
    EACH(rule, *parsed) PUSH(cx, *rules, *rule);
    return true;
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

bool schedule_passes(Ctx *cx, const Policy *policy, Rules posted, Schedule *schedule) {
    bool needs_all = !policy || posted.count || policy->passes.count || policy->skip.count;
    Schedule steps = {0};
    for (const Pass *pass = pass_table; pass->name; pass++) {
        Step step = {*pass, .before = listed(cx, pass->before), .after = listed(cx, pass->after)};
        bool needed = pass->rules && (needs_all || !pass->wanted || pass->wanted(policy));
        if (needed && !parse_builtin(cx, pass->rules, &step.rules)) return false;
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
