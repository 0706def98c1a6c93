/* Pack and Unpack: small codes in words. Each group of codes is the digits of one number, and the numbers lie end to
 * end in a stream of bits. With radix 3 and groups of 5, the codes 0, 1, 2, 0, 1 are 0 + 3 + 18 + 0 + 81 = 102, in 8
 * bits. */
#include "core/base/bits.h"
#include "core/base/bounds.h"
#include "core/ops/expect.h"

typedef struct {
    int64_t radix, group;
    int width; /* of a group, in bits */
} Coding;

static bool read_coding(Ctx *cx, const Node *n, Coding *c) {
    bool by_bits = attr_of(n, "bits");
    if (by_bits == !!attr_of(n, "radix") || by_bits == !!attr_of(n, "group_size"))
        return fail(cx, E_BAD_MODEL, "it needs either bits, or both radix and group_size");
    int64_t bits = attr_int(n, "bits"), numbers = 1;
    if (by_bits && (bits < 1 || bits > 8)) return fail(cx, E_BAD_MODEL, "bits must be from 1 to 8");
    *c = by_bits ? (Coding){1 << bits, 1} : (Coding){attr_int(n, "radix"), attr_int(n, "group_size")};
    bool fits = c->radix >= 2 && c->radix <= 256 && c->group >= 1;
    for (int64_t i = 0; fits && i < c->group; i++) fits = !__builtin_mul_overflow(numbers, c->radix, &numbers);
    if (!fits) return fail(cx, E_BAD_MODEL, "radix must be from 2 to 256, and a group must take from 1 to 63 bits");
    c->width = 64 - __builtin_clzll(numbers - 1);
    return true;
}

static Dim words_for(Ctx *cx, Coding c, Dim codes, DType word) {
    if (!word) return dim_unknown();
    Dim groups = dim_ceil_div(cx, codes, dim_of(c.group));
    return dim_ceil_div(cx, dim_mul(cx, groups, dim_of(c.width)), dim_of(dtypes[word].bits));
}

static bool pack_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Coding c;
    int axis;
    out[0] = in[0];
    if (!read_coding(cx, n, &c) || !attr_dtype(cx, n, "output_type", ONLY(UINT8) | ONLY(UINT32), DT_UINT8, &out->dtype))
        return false;
    if (!type_has_rank(in) || !wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis)) return ok(cx);
    out->dims[axis] = words_for(cx, c, in->dims[axis], out->dtype);
    return true;
}

static bool unpack_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Coding c;
    int axis;
    Dim count = type_item(&in[1], 0);
    out[0] = in[0];
    out->dtype = DT_UINT8;
    if (!read_coding(cx, n, &c) || !expect_rank(cx, &in[1], 0, "count") || !expect_at_least(cx, count, 0, "count"))
        return false;
    if (!type_has_rank(in) || !wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis)) return ok(cx);
    out->dims[axis] = count;
    return expect_size(cx, in->dims[axis], words_for(cx, c, count, in->dtype), "the number of its words");
}

/* The codes of one row are `step` apart, and its words lie side by side in `stream`. */
typedef struct {
    Coding coding;
    uint8_t *codes, *stream;
    int64_t count, step;
} Row;

static void pack_row(Row row) {
    Coding c = row.coding;
    for (int64_t first = 0; first < row.count; first += c.group) {
        uint64_t number = 0;
        for (int64_t i = smaller(first + c.group, row.count) - 1; i >= first; i--)
            number = number * c.radix + row.codes[i * row.step];
        bits_put(row.stream, first / c.group * c.width, c.width, number);
    }
}

static void unpack_row(Row row) {
    Coding c = row.coding;
    for (int64_t first = 0, at = 0; first < row.count; first += c.group, at += c.width) {
        uint64_t number = bits_at(row.stream, at, c.width);
        int64_t last = smaller(first + c.group, row.count) - 1;
        for (int64_t i = first; i <= last; i++, number /= c.radix)
            row.codes[i * row.step] = (uint8_t)(number % c.radix);
    }
}

static bool recode(Ctx *cx, const Node *n, const Tensor *codes, const Tensor *words, bool packs) {
    Row row;
    int axis;
    if (!read_coding(cx, n, &row.coding) || !wrap_axis(cx, attr_int(n, "axis"), codes->rank, &axis)) return false;
    int64_t length = words->dims[axis], size = (int64_t)dtype_size(words->dtype);
    row.count = codes->dims[axis];
    row.step = tensor_span(codes, axis + 1, codes->rank);
    row.stream = TEMP(cx, uint8_t, length * size);
    for (int64_t i = 0, rows = tensor_count(codes) / row.count; i < rows; i++) {
        int64_t outer = i / row.step * row.step, first_word = outer * length + i % row.step;
        row.codes = tensor_at(codes, outer * row.count + i % row.step);
        if (packs) {
            memset(row.stream, 0, length * size);
            pack_row(row);
        }
        for (int64_t word = 0; word < length; word++) {
            void *stored = tensor_at(words, first_word + word * row.step), *streamed = row.stream + word * size;
            memcpy(packs ? stored : streamed, packs ? streamed : stored, size);
        }
        if (!packs) unpack_row(row);
    }
    return true;
}

static bool pack_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) { return recode(cx, n, in, out, true); }

static bool unpack_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return recode(cx, n, out, in, false);
}

#define CODING_ATTRS \
    INT_ATTR("axis", -1), OPTIONAL_ATTR("bits", INT), OPTIONAL_ATTR("radix", INT), OPTIONAL_ATTR("group_size", INT)

const OpDef pack_ops[] = {
    {"Pack", .since = 29, .types = ONLY(UINT8), .attrs = ATTR_DEFS(CODING_ATTRS, INT_ATTR("output_type", DT_UINT8)),
     .flags = OP_UNALIGNED, .shape = pack_shape, .eval = pack_eval},
    {"Unpack", .since = 29, .types = ONLY(UINT8) | ONLY(UINT32), .operands = OPERANDS({"X"}, {"count", ONLY(INT64)}),
     .attrs = ATTR_DEFS(CODING_ATTRS), .flags = OP_UNALIGNED, .shape = unpack_shape, .eval = unpack_eval,
     .traits = TRAIT_NEVER_FOLDED},
    {0},
};
