#include "core/formats/scanner.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

Scanner scanner_of(Ctx *cx, Str text) {
    text = str_without_bom(text);
    return (Scanner){cx, text.data, text.data, text.data + text.size};
}

static bool is_line_break(char c) { return c == '\n' || c == '\r'; }

bool(scan_fail)(Scanner *s, const char *format, ...) {
    if (!ok(s->cx)) return false;
    size_t line = 1, column = 1;
    for (const char *c = s->start; c < s->at; c++) {
        line += is_line_break(*c) && !(*c == '\n' && c > s->start && c[-1] == '\r');
        column = is_line_break(*c) ? 1 : column + ((*c & 0xC0) != 0x80);
    }
    va_list args;
    va_start(args, format);
    error_vset(&s->cx->error, E_BAD_MODEL, format, args);
    va_end(args);
    return error_prefix(&s->cx->error, "line %zu, column %zu", line, column);
}

bool scan_expected(Scanner *s, const char *what) {
    if (!ok(s->cx)) return false;
    if (scan_at_end(s)) return scan_fail(s, "expected %s, but the text ends; it may be truncated", what);
    Str word = scan_peek_word(s);
    if (!isprint((unsigned char)*s->at))
        return scan_fail(s, "expected %s, but found byte 0x%02X", what, (uint8_t)*s->at);
    int shown = word.size > 40 ? 40 : (int)word.size;
    return scan_fail(s, "expected %s, but found '%.*s'", what, shown ? shown : 1, s->at);
}

char scan_peek(Scanner *s) {
    for (bool in_comment = false; s->at < s->end && ok(s->cx); s->at++) {
        in_comment = *s->at == '#' || (in_comment && !is_line_break(*s->at));
        if (!in_comment && !isspace((unsigned char)*s->at)) return *s->at;
    }
    return 0;
}

bool scan_at_end(Scanner *s) { return !scan_peek(s) && (s->at == s->end || !ok(s->cx)); }

bool scan_accept(Scanner *s, char wanted) {
    if (scan_peek(s) != wanted) return false;
    s->at++;
    return true;
}

bool scan_require(Scanner *s, char wanted) {
    return scan_accept(s, wanted) || scan_expected(s, (char[]){'\'', wanted, '\'', 0});
}

static bool continues_word(char c) { return isalnum((unsigned char)c) || c == '_'; }

Str scan_peek_word(Scanner *s) {
    char first = scan_peek(s);
    Str word = {s->at, 0};
    if (isdigit((unsigned char)first) || !continues_word(first)) return word;
    while (s->at + word.size < s->end && continues_word(s->at[word.size])) word.size++;
    return word;
}

Str scan_word(Scanner *s) {
    Str word = scan_peek_word(s);
    s->at += word.size;
    return word;
}

static bool word_is(Str word, const char *wanted) {
    return word.size == strlen(wanted) && strncasecmp(word.data, wanted, word.size) == 0;
}

bool scan_sees_number(Scanner *s) {
    char first = scan_peek(s);
    Str word = scan_peek_word(s);
    if (word.size) return word_is(word, "inf") || word_is(word, "infinity") || word_is(word, "nan");
    return isdigit((unsigned char)first) || first == '-' || first == '.';
}

Number scan_number(Scanner *s) {
    Number number = {.negative = scan_accept(s, '-')};
    if (!scan_sees_number(s) || *s->at == '-') {
        scan_expected(s, "a number");
        return (Number){0};
    }
    char digits[400], *whole_end, *real_end; /* a copy, since the text need not end with a NUL */
    size_t size = 0;
    for (; size < sizeof digits - 1 && s->at + size < s->end; size++) {
        char c = digits[size] = s->at[size];
        if (!isalnum((unsigned char)c) && c != '.' && c != '+' && c != '-') break;
    }
    digits[size] = 0;
    errno = 0;
    number.magnitude = strtoull(digits, &whole_end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
    bool fits = errno == 0;
    number.real = strtod(digits, &real_end) * (number.negative ? -1 : 1);
    number.narrow = strtof(digits, NULL) * (number.negative ? -1.0F : 1.0F);
    number.whole = fits && whole_end == real_end;
    if (real_end == digits) scan_expected(s, "a number");
    s->at += real_end - digits;
    return number;
}

int64_t scan_integer(Scanner *s, int64_t lowest, int64_t highest) {
    scan_peek(s);
    const char *start = s->at;
    Number number = scan_number(s);
    int64_t value = (int64_t)(number.negative ? -number.magnitude : number.magnitude);
    if (number.whole && number.magnitude <= (uint64_t)INT64_MAX + number.negative && value >= lowest &&
        value <= highest)
        return value;
    s->at = start;
    scan_fail(s, "expected a whole number from %" PRId64 " to %" PRId64, lowest, highest);
    return 0;
}

uint64_t scan_unsigned(Scanner *s) {
    scan_peek(s);
    const char *start = s->at;
    Number number = scan_number(s);
    if (number.whole && !number.negative) return number.magnitude;
    s->at = start;
    scan_fail(s, "expected a whole number from 0 up");
    return 0;
}

size_t utf8_put(char *to, uint32_t code) {
    static const uint8_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = 1 + (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF);
    for (size_t i = size - 1; i > 0; i--, code >>= 6) to[i] = (char)(0x80 | (code & 0x3F));
    to[0] = (char)(leads[size] | code);
    return size;
}
