#include <stdlib.h>

#include "core/base/file.h"
#include "core/formats/formats.h"
#include "tests/unit/text_case.h"

typedef struct {
    Ctx *cx;
    TextCase current, base;
    Text model, expected, rules;
    Text *section;
} Reader;

/* The text before `separator`; `rest` is left after it, or empty. */
static const char *cut(Ctx *cx, const char **rest, const char *separator) {
    const char *start = *rest, *end = strstr(start, separator);
    *rest = end ? end + strlen(separator) : "";
    return end ? str_copy(cx, (Str){start, end - start}) : start;
}

static bool vary(Reader *r, const char *change) {
    TextCase *c = &r->current;
    if (!r->base.model) return fail(r->cx, E_USAGE, "there is no case to vary");
    if (!c->model) {
        *c = (TextCase){c->title, c->line, r->base.model, r->base.weights, r->base.opset};
        EACH(option, r->base.options) PUSH(r->cx, c->options, *option);
    }
    if (!*change) return true;
    const char *old = cut(r->cx, &change, " =>"), *rest = c->model;
    if (!*old || !strstr(rest, old)) return fail(r->cx, E_USAGE, "the model has no '%s'", old);
    Text varied = {0};
    while (strstr(rest, old)) text_printf(r->cx, &varied, "%s%s", cut(r->cx, &rest, old), change + (*change == ' '));
    c->model = format(r->cx, "%s%s", text_string(&varied), rest);
    return true;
}

static bool read_expectation(Reader *r, const char *word, const char *rest) {
    TextCase *c = &r->current;
    if (same(word, "expect"))
        r->section = &r->expected;
    else if (same(word, "operators"))
        c->operators = rest;
    else if (same(word, "unchanged"))
        c->unchanged = true;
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
    const char *word = cut(r->cx, &rest, " ");
    r->section = same(word, "rules") ? &r->rules : &r->model;
    if (same(word, "vary")) return vary(r, rest);
    const char *option = same(word, "run") ? "passes" : same(word, "option") ? cut(r->cx, &rest, " ") : NULL;
    if (option)
        property_set(r->cx, &c->options, option, *rest ? rest : NULL);
    else if (same(word, "opset"))
        c->opset = (int)strtol(rest, NULL, 10);
    else if (same(word, "weights"))
        c->weights = rest;
    else if (!same(word, "rules"))
        return read_expectation(r, word, rest);
    else if (*rest)
        return read_rules(r, rest);
    return true;
}

static void close_case(Reader *r, TextCases *cases) {
    TextCase *c = &r->current;
    if (!c->title) return;
    if (r->rules.size) property_set(r->cx, &c->options, "rules", r->rules.data);
    c->expected = r->expected.data;
    if (!c->model) {
        c->model = text_string(&r->model);
        r->base = *c;
    }
    if (!c->expected && !c->operators && !c->unchanged && !c->refusal && !c->status)
        fail(r->cx, E_USAGE, "the case before this line expects nothing");
    PUSH(r->cx, *cases, *c);
    r->model = r->expected = r->rules = (Text){0};
}

bool text_cases_read(Ctx *cx, const char *path, TextCases *cases) {
    Str contents;
    if (!file_map(cx, path, &contents)) return false;
    Reader r = {cx};
    const char *rest = str_copy(cx, contents);
    for (int number = 1; *rest; number++) {
        const char *line = cut(cx, &rest, "\n");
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
