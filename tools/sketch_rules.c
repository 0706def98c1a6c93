/* sketch-rules PRELUDE FILE...: checks the built-in rules, and prints C that defines `builtin_rule_files` (rules.h). */
#include <math.h>
#include <stdio.h>

#include "core/base/file.h"
#include "passes/engine/syntax.h"

#define ANYTHING "ANY_SKETCH"

/* A sketch is handled as the C expression for its SketchId. */
typedef struct {
    Ctx *cx;
    Map by_initializer, by_pattern;
} Artist;

static const char *sketch_of(Artist *artist, const Expr *pattern);

static const char *quoted(Ctx *cx, const char *plain) {
    Text text = {0};
    for (const char *c = plain; *c; c++)
        text_printf(cx, &text, *c < ' ' || strchr("\"\\?", *c) ? "\\%03o" : "%c", (unsigned char)*c);
    return format(cx, "\"%s\"", text_string(&text));
}

static const char *names_initializer(Ctx *cx, Names names) {
    Names items = {0};
    EACH(name, names) PUSH(cx, items, quoted(cx, *name));
    return names.count ? format(cx, "{(const char *[]){%s}, %d}", names_join(cx, items, ", "), names.count) : "{0}";
}

static const char *draw(Artist *artist, const char *initializer) {
    void **known = map_slot(artist->cx, &artist->by_initializer, initializer);
    if (*known) return *known;
    if (artist->by_initializer.count > UINT16_MAX) fail(artist->cx, E_LIMIT, "SketchId needs more bits");
    printf("    {%s},\n", initializer);
    return *known = format(artist->cx, "%zu", artist->by_initializer.count);
}

static const char *either(Artist *artist, const char *one, const char *other) {
    if (same(one, ANYTHING) || same(other, ANYTHING)) return ANYTHING;
    return same(one, other) ? one : draw(artist, format(artist->cx, "SKETCH_EITHER, .parts = {%s, %s}", one, other));
}

static const char *sketch_operator(Artist *artist, const Expr *pattern) {
    Ctx *cx = artist->cx;
    Names operands = {0};
    for (int i = 0; i < pattern->args.count && i < SKETCHED_OPERANDS && pattern->args.at[i]->kind != X_SPREAD; i++)
        PUSH(cx, operands, sketch_of(artist, pattern->args.at[i]));
    const char *parts = operands.count ? names_join(cx, operands, ", ") : ANYTHING, *any = NULL;
    EACH(name, pattern->operators) {
        if (!name->op) return ANYTHING;
        const char *one = draw(artist, format(cx, "SKETCH_OPERATOR, {.opcode = %d}, {%s}", name->op->opcode, parts));
        any = any ? either(artist, any, one) : one;
    }
    return any;
}

static const char *sketch_literal(Artist *artist, Datum literal) {
    if (literal.kind != D_REAL && literal.kind != D_INTEGER) return ANYTHING;
    double number = literal.kind == D_REAL ? literal.real : (double)literal.integer.number;
    return draw(artist, isfinite(number) ? format(artist->cx, "SKETCH_NUMBER, {%a}", number) : "SKETCH_CONSTANT");
}

static const char *sketch_anew(Artist *artist, const Expr *pattern) {
    const Expr *const *args = pattern->args.at;
    switch (pattern->kind) {
    case X_LITERAL: return sketch_literal(artist, pattern->literal);
    case X_NEAR:
    case X_CONST: return draw(artist, "SKETCH_CONSTANT");
    case X_OPERATOR: return sketch_operator(artist, pattern);
    case X_OUTPUTS: return sketch_of(artist, args[1]);
    case X_NAMED:
    case X_IF: return sketch_of(artist, args[0]);
    case X_OPTIONAL: return either(artist, draw(artist, "SKETCH_ABSENT"), sketch_of(artist, args[0]));
    case X_EITHER: {
        const char *first = sketch_of(artist, args[0]);
        return either(artist, first, sketch_of(artist, args[1]));
    }
    default: return ANYTHING;
    }
}

/* A pattern shares its parts. */
static const char *sketch_of(Artist *artist, const Expr *pattern) {
    const char *sketch = map_get_by_address(&artist->by_pattern, pattern);
    if (!sketch) sketch = sketch_anew(artist, pattern);
    return *map_slot_by_address(artist->cx, &artist->by_pattern, pattern) = (void *)sketch;
}

/* The file with nothing but this rule and the definitions that it uses, each on its own line still. */
static const char *excerpt_of(Ctx *cx, const RuleBody *body) {
    Str file = body->source->text;
    bool *wanted = NEW(cx, bool, file.size);
    EACH(span, body->spans) memset(wanted + span->begin, true, span->end - span->begin);
    Text excerpt = {0};
    for (size_t i = 0; i < file.size; i++)
        if (wanted[i] || file.data[i] == '\n' || (i && wanted[i - 1] && file.data[i] == ' '))
            text_append(cx, &excerpt, (Str){file.data + i, 1});
    return text_string(&excerpt);
}

static const char *rule_initializer(Artist *artist, const Rule *rule) {
    Ctx *cx = artist->cx;
    return format(cx, "\n    &(const Rule){%s, %s, %s, %s, %s, %s, .is_single_node = %d, .sketch = %s, .excerpt = %s}",
                  quoted(cx, rule->name), quoted(cx, rule->summary), quoted(cx, rule->text),
                  names_initializer(cx, rule->before), names_initializer(cx, rule->after),
                  names_initializer(cx, rule->roots), rule->is_single_node,
                  sketch_of(artist, rule->body->results.at[0].pattern), quoted(cx, excerpt_of(cx, rule->body)));
}

/* On one line and without comments, so that the lines of the file after it keep their numbers. */
static const char *flattened(Ctx *cx, Str text) {
    Text line = {0};
    bool in_comment = false;
    for (const char *c = text.data; c < text.data + text.size; c++) {
        in_comment = *c == '#' || (in_comment && *c != '\n');
        if (!in_comment) text_append(cx, &line, *c == '\n' ? str_of(" ") : (Str){c, 1});
    }
    return text_string(&line);
}

static bool print_files(Ctx *cx, void *arguments) {
    char **paths = arguments;
    Artist artist = {cx};
    Text files = {0};
    Str prelude;
    if (!file_map(cx, *paths++, &prelude)) return false;
    puts("#include \"passes/engine/rules.h\"\nconst Sketch sketches[] = {\n    {0},");
    for (char **path = paths; *path; path++) {
        Str text;
        Rules rules = {0};
        Names items = {0};
        if (!file_map(cx, *path, &text)) return false;
        text = str_of(format(cx, "%s%s", flattened(cx, prelude), str_copy(cx, text)));
        if (!rules_parse(cx, *path, text, &rules)) return false;
        EACH(rule, rules) PUSH(cx, items, rule_initializer(&artist, *rule));
        text_printf(cx, &files, "{%s, {(const Rule *[]){%s}, %d}},\n", quoted(cx, basename(*path)),
                    names_join(cx, items, ","), rules.count);
    }
    printf("};\nconst RuleFile builtin_rule_files[] = {\n%s{0}};\n", text_string(&files));
    return ok(cx) && (fflush(stdout) == 0 || error_from_errno(&cx->error, "cannot print"));
}

int main(int argc, char **argv) {
    Ctx cx = {0};
    bool printed = ctx_guard(&cx, print_files, argv + 1);
    ctx_close(&cx);
    if (!printed) fprintf(stderr, "%s\n", cx.error.message);
    return !printed;
}
