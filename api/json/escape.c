#include "api/json/escape.h"

#include <math.h>
#include <stdlib.h>

#include "api/json/json_memory.h"

enum { ESCAPE_LENGTH = 4 };

/* The length of the well-formed UTF-8 character that `s` starts with, or 0. */
static size_t decode(Str s, uint32_t *character) {
    static const uint32_t lowest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = s.data[0];
    size_t length = first < 0x80 ? 1 : first < 0xC0 ? 0 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : first < 0xF8 ? 4 : 0;
    if (!length || length > s.size) return 0;
    uint32_t code = length == 1 ? first : first & (0x7F >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s.data[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (s.data[i] & 0x3F);
    }
    *character = code;
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < lowest_of_length[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

static bool is_control(uint32_t code) {
    bool reorders_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return code < ' ' || (code >= 0x7F && code < 0xA0) || reorders_text;
}

/* `out` has room for ESCAPE_LENGTH times the size. A NULL `allowed` allows every control character but NUL. */
static size_t escape(Str s, const char *allowed, char *out) {
    size_t size = 0;
    for (size_t at = 0; at < s.size;) {
        uint32_t code = 0;
        size_t length = decode((Str){s.data + at, s.size - at}, &code);
        if (length && code && (!allowed || !is_control(code) || (length == 1 && strchr(allowed, (int)code)))) {
            while (length--) out[size++] = s.data[at++];
            continue;
        }
        unsigned char byte = s.data[at++];
        out[size++] = '\\';
        out[size++] = 'x';
        out[size++] = "0123456789abcdef"[byte >> 4];
        out[size++] = "0123456789abcdef"[byte & 15];
    }
    return size;
}

json_t *json_of_bytes(Str bytes) {
    if (!bytes.size) return json_string("");
    json_t *string = memchr(bytes.data, '\0', bytes.size) ? NULL : json_stringn(bytes.data, bytes.size);
    char *escaped = string ? NULL : json_allocate(bytes.size * ESCAPE_LENGTH);
    if (escaped) string = json_stringn(escaped, escape(bytes, NULL, escaped));
    free(escaped);
    return string;
}

json_t *json_of_text(const char *text) { return text ? json_of_bytes(str_of(text)) : json_null(); }

json_t *json_of_names(Names names) {
    json_t *list = json_array();
    EACH(name, names) json_array_append_new(list, json_of_text(*name));
    return list;
}

json_t *json_of_real(double number) {
    if (isfinite(number)) return json_real(number);
    return json_string(isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

const char *json_string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void release(void *value) { json_decref(value); }

json_t *json_kept(Ctx *cx, json_t *value) {
    if (!value) ctx_out_of_memory(cx);
    ctx_defer(cx, release, value);
    return value;
}

const char *printable(Ctx *cx, const char *text, const char *allowed) {
    char *escaped = NEW(cx, char, strlen(text) * ESCAPE_LENGTH + 1);
    escape(str_of(text), allowed, escaped);
    return escaped;
}
