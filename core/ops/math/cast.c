#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/base/parallel.h"
#include "core/ops/op.h"
#include "core/types/convert.h"
#include "core/types/minifloat.h"

/* What Cast takes and makes. */
#define FIRST_TYPES (IEEE_FLOATS | INTEGERS | ONLY(BOOL))
#define NEWER_TYPES                                                                                  \
    {19, FLOAT8S}, {21, ONLY(INT4) | ONLY(UINT4)}, {23, ONLY(FLOAT4E2M1)}, {24, ONLY(FLOAT8E8M0)}, { \
        25, ONLY(INT2) | ONLY(UINT2)                                                                 \
    }

static bool target_dtype(Ctx *cx, const Node *n, DType *dtype) {
    int64_t to = attr_int(n, "to");
    if (!dtype_exists(to)) return fail(cx, E_UNSUPPORTED, "%" PRId64 " is not an element type that we know", to);
    if (!dtype_in((DType)to, op_types(n->op, n->opset)))
        return fail(cx, E_UNSUPPORTED, "opset %d cannot cast to %s", n->opset, dtype_name((DType)to));
    *dtype = (DType)to;
    return true;
}

static bool cast_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return target_dtype(cx, n, &out[0].dtype);
}

static bool cast_like_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    out[0].dtype = in[1].dtype;
    return true;
}

/* Eight digits, as ONNX Runtime and NumPy print them. */
static const char *number_text(Ctx *cx, const Tensor *x, int64_t i) {
    if (x->dtype == DT_UINT64) return format(cx, "%" PRIu64, (uint64_t)tensor_int(x, i));
    if (!dtype_is_float(x->dtype)) return format(cx, "%" PRId64, tensor_int(x, i));
    double value = tensor_real(x, i);
    if (isfinite(value)) return format(cx, "%.8g", value);
    return isnan(value) ? "NaN" : value < 0 ? "-INF" : "INF";
}

static unsigned encode_power_of_two(double value, const char *round_mode, bool saturate) {
    const DTypeInfo *range = &dtypes[DT_FLOAT8E8M0];
    double magnitude = fabs(value);
    if (magnitude >= range->lowest && magnitude <= range->highest && !same(round_mode, "up")) {
        double below = ldexp(1, ilogb(magnitude));
        value = same(round_mode, "nearest") && magnitude >= 1.5 * below ? 2 * below : below;
    }
    return minifloat_encode(DT_FLOAT8E8M0, value, saturate);
}

typedef struct {
    bool saturate;
    const char *round_mode;
} Rounding;

static void store_real(Tensor *out, int64_t i, double value, Rounding rounding) {
    if (out->dtype == DT_FLOAT8E8M0)
        ((uint8_t *)out->data)[i] = encode_power_of_two(value, rounding.round_mode, rounding.saturate);
    else if (dtype_in(out->dtype, FLOAT8S))
        ((uint8_t *)out->data)[i] = minifloat_encode(out->dtype, value, rounding.saturate);
    else
        tensor_set_real(out, i, value);
}

/* Whole numbers are read as such, since a double does not hold all of them. */
static bool parse_number(Ctx *cx, Str given, Tensor *out, int64_t i, Rounding rounding) {
    Arena mark = temp_mark(cx);
    char *text = TEMP(cx, char, given.size + 1), *real_end, *whole_end;
    if (given.size) memcpy(text, given.data, given.size);
    double real = strtod(text, &real_end);
    int64_t whole = real < 0 ? strtoll(text, &whole_end, 10) : (int64_t)strtoull(text, &whole_end, 10);
    if (real_end == text)
        fail(cx, E_BAD_DATA, "the string '%.40s' is not a number", text);
    else if (dtype_is_integer(out->dtype) && whole_end == real_end)
        tensor_set_int(out, i, whole);
    else
        store_real(out, i, real, rounding);
    temp_release(cx, mark);
    return ok(cx);
}

typedef struct {
    const Tensor *from, *to;
} Conversion;

static void convert_part(const void *job, int64_t begin, int64_t end) {
    const Tensor *from = ((const Conversion *)job)->from, *to = ((const Conversion *)job)->to;
    convert(tensor_at(to, begin), to->dtype, tensor_at(from, begin), from->dtype, end - begin);
}

static bool cast_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[0];
    Rounding rounding = {attr_int(n, "saturate"), attr_of(n, "round_mode") ? attr_string(n, "round_mode") : "up"};
    if (!same(rounding.round_mode, "up") && !same(rounding.round_mode, "down") && !same(rounding.round_mode, "nearest"))
        return fail(cx, E_BAD_MODEL, "'round_mode' must be up, down or nearest");
    int64_t count = tensor_count(x);
    if (x->dtype == out->dtype) {
        tensor_release(out);
        *out = tensor_share(x);
    } else if (x->dtype == DT_STRING) {
        for (int64_t i = 0; i < count && ok(cx); i++) parse_number(cx, ((const Str *)x->data)[i], out, i, rounding);
    } else if (out->dtype == DT_STRING) {
        for (int64_t i = 0; i < count; i++) ((Str *)out->data)[i] = str_of(number_text(cx, x, i));
    } else if (dtype_in(out->dtype, FLOAT8S | ONLY(FLOAT8E8M0))) {
        for (int64_t i = 0; i < count; i++) store_real(out, i, tensor_real(x, i), rounding);
    } else {
        parallel_for(count, 4, convert_part, &(Conversion){x, out});
    }
    return ok(cx);
}

static bool bit_cast_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!cast_shape(cx, n, in, out)) return false;
    if (!in[0].dtype || dtypes[in[0].dtype].bits == dtypes[out[0].dtype].bits) return true;
    return fail(cx, E_BAD_MODEL, "%s and %s differ in width", dtype_name(in[0].dtype), dtype_name(out[0].dtype));
}

/* In memory a tiny integer fills a byte with its sign, so its bits are cut out and stored anew. */
static bool bit_cast_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int bits = dtypes[out->dtype].bits;
    memcpy(out->data, in[0].data, tensor_bytes(out));
    for (int64_t i = 0, count = bits < 8 ? tensor_count(out) : 0; i < count; i++) {
        uint8_t pattern = ((uint8_t *)out->data)[i] &= (1 << bits) - 1;
        if (dtype_is_integer(out->dtype)) tensor_set_int(out, i, pattern);
    }
    return true;
}

#define ROUNDING_ATTRS INT_ATTR("saturate", 1, .since = 19), STRING_ATTR("round_mode", "up", .since = 24)

const OpDef cast_ops[] = {
    {"Cast", .since = 6, .types = FIRST_TYPES,
     .more_types = {{9, ONLY(STRING)}, {13, ONLY(BFLOAT16)}, NEWER_TYPES, {28, FLOAT6S}},
     .attrs = ATTR_DEFS(REQUIRED_ATTR("to", INT), ROUNDING_ATTRS), .flags = OP_ELEMENTWISE | OP_UNALIGNED,
     .shape = cast_shape, .eval = cast_eval, .jumps = {.steps = FIRST_OPERAND},
     .traits = TRAIT_CASTS | TRAIT_SCALES_SIZES},
    {"CastLike", .since = 15, .types = FIRST_TYPES | ONLY(STRING) | ONLY(BFLOAT16), .more_types = {NEWER_TYPES},
     .operands = OPERANDS({"input"}, {"target_type", ANY_DTYPE & ~(COMPLEX | FLOAT6S)}),
     .attrs = ATTR_DEFS(ROUNDING_ATTRS), .flags = OP_UNALIGNED, .shape = cast_like_shape, .eval = cast_eval,
     .jumps = {.steps = FIRST_OPERAND}, .traits = TRAIT_CASTS | TRAIT_COMPOSITE | TRAIT_SCALES_SIZES},
    {"BitCast", .since = 26, .types = ANY_DTYPE & ~(ONLY(STRING) | FLOAT6S),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("to", INT)), .flags = OP_ELEMENTWISE | OP_EXACT | OP_UNALIGNED,
     .shape = bit_cast_shape, .eval = bit_cast_eval, .jumps = {.steps = FIRST_OPERAND}},
    {0},
};
