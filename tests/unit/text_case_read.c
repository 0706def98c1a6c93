#include <stdlib.h>

#include "core/base/file.h"
#include "core/formats/formats.h"
#include "tests/unit/text_case.h"

typedef struct {
    Ctx *cx;
    TextCase current, base;
    Text model, expected, rules;
    Text *section;
    Names controls; /* the current case's headings, which apply once its model is whole */
} Reader;

const char *text_before(Ctx *cx, const char **rest, const char *separator) {
    const char *start = *rest, *end = strstr(start, separator);
    *rest = end ? end + strlen(separator) : "";
    return end ? str_copy(cx, (Str){start, end - start}) : start;
}

TextCase text_case_copy(Ctx *cx, const TextCase *c) {
    TextCase copy = {c->title, c->line, c->model, c->weights, c->opset};
    EACH(option, c->options) PUSH(cx, copy.options, *option);
    return copy;
}

/* Applies "OLD => NEW" to the model, or else to the posted rules. */
static bool replace_all(Ctx *cx, TextCase *c, const char *change) {
    const char *old = text_before(cx, &change, " =>");
    bool in_model = strstr(c->model, old);
    const char *rest = in_model ? c->model : property_get(c->options, "rules");
    if (!*old || !rest || !strstr(rest, old)) return fail(cx, E_USAGE, "the model has no '%s'", old);
    Text varied = {0};
    while (strstr(rest, old)) text_printf(cx, &varied, "%s%s", text_before(cx, &rest, old), change + (*change == ' '));
    text_printf(cx, &varied, "%s", rest);
    if (in_model)
        c->model = text_string(&varied);
    else
        property_set(cx, &c->options, "rules", text_string(&varied));
    return true;
}

static bool vary(Reader *r, const char *change) {
    TextCase *c = &r->current;
    if (!r->base.model) return fail(r->cx, E_USAGE, "there is no case to vary");
    if (!c->model) {
        TextCase copy = text_case_copy(r->cx, &r->base);
        copy.title = c->title;
        copy.line = c->line;
        *c = copy;
    }
    return !*change || replace_all(r->cx, c, change);
}

/* Returns whether `word` names a setting. */
static bool apply_setting(Ctx *cx, TextCase *c, const char *word, const char *rest) {
    const char *option = same(word, "run") ? "passes" : same(word, "option") ? text_before(cx, &rest, " ") : NULL;
    if (option)
        property_set(cx, &c->options, option, *rest ? rest : NULL);
    else if (same(word, "opset"))
        c->opset = (int)strtol(rest, NULL, 10);
    else if (same(word, "weights"))
        c->weights = rest;
    else
        return false;
    return true;
}

static void add_control(Ctx *cx, TextCase *c, const char *changes) {
    TextCase control = text_case_copy(cx, c);
    while (*changes) {
        const char *change = text_before(cx, &changes, " && "), *rest = change, *word = text_before(cx, &rest, " ");
        if (!apply_setting(cx, &control, word, rest)) replace_all(cx, &control, change);
    }
    PUSH(cx, c->controls, control);
}

static bool read_expectation(Reader *r, const char *word, const char *rest) {
    TextCase *c = &r->current;
    if (same(word, "expect"))
        r->section = &r->expected;
    else if (same(word, "operators"))
        c->operators = rest;
    else if (same(word, "unchanged"))
        c->miss = rest;
    else if (same(word, "control"))
        PUSH(r->cx, r->controls, rest);
    else if (same(word, "note"))
        PUSH(r->cx, c->notes, rest);
    else if (same(word, "refused"))
        c->refusal = rest;
    else if (same(word, "status"))
        c->status = rest;
    else if (same(word, "undone"))
        c->undone = rest;
    else if (same(word, "once"))
        c->once = true;
    else
        return fail(r->cx, E_USAGE, "there is no heading '%s'", word);
    return true;
}

static bool read_rules(Reader *r, const char *path) {
    Str contents;
    if (!file_map(r->cx, path, &contents)) return false;
    text_append(r->cx, &r->rules, contents);
    return true;
}

static bool read_heading(Reader *r, const char *rest) {
    TextCase *c = &r->current;
    const char *word = text_before(r->cx, &rest, " ");
    r->section = same(word, "rules") ? &r->rules : &r->model;
    if (same(word, "vary")) return vary(r, rest);
    if (same(word, "rules")) return !*rest || read_rules(r, rest);
    return apply_setting(r->cx, c, word, rest) || read_expectation(r, word, rest);
}

static void close_case(Reader *r, TextCases *cases) {
    TextCase *c = &r->current;
    if (!c->title) return;
    if (r->rules.size) property_set(r->cx, &c->options, "rules", r->rules.data);
    c->expected = r->expected.data;
    if (!c->model) {
        c->model = text_string(&r->model);
        r->base = *c;
    } else if (c->miss && !r->controls.count && !r->base.miss) {
        PUSH(r->cx, c->controls, text_case_copy(r->cx, &r->base));
    }
    EACH(changes, r->controls) add_control(r->cx, c, *changes);
    if (r->controls.count && !c->miss) fail(r->cx, E_USAGE, "only an unchanged case has controls");
    if (!c->expected && !c->operators && !c->miss && !c->refusal && !c->status)
        fail(r->cx, E_USAGE, "the case before this line expects nothing");
    PUSH(r->cx, *cases, *c);
    r->model = r->expected = r->rules = (Text){0};
    r->controls = (Names){0};
}

bool text_cases_read(Ctx *cx, const char *path, TextCases *cases) {
    Str contents;
    if (!file_map(cx, path, &contents)) return false;
    Reader r = {cx};
    const char *rest = str_copy(cx, contents);
    for (int number = 1; *rest; number++) {
        const char *line = text_before(cx, &rest, "\n");
        if (starts_with(line, "=== ")) {
            close_case(&r, cases);
            r.current = (TextCase){line + 4, number, .opset = DEFAULT_OPSET};
            r.section = &r.model;
        } else if (starts_with(line, "--- ")) {
            read_heading(&r, line + 4);
        } else if (r.section) {
            text_printf(cx, r.section, "%s\n", line);
        }
        if (!ok(cx)) return error_prefix(&cx->error, "%s:%d", path, number);
    }
    close_case(&r, cases);
    return ok(cx) || error_prefix(&cx->error, "%s, at its end", path);
}
