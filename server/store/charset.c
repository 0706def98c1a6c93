#include "server/store/charset.h"

#include <ctype.h>
#include <stdlib.h>

enum { SUB = 0x1A };

static bool holds_all(const char *encoding) { return same(encoding, "UTF8") || same(encoding, "SQL_ASCII"); }

const char *charset_escape(Ctx *cx, const char *encoding, const char *text) {
    if (!text || holds_all(encoding)) return text;
    Text escaped = {0};
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        bool is_latin1 = (*at == 0xC2 || *at == 0xC3) && at[1] && same(encoding, "LATIN1");
        size_t size = is_latin1 ? 2 : 1;
        if (is_latin1 || (*at < 0x80 && *at != SUB))
            text_append(cx, &escaped, (Str){(const char *)at, size});
        else
            text_printf(cx, &escaped, "%c%02X", SUB, *at);
        at += size;
    }
    return text_string(&escaped);
}

char *charset_unescape(const char *encoding, char *text) {
    char *end = holds_all(encoding) ? NULL : strchr(text, SUB);
    if (!end) return text;
    for (const char *at = end; *at;) {
        bool is_escape = *at == SUB && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *end++ = is_escape ? (char)strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at;
        at += is_escape ? 3 : 1;
    }
    *end = '\0';
    return text;
}
