/* DequantizePacked: GGUF's blocks of quantised weights. Each format is a function that gives element `i` of a block. */
#include "core/base/bits.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/expect.h"
#include "core/ops/quant/gguf_codebooks.h"
#include "core/types/convert.h"

enum { LARGEST_BLOCK = 256 };

typedef struct {
    const uint8_t *bytes;
    float scale, offset;
} Block;

/* A field among those of `bits` bits that lie end to end from byte `start` on. */
ALWAYS_INLINE int field(Block b, int start, int bits, int i) { return (int)bits_at(b.bytes + start, i * bits, bits); }

/* The same where each run of `run` bytes holds one field of each byte first, then the next of each, and so on. */
ALWAYS_INLINE int plane(Block b, int start, int bits, int run, int i) {
    int per_run = run * 8 / bits;
    return b.bytes[start + i / per_run * run + i % run] >> i % per_run / run * bits & ((1 << bits) - 1);
}

ALWAYS_INLINE float times(float scale, int code) { return scale * (float)code; }

/* Plain blocks. */

ALWAYS_INLINE int five_bits(Block b, int start, int i) {
    return plane(b, start + 4, 4, 16, i) | field(b, start, 1, i) << 4;
}

ALWAYS_INLINE float q1_0(Block b, int i) { return field(b, 2, 1, i) ? b.scale : -b.scale; }
ALWAYS_INLINE float q2_0(Block b, int i) { return times(b.scale, field(b, 2, 2, i) - 1); }
ALWAYS_INLINE float q4_0(Block b, int i) { return times(b.scale, plane(b, 2, 4, 16, i) - 8); }
ALWAYS_INLINE float q4_1(Block b, int i) { return times(b.scale, plane(b, 4, 4, 16, i)) + b.offset; }
ALWAYS_INLINE float q5_0(Block b, int i) { return times(b.scale, five_bits(b, 2, i) - 16); }
ALWAYS_INLINE float q5_1(Block b, int i) { return times(b.scale, five_bits(b, 4, i)) + b.offset; }
ALWAYS_INLINE float q8_0(Block b, int i) { return times(b.scale, (int8_t)b.bytes[2 + i]); }
ALWAYS_INLINE float q8_1(Block b, int i) { return times(b.scale, (int8_t)b.bytes[4 + i]); }
ALWAYS_INLINE float tq2_0(Block b, int i) { return times(b.scale, plane(b, 0, 2, 32, i) - 1); }

/* A byte is a fraction in base 3. Runs of 32, 16 and 4 bytes give their first digits, then their second, and so on. */
ALWAYS_INLINE float tq1_0(Block b, int i) {
    static const int powers[] = {1, 3, 9, 27, 81};
    int start = i < 160 ? 0 : i < 240 ? 32 : 48, run = i < 160 ? 32 : i < 240 ? 16 : 4, place = i - 5 * start;
    return times(b.scale, (uint8_t)(b.bytes[start + place % run] * powers[place / run]) * 3 / 256 - 1);
}

/* K blocks, whose parts of 16 or 32 elements each have a small scale of their own, and some an offset. */

ALWAYS_INLINE float q2_k(Block b, int i) {
    int part = b.bytes[i / 16];
    return times(times(b.scale, part & 15), plane(b, 16, 2, 32, i)) - times(b.offset, part >> 4);
}

ALWAYS_INLINE float q3_k(Block b, int i) {
    int part = (plane(b, 96, 4, 8, i / 16) | plane(b, 104, 2, 4, i / 16) << 4) - 32;
    return times(times(b.scale, part), (plane(b, 32, 2, 32, i) | plane(b, 0, 1, 32, i) << 2) - 4);
}

/* Eight scales and then eight offsets, of 6 bits each, share 12 bytes. */
ALWAYS_INLINE int six_bits(Block b, int part, int which) {
    int own = b.bytes[4 + 4 * which + part % 4];
    return part < 4 ? own & 63 : (b.bytes[8 + part] >> 4 * which & 15) | own >> 6 << 4;
}

ALWAYS_INLINE float by_parts(Block b, int i, int code) {
    return times(times(b.scale, six_bits(b, i / 32, 0)), code) - times(b.offset, six_bits(b, i / 32, 1));
}

ALWAYS_INLINE float q4_k(Block b, int i) { return by_parts(b, i, plane(b, 16, 4, 32, i)); }
ALWAYS_INLINE float q5_k(Block b, int i) {
    return by_parts(b, i, plane(b, 48, 4, 32, i) | plane(b, 16, 1, 32, i) << 4);
}

ALWAYS_INLINE float q6_k(Block b, int i) {
    int code = (plane(b, 0, 4, 64, i) | plane(b, 128, 2, 32, i) << 4) - 32;
    return times(times(b.scale, (int8_t)b.bytes[192 + i / 16]), code);
}

ALWAYS_INLINE float q8_k(Block b, int i) {
    memcpy(&b.scale, b.bytes, sizeof b.scale);
    return q8_1(b, i);
}

/* Blocks whose codes pick from a list of levels. */

static const int8_t uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
static const int8_t doubled_float4s[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

ALWAYS_INLINE float iq4_nl(Block b, int i) { return times(b.scale, uneven_levels[plane(b, 2, 4, 16, i)]); }

ALWAYS_INLINE float iq4_xs(Block b, int i) {
    int part = (field(b, 4, 4, i / 32) | field(b, 2, 2, i / 32) << 4) - 32;
    return times(times(b.scale, part), uneven_levels[plane(b, 8, 4, 16, i)]);
}

ALWAYS_INLINE float mxfp4(Block b, int i) {
    return times(ldexpf(1, b.bytes[0] - 128), doubled_float4s[plane(b, 1, 4, 16, i)]);
}

/* A scale is a float8e4m3fn whose sign is ignored, and whose positive NaN counts as 0. */
ALWAYS_INLINE float nvfp4(Block b, int i) {
    int code = b.bytes[i / 16], exponent = code >> 3 & 15, fraction = code & 7;
    float scale = code == 127 ? 0 : ldexpf((float)(exponent ? 8 + fraction : fraction), (exponent ? exponent : 1) - 11);
    return times(scale, doubled_float4s[plane(b, 4, 4, 8, i)]);
}

/* Blocks whose codes each pick 4 or 8 elements from a codebook. */

ALWAYS_INLINE float signed_by(int signs, int i, float magnitude) { return signs >> i % 8 & 1 ? -magnitude : magnitude; }
/* Seven signs are stored, and the eighth makes their number even. */
ALWAYS_INLINE int with_parity(int signs) { return signs | __builtin_parity(signs) << 7; }
ALWAYS_INLINE float odd_part(Block b, int part, float unit) { return b.scale * (0.5F + (float)part) * unit; }

ALWAYS_INLINE float two_bit_level(const uint16_t book[], int entry, int i, float scale) {
    static const int8_t levels[] = {8, 25, 43, 0};
    return times(scale, levels[book[entry] >> i % 8 * 2 & 3]);
}

ALWAYS_INLINE float iq2_xxs(Block b, int i) {
    int start = 2 + i / 32 * 8, lane = i / 8 % 4;
    float scale = odd_part(b, field(b, start + 4, 4, 7), 0.25F);
    return signed_by(with_parity(field(b, start + 4, 7, lane)), i,
                     two_bit_level(iq2_xxs_codebook, b.bytes[start + lane], i, scale));
}

ALWAYS_INLINE float iq2_xs(Block b, int i) {
    int code = field(b, 2, 16, i / 8);
    float scale = odd_part(b, field(b, 66, 4, i / 16), 0.25F);
    return signed_by(with_parity(code >> 9), i, two_bit_level(iq2_xs_codebook, code & 511, i, scale));
}

ALWAYS_INLINE float iq2_s(Block b, int i) {
    int entry = b.bytes[2 + i / 8] | field(b, 66, 2, i / 8) << 8;
    float scale = odd_part(b, field(b, 74, 4, i / 16), 0.25F);
    return signed_by(b.bytes[34 + i / 8], i, two_bit_level(iq2_s_codebook, entry, i, scale));
}

ALWAYS_INLINE float iq3_xxs(Block b, int i) {
    static const int8_t levels[] = {4, 12, 20, 28, 36, 44, 52, 62};
    int start = 66 + i / 32 * 4, level = iq3_xxs_codebook[b.bytes[2 + i / 4]] >> i % 4 * 4 & 7;
    float scale = odd_part(b, field(b, start, 4, 7), 0.5F);
    return signed_by(with_parity(field(b, start, 7, i / 8 % 4)), i, times(scale, levels[level]));
}

ALWAYS_INLINE float iq3_s(Block b, int i) {
    int level = iq3_s_codebook[b.bytes[2 + i / 4] | field(b, 66, 1, i / 4) << 8] >> i % 4 * 4 & 7;
    return signed_by(b.bytes[74 + i / 8], i, times(times(b.scale, 2 * field(b, 106, 4, i / 32) + 1), 2 * level + 1));
}

ALWAYS_INLINE float one_bit_level(int entry, int i, bool lowered, float scale) {
    static const float levels[] = {0, 1, -1, 0};
    return scale * (levels[iq1_codebook[entry] >> i % 8 * 2 & 3] + (lowered ? -0.125F : 0.125F));
}

ALWAYS_INLINE float iq1_s(Block b, int i) {
    int part = field(b, 34, 16, i / 32), entry = b.bytes[2 + i / 8] | (part >> i / 8 % 4 * 3 & 7) << 8;
    return one_bit_level(entry, i, part >> 15, times(b.scale, 2 * (part >> 12 & 7) + 1));
}

ALWAYS_INLINE float iq1_m(Block b, int i) {
    int high = field(b, 32, 4, i / 8), part = field(b, 48 + i / 64 * 2, 3, i / 16 % 4);
    return one_bit_level(b.bytes[i / 8] | (high & 7) << 8, i, high >> 3, times(b.scale, 2 * part + 1));
}

enum { NOWHERE = -1, SPREAD = -2 };

#define BLOCKS(name, elements, ...)                            \
    static void decode_##name(Block b, float *restrict to) {   \
        for (int i = 0; i < elements; i++) to[i] = name(b, i); \
    }
#include "core/ops/quant/gguf_formats.def"
#undef BLOCKS

typedef struct {
    const char *name;
    void (*decode)(Block b, float *to);
    int elements, bytes, scale_at, offset_at;
} BlockFormat;

static const BlockFormat block_formats[] = {
#define BLOCKS(name, ...) {"gguf:" #name, decode_##name, __VA_ARGS__},
#include "core/ops/quant/gguf_formats.def" /* NOLINT(readability-duplicate-include) */
};

static const BlockFormat *format_of(Ctx *cx, const Node *n) {
    for (int i = 0; i < COUNT_OF(block_formats); i++)
        if (same(block_formats[i].name, attr_string(n, "format"))) return &block_formats[i];
    fail(cx, E_UNSUPPORTED, "its format, '%s', is not one that we know", attr_string(n, "format"));
    return NULL;
}

/* IQ1_M spreads its scale over the top four bits of its last four words. */
static float half_at(const uint8_t *bytes, int at) {
    uint16_t half = at >= 0 ? bits_at(bytes + at, 0, 16) : 0;
    for (int i = 0; at == SPREAD && i < 4; i++) half |= bytes[49 + 2 * i] >> 4 << 4 * i;
    float value;
    convert(&value, DT_FLOAT, &half, DT_FLOAT16, 1);
    return value;
}

typedef struct {
    const BlockFormat *format;
    const Tensor *from, *to;
} Decoding;

static void decode_blocks(const void *job, int64_t begin, int64_t end) {
    const Decoding *d = job;
    const BlockFormat *f = d->format;
    float values[LARGEST_BLOCK];
    for (int64_t block = begin; block < end; block++) {
        const uint8_t *bytes = tensor_at(d->from, block * f->bytes);
        f->decode((Block){bytes, half_at(bytes, f->scale_at), half_at(bytes, f->offset_at)}, values);
        convert(tensor_at(d->to, block * f->elements), d->to->dtype, values, DT_FLOAT, f->elements);
    }
}

static bool packed_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const BlockFormat *f = format_of(cx, n);
    Tensor result;
    DType dtype;
    if (!f || !attr_dtype(cx, n, "output_dtype", FLOATS, DT_FLOAT, &dtype) ||
        !tensor_describe(cx, &result, dtype, attr_ints(n, "shape")))
        return false;
    if (result.rank == 0 || result.dims[result.rank - 1] % f->elements)
        return fail(cx, E_BAD_MODEL, "the last size of its shape must be a multiple of %d", f->elements);
    out[0] = type_of_tensor(&result);
    return expect_shape(cx, &in[0], SHAPE(dim_of(tensor_count(&result) / f->elements * f->bytes)), "x");
}

static bool packed_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const BlockFormat *f = format_of(cx, n);
    parallel_for(tensor_count(out) / f->elements, 4 * f->elements, decode_blocks, &(Decoding){f, in, out});
    return true;
}

const OpDef gguf_ops[] = {
    {"DequantizePacked", .since = 29, .types = ONLY(UINT8), .operands = OPERANDS({"x"}),
     .attrs =
         ATTR_DEFS(REQUIRED_ATTR("format", STRING), REQUIRED_ATTR("shape", INTS), INT_ATTR("output_dtype", DT_FLOAT)),
     .shape = packed_shape, .eval = packed_eval, .traits = TRAIT_QUANTISES | TRAIT_NEVER_FOLDED},
    {0},
};
