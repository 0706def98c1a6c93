/* A command of the `graphlathe` program. Each has a file of its own and a line in main.c. */
#pragma once

#include "api/options/command_line.h"
#include "api/options/options.h"

typedef enum {
    EXIT_DONE,
    EXIT_DIFFERS,
    EXIT_BAD_INPUT,
    EXIT_UNSURE,  /* verification could not tell, or ended below `require` */
    EXIT_MACHINE, /* no memory, no disk space, or a fault of ours */
} ExitCode;

/* A flag that belongs to the command, and not to the option table. */
typedef struct {
    const char *name;
    const char *value; /* what --help calls it; NULL for a switch */
    const char *help;
} Flag;

#define FLAGS(...) ((const Flag[]){__VA_ARGS__, {0}})
#define OPERAND_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    Names operands;
    VEC(GivenFlag) flags; /* the command's own */
    json_t *options;      /* normalised */
    bool wants_help;
} Arguments;

typedef struct {
    const char *name;
    const char *summary; /* NULL hides the command */
    const char *details;
    const char *const *operands;
    const Flag *flags;
    enum { NO_OPTIONS, VERIFY_OPTIONS, ALL_OPTIONS } takes;
    /* It has one of these two. After `fail`, the exit code comes from the error and what `run` returns is ignored. */
    ExitCode (*run)(Ctx *cx, const Arguments *arguments);
    int (*main)(int argc, char **argv);
} Command;

extern const Command optimize_command, verify_command, run_command, inspect_command, passes_command, report_command,
    serve_command, check_rules_command;

/* arguments.c */

/* `argv[0]` is the command's name. */
bool arguments_parse(Ctx *cx, const Command *command, char **argv, Arguments *arguments);
/* The last value given, "" for a switch, or NULL. */
const char *flag_value(const Arguments *arguments, const char *name);
Names flag_values(Ctx *cx, const Arguments *arguments, const char *name);
/* The value of --threads, or 0 for every core. */
bool flag_threads(Ctx *cx, const Arguments *arguments, int *threads);
bool command_takes(const Command *command, const Option *option);

#define THREADS_FLAG \
    { "threads", "N", "Use this many cores (default: all)" }

#define SIGNATURE_FLAG \
    { "signature", "NAME", "The signature to read from a TensorFlow SavedModel" }

/* help.c */

const char *usage_line(Ctx *cx, const Command *command);
void print_command_help(Ctx *cx, const Command *command);
