/* Both encodings are a run of <Token>s, each followed by its values. In binary a number is its size and then its bytes,
 * so only the token says whether it is a float, an integer or the length of a list. */
#include <ctype.h>
#include <stdlib.h>

#include "core/formats/kaldi/kaldi.h"
#include "core/types/convert.h"

typedef struct {
    Ctx *cx;
    Str rest;
    bool binary;
} Stream;

static const Str BINARY_MARK = {"\0B", 2};

static Str after(Str s, size_t size) { return (Str){s.data + size, s.size - size}; }

static void skip_space(Stream *s) {
    while (s->rest.size && isspace((unsigned char)*s->rest.data)) s->rest = after(s->rest, 1);
}

static Stream stream_of(Ctx *cx, Str contents) {
    Stream s = {cx, str_without_bom(contents), contents.size >= 2 && str_equal((Str){contents.data, 2}, BINARY_MARK)};
    if (s.binary) s.rest = after(contents, BINARY_MARK.size);
    skip_space(&s);
    return s;
}

bool is_nnet3(Str contents) {
    Str start = stream_of(NULL, contents).rest;
    return str_starts(start, "<Nnet3>") || str_starts(start, "<TransitionModel>");
}

static Str take_bytes(Stream *s, uint64_t size) {
    if (size > s->rest.size) fail(s->cx, E_BAD_MODEL, "the file is truncated; copy it again");
    Str taken = {s->rest.data, ok(s->cx) ? size : 0};
    s->rest = after(s->rest, taken.size);
    return taken;
}

/* It takes the one space after the word too, since binary data may begin with what looks like more. */
static Str take_word(Stream *s) {
    size_t size = 0;
    skip_space(s);
    while (size < s->rest.size && !isspace((unsigned char)s->rest.data[size])) size++;
    Str word = take_bytes(s, size ? size : 1);
    if (s->rest.size) take_bytes(s, 1);
    return word;
}

static const char *take_token(Stream *s) {
    enum { LONGEST_TOKEN = 64 };
    Str word = take_word(s);
    if (word.size > 2 && word.size < LONGEST_TOKEN && word.data[0] == '<' && word.data[word.size - 1] == '>')
        return str_copy(s->cx, (Str){word.data + 1, word.size - 2});
    fail(s->cx, E_BAD_MODEL, "the file is damaged: a <Token> should come %zu bytes before its end", s->rest.size);
    return "";
}

static bool skip_past(Stream *s, const char *words) {
    const char *found = memmem(s->rest.data, s->rest.size, words, strlen(words));
    if (!found) return fail(s->cx, E_BAD_MODEL, "the file has no %s: it is truncated, or no nnet3 model", words);
    s->rest = after(s->rest, found - s->rest.data + strlen(words));
    return true;
}

static double take_sized(Stream *s, bool is_float) {
    Str size = take_bytes(s, 1);
    double number = 0;
    if (ok(s->cx) && *size.data != 4 && *size.data != 8)
        fail(s->cx, E_BAD_MODEL, "the file is damaged: a number should come %zu bytes before its end", s->rest.size);
    Str bytes = take_bytes(s, ok(s->cx) ? *size.data : 0);
    DType wide = is_float ? DT_DOUBLE : DT_INT64, narrow = is_float ? DT_FLOAT : DT_INT32;
    if (ok(s->cx)) convert(&number, DT_DOUBLE, bytes.data, bytes.size == 8 ? wide : narrow, 1);
    return number;
}

static int64_t take_count(Stream *s) {
    double count = take_sized(s, false);
    if (count < 0 || count > INT32_MAX) fail(s->cx, E_BAD_MODEL, "the file is damaged: a length is %g", count);
    return ok(s->cx) ? (int64_t)count : 0;
}

static double take_spelt(Stream *s) {
    char digits[64] = "", *end;
    size_t size = 0;
    for (; size < s->rest.size && size + 1 < sizeof digits && !strchr(" \t\r\n],", s->rest.data[size]); size++)
        digits[size] = s->rest.data[size];
    double number = strtod(digits, &end);
    if (!size || *end)
        fail(s->cx, E_BAD_MODEL, s->rest.size ? "'%s' should be a number" : "the file is truncated%s", digits);
    take_bytes(s, size);
    return number;
}

static bool is_one_of(const char *token, const char *const names[]) {
    for (; *names; names++)
        if (same(token, *names)) return true;
    return false;
}

/* "FM" and "DM" start a matrix of floats or doubles, and "FV" and "DV" a vector. */
static bool binary_matrix_follows(const Stream *s) {
    return s->rest.size > 2 && strchr("FD", s->rest.data[0]) && strchr("MV", s->rest.data[1]) && s->rest.data[2] == ' ';
}

static void take_binary_matrix(Stream *s, Tensor *t) {
    Str kind = take_bytes(s, 3);
    int64_t rows = kind.data[1] == 'M' ? take_count(s) : 1, columns = take_count(s);
    Tensor stored;
    if (!tensor_describe(s->cx, &stored, kind.data[0] == 'F' ? DT_FLOAT : DT_DOUBLE, INTS(rows, columns))) return;
    stored.data = (void *)take_bytes(s, tensor_bytes(&stored)).data;
    *t = stored;
    if (ok(s->cx) && stored.dtype == DT_DOUBLE) tensor_cast(s->cx, &stored, DT_FLOAT, t);
}

/* A line break ends a row. */
static void take_spelt_matrix(Stream *s, Tensor *t) {
    const char *end = memchr(s->rest.data, ']', s->rest.size);
    int64_t rows = 0, count = 0;
    bool starts_row = true;
    take_bytes(s, end ? 1 : s->rest.size + 1);
    if (!ok(s->cx) || !tensor_alloc_lasting(s->cx, t, DT_FLOAT, INTS((end - s->rest.data + 1) / 2))) return;
    while (s->rest.data < end && ok(s->cx)) {
        char next = *s->rest.data;
        starts_row |= next == '\n' || next == '\r';
        if (isspace((unsigned char)next) || next == ',') {
            take_bytes(s, 1);
            continue;
        }
        rows += starts_row;
        starts_row = false;
        ((float *)t->data)[count++] = (float)take_spelt(s);
    }
    take_bytes(s, 1);
    if (rows && count % rows) fail(s->cx, E_BAD_MODEL, "the rows of a matrix differ in length");
    *t = (Tensor){KIND_TENSOR, DT_FLOAT, 2, {rows, rows ? count / rows : 0}, t->data, t->buffer};
}

static Attr take_list(Stream *s, const char *token) {
    enum { LARGEST_ENTRY = 1 << 24 }; /* text is read as floats, which are exact up to here */
    Tensor list = {KIND_TENSOR, DT_INT32, 1};
    if (s->binary) {
        list.dims[0] = take_count(s) * (same(token, "Offsets") ? 2 : 1); /* of time and of height */
        list.data = (void *)take_bytes(s, tensor_bytes(&list)).data;
    } else {
        take_spelt_matrix(s, &list);
    }
    if (ok(s->cx) && tensor_count(&list) > MOST_FRAMES_AWAY)
        fail(s->cx, E_LIMIT, "<%s> is past the limit of %d entries", token, MOST_FRAMES_AWAY);
    int count = ok(s->cx) ? (int)tensor_count(&list) : 0;
    int64_t *ints = NEW(s->cx, int64_t, count);
    convert(ints, DT_INT64, list.data, list.dtype, count);
    for (int i = 0; i < count; i++)
        if (ints[i] < -LARGEST_ENTRY || ints[i] > LARGEST_ENTRY)
            fail(s->cx, E_BAD_MODEL, "the file is damaged: entry %d of <%s> is out of range", i + 1, token);
    return ints_attr(token, (Ints){ints, count});
}

static Attr take_value(Stream *s, const char *token, const char *type) {
    static const char *const lists[] = {"TimeOffsets", "RequiredTimeOffsets", "Sizes", "ColumnMap", NULL};
    static const char *const floats[] = {"TargetRms", "Epsilon", "Scale", "DropoutProportion", "Count", NULL};
    if (is_one_of(token, lists) || (same(token, "Offsets") && strstr(type, "Convolution"))) return take_list(s, token);
    if (s->binary ? binary_matrix_follows(s) : str_starts(s->rest, "[")) {
        Tensor *t = NEW(s->cx, Tensor, 1);
        (s->binary ? take_binary_matrix : take_spelt_matrix)(s, t);
        return tensor_attr(token, t);
    }
    if (str_starts(s->rest, "T") || str_starts(s->rest, "F")) return int_attr(token, *take_bytes(s, 1).data == 'T');
    bool is_float = is_one_of(token, floats);
    double number = s->binary ? take_sized(s, is_float) : take_spelt(s);
    return is_float ? float_attr(token, (float)number) : int_attr(token, (int64_t)round_to(DT_INT32, number));
}

static bool token_follows(Stream *s) {
    skip_space(s);
    return !ok(s->cx) || str_starts(s->rest, "<");
}

/* The values of an unknown component cannot be told apart, so it is skipped, and named later with the others. */
static Component *take_component(Stream *s, const Import *import) {
    Component *component = COPY(s->cx, &(Component){take_token(s)}, 1);
    if (!import_mapping(import, component->type)) {
        skip_past(s, format(s->cx, "</%s>", component->type));
        return component;
    }
    AttrList attrs = {0};
    for (const char *token; ok(s->cx) && !(*(token = take_token(s)) == '/' && same(token + 1, component->type));) {
        if (!token_follows(s))
            PUSH(s->cx, attrs, take_value(s, token, component->type));
        else if (!strstr(token, "Model"))
            PUSH(s->cx, attrs, int_attr(token, 1));      /* a flag, unless it brackets a part */
        while (!token_follows(s)) take_value(s, "", ""); /* a few settings for training have two */
    }
    component->attrs = (Attrs){attrs.at, attrs.count};
    return component;
}

bool nnet3_read(Ctx *cx, Str contents, const Import *import, Net *net) {
    Stream s = stream_of(cx, contents);
    if (!skip_past(&s, "<Nnet3>")) return false;
    const char *config = s.rest.data;
    if (!skip_past(&s, "<NumComponents>")) return false;
    net->config = (Str){config, s.rest.data - config - strlen("<NumComponents>")};
    skip_space(&s);
    take_value(&s, "", "");
    while (ok(cx) && same(take_token(&s), "ComponentName")) {
        const char *name = str_copy(cx, take_word(&s));
        map_put(cx, &net->components, name, take_component(&s, import));
        if (!ok(cx)) return error_prefix(&cx->error, "component '%s'", name);
    }
    net->has_priors = memmem(s.rest.data, s.rest.size, "<Priors>", strlen("<Priors>")) != NULL;
    return ok(cx);
}
