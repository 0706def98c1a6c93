#include "core/formats/npz/npy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/formats/scanner.h"

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, HEADER_ALIGNMENT = 64, CHARACTER_BYTES = 4 };

static const struct {
    const char *code;
    DType dtype;
} codes[] = {
    {"f2", DT_FLOAT16},   {"f4", DT_FLOAT},       {"f8", DT_DOUBLE}, {"i1", DT_INT8},   {"i2", DT_INT16},
    {"i4", DT_INT32},     {"i8", DT_INT64},       {"u1", DT_UINT8},  {"u2", DT_UINT16}, {"u4", DT_UINT32},
    {"u8", DT_UINT64},    {"b1", DT_BOOL},        {"V1", DT_UINT8},  {"V2", DT_UINT16}, {"f1", DT_UINT8},
    {"c8", DT_COMPLEX64}, {"c16", DT_COMPLEX128},
};

typedef struct {
    const char *descr; /* byte order, kind and size, as in "<f4" */
    bool fortran_order;
    VEC(int64_t) shape;
} Header;

static const char *parse_quoted(Scanner *s) {
    const char *end = scan_require(s, '\'') ? memchr(s->at, '\'', s->end - s->at) : NULL;
    if (!end) return "";
    const char *text = str_copy(s->cx, (Str){s->at, end - s->at});
    s->at = end + 1;
    return text;
}

static bool parse_header(Ctx *cx, Str text, Header *header) {
    Scanner scanner = scanner_of(cx, text), *s = &scanner;
    for (scan_require(s, '{'); scan_peek(s) == '\''; scan_accept(s, ',')) {
        const char *key = parse_quoted(s);
        scan_require(s, ':');
        if (same(key, "descr")) header->descr = parse_quoted(s);
        if (same(key, "fortran_order")) header->fortran_order = str_equal(scan_word(s), str_of("True"));
        if (!same(key, "shape")) continue;
        for (scan_require(s, '('); ok(cx) && !scan_accept(s, ')'); scan_accept(s, ',')) {
            PUSH(cx, header->shape, scan_integer(s, 0, INT64_MAX));
            scan_accept(s, 'L');
        }
    }
    if (scan_require(s, '}') && strlen(header->descr) >= 2) return true;
    return forgive(cx) && fail(cx, E_BAD_DATA, "it is damaged, or an array of records; save a plain array");
}

/* NumPy pads a string with zeros. */
static Str decode_string(Ctx *cx, const char *item, size_t width, const Header *header) {
    Str s = {item, width};
    if (header->descr[1] == 'U') {
        char *utf8 = NEW(cx, char, width + 1);
        s = (Str){utf8, 0};
        for (uint32_t code; width; width -= sizeof code, item += sizeof code) {
            memcpy(&code, item, sizeof code);
            s.size += utf8_put(utf8 + s.size, *header->descr == '>' ? __builtin_bswap32(code) : code);
        }
    }
    while (s.size && !s.data[s.size - 1]) s.size--;
    return s;
}

static int64_t fortran_position(const Tensor *t, int64_t index) {
    int64_t position = 0;
    for (int axis = t->rank - 1; axis >= 0; index /= t->dims[axis--])
        position = position * t->dims[axis] + index % t->dims[axis];
    return position;
}

static bool rearrange(Ctx *cx, const Header *header, const char *items, size_t width, Tensor *t) {
    if (!tensor_alloc_lasting(cx, t, t->dtype, (Ints){header->shape.at, header->shape.count})) return false;
    size_t mirror = *header->descr == '>' ? (dtype_in(t->dtype, COMPLEX) ? width / 2 : width) - 1 : 0;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++) {
        const char *item = items + (header->fortran_order ? fortran_position(t, i) : i) * width;
        if (t->dtype == DT_STRING) ((Str *)t->data)[i] = decode_string(cx, item, width, header);
        for (size_t byte = 0; t->dtype != DT_STRING && byte < width; byte++)
            ((char *)tensor_at(t, i))[byte] = item[byte ^ mirror];
    }
    return true;
}

/* `width` is the size of an element in the file. */
static DType dtype_of(const char *descr, size_t *width) {
    if (descr[1] == 'U' || descr[1] == 'S') {
        *width = (uint32_t)strtoul(descr + 2, NULL, 10) * (size_t)(descr[1] == 'U' ? CHARACTER_BYTES : 1);
        return *width ? DT_STRING : DT_UNDEFINED;
    }
    for (int i = 0; i < COUNT_OF(codes); i++) {
        *width = dtype_size(codes[i].dtype);
        if (same(descr + 1, codes[i].code)) return codes[i].dtype;
    }
    return DT_UNDEFINED;
}

bool npy_decode(Ctx *cx, Str bytes, Tensor *t) {
    if (bytes.size < MAGIC_BYTES + 6 || memcmp(bytes.data, NPY_MAGIC, MAGIC_BYTES) != 0)
        return fail(cx, E_BAD_DATA, "it is not a NumPy array; save arrays with numpy.savez");
    size_t length_bytes = bytes.data[MAGIC_BYTES] == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes, length = 0,
           width;
    memcpy(&length, bytes.data + MAGIC_BYTES + 2, length_bytes);
    if (length > bytes.size - start) return fail(cx, E_BAD_DATA, "it is truncated; save or copy it again");
    Header header = {""};
    if (!parse_header(cx, (Str){bytes.data + start, length}, &header)) return false;
    DType dtype = dtype_of(header.descr, &width);
    if (header.descr[1] == 'O')
        return fail(cx, E_BAD_DATA,
                    "it holds pickled Python objects, which we do not open; save strings with astype(str)");
    if (!dtype) return fail(cx, E_BAD_DATA, "its type, '%s', is not one that a model can have", header.descr);
    if (!tensor_describe(cx, t, dtype, (Ints){header.shape.at, header.shape.count})) return false;
    if ((size_t)tensor_count(t) > (bytes.size - start - length) / width)
        return fail(cx, E_BAD_DATA, "it is truncated; save or copy it again");
    t->data = (char *)bytes.data + start + length;
    bool plain = dtype != DT_STRING && *header.descr != '>' && !header.fortran_order;
    return plain || rearrange(cx, &header, t->data, width, t);
}

/* Returns how many there are; `codes_out` may be NULL. */
static int64_t get_code_points(Str s, uint32_t *codes_out) {
    int64_t count = 0;
    for (size_t i = 0; i < s.size; count++) {
        uint32_t code = (uint8_t)s.data[i++];
        int more = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0);
        if (more) code &= 0x3F >> more;
        for (; more && i < s.size && (s.data[i] & 0xC0) == 0x80; more--) code = code << 6 | (s.data[i++] & 0x3F);
        if (codes_out) codes_out[count] = code <= 0x10FFFF ? code : 0xFFFD;
    }
    return count;
}

static const char *encode_strings(Ctx *cx, const Tensor *t, Tensor *held) {
    const Str *strings = t->data;
    int64_t count = tensor_count(t), width = 1;
    for (int64_t i = 0; i < count; i++)
        if (get_code_points(strings[i], NULL) > width) width = get_code_points(strings[i], NULL);
    if (!tensor_alloc(cx, held, DT_UINT32, INTS(count, width))) return NULL;
    memset(held->data, 0, tensor_bytes(held));
    for (int64_t i = 0; i < count; i++) get_code_points(strings[i], tensor_at(held, i * width));
    return format(cx, "U%" PRId64, width);
}

static const char *code_of(DType dtype) {
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].dtype == dtype) return codes[i].code;
    return NULL;
}

static const char *encode_numbers(Ctx *cx, const Tensor *t, Tensor *held) {
    DType wider = dtype_is_float(t->dtype) ? DT_FLOAT : dtypes[t->dtype].lowest < 0 ? DT_INT8 : DT_UINT8;
    if (!code_of(t->dtype)) return tensor_cast(cx, t, wider, held) ? code_of(wider) : NULL;
    *held = tensor_share(t);
    return code_of(t->dtype);
}

bool npy_encode(Ctx *cx, const Tensor *t, Str *head, Str *body, Tensor *held) {
    if (t->kind != KIND_TENSOR) return fail(cx, E_UNSUPPORTED, "only a tensor can be saved as a NumPy array");
    const char *code = (t->dtype == DT_STRING ? encode_strings : encode_numbers)(cx, t, held);
    if (!code) return false;
    Text text = {0};
    text_append(cx, &text, (Str){NPY_MAGIC "\1\0\0\0", MAGIC_BYTES + 4});
    text_printf(cx, &text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(held->dtype) == 1 ? '|' : '<', code);
    for (int axis = 0; axis < t->rank; axis++) text_printf(cx, &text, "%" PRId64 ",", t->dims[axis]);
    text_printf(cx, &text, ")}%*s\n", (int)(-(text.size + 3) % HEADER_ALIGNMENT), "");
    uint16_t length = text.size - MAGIC_BYTES - 4;
    memcpy(text.data + MAGIC_BYTES + 2, &length, sizeof length);
    *head = (Str){text.data, text.size};
    *body = (Str){held->data, tensor_bytes(held)};
    return true;
}
