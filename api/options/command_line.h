/* Splits the words of a command line into flags and operands, for both programs. What a value means is the caller's.
 *
 * A flag is `--name`, `--name VALUE` or `--name=VALUE`, and `_` in its name stands for `-`. Flags and operands may come
 * in any order, and every word after `--` is an operand. */
#pragma once

#include "core/base/text.h"

typedef enum {
    VALUE_NONE,     /* its value is "" */
    VALUE_OPTIONAL, /* "true" if it stands alone */
    VALUE_REQUIRED,
} FlagArity;

typedef struct {
    const char *name;
    FlagArity arity;
} FlagSyntax;

typedef struct {
    const char *command; /* as messages name it */
    VEC(FlagSyntax) flags;
    int operand_count; /* tells an optional value from an operand; the caller checks the count */
} CommandSyntax;

typedef struct {
    const char *name; /* as the syntax has it */
    const char *value;
} GivenFlag;

typedef struct {
    Names operands;
    VEC(GivenFlag) flags; /* in order, with repeats */
    bool wants_help;      /* `--help` or `-h` is among the words, and so the others were not read */
} CommandLine;

/* `words` ends with NULL, as `argv` does. */
bool command_line_parse(Ctx *cx, const CommandSyntax *syntax, char *const *words, CommandLine *line);

/* "--test-shapes" for "test_shapes". */
const char *flag_spelling(Ctx *cx, const char *name);
