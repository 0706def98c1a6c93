/* ONNX Runtime's own operators that skl2onnx writes for neighbours and for hashed features. */
#include <math.h>

#include "core/ops/expect.h"
#include "core/ops/vec.h"

static bool takes_root(Ctx *cx, const Node *n) {
    if (same(attr_string(n, "metric"), "euclidean")) return true;
    if (!same(attr_string(n, "metric"), "sqeuclidean")) fail(cx, E_UNSUPPORTED, "its metric is not implemented");
    return false;
}

static bool distances_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = type_shaped(in->dtype, SHAPE(size_at(&in[0], 0), size_at(&in[1], 0)));
    takes_root(cx, n);
    return ok(cx) && expect_rank(cx, in, 2, "A") && expect_shape(cx, &in[1], SHAPE(ANY_SIZE, size_at(in, 1)), "B");
}

static bool distances_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    bool root = takes_root(cx, n);
    int64_t width = in->dims[1];
    for (int64_t at = 0, count = tensor_count(out); at < count; at++) {
        Vec a = vec_of(&in[0], at / out->dims[1] * width, width), b = vec_of(&in[1], at % out->dims[1] * width, width);
        double sum = 0;
        for (int64_t i = 0; i < width; i++) sum += (vec_get(a, i) - vec_get(b, i)) * (vec_get(a, i) - vec_get(b, i));
        vec_set(vec_whole(out), at, root ? sqrt(sum) : sum);
    }
    return true;
}

static uint32_t rotated(uint32_t x, int bits) { return x << bits | x >> (32 - bits); }

/* Appleby's MurmurHash3, in its form for 32 bits. */
static uint32_t murmur_hash(Str bytes, uint32_t hash) {
    for (size_t at = 0; at < bytes.size; at += 4) {
        uint32_t word = 0;
        bool is_whole = bytes.size - at >= 4;
        memcpy(&word, bytes.data + at, is_whole ? 4 : bytes.size - at);
        hash ^= rotated(word * 0xCC9E2D51, 15) * 0x1B873593;
        if (is_whole) hash = rotated(hash, 13) * 5 + 0xE6546B64;
    }
    hash ^= (uint32_t)bytes.size;
    hash = (hash ^ hash >> 16) * 0x85EBCA6B;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35;
    return hash ^ hash >> 16;
}

static bool hash_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    out->dtype = attr_int(n, "positive") == 1 ? DT_UINT32 : DT_INT32;
    return true;
}

static bool hash_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    uint32_t seed = (uint32_t)attr_int(n, "seed");
    for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
        Str bytes =
            in->dtype == DT_STRING ? ((const Str *)in->data)[i] : (Str){tensor_at(in, i), dtype_size(in->dtype)};
        ((uint32_t *)out->data)[i] = murmur_hash(bytes, seed);
    }
    return true;
}

const OpDef classical_ops[] = {
    {"CDist", .domain = MICROSOFT, .types = ONLY(FLOAT) | ONLY(DOUBLE), .operands = OPERANDS({"A"}, {"B"}),
     .attrs = ATTR_DEFS(STRING_ATTR("metric", "sqeuclidean")), .shape = distances_shape, .eval = distances_eval},
    {"MurmurHash3", .domain = MICROSOFT, .types = WIDE_INTEGERS | ONLY(FLOAT) | ONLY(DOUBLE) | ONLY(STRING),
     .attrs = ATTR_DEFS(INT_ATTR("seed", 0), INT_ATTR("positive", 1)), .flags = OP_EXACT, .shape = hash_shape,
     .eval = hash_eval, .jumps = {.steps = FIRST_OPERAND}},
    {0},
};
