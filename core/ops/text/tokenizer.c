/* ONNX Runtime's Tokenizer, with which scikit-learn's text vectorisers begin. */
#include "core/base/bounds.h"
#include "core/ops/expect.h"
#include "core/ops/text/regex.h"

enum { DFA_ROOM = 4096 };

typedef struct {
    Ctx *cx;
    Regex *patterns; /* separators, which split one after the other; or the one pattern of a token */
    int pattern_count;
    bool separates;
    int64_t shortest;
    Str *tokens; /* where they go, or NULL to count them only */
    int64_t count;
    int *room;
} Tokenizer;

static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

static int64_t characters_in(Str text) {
    int64_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += starts_character(text.data[i]);
    return count;
}

/* The longest match that starts first, as RE2 finds it. A search from the start checks that the text is UTF-8. */
static bool find(Tokenizer *t, const Regex *regex, Str text, size_t from, size_t match[2]) {
    if (from > text.size || !in_time(t->cx)) return false;
    int status = pcre2_dfa_match(regex->code, bytes_of(text), text.size, from, from ? PCRE2_NO_UTF_CHECK : 0,
                                 regex->match, regex->limits, t->room, DFA_ROOM);
    if (status < PCRE2_ERROR_NOMATCH) return regex_failed(t->cx, E_BAD_DATA, "a string cannot be split", status);
    memcpy(match, pcre2_get_ovector_pointer(regex->match), 2 * sizeof *match);
    return status >= 0 && match[0] >= from && match[1] >= match[0];
}

static size_t next_character(Str text, size_t at) {
    do at++;
    while (at < text.size && !starts_character(text.data[at]));
    return at;
}

static void add_token(Tokenizer *t, Str token) {
    if (t->tokens) t->tokens[t->count] = token;
    t->count++;
}

static void split(Tokenizer *t, Str text, int separator) {
    if (characters_in(text) < t->shortest) return;
    if (separator == t->pattern_count) {
        add_token(t, text);
        return;
    }
    size_t from = 0;
    for (size_t match[2] = {0}; find(t, &t->patterns[separator], text, from, match);) {
        split(t, (Str){text.data + from, match[0] - from}, separator + 1);
        from = match[1] > match[0] ? match[1] : next_character(text, match[0]);
    }
    if (from < text.size) split(t, (Str){text.data + from, text.size - from}, separator + 1);
}

static void tokenize(Tokenizer *t, Str text, Str *tokens) {
    t->tokens = tokens;
    t->count = 0;
    if (t->separates) split(t, text, 0);
    for (size_t from = 0, match[2]; !t->separates && find(t, t->patterns, text, from, match);) {
        Str token = {(const char *)bytes_of(text) + match[0], match[1] - match[0]};
        bool counts = characters_in(token) >= t->shortest;
        if (counts) add_token(t, token);
        from = counts ? match[1] : next_character(text, match[0]);
    }
}

static bool tokenizer_new(Ctx *cx, const Node *n, Tokenizer *t) {
    Strs patterns = attr_strings(n, "separators");
    *t = (Tokenizer){cx, .separates = patterns.count, .shortest = attr_int(n, "mincharnum"),
                     .room = TEMP(cx, int, DFA_ROOM)};
    if (!t->separates) patterns = (Strs){&attr_of(n, "tokenexp")->s, 1};
    Str any_character = str_of("(?s).");
    if (patterns.count == 1 && str_equal(patterns.at[0], str_of(t->separates ? "" : "."))) {
        patterns.at = &any_character;
        t->separates = false;
    }
    t->patterns = TEMP(cx, Regex, patterns.count);
    EACH(pattern, patterns)
        if (!regex_compile(cx, *pattern, 0, &t->patterns[t->pattern_count++])) return false;
    return true;
}

static bool tokenizer_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    enum { MOST_SEPARATORS = 256 };
    int separators = attr_strings(n, "separators").count;
    if (!separators == !attr_of(n, "tokenexp")) return fail(cx, E_BAD_MODEL, "it needs either separators or tokenexp");
    if (separators > MOST_SEPARATORS) return fail(cx, E_UNSUPPORTED, "it has more than %d separators", MOST_SEPARATORS);
    if (in->rank == 0 || in->rank > 2) return fail(cx, E_BAD_MODEL, "its input must have rank 1 or 2");
    out[0] = in[0];
    if (type_has_rank(in)) out->dims[out->rank++] = ANY_SIZE;
    return expect_at_least(cx, dim_of(attr_int(n, "mincharnum")), 1, "mincharnum");
}

static bool tokenizer_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tokenizer t;
    if (!tokenizer_new(cx, n, &t)) return false;
    const Str *texts = in->data;
    int64_t count = tensor_count(in), most = 0;
    for (int64_t i = 0; i < count && ok(cx); i++) {
        tokenize(&t, texts[i], NULL);
        most = larger(most, t.count);
    }
    int marks = most && attr_int(n, "mark");
    Tensor shape = *in;
    int64_t width = shape.dims[shape.rank++] = most + 2 * marks;
    if (!ok(cx) || !tensor_alloc(cx, out, DT_STRING, tensor_dims(&shape))) return false;
    for (int64_t i = 0; i < count && most; i++) {
        Str *row = tensor_at(out, i * width);
        for (int64_t j = 0; j < width; j++) row[j] = attr_of(n, "pad_value")->s;
        tokenize(&t, texts[i], row + marks);
        if (!marks) continue;
        row[0] = str_of("\x02");
        row[1 + t.count] = str_of("\x03");
    }
    return ok(cx);
}

const OpDef tokenizer_ops[] = {
    {"Tokenizer", .domain = MICROSOFT, .types = ONLY(STRING),
     .attrs =
         ATTR_DEFS(REQUIRED_ATTR("mark", INT), REQUIRED_ATTR("mincharnum", INT), REQUIRED_ATTR("pad_value", STRING),
                   OPTIONAL_ATTR("separators", STRINGS), OPTIONAL_ATTR("tokenexp", STRING)),
     .flags = OP_ALLOCATES | OP_EXACT, .shape = tokenizer_shape, .eval = tokenizer_eval},
    {0},
};
