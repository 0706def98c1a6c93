/* The options of a job. One name serves as query parameter, JSON key and flag, and `GET /options` lists the table.
 * This file needs jansson and core/base alone, so that the daemon can refuse a bad option before the upload. */
#pragma once

#include <jansson.h>

#include "core/base/text.h"

/* Each kind has one canonical JSON form, and also takes that form written as a string. */
typedef enum {
    OPTION_FLAG,         /* true or false */
    OPTION_CHOICE,       /* one of `choices` */
    OPTION_INTEGER,      /* from 0 up */
    OPTION_BYTES,        /* an integer, or text such as "4MiB" */
    OPTION_NUMBER,       /* finite, from 0 up */
    OPTION_WORD,         /* one line of text */
    OPTION_TEXT,         /* any number of lines */
    OPTION_FLAG_OR_FILE, /* true, or the name of a file without a folder */
    OPTION_LIST,         /* an array of strings, or text with commas or line breaks between them */
    OPTION_PAIRS,        /* a list of "NAME:VALUE", or an object */
    OPTION_SHAPES,       /* a list of "NAME:1x?x224" and "SYMBOL=8", or an object of arrays and integers */
    OPTION_LABELS,       /* an object of strings, or a list of "KEY=VALUE" */
    OPTION_OBJECTS,      /* an array of objects */
} OptionKind;

typedef enum {
    FOR_OPTIMIZE = 0,
    ALSO_VERIFY = 1 << 0, /* it means something to `verify` too */
    COMMON = 1 << 1,      /* the dashboard shows it without unfolding */
} OptionUse;

typedef struct {
    const char *name;
    OptionKind kind;
    const char *help;
    const char *default_text; /* as a flag would give it; NULL if there is none */
    const char *choices;      /* "on|thorough|off" */
    const char *example;
    OptionUse use;
} Option;

/* Ends with a NULL name. */
extern const Option option_table[];

/* A hyphen stands for an underscore. NULL with E_USAGE names the nearest match. */
const Option *option_named(const char *name, Error *error);

/* Checks names, types and choices, and returns the options in one canonical form: only those that differ from their
 * defaults. Any value may come as a string, as it does from a query or a flag; null and "" stand for the default.
 * NULL with E_USAGE names the nearest match. The caller owns the result. */
json_t *options_normalize(json_t *given, Error *error);

/* Normalised options with the defaults filled in. The caller owns the result. */
json_t *options_in_effect(const json_t *options);

/* The table as `GET /options` shows it. The caller owns the result. */
json_t *options_catalogue(void);

/* These read normalised options. An option that is not given yields its default, or else zero, NULL or no names. */
bool option_given(const json_t *options, const char *name);
bool option_flag(const json_t *options, const char *name);
int64_t option_integer(const json_t *options, const char *name);
double option_number(const json_t *options, const char *name);
const char *option_text(const json_t *options, const char *name);
Names option_names(Ctx *cx, const json_t *options, const char *name);
const json_t *option_json(const json_t *options, const char *name);
