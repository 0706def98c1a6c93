/* Protobuf's text form, into the structs that protoc-c describes.
 *
 *     field = name ':'? (value | '[' values ']') (',' | ';')?        value = scalar | '{' field* '}' | '<' field* '>'
 */
#include <ctype.h>

#include "core/base/limits.h"
#include "core/formats/protobuf/protobuf.h"
#include "core/formats/scanner.h"

typedef struct {
    Scanner scanner;
    int64_t memory_left; /* for the messages' structs */
} Parser;

static bool sees_quote(Scanner *s) { return scan_peek(s) == '"' || scan_peek(s) == '\''; }

/* Leaves the scanner after the closing quote, and returns what is between the two. */
static Str take_quoted(Scanner *s) {
    char quote = *s->at;
    const char *start = s->at + 1, *end = start;
    while (end < s->end && *end != quote) end += *end == '\\' && end + 1 < s->end ? 2 : 1;
    if (end == s->end) scan_fail(s, "this string has no closing quote; the text may be truncated");
    s->at = end + (end < s->end);
    return (Str){start, end - start};
}

static uint32_t take_digits(const char **at, const char *end, int base, int most) {
    uint32_t value = 0;
    for (; most && *at < end && (base == 16 ? isxdigit((unsigned char)**at) : **at >= '0' && **at <= '7');
         most--, ++*at)
        value = value * base + (isdigit((unsigned char)**at) ? **at - '0' : tolower((unsigned char)**at) - 'a' + 10);
    return value;
}

/* C's escapes. Returns the size, which is at most that of the source. */
static size_t unescape(Str source, char *to) {
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    size_t size = 0;
    for (const char *at = source.data, *end = at + source.size; at < end;) {
        char c = *at++;
        if (c != '\\' || at == end) {
            to[size++] = c;
        } else if (*at >= '0' && *at <= '7') {
            to[size++] = (char)take_digits(&at, end, 8, 3);
        } else if ((c = *at++) == 'x') {
            to[size++] = (char)take_digits(&at, end, 16, 2);
        } else if (c == 'u' || c == 'U') {
            size += utf8_put(to + size, take_digits(&at, end, 16, c == 'u' ? 4 : 8));
        } else {
            const char *letter = c ? strchr(letters, c) : NULL;
            to[size++] = (char)(letter ? meanings[letter - letters] : c);
        }
    }
    return size;
}

/* Strings that follow one another are one. */
static Str parse_string(Scanner *s) {
    if (!sees_quote(s)) scan_expected(s, "a string in quotes");
    size_t room = 1, size = 0;
    for (Scanner ahead = *s; sees_quote(&ahead);) room += take_quoted(&ahead).size;
    char *data = NEW(s->cx, char, room);
    while (sees_quote(s)) size += unescape(take_quoted(s), data + size);
    return (Str){data, size};
}

static Number parse_real(Scanner *s) {
    Number number = scan_number(s);
    if (s->at < s->end && (*s->at == 'f' || *s->at == 'F')) s->at++;
    return number;
}

static bool parse_bool(Scanner *s) {
    if (scan_sees_number(s)) return scan_integer(s, 0, 1);
    static const char *const words[] = {"false", "true", "False", "True", "f", "t"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (str_equal(scan_peek_word(s), str_of(words[i]))) return scan_word(s).size && i % 2;
    return scan_expected(s, "true or false");
}

static int parse_enum(Scanner *s, const ProtobufCEnumDescriptor *choices) {
    if (!scan_peek_word(s).size) return (int)scan_integer(s, INT32_MIN, INT32_MAX);
    const char *word = str_copy(s->cx, scan_peek_word(s));
    const ProtobufCEnumValue *choice = protobuf_c_enum_descriptor_get_value_by_name(choices, word);
    if (!choice) scan_fail(s, "'%s' is not a %s that we know", word, choices->short_name);
    scan_word(s);
    return choice ? choice->value : 0;
}

static void parse_fields(Parser *p, ProtobufCMessage *message, char close, int depth);

/* With no type, the message is skipped. */
static void *parse_message(Parser *p, const ProtoType *type, int depth) {
    Scanner *s = &p->scanner;
    if (depth > MAX_MESSAGE_DEPTH) scan_fail(s, "this is nested past the limit of %d levels", MAX_MESSAGE_DEPTH);
    if (type && (p->memory_left -= (int64_t)type->sizeof_message) < 0)
        fail(s->cx, E_LIMIT, "the file holds far more parts than a model of its size can, most of them empty");
    ProtobufCMessage *message = type ? proto_new(s->cx, type, NULL) : NULL;
    if (scan_accept(s, '<'))
        parse_fields(p, message, '>', depth);
    else if (scan_require(s, '{'))
        parse_fields(p, message, '}', depth);
    return message;
}

static void skip_value(Parser *p, int depth) {
    Scanner *s = &p->scanner;
    if (scan_peek(s) == '{' || scan_peek(s) == '<')
        parse_message(p, NULL, depth + 1);
    else if (sees_quote(s))
        while (sees_quote(s)) take_quoted(s);
    else if (!scan_word(s).size)
        parse_real(s);
}

typedef union {
    int32_t narrow;
    int64_t wide;
    float single;
    double real;
    const void *pointer;
    ProtobufCBinaryData bytes;
} Scalar;

/* Returns the size of the member that it set. */
static size_t parse_value(Parser *p, const ProtobufCFieldDescriptor *field, int depth, Scalar *value) {
    Scanner *s = &p->scanner;
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32: value->narrow = (int32_t)scan_integer(s, INT32_MIN, INT32_MAX); return 4;
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32: value->narrow = (int32_t)scan_integer(s, 0, UINT32_MAX); return 4;
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64: value->wide = (int64_t)scan_unsigned(s); return 8;
    case PROTOBUF_C_TYPE_FLOAT: value->single = parse_real(s).narrow; return 4;
    case PROTOBUF_C_TYPE_DOUBLE: value->real = parse_real(s).real; return 8;
    case PROTOBUF_C_TYPE_BOOL: value->narrow = parse_bool(s); return 4;
    case PROTOBUF_C_TYPE_ENUM: value->narrow = parse_enum(s, field->descriptor); return 4;
    case PROTOBUF_C_TYPE_BYTES: value->bytes = proto_bytes(parse_string(s)); return sizeof value->bytes;
    case PROTOBUF_C_TYPE_MESSAGE:
        value->pointer = parse_message(p, field->descriptor, depth + 1);
        return sizeof(void *);
    case PROTOBUF_C_TYPE_STRING: {
        Str text = parse_string(s);
        if (strlen(text.data) != text.size) scan_fail(s, "the text of '%s' holds a NUL character", field->name);
        value->pointer = text.data;
        return sizeof(char *);
    }
    default: value->wide = scan_integer(s, INT64_MIN, INT64_MAX); return 8;
    }
}

static void parse_into(Parser *p, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, int depth) {
    void *member, *quantifier = (char *)message + field->quantifier_offset;
    size_t count = proto_values(message, field, &member);
    bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    if (count && !repeated && field->label != PROTOBUF_C_LABEL_NONE && field->label != PROTOBUF_C_LABEL_REQUIRED)
        scan_fail(&p->scanner, "the field '%s' is given twice", field->name);
    Scalar value;
    size_t size = parse_value(p, field, depth, &value);
    if (repeated) {
        char *items = proto_make_room(p->scanner.cx, member, count, size);
        *(void **)((char *)message + field->offset) = items;
        *(size_t *)quantifier = count + 1;
        member = items + count * size;
    } else if (field->quantifier_offset) {
        *(uint32_t *)quantifier = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? field->id : true;
    }
    memcpy(member, &value, size);
}

/* protobuf-c takes the name "base" for itself, so a schema writes such a field as "base_". */
static const ProtobufCFieldDescriptor *field_named(const ProtoType *type, Str name) {
    if (str_equal(name, str_of("base"))) name = str_of("base_");
    for (unsigned i = 0; i < type->n_fields; i++)
        if (str_equal(name, str_of(type->fields[i].name))) return &type->fields[i];
    return NULL;
}

/* An extension's name, or that of the type in an Any, is in brackets. */
static Str parse_field_name(Scanner *s) {
    const char *end = scan_peek(s) == '[' ? memchr(s->at, ']', s->end - s->at) : NULL;
    Str name = end ? (Str){s->at, end + 1 - s->at} : scan_peek_word(s);
    if (!name.size) scan_expected(s, "a field's name");
    s->at += name.size;
    return name;
}

/* An unknown field from text has no number, and its name as its data. */
static void remember_unknown(Ctx *cx, ProtobufCMessage *message, Str name) {
    if (message->n_unknown_fields) return;
    message->n_unknown_fields = 1;
    message->unknown_fields = NEW(cx, ProtobufCMessageUnknownField, 1);
    *message->unknown_fields = (ProtobufCMessageUnknownField){.len = name.size, .data = (uint8_t *)name.data};
}

static void parse_field(Parser *p, ProtobufCMessage *message, Str name, int depth) {
    Scanner *s = &p->scanner;
    const ProtobufCFieldDescriptor *field = message ? field_named(message->descriptor, name) : NULL;
    if (message && !field) remember_unknown(s->cx, message, name);
    scan_accept(s, ':');
    bool listed = scan_accept(s, '[');
    for (bool more = !listed || scan_peek(s) != ']'; more; more = listed && scan_accept(s, ',')) {
        if (field)
            parse_into(p, message, field, depth);
        else
            skip_value(p, depth);
    }
    if (listed) scan_require(s, ']');
    if (!scan_accept(s, ',')) scan_accept(s, ';');
}

/* `close` is 0 for the end of the text. */
static void parse_fields(Parser *p, ProtobufCMessage *message, char close, int depth) {
    Scanner *s = &p->scanner;
    while (ok(s->cx) && !(close ? scan_accept(s, close) : scan_at_end(s)))
        parse_field(p, message, parse_field_name(s), depth);
}

void *proto_parse_text(Ctx *cx, const ProtoType *type, Str text) {
    Parser parser = {scanner_of(cx, text), (16 << 20) + MAX_MESSAGE_GROWTH * (int64_t)text.size};
    ProtobufCMessage *message = proto_new(cx, type, NULL);
    parse_fields(&parser, message, 0, 0);
    return ok(cx) ? message : NULL;
}

/* Skipping allocates nothing, so the context needs no closing. */
bool proto_text_resembles(const ProtoType *type, Str text, const char *wanted) {
    Parser parser = {scanner_of(&(Ctx){0}, text)};
    Scanner *s = &parser.scanner;
    for (Str name; field_named(type, name = scan_word(s)); parse_field(&parser, NULL, name, 0)) {
        if (scan_peek(s) != ':' && scan_peek(s) != '{' && scan_peek(s) != '<') return false;
        if (str_equal(name, str_of(wanted))) return true;
    }
    return false;
}
