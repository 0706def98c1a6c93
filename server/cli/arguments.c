#include <stdlib.h>
#include <unistd.h>

#include "api/json/escape.h"
#include "core/base/file.h"
#include "server/cli/command.h"

enum { MOST_THREADS = 1024, MOST_FILE_BYTES = 16 << 20 };

typedef struct {
    Ctx *cx;
    const Command *command;
    char **next; /* the words that are left, up to a NULL */
    json_t *given;
    Arguments *arguments;
} Parser;

static int operands_wanted(const Command *command) {
    int count = 0;
    while (command->operands && command->operands[count]) count++;
    return count;
}

const char *flag_spelling(Ctx *cx, const char *name) {
    char *spelling = format(cx, "--%s", name);
    for (char *at = spelling; (at = strchr(at, '_'));) *at = '-';
    return spelling;
}

bool command_takes(const Command *command, const Option *option) {
    return command->takes == ALL_OPTIONS || (command->takes == VERIFY_OPTIONS && (option->use & ALSO_VERIFY));
}

static bool refuse_flag(const Parser *parser, const char *spelling) {
    Ctx *cx = parser->cx;
    Names known = {0};
    for (const Flag *flag = parser->command->flags; flag && flag->name; flag++)
        PUSH(cx, known, flag_spelling(cx, flag->name));
    for (const Option *option = option_table; option->name; option++)
        if (command_takes(parser->command, option)) PUSH(cx, known, flag_spelling(cx, option->name));
    return fail(cx, E_USAGE, "%s has no flag '%s'%s", parser->command->name, spelling,
                did_you_mean(cx, spelling, known));
}

static bool read_text_file(Ctx *cx, const char *path, Str *contents) {
    if (file_read(cx, path, MOST_FILE_BYTES, contents)) *contents = str_without_bom(*contents);
    if (cx->error.code == E_IO) cx->error.code = E_USAGE; /* the user named it */
    return ok(cx);
}

static bool add_option(Parser *parser, const Option *option, const char *value) {
    Ctx *cx = parser->cx;
    const char *flag = flag_spelling(cx, option->name);
    Str text = str_of(value);
    if (*value == '@' && !read_text_file(cx, value + 1, &text)) return error_prefix(&cx->error, "%s", flag);
    /* More likely the step that was to write it has failed, and the default would hide that. */
    if (*value == '@' && option->kind != OPTION_TEXT && strspn(text.data, " \t\r\n") == text.size)
        return fail(cx, E_USAGE, "%s: %s is empty; if nothing is meant, %s", flag, value + 1,
                    option->kind >= OPTION_LIST ? "write [] in it" : "leave the flag out");
    bool is_document = option->kind == OPTION_TEXT || option->kind == OPTION_OBJECTS;
    if (is_document && *value != '@' && access(value, F_OK) == 0)
        return fail(cx, E_USAGE, "%s takes the text itself; to read the file, write %s @%s", flag, flag, value);

    /* A list or a text grows when its flag is repeated. */
    const char *earlier = json_string_value(json_object_get(parser->given, option->name));
    Text whole = {0};
    if (earlier && (option->kind == OPTION_TEXT || option->kind >= OPTION_LIST))
        text_printf(cx, &whole, "%s\n", earlier);
    text_append(cx, &whole, text);
    json_t *string = json_stringn(text_string(&whole), whole.size);
    return json_object_set_new(parser->given, option->name, string) == 0 ||
           fail(cx, E_USAGE, "the value of %s is not UTF-8 text; save it as UTF-8", flag);
}

/* A flag that can stand alone takes the next word only if that cannot be an operand. */
static bool next_is_value(const Parser *parser) {
    const char *next = *parser->next;
    if (!next || *next == '-') return false;
    bool operands_complete = parser->arguments->operands.count == operands_wanted(parser->command);
    return same(next, "true") || same(next, "false") || operands_complete;
}

static const char *take_value(Parser *parser, const char *spelling) {
    if (*parser->next && !starts_with(*parser->next, "--")) return *parser->next++;
    fail(parser->cx, E_USAGE, "%s needs a value; see `graphlathe %s --help`", spelling, parser->command->name);
    return NULL;
}

static bool parse_flag(Parser *parser, const char *word) {
    Ctx *cx = parser->cx;
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : NULL;
    if (!starts_with(word, "--")) return refuse_flag(parser, word);
    const char *name = str_copy(cx, (Str){word + 2, length - 2}), *spelling = flag_spelling(cx, name);

    for (const Flag *flag = parser->command->flags; flag && flag->name; flag++) {
        if (!same(spelling + 2, flag->name)) continue;
        if (!flag->value && value) return fail(cx, E_USAGE, "%s takes no value", spelling);
        if (!value) value = flag->value ? take_value(parser, spelling) : "";
        if (value) PUSH(cx, parser->arguments->flags, (GivenFlag){flag->name, value});
        return ok(cx);
    }
    const Option *option = option_named(name, &(Error){0});
    if (!option || !command_takes(parser->command, option)) return refuse_flag(parser, spelling);
    bool stands_alone = option->kind == OPTION_FLAG || option->kind == OPTION_FLAG_OR_FILE;
    if (!value) value = stands_alone && !next_is_value(parser) ? "true" : take_value(parser, spelling);
    return value && add_option(parser, option, value);
}

static bool check_operands(Ctx *cx, const Command *command, Names operands) {
    int wanted = operands_wanted(command);
    if (operands.count < wanted)
        return fail(cx, E_USAGE, "%s is missing; usage: %s", command->operands[operands.count],
                    usage_line(cx, command));
    if (operands.count > wanted)
        return fail(cx, E_USAGE, "unexpected '%s'; usage: %s", operands.at[wanted], usage_line(cx, command));
    for (int i = 0; i < wanted; i++)
        if (!*operands.at[i]) return fail(cx, E_USAGE, "%s is empty; give a path", command->operands[i]);
    return true;
}

bool arguments_parse(Ctx *cx, const Command *command, int argc, char **argv, Arguments *arguments) {
    for (int i = 1; i < argc && !same(argv[i], "--"); i++)
        if (same(argv[i], "--help") || same(argv[i], "-h")) return arguments->wants_help = true;

    Parser parser = {cx, command, argv + 1, json_kept(cx, json_object()), arguments};
    for (bool flags_ended = false; *parser.next && ok(cx);) {
        const char *word = *parser.next++;
        if (flags_ended || *word != '-' || !word[1])
            PUSH(cx, arguments->operands, word);
        else if (same(word, "--"))
            flags_ended = true;
        else
            parse_flag(&parser, word);
    }
    if (!ok(cx) || !check_operands(cx, command, arguments->operands)) return false;
    arguments->options = options_normalize(parser.given, &cx->error);
    if (arguments->options) json_kept(cx, arguments->options);
    return ok(cx);
}

const char *flag_value(const Arguments *arguments, const char *name) {
    const char *value = NULL;
    EACH(flag, arguments->flags)
        if (same(flag->name, name)) value = flag->value;
    return value;
}

Names flag_values(Ctx *cx, const Arguments *arguments, const char *name) {
    Names values = {0};
    EACH(flag, arguments->flags)
        if (same(flag->name, name)) PUSH(cx, values, flag->value);
    return values;
}

bool flag_threads(Ctx *cx, const Arguments *arguments, int *threads) {
    const char *text = flag_value(arguments, "threads");
    *threads = 0;
    if (!text) return true;
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > MOST_THREADS)
        return fail(cx, E_USAGE, "--threads takes a number from 1 to %d, not '%s'", MOST_THREADS, text);
    *threads = (int)count;
    return true;
}
