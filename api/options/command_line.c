#include "api/options/command_line.h"

typedef struct {
    Ctx *cx;
    const CommandSyntax *syntax;
    char *const *next; /* the words that are left */
    CommandLine *line;
} Parser;

const char *flag_spelling(Ctx *cx, const char *name) {
    char *spelling = format(cx, "--%s", name);
    for (char *at = spelling; (at = strchr(at, '_'));) *at = '-';
    return spelling;
}

static const FlagSyntax *find_flag(const Parser *parser, const char *spelling) {
    Ctx *cx = parser->cx;
    Names known = {0};
    EACH(flag, parser->syntax->flags) {
        const char *candidate = flag_spelling(cx, flag->name);
        if (same(candidate, spelling)) return flag;
        PUSH(cx, known, candidate);
    }
    fail(cx, E_USAGE, "%s has no flag '%s'%s", parser->syntax->command, spelling, did_you_mean(cx, spelling, known));
    return NULL;
}

/* An optional value is taken only if the word cannot be an operand: `--strip in.onnx out.onnx` has none. */
static bool next_is_value(const Parser *parser, FlagArity arity) {
    const char *next = *parser->next;
    if (!next || arity == VALUE_NONE) return false;
    if (arity == VALUE_REQUIRED) return !starts_with(next, "--");
    bool operands_complete = parser->line->operands.count == parser->syntax->operand_count;
    return *next != '-' && (same(next, "true") || same(next, "false") || operands_complete);
}

static bool parse_flag(Parser *parser, const char *word) {
    Ctx *cx = parser->cx;
    size_t length = strcspn(word, "=");
    const char *spelling =
        starts_with(word, "--") ? flag_spelling(cx, str_copy(cx, (Str){word + 2, length - 2})) : word;
    const FlagSyntax *flag = find_flag(parser, spelling);
    if (!flag) return false;

    const char *value = word[length] ? word + length + 1 : NULL;
    if (value && flag->arity == VALUE_NONE) return fail(cx, E_USAGE, "%s takes no value", spelling);
    if (!value && next_is_value(parser, flag->arity)) value = *parser->next++;
    if (!value && flag->arity == VALUE_REQUIRED)
        return fail(cx, E_USAGE, "%s needs a value; see `graphlathe %s --help`", spelling, parser->syntax->command);
    if (!value) value = flag->arity == VALUE_OPTIONAL ? "true" : "";
    PUSH(cx, parser->line->flags, (GivenFlag){flag->name, value});
    return true;
}

bool command_line_parse(Ctx *cx, const CommandSyntax *syntax, char *const *words, CommandLine *line) {
    *line = (CommandLine){0};
    for (char *const *word = words; *word && !same(*word, "--"); word++)
        line->wants_help |= same(*word, "--help") || same(*word, "-h");
    if (line->wants_help) return true;

    Parser parser = {cx, syntax, words, line};
    for (bool flags_ended = false; *parser.next;) {
        const char *word = *parser.next++;
        if (flags_ended || *word != '-' || !word[1])
            PUSH(cx, line->operands, word);
        else if (same(word, "--"))
            flags_ended = true;
        else if (!parse_flag(&parser, word))
            return false;
    }
    return true;
}
