#include <stdio.h>

#include "server/cli/command.h"

enum { PAGE_WIDTH = 100, HELP_COLUMN = 26 };

/* Continues a line that is `indent` long, and breaks it between words. */
static void print_wrapped(const char *text, int indent) {
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > PAGE_WIDTH) {
            printf("\n%*s", indent, "");
            column = indent;
        }
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_flag(const char *spelling, const char *value, const char *help) {
    int column = printf("  %s%s%s", spelling, value ? " " : "", value ? value : "");
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(help, HELP_COLUMN);
}

static const char *value_name(const Option *option) {
    switch (option->kind) {
    case OPTION_FLAG: return NULL;
    case OPTION_CHOICE: return option->choices;
    case OPTION_INTEGER: return "N";
    case OPTION_BYTES: return "SIZE";
    case OPTION_NUMBER: return "X";
    case OPTION_WORD: return "TEXT";
    case OPTION_TEXT:
    case OPTION_OBJECTS: return "@FILE";
    case OPTION_FLAG_OR_FILE: return "[NAME]";
    default: return "LIST";
    }
}

static void print_option(Ctx *cx, const Option *option) {
    const char *help = option->help;
    if (option->default_text && !same(option->default_text, "false"))
        help = format(cx, "%s (default: %s)", help, option->default_text);
    else if (option->example && option->kind != OPTION_FLAG_OR_FILE)
        help = format(cx, "%s (example: %s)", help, option->example);
    print_flag(flag_spelling(cx, option->name), value_name(option), help);
}

const char *usage_line(Ctx *cx, const Command *command) {
    Text line = {0};
    text_printf(cx, &line, "graphlathe %s", command->name);
    for (const char *const *operand = command->operands; operand && *operand; operand++)
        text_printf(cx, &line, " %s", *operand);
    if (command->flags) text_printf(cx, &line, " [FLAGS]");
    return text_string(&line);
}

void print_command_help(Ctx *cx, const Command *command) {
    printf("Usage: %s\n\n%s.\n\n%s", usage_line(cx, command), command->summary, command->details);
    if (command->flags) puts("\nFlags:");
    for (const Flag *flag = command->flags; flag && flag->name; flag++)
        print_flag(flag_spelling(cx, flag->name), flag->value, flag->help);
    if (command->takes == NO_OPTIONS) return;
    puts("\nOptions, as the service has them too. A LIST has commas between its items; @FILE reads any value from a "
         "file.");
    for (const Option *option = option_table; option->name; option++)
        if (command_takes(command, option)) print_option(cx, option);
}
