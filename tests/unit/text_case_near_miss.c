/* That nothing fires proves little: a typo in the model has the same effect. So an `unchanged` case must have a
 * control, an almost equal case in which something does fire, and must say where the control's rule gives up on it. */
#include "tests/unit/text_case.h"

static TextCase with_option(Ctx *cx, const TextCase *c, const char *name, const char *value) {
    TextCase changed = text_case_copy(cx, c);
    property_set(cx, &changed.options, name, value);
    return changed;
}

/* "The rule 'r' never fired: it came closest at node 'n', where `g` (line 3) does not hold." becomes
 * "r: `g` does not hold", which stays true when nodes are renamed and lines move. NULL for any other note. */
static const char *miss_in(Ctx *cx, const char *note) {
    if (!starts_with(note, "The rule '") || !strstr(note, "' never fired: ")) return NULL;
    text_before(cx, &note, "'");
    const char *rule = text_before(cx, &note, "' never fired: ");
    note = str_copy(cx, (Str){note, strlen(note) - strlen(".")});
    if (!starts_with(note, "it came closest"))
        return format(cx, "%s: %s", rule, text_before(cx, &note, " that it was"));
    text_before(cx, &note, ", where ");
    const char *part = text_before(cx, &note, " (line ");
    text_before(cx, &note, ") ");
    return format(cx, "%s: %s %s", rule, part, note);
}

/* Rules tell their closest miss when they are run by name. Passes in C tell nothing. */
static bool check_miss(Ctx *cx, const TextCase *c, Names rules, const char *folder) {
    TextCase by_name = with_option(cx, c, "passes", names_join(cx, rules, ","));
    Effects effects;
    if (!text_case_try(cx, &by_name, folder, &effects)) return false;
    Text choices = {0};
    EACH(note, effects.notes) {
        const char *miss = miss_in(cx, *note);
        if (miss && *c->miss && starts_with(miss, c->miss)) return true;
        if (miss) text_printf(cx, &choices, "\n--- unchanged %s", miss);
    }
    if (!*c->miss && (!choices.size || c->notes.count)) return true;
    return fail(cx, E_DIFFERS, "say which guard holds; the closest misses are:%s",
                choices.size ? choices.data : " none");
}

static bool assumes_names(const TextCase *c) {
    const char *promises = property_get(c->options, "assume");
    return promises && strstr(promises, "names");
}

/* By default two sizes named `n` may differ, which stops many rewrites before they reach the guard in question. */
static bool check_with_names(Ctx *cx, const TextCase *c, Names rules, const char *folder) {
    bool is_about_names = assumes_names(c);
    EACH(control, c->controls) is_about_names |= assumes_names(control);
    if (is_about_names) return true;
    const char *promises = property_get(c->options, "assume");
    TextCase trusting = with_option(cx, c, "assume", format(cx, "names,%s", promises ? promises : ""));
    Effects effects;
    if (!text_case_try(cx, &trusting, folder, &effects)) return error_prefix(&cx->error, "with assume=names");
    if (effects.fired.count)
        return fail(cx, E_DIFFERS, "%s fires once sizes of one name are equal; if that is the point, write\n%s",
                    names_join(cx, effects.fired, ", "), "--- control option assume names");
    trusting.miss = c->miss;
    trusting.notes = c->notes;
    return check_miss(cx, &trusting, rules, folder) ||
           error_prefix(&cx->error, "it needs `--- option assume names` to reach its own guard");
}

bool check_near_miss(Ctx *cx, const TextCase *c, const char *folder) {
    if (!c->controls.count)
        return fail(cx, E_USAGE, "it needs a `--- control`, or a case to vary in which something fires");
    Names rules = {0};
    for (int i = 0; i < c->controls.count; i++) {
        Effects effects;
        if (!text_case_try(cx, &c->controls.at[i], folder, &effects))
            return error_prefix(&cx->error, "control %d", i + 1);
        if (!effects.fired.count)
            return fail(cx, E_DIFFERS, "it is no near miss: nothing fires in control %d either. %s", i + 1,
                        names_join(cx, effects.notes, " "));
        EACH(rule, effects.fired) PUSH(cx, rules, *rule);
    }
    return check_miss(cx, c, rules, folder) && check_with_names(cx, c, rules, folder);
}
