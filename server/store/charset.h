/* Any text in a PostgreSQL database whose encoding is not UTF-8. What the encoding may lack is stored as the byte SUB
 * and two hexadecimal digits for each of its bytes. Stored text has no SUB otherwise. */
#pragma once

#include "core/base/text.h"

/* `encoding` is PostgreSQL's name for it. `text` may be NULL. */
const char *charset_escape(Ctx *cx, const char *encoding, const char *text);
/* In place. */
char *charset_unescape(const char *encoding, char *text);
