/* Tokens, and messages that point into the text. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "passes/engine/syntax.h"

enum { SHOWN_AROUND_CARET = 100, LONGEST_EXCERPT = 80, LONGEST_TOKEN = 200 };

static inline int char_at(const Source *source, int offset) {
    return offset >= 0 && offset < (int)source->text.size ? (unsigned char)source->text.data[offset] : 0;
}

static bool ends_line(int c) { return c == '\n' || c == '\r' || c == 0; }
static bool continues_character(int c) { return (c & 0xC0) == 0x80; }
static bool is_word_char(int c) { return isalnum(c) || c == '_'; }

static Str source_part(const Source *source, int begin, int end) {
    return (Str){source->text.data + begin, end - begin};
}

int source_line(const Source *source, int offset) {
    int line = 1;
    for (int i = 0; i < offset; i++)
        line += char_at(source, i) == '\n' || (char_at(source, i) == '\r' && char_at(source, i + 1) != '\n');
    return line;
}

static int characters_between(const Source *source, int begin, int end) {
    int count = 0;
    for (int i = begin; i < end; i++) count += !continues_character(char_at(source, i));
    return count;
}

bool(source_fail)(Ctx *cx, const Source *source, int offset, const char *format, ...) {
    if (!ok(cx)) return false;
    int start = offset, end = offset;
    while (start > 0 && !ends_line(char_at(source, start - 1))) start--;
    int column = characters_between(source, start, offset) + 1;
    if (offset - start > SHOWN_AROUND_CARET) start = offset - SHOWN_AROUND_CARET;
    while (start < offset && continues_character(char_at(source, start))) start++;
    while (!ends_line(char_at(source, end)) && end - offset < SHOWN_AROUND_CARET) end++;
    while (end > offset && continues_character(char_at(source, end))) end--;
    char *line = str_copy(cx, source_part(source, start, end));
    for (char *c = line; *c; c++)
        if (iscntrl((unsigned char)*c)) *c = ' ';
    Text message = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(cx, &message, format, args);
    va_end(args);
    return fail(cx, E_USAGE, "%s, line %d, column %d: %s\n  %s\n  %*s^", source->name, source_line(source, offset),
                column, text_string(&message), line, characters_between(source, start, offset), "");
}

const char *source_excerpt(Ctx *cx, const Source *source, const Expr *e) {
    Text text = {0};
    for (int i = e->begin; i < e->end; i++) {
        int c = char_at(source, i);
        if (text.size >= LONGEST_EXCERPT && !continues_character(c)) return format(cx, "%s...", text_string(&text));
        if (!isspace(c))
            text_append(cx, &text, source_part(source, i, i + 1));
        else if (!isspace(char_at(source, i + 1)))
            text_append(cx, &text, str_of(" "));
    }
    return text_string(&text);
}

const char *comment_after(Ctx *cx, const Source *source, int offset) {
    while (isblank(char_at(source, offset))) offset++;
    if (char_at(source, offset++) != '#') return "";
    while (isblank(char_at(source, offset))) offset++;
    int end = offset;
    while (!ends_line(char_at(source, end))) end++;
    while (end > offset && isblank(char_at(source, end - 1))) end--;
    return str_copy(cx, source_part(source, offset, end));
}

static int skip_blanks(const Source *source, int offset) {
    for (;; offset++) {
        if (char_at(source, offset) == '#')
            while (!ends_line(char_at(source, offset))) offset++;
        if (!isspace(char_at(source, offset))) return offset;
    }
}

static void scan_word(Scanner *s) {
    s->kind = T_WORD;
    s->end++;
    while (is_word_char(char_at(s->source, s->end)) ||
           (char_at(s->source, s->end) == '.' && is_word_char(char_at(s->source, s->end + 1))))
        s->end++;
}

static void scan_number(Scanner *s) {
    bool real = false;
    for (int c; is_word_char(c = char_at(s->source, s->end)) || c == '.' ||
                ((c == '-' || c == '+') && tolower(char_at(s->source, s->end - 1)) == 'e');
         s->end++)
        real |= !isdigit(c);
    char *digits = str_copy(s->cx, source_part(s->source, s->begin, s->end)), *rest;
    errno = 0;
    s->kind = T_LITERAL;
    s->literal = real ? datum_real(strtod(digits, &rest)) : datum_int(strtoll(digits, &rest, 10));
    if (*rest || errno)
        source_fail(s->cx, s->source, s->begin, *rest ? "this is no number" : "the number is out of range");
}

static void scan_string(Scanner *s) {
    int start = ++s->end;
    while (char_at(s->source, s->end) != '"' && !ends_line(char_at(s->source, s->end))) s->end++;
    s->kind = T_LITERAL;
    s->literal = datum_text(str_copy(s->cx, source_part(s->source, start, s->end)));
    if (char_at(s->source, s->end++) != '"') source_fail(s->cx, s->source, s->begin, "this text has no closing '\"'");
}

static void scan_symbol(Scanner *s, int c) {
    int next = char_at(s->source, s->begin + 1);
    bool pair = (next == '=' && strchr("=!<>", c)) || (c == '|' && next == '>') || (c == '.' && next == '.');
    s->kind = T_SYMBOL;
    s->end += pair ? 2 : 1;
    if (!pair && !strchr("()[]{},=<>+-*/%|?~:$", c))
        source_fail(s->cx, s->source, s->begin, "this character has no meaning in a rule");
}

void scan_next(Scanner *s) {
    s->previous_end = s->end;
    s->begin = s->end = skip_blanks(s->source, s->end);
    int c = char_at(s->source, s->begin), next = char_at(s->source, s->begin + 1);
    if (!c || !ok(s->cx))
        s->kind = T_END;
    else if (isalpha(c) || c == '_' || (c == '$' && is_word_char(next)))
        scan_word(s);
    else if (isdigit(c) || (c == '.' && isdigit(next)))
        scan_number(s);
    else if (c == '"')
        scan_string(s);
    else
        scan_symbol(s, c);
    if (s->end - s->begin > LONGEST_TOKEN)
        source_fail(s->cx, s->source, s->begin, "a word or a text may have %d characters", LONGEST_TOKEN);
    if (!ok(s->cx)) s->kind = T_END;
    memset(s->spelling, 0, sizeof s->spelling);
    if ((s->kind == T_WORD || s->kind == T_SYMBOL) && s->end - s->begin < (int)sizeof s->spelling)
        memcpy(s->spelling, s->source->text.data + s->begin, s->end - s->begin);
}

const char *scan_pass_name(Scanner *s) {
    if (s->kind != T_WORD) source_fail(s->cx, s->source, s->begin, "expected a name, such as fold-my-scale");
    while (is_word_char(char_at(s->source, s->end)) || char_at(s->source, s->end) == '-') s->end++;
    if (s->end - s->begin > LONGEST_TOKEN)
        source_fail(s->cx, s->source, s->begin, "a name may have %d characters", LONGEST_TOKEN);
    const char *name = ok(s->cx) ? str_copy(s->cx, source_part(s->source, s->begin, s->end)) : "";
    scan_next(s);
    return name;
}

Scanner scanner_open(Ctx *cx, const char *name, Str text) {
    Source *source = NEW(cx, Source, 1);
    *source = (Source){name, str_of("")};
    if (text.size > MAX_RULES_BYTES)
        fail(cx, E_LIMIT, "%s: rules may have %d KiB of text", name, MAX_RULES_BYTES >> 10);
    else if (text.size && memchr(text.data, 0, text.size))
        fail(cx, E_USAGE, "%s holds zero bytes, as UTF-16 and binary files do; save it as UTF-8", name);
    else if (text.size)
        source->text = str_of(str_copy(cx, str_without_bom(text)));
    Scanner s = {cx, source};
    scan_next(&s);
    return s;
}
