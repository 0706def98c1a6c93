/* RegexFullMatch and StringNormalizer, which need to know Unicode. PCRE2 does that for both. */
#include "core/ops/expect.h"
#include "core/ops/text/regex.h"

static bool match_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    out[0].dtype = DT_BOOL;
    return true;
}

static bool match_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Regex regex = {0};
    if (!regex_compile(cx, attr_of(n, "pattern") ? attr_of(n, "pattern")->s : str_of(""), WHOLE_TEXT, &regex))
        return false;
    for (int64_t i = 0, count = tensor_count(&in[0]); i < count && in_time(cx); i++) {
        Str text = ((Str *)in[0].data)[i];
        int status = pcre2_match(regex.code, bytes_of(text), text.size, 0, 0, regex.match, regex.limits);
        if (status < PCRE2_ERROR_NOMATCH) return regex_failed(cx, E_BAD_DATA, "a string cannot be matched", status);
        tensor_set_int(&out[0], i, status >= 0);
    }
    return ok(cx);
}

typedef enum { CASE_KEPT, CASE_LOWER, CASE_UPPER } Case;

/* `anything` matches the whole text, and the replacement forces its case. */
static Str in_case(Ctx *cx, const Regex *anything, Str text, Case wanted) {
    if (wanted == CASE_KEPT) return text;
    PCRE2_SIZE size = 2 * text.size + 1;
    char *changed = NEW(cx, char, size);
    int status = pcre2_substitute(
        anything->code, bytes_of(text), text.size, 0, PCRE2_SUBSTITUTE_EXTENDED, anything->match, anything->limits,
        (PCRE2_SPTR)(wanted == CASE_LOWER ? "\\L$0" : "\\U$0"), PCRE2_ZERO_TERMINATED, (PCRE2_UCHAR *)changed, &size);
    if (status < 0) regex_failed(cx, E_BAD_DATA, "a string's case cannot be changed", status);
    return status < 0 ? text : (Str){changed, size};
}

static Case read_case(Ctx *cx, const Node *n) {
    return attr_choice(cx, n, "case_change_action", CHOICES("NONE", "LOWER", "UPPER"));
}

static bool normalize_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const char *locale = attr_string(n, "locale");
    if (starts_with(locale, "tr") || starts_with(locale, "az") || starts_with(locale, "lt"))
        return fail(cx, E_UNSUPPORTED, "the letter cases of locale '%s' are not implemented", locale);
    read_case(cx, n);
    if (!type_has_rank(&in[0])) return ok(cx);
    out[0] = type_tensor(DT_STRING, in[0].rank);
    if (in[0].rank == 2) out[0].dims[0] = dim_of(1);
    return ok(cx) && (in[0].rank == 1 || expect_shape(cx, &in[0], SHAPE(dim_of(1), ANY_SIZE), "the input"));
}

static bool same_text(const void *a, const void *b) { return str_equal(*(const Str *)a, *(const Str *)b); }

static bool normalize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Regex anything = {0};
    Case wanted = read_case(cx, n), compared = attr_int(n, "is_case_sensitive") ? CASE_KEPT : CASE_LOWER;
    int64_t count = tensor_count(&in[0]), kept = 0;
    if (!regex_compile(cx, str_of("(?s).*"), WHOLE_TEXT, &anything) ||
        !tensor_alloc(cx, &out[0], DT_STRING, INTS(count + 1)))
        return false;
    Strs listed = attr_strings(n, "stopwords");
    Map stopwords = {0};
    EACH(given, listed) {
        Str *word = TEMP(cx, Str, 1);
        *word = in_case(cx, &anything, *given, compared);
        *map_slot_hashed(cx, &stopwords, word, hash_bytes(word->data, word->size), same_text) = word;
    }
    for (int64_t i = 0; i < count && ok(cx); i++) {
        Str text = ((Str *)in[0].data)[i], word = in_case(cx, &anything, text, compared);
        if (!map_get_hashed(&stopwords, &word, hash_bytes(word.data, word.size), same_text))
            ((Str *)out[0].data)[kept++] = in_case(cx, &anything, text, wanted);
    }
    out[0].rank = in[0].rank;
    out[0].dims[0] = 1;
    out[0].dims[in[0].rank - 1] = kept ? kept : 1; /* one empty string stands for none */
    return ok(cx);
}

const OpDef unicode_ops[] = {
    {.name = "RegexFullMatch",
     .since = 20,
     .types = ONLY(STRING),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("pattern", STRING)),
     .flags = OP_ELEMENTWISE | OP_EXACT,
     .shape = match_shape,
     .eval = match_eval},
    {.name = "StringNormalizer",
     .since = 10,
     .types = ONLY(STRING),
     .attrs = ATTR_DEFS(STRING_ATTR("case_change_action", "NONE"), INT_ATTR("is_case_sensitive", 0),
                        OPTIONAL_ATTR("locale", STRING), OPTIONAL_ATTR("stopwords", STRINGS)),
     .flags = OP_ALLOCATES | OP_EXACT,
     .shape = normalize_shape,
     .eval = normalize_eval},
    {0},
};
