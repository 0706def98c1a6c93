/* The tokens that the text formats share. Each call first skips white space and comments, which start with '#'.
 * After a failure nothing is accepted any more, so a parser can run on and check once. */
#pragma once

#include "core/base/text.h"

typedef struct {
    Ctx *cx;
    const char *start, *at, *end;
} Scanner;

typedef struct {
    bool whole, negative; /* it is whole if it has no point or exponent, and fits 64 bits */
    uint64_t magnitude;
    double real;
    float narrow; /* rounded once, from the digits */
} Number;

Scanner scanner_of(Ctx *cx, Str text);
/* Fails with E_BAD_MODEL, after the line and column. Returns false. */
bool scan_fail(Scanner *s, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails with "expected WHAT, but found ...". */
bool scan_expected(Scanner *s, const char *what);

/* The next character, or 0 at the end. */
char scan_peek(Scanner *s);
bool scan_at_end(Scanner *s);
bool scan_accept(Scanner *s, char wanted);
bool scan_require(Scanner *s, char wanted);
/* A letter or '_', then those and digits; empty if there is none. */
Str scan_peek_word(Scanner *s);
Str scan_word(Scanner *s);
/* Whether a number comes next; inf, infinity and nan are numbers, in any case. */
bool scan_sees_number(Scanner *s);
Number scan_number(Scanner *s);
/* The number must be whole and within the bounds. */
int64_t scan_integer(Scanner *s, int64_t lowest, int64_t highest);
uint64_t scan_unsigned(Scanner *s);

/* Writes a code point, and returns its size, from 1 to 4. */
size_t utf8_put(char *to, uint32_t code);

#ifdef __clang_analyzer__
#define scan_fail(s, ...) FAILS(&(s)->cx->error, scan_fail(s, __VA_ARGS__))
#endif
