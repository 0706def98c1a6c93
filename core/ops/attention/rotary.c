#include "core/ops/attention/rotary.h"

#include <inttypes.h>

#include "core/ops/expect.h"

static void rotate_head(float *to, const float *x, const float *cos, const float *sin, int64_t pairs,
                        bool interleaved) {
    int64_t step = interleaved ? 2 : 1, partner = interleaved ? 1 : pairs;
    for (int64_t i = 0; i < pairs; i++) {
        float first = x[i * step], second = x[i * step + partner];
        to[i * step] = first * cos[i] - second * sin[i];
        to[i * step + partner] = first * sin[i] + second * cos[i];
    }
}

bool rotate_heads(Ctx *cx, const Rotation *rotation, const Tensor *x, const Tensor *out) {
    int64_t size = rotation->head_size, pairs = rotation->cos->dims[rotation->cos->rank - 1];
    int64_t table_rows = tensor_span(rotation->cos, 0, rotation->cos->rank - 1), tokens = x->dims[x->rank - 2];
    int64_t heads = x->rank == 4 ? x->dims[1] : x->dims[2] / size;
    if (out->data != x->data) memcpy(out->data, x->data, tensor_bytes(x));
    for (int64_t row = 0, rows = tensor_count(x) / size; row < rows; row++) {
        int64_t token = x->rank == 4 ? row / tokens / heads * tokens + row % tokens : row / heads;
        int64_t position = rotation->positions ? rotation->positions[token] : token;
        if (position < 0 || position >= table_rows)
            return fail(cx, E_BAD_DATA, "position %" PRId64 " is outside tables of %" PRId64, position, table_rows);
        rotate_head(tensor_at(out, row * size), tensor_at(x, row * size), tensor_at(rotation->cos, position * pairs),
                    tensor_at(rotation->sin, position * pairs), pairs, rotation->interleaved);
    }
    return true;
}

/* The two operators take the same operands in another order. */
typedef struct {
    int cos, sin, positions;
} Order;

static const Order onnx_order = {.cos = 1, .sin = 2, .positions = 3},
                   contrib_order = {.positions = 1, .cos = 2, .sin = 3};

static bool read_head_size(Ctx *cx, const Node *n, const Type *x, Dim pairs, Dim *size) {
    Dim heads = dim_of(attr_int(n, "num_heads"));
    *size = size_at(x, 3);
    if (x->rank != 3) return expect_rank(cx, x, 4, "the input");
    if (n->op->detail == &onnx_order || !dim_is(heads, 0))
        return expect_multiple(cx, x->dims[2], heads, size, "the width");
    *size = dim_add(cx, pairs, pairs);
    return expect_multiple(cx, x->dims[2], *size, &heads, "the width");
}

static bool rotary_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Order *order = n->op->detail;
    const Type *cos = &in[order->cos], *positions = &in[order->positions];
    Dim batch = size_at(&in[0], 0), tokens = size_at(&in[0], -2), size, pairs;
    out[0] = in[0];
    if (attr_int(n, "is_packed_batching") || (attr_of(n, "scale") && attr_float(n, "scale") != 1))
        return fail(cx, E_UNSUPPORTED, "is_packed_batching and scale are not implemented");
    if (!read_head_size(cx, n, &in[0], size_at(cos, -1), &size)) return false;
    Dim turned = attr_int(n, "rotary_embedding_dim") ? dim_of(attr_int(n, "rotary_embedding_dim")) : size;
    if (!expect_at_least(cx, turned, 0, "rotary_embedding_dim") ||
        !expect_multiple(cx, turned, dim_of(2), &pairs, "the turned size"))
        return false;
    if (dim_at_most(cx, turned, size) == NO)
        return fail(cx, E_BAD_MODEL, "rotary_embedding_dim is above the head size");
    Shape table = type_present(positions) ? SHAPE(size_at(cos, 0), pairs) : SHAPE(batch, tokens, pairs);
    bool is_offset = order == &contrib_order && positions->rank < 2;
    return expect_shape(cx, cos, table, "cos_cache") && expect_shape(cx, &in[order->sin], table, "sin_cache") &&
           (is_offset ? expect_single(cx, positions, "position_ids")
                      : expect_shape(cx, positions, SHAPE(batch, tokens), "position_ids"));
}

static bool rotary_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Order *order = n->op->detail;
    const Tensor *cos = &in[order->cos], *positions = &in[order->positions];
    Type x = type_of_tensor(&in[0]);
    Dim size;
    if (!read_head_size(cx, n, &x, dim_of(cos->dims[cos->rank - 1]), &size)) return false;
    Rotation rotation = {cos, &in[order->sin], positions->data, size.number, attr_int(n, "interleaved") != 0};
    if (tensor_present(positions) && positions->rank < 2) {
        int64_t tokens = in[0].dims[x.rank - 2], count = in[0].dims[0] * tokens, *each = TEMP(cx, int64_t, count);
        for (int64_t i = 0; i < count; i++) each[i] = (int64_t)((uint64_t)tensor_int(positions, 0) + i % tokens);
        rotation.positions = each;
    }
    return rotate_heads(cx, &rotation, &in[0], &out[0]);
}

#define ROTATES(order) \
    .types = SINGLE_AND_HALVES, .flags = OP_HALF_AS_FLOAT, .shape = rotary_shape, .eval = rotary_eval, .detail = &order
#define ROTARY_ATTRS INT_ATTR("interleaved", 0), OPTIONAL_ATTR("num_heads", INT), INT_ATTR("rotary_embedding_dim", 0)

const OpDef rotary_ops[] = {
    {.name = "RotaryEmbedding",
     .since = 23,
     .operands = OPERANDS({"X"}, {"cos_cache"}, {"sin_cache"}, {"position_ids", ONLY(INT64), OPTIONAL}),
     .attrs = ATTR_DEFS(ROTARY_ATTRS),
     ROTATES(onnx_order),
     .traits = TRAIT_COMPOSITE},
    {.name = "RotaryEmbedding",
     .domain = MICROSOFT,
     .operands = OPERANDS({"input"}, {"position_ids", ONLY(INT64)}, {"cos_cache"}, {"sin_cache"}),
     .attrs = ATTR_DEFS(ROTARY_ATTRS, OPTIONAL_ATTR("scale", FLOAT), INT_ATTR("is_packed_batching", 0)),
     ROTATES(contrib_order)},
    {0},
};
