#include "core/base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "core/base/bounds.h"

bool str_equal(Str a, Str b) { return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0); }

Str str_without_bom(Str s) {
    bool marked = s.size >= 3 && memcmp(s.data, "\xEF\xBB\xBF", 3) == 0;
    return marked ? (Str){s.data + 3, s.size - 3} : s;
}

char *str_copy(Ctx *cx, Str s) {
    char *copy = NEW(cx, char, s.size + 1);
    return s.size ? memcpy(copy, s.data, s.size) : copy;
}

/* Lengthens the text by `size` bytes, keeps the NUL after them, and returns where they start. */
static char *extend(Ctx *cx, Text *text, size_t size) {
    if (text->size + size >= text->capacity) {
        text->capacity = text->size * 2 + size + 1;
        char *larger = NEW(cx, char, text->capacity);
        text->data = text->size ? memcpy(larger, text->data, text->size) : larger;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_append(Ctx *cx, Text *text, Str s) {
    if (s.size) memcpy(extend(cx, text, s.size), s.data, s.size);
}

void text_vprintf(Ctx *cx, Text *text, const char *format, va_list args) {
    char line[256];
    va_list again;
    va_copy(again, args);
    int size = vsnprintf(line, sizeof line, format, args);
    if (size >= (int)sizeof line)
        vsnprintf(extend(cx, text, size), (size_t)size + 1, format, again);
    else if (size >= 0)
        memcpy(extend(cx, text, size), line, size);
    va_end(again);
}

void text_printf(Ctx *cx, Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_vprintf(cx, text, format, args);
    va_end(args);
}

char *format(Ctx *cx, const char *format, ...) {
    Text text = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(cx, &text, format, args);
    va_end(args);
    return text.data ? text.data : NEW(cx, char, 1);
}

bool glob_matches(const char *pattern, const char *name) {
    return same(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

bool names_have(Names names, const char *name) {
    EACH(each, names)
        if (same(*each, name)) return true;
    return false;
}

const char *names_join(Ctx *cx, Names names, const char *separator) {
    Text text = {0};
    for (int i = 0; i < names.count; i++) text_printf(cx, &text, "%s%s", i ? separator : "", names.at[i]);
    return text_string(&text);
}

enum { COMPARED_LENGTH = 96 };

/* Long names mostly differ at the end, and the bound keeps the search quick. */
static Str tail_of(const char *name) {
    Str s = str_of(name);
    return s.size > COMPARED_LENGTH ? (Str){name + s.size - COMPARED_LENGTH, COMPARED_LENGTH} : s;
}

/* Levenshtein's distance, blind to letter case. */
static int edit_distance(Str a, Str b) {
    int row[COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= b.size; j++) row[j] = (int)j;
    for (size_t i = 0; i < a.size; i++) {
        int diagonal = row[0]++;
        for (size_t j = 0; j < b.size; j++) {
            int replaced = diagonal + (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j]));
            diagonal = row[j + 1];
            row[j + 1] = (int)smaller(replaced, smaller(row[j], row[j + 1]) + 1);
        }
    }
    return row[b.size];
}

const char *nearest_name(const char *wanted, Names candidates) {
    const char *nearest = NULL;
    int fewest = INT_MAX;
    EACH(candidate, candidates) {
        int edits = edit_distance(tail_of(wanted), tail_of(*candidate));
        if (edits >= fewest) continue;
        fewest = edits;
        nearest = *candidate;
    }
    return nearest;
}

const char *did_you_mean(Ctx *cx, const char *wanted, Names candidates) {
    const char *nearest = nearest_name(wanted, candidates);
    return nearest ? format(cx, "; did you mean '%s'?", nearest) : "";
}
