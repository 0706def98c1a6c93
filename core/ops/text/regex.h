/* PCRE2's patterns over UTF-8, with limits on their work. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/base/text.h"

/* All in TEMP memory. */
typedef struct {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
} Regex;

#define WHOLE_TEXT (PCRE2_ANCHORED | PCRE2_ENDANCHORED)

bool regex_compile(Ctx *cx, Str pattern, uint32_t options, Regex *regex);
/* Fails with PCRE2's reason for `status`. */
bool regex_failed(Ctx *cx, ErrorCode code, const char *what, int status);
static inline PCRE2_SPTR bytes_of(Str text) { return (PCRE2_SPTR)(text.size ? text.data : ""); }
