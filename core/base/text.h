/* Strings in the arena. */
#pragma once

#include <string.h>

#include "core/base/ctx.h"

/* Bytes that may hold a NUL and need not end with one. */
typedef struct {
    const char *data;
    size_t size;
} Str;

/* A string under construction; zero-initialised is empty. */
typedef struct {
    char *data;
    size_t size, capacity;
} Text;

/* Most names differ in their first letter, which spares the call. */
static inline bool same(const char *a, const char *b) { return *a == *b && strcmp(a, b) == 0; }
static inline bool starts_with(const char *s, const char *prefix) { return strncmp(s, prefix, strlen(prefix)) == 0; }
static inline Str str_of(const char *s) { return (Str){s, strlen(s)}; }
bool str_equal(Str a, Str b);
/* Drops the byte order mark that some editors put before UTF-8. */
Str str_without_bom(Str s);

char *str_copy(Ctx *cx, Str s); /* ends with a NUL */
char *format(Ctx *cx, const char *format, ...) PRINTF_LIKE(2, 3);

void text_append(Ctx *cx, Text *text, Str s);
void text_printf(Ctx *cx, Text *text, const char *format, ...) PRINTF_LIKE(3, 4);
void text_vprintf(Ctx *cx, Text *text, const char *format, va_list args) PRINTF_LIKE(3, 0);
static inline const char *text_string(const Text *text) { return text->data ? text->data : ""; }

static inline bool is_glob(const char *pattern) { return strpbrk(pattern, "*?[") != NULL; }
/* A name matches itself, whatever characters it has. */
bool glob_matches(const char *pattern, const char *name);

bool names_have(Names names, const char *name);
const char *names_join(Ctx *cx, Names names, const char *separator);

/* The candidate that is the fewest edits from `wanted`, or NULL if there is none. */
const char *nearest_name(const char *wanted, Names candidates);
/* "; did you mean 'NAME'?" to end a message with, or "" if there is no candidate. */
const char *did_you_mean(Ctx *cx, const char *wanted, Names candidates);
