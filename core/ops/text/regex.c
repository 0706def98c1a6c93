#include "core/ops/text/regex.h"

#include "core/base/limits.h"

static void *temp_malloc(PCRE2_SIZE size, void *cx) { return TEMP((Ctx *)cx, char, size); }
static void temp_free(void *block, void *cx) {}

bool regex_failed(Ctx *cx, ErrorCode code, const char *what, int status) {
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(status, reason, sizeof reason);
    return fail(cx, code, "%s: %s", what, (const char *)reason);
}

bool regex_compile(Ctx *cx, Str pattern, uint32_t options, Regex *regex) {
    enum { HEAP_KIB = 64 << 10 };
    pcre2_general_context *memory = pcre2_general_context_create(temp_malloc, temp_free, cx);
    int status;
    regex->code = pcre2_compile(bytes_of(pattern), pattern.size, PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | options, &status,
                                &(PCRE2_SIZE){0}, pcre2_compile_context_create(memory));
    if (!regex->code) return regex_failed(cx, E_UNSUPPORTED, "its pattern cannot be read", status);
    regex->match = pcre2_match_data_create(1, memory);
    regex->limits = pcre2_match_context_create(memory);
    pcre2_set_match_limit(regex->limits, MAX_REGEX_STEPS);
    pcre2_set_heap_limit(regex->limits, HEAP_KIB);
    return true;
}
