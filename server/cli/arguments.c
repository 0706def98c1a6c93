#include <unistd.h>

#include "api/json/escape.h"
#include "api/options/quantity.h"
#include "core/base/file.h"
#include "server/cli/command.h"

enum { MOST_THREADS = 1024, MOST_FILE_BYTES = 16 << 20 };

static int operands_wanted(const Command *command) {
    int count = 0;
    while (command->operands && command->operands[count]) count++;
    return count;
}

bool command_takes(const Command *command, const Option *option) {
    return command->takes == ALL_OPTIONS || (command->takes == VERIFY_OPTIONS && (option->use & ALSO_VERIFY));
}

static CommandSyntax syntax_of(Ctx *cx, const Command *command) {
    CommandSyntax syntax = {command->name, .operand_count = operands_wanted(command)};
    for (const Flag *flag = command->flags; flag && flag->name; flag++)
        PUSH(cx, syntax.flags, (FlagSyntax){flag->name, flag->value ? VALUE_REQUIRED : VALUE_NONE});
    for (const Option *option = option_table; option->name; option++) {
        bool stands_alone = option->kind == OPTION_FLAG || option->kind == OPTION_FLAG_OR_FILE;
        if (command_takes(command, option))
            PUSH(cx, syntax.flags, (FlagSyntax){option->name, stands_alone ? VALUE_OPTIONAL : VALUE_REQUIRED});
    }
    return syntax;
}

static bool is_own_flag(const Command *command, const char *name) {
    for (const Flag *flag = command->flags; flag && flag->name; flag++)
        if (same(flag->name, name)) return true;
    return false;
}

static bool read_text_file(Ctx *cx, const char *path, Str *contents) {
    if (file_read(cx, path, MOST_FILE_BYTES, contents)) *contents = str_without_bom(*contents);
    if (cx->error.code == E_IO) cx->error.code = E_USAGE; /* the user named it */
    return ok(cx);
}

static bool add_option(Ctx *cx, json_t *given, const Option *option, const char *value) {
    const char *flag = flag_spelling(cx, option->name);
    Str text = str_of(value);
    if (*value == '@' && !read_text_file(cx, value + 1, &text)) return error_prefix(&cx->error, "%s", flag);
    /* An empty file usually means that the script which writes it failed. Taking the default would hide that. */
    if (*value == '@' && option->kind != OPTION_TEXT && strspn(text.data, " \t\r\n") == text.size)
        return fail(cx, E_USAGE, "%s: %s is empty; if nothing is meant, %s", flag, value + 1,
                    option->kind >= OPTION_LIST ? "write [] in it" : "leave the flag out");
    bool is_document = option->kind == OPTION_TEXT || option->kind == OPTION_OBJECTS;
    if (is_document && *value != '@' && access(value, F_OK) == 0)
        return fail(cx, E_USAGE, "%s takes the text itself; to read the file, write %s @%s", flag, flag, value);

    /* A list or a text grows when its flag is repeated. */
    const char *earlier = json_string_value(json_object_get(given, option->name));
    Text whole = {0};
    if (earlier && (option->kind == OPTION_TEXT || option->kind >= OPTION_LIST))
        text_printf(cx, &whole, "%s\n", earlier);
    text_append(cx, &whole, text);
    json_t *string = json_stringn(text_string(&whole), whole.size);
    return json_object_set_new(given, option->name, string) == 0 ||
           fail(cx, E_USAGE, "the value of %s is not UTF-8 text; save it as UTF-8", flag);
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

bool arguments_parse(Ctx *cx, const Command *command, char **argv, Arguments *arguments) {
    CommandSyntax syntax = syntax_of(cx, command);
    CommandLine line;
    if (!command_line_parse(cx, &syntax, argv + 1, &line)) return false;
    *arguments = (Arguments){line.operands, .wants_help = line.wants_help};
    if (line.wants_help) return true;

    json_t *given = json_kept(cx, json_object());
    EACH(flag, line.flags) {
        if (is_own_flag(command, flag->name))
            PUSH(cx, arguments->flags, *flag);
        else if (!add_option(cx, given, option_named(flag->name, &cx->error), flag->value))
            return false;
    }
    if (!check_operands(cx, command, line.operands)) return false;
    arguments->options = options_normalize(given, &cx->error);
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
    int64_t count;
    if (!parse_count(text, &count) || count < 1 || count > MOST_THREADS)
        return fail(cx, E_USAGE, "--threads takes a number from 1 to %d, not '%s'", MOST_THREADS, text);
    *threads = (int)count;
    return true;
}
