/* ONNX's own Attention, and FlexAttention without its subgraphs. */
#include <math.h>

#include "core/base/bounds.h"
#include "core/ops/attention/attend.h"
#include "core/ops/delegate.h"
#include "core/ops/expect.h"

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { Y, PRESENT_KEY, PRESENT_VALUE, SCORES, OUTPUT_COUNT };

static int known_rank(const Type in[]) {
    for (int i = Q; i <= V; i++)
        if (type_has_rank(&in[i])) return in[i].rank;
    return RANK_UNKNOWN;
}

static bool read_packed_sizes(Ctx *cx, const Node *n, const Type in[], AttentionSizes *s) {
    s->heads = dim_of(attr_int(n, "q_num_heads"));
    s->kv_heads = dim_of(attr_int(n, "kv_num_heads"));
    return expect_at_least(cx, s->heads, 1, "q_num_heads") && expect_at_least(cx, s->kv_heads, 1, "kv_num_heads") &&
           expect_multiple(cx, size_at(&in[Q], 2), s->heads, &s->head_size, "the width of Q") &&
           expect_multiple(cx, size_at(&in[V], 2), s->kv_heads, &s->value_size, "the width of V") &&
           expect_shape(cx, &in[K], SHAPE(s->batch, s->keys, dim_mul(cx, s->kv_heads, s->head_size)), "K") &&
           expect_shape(cx, &in[V], SHAPE(s->batch, s->keys, ANY_SIZE), "V");
}

/* Leaves out past keys. */
static bool read_sizes(Ctx *cx, const Node *n, const Type in[], AttentionSizes *s) {
    *s = (AttentionSizes){size_at(&in[Q], 0),  size_at(&in[Q], 1), size_at(&in[K], 1), size_at(&in[Q], -2),
                          size_at(&in[K], -2), size_at(&in[Q], 3), size_at(&in[V], 3)};
    if (known_rank(in) == 3) return read_packed_sizes(cx, n, in, s);
    return expect_rank(cx, &in[Q], 4, "Q") &&
           expect_shape(cx, &in[K], SHAPE(s->batch, s->kv_heads, s->keys, s->head_size), "K") &&
           expect_shape(cx, &in[V], SHAPE(s->batch, s->kv_heads, s->keys, s->value_size), "V");
}

static bool add_past(Ctx *cx, const Type in[], AttentionSizes *s) {
    if (type_present(&in[PAST_KEY]) != type_present(&in[PAST_VALUE]))
        return fail(cx, E_BAD_MODEL, "it needs both past_key and past_value, or neither");
    if (!type_present(&in[PAST_KEY])) return true;
    Dim past = size_at(&in[PAST_KEY], 2);
    s->keys = dim_add(cx, past, s->keys);
    return expect_shape(cx, &in[PAST_KEY], SHAPE(s->batch, s->kv_heads, past, s->head_size), "past_key") &&
           expect_shape(cx, &in[PAST_VALUE], SHAPE(s->batch, s->kv_heads, past, s->value_size), "past_value");
}

static bool attention_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    AttentionSizes s;
    DType precision;
    int64_t stage = attr_int(n, "qk_matmul_output_mode");
    if (stage < SCORES_SCALED || stage > SCORES_AFTER_SOFTMAX)
        return fail(cx, E_BAD_MODEL, "qk_matmul_output_mode must be from 0 to 3");
    if (attr_int(n, "left_window_size") < -1 || attr_int(n, "right_window_size") < -1)
        return fail(cx, E_BAD_MODEL, "the size of a window must be -1, for no bound, or more");
    if (!read_sizes(cx, n, in, &s) || !add_past(cx, in, &s) || !attention_sizes_fit(cx, &s, &in[MASK]) ||
        !expect_shape(cx, &in[KEY_COUNTS], SHAPE(s.batch), "nonpad_kv_seqlen") ||
        !attr_dtype(cx, n, "softmax_precision", FLOATS, DT_UNDEFINED, &precision))
        return false;
    DType dtype = in[Q].dtype;
    if (known_rank(in) == 3) out[Y] = type_shaped(dtype, SHAPE(s.batch, s.queries, dim_mul(cx, s.heads, s.value_size)));
    if (known_rank(in) == 4) out[Y] = type_shaped(dtype, SHAPE(s.batch, s.heads, s.queries, s.value_size));
    if (known_rank(in) == RANK_UNKNOWN) s.heads = s.kv_heads = dim_unknown();
    out[PRESENT_KEY] = type_shaped(dtype, SHAPE(s.batch, s.kv_heads, s.keys, s.head_size));
    out[PRESENT_VALUE] = type_shaped(in[V].dtype, SHAPE(s.batch, s.kv_heads, s.keys, s.value_size));
    out[SCORES] = type_shaped(dtype, SHAPE(s.batch, s.heads, s.queries, s.keys));
    return true;
}

static Dim attention_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    AttentionSizes s;
    return read_sizes(cx, n, in, &s) && (*n->domain || add_past(cx, in, &s)) ? attention_flop_count(cx, &s)
                                                                             : dim_unknown();
}

static bool take_mask(Ctx *cx, const Node *n, const Tensor *mask, Attention *a) {
    Tensor *bias = &a->biases[0];
    if (!take_bias(cx, mask, a->q.dtype, bias)) return false;
    if (!tensor_present(mask)) return true;
    Vec values = vec_whole(bias);
    for (int64_t i = 0; mask->dtype == DT_BOOL && i < values.count; i++)
        vec_set(values, i, vec_get(values, i) ? 0 : -INFINITY);
    /* Opset 24 pads a mask that is too short. Before that, one could only broadcast. */
    if (bias->dims[3] != 1 || (n->opset >= 24 && mask->rank > 0)) return true;
    Tensor keys = {KIND_TENSOR, DT_INT64, 1, {1}, &a->k.dims[2]};
    return DELEGATE(cx, n, "Expand", NO_ATTRS, bias, *bias, keys);
}

static bool take_operands(Ctx *cx, const Node *n, const Tensor in[], Attention *a) {
    bool packed = in[Q].rank == 3;
    int64_t heads = packed ? attr_int(n, "q_num_heads") : 1, kv_heads = packed ? attr_int(n, "kv_num_heads") : 1;
    int64_t size = packed ? in[Q].dims[2] / heads : in[Q].dims[3];
    a->scale = attr_of(n, "scale") ? attr_float(n, "scale") : 1 / sqrt((double)size);
    return split_heads(cx, &in[Q], NULL, 0, heads, size, &a->q) &&
           split_heads(cx, &in[K], NULL, 0, kv_heads, size, &a->k) &&
           split_heads(cx, &in[V], NULL, 0, kv_heads, in[V].dims[2] / kv_heads, &a->v);
}

/* The queries follow the past keys, or else are the last of the keys that are in use. */
static const int64_t *first_query_places(Ctx *cx, const Tensor in[]) {
    int64_t batch = in[Q].dims[0], queries = in[Q].dims[in[Q].rank - 2];
    if (tensor_present(&in[PAST_KEY]) || !tensor_present(&in[KEY_COUNTS]))
        return same_for_each(cx, batch, in[PAST_KEY].dims[2]);
    int64_t *places = TEMP(cx, int64_t, batch);
    for (int64_t i = 0; i < batch; i++) places[i] = clamped(tensor_int(&in[KEY_COUNTS], i), 0, INT32_MAX) - queries;
    return places;
}

/* -1 for no bound. */
static int64_t window_side(const Node *n, const char *name) {
    return attr_of(n, name) ? smaller(attr_int(n, name), INT64_C(1) << 48) : -1;
}

static bool attention_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Attention a = {.softcap = attr_float(n, "softcap"),
                   .zeroes_hidden_rows = true,
                   .scores = &out[SCORES],
                   .stage = attr_int(n, "qk_matmul_output_mode")};
    if (tensor_present(&in[KEY_COUNTS])) a.key_counts = in[KEY_COUNTS].data;
    a.first_query_places = first_query_places(cx, in);
    a.window = window_side(n, "left_window_size") + 1;
    a.lookahead = attr_int(n, "is_causal") ? 0 : window_side(n, "right_window_size");
    if (take_operands(cx, n, in, &a) && prepend_past(cx, n, &in[PAST_KEY], &a.k) &&
        prepend_past(cx, n, &in[PAST_VALUE], &a.v) && take_mask(cx, n, &in[MASK], &a)) {
        fill_output(&out[PRESENT_KEY], &a.k);
        fill_output(&out[PRESENT_VALUE], &a.v);
        if (a.v.dtype == a.q.dtype || DELEGATE(cx, n, "CastLike", NO_ATTRS, &a.v, a.v, a.q)) attend(cx, &a, &out[Y]);
    }
    attention_release(&a);
    return ok(cx);
}

static bool flex_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    AttentionSizes s;
    Type no_mask = type_of_tensor(&(Tensor){0});
    if (!expect_rank(cx, &in[Q], 4, "Q") || !read_sizes(cx, n, in, &s)) return false;
    out[Y] = type_shaped(in[Q].dtype, SHAPE(s.batch, s.heads, s.queries, s.value_size));
    return attention_sizes_fit(cx, &s, &no_mask);
}

static bool flex_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Attention a = {0};
    if (take_operands(cx, n, in, &a)) attend(cx, &a, &out[Y]);
    attention_release(&a);
    return ok(cx);
}

/* The softmax runs in float, or in double for doubles, whatever `softmax_precision` asks. */
const OpDef attention_ops[] = {
    {.name = "Attention",
     .since = 23,
     .types = FLOATS,
     .operands =
         OPERANDS({"Q"}, {"K"}, {"V", FLOATS}, {"attn_mask", NUMBERS | ONLY(BOOL), OPTIONAL}, {"past_key", 0, OPTIONAL},
                  {"past_value", FLOATS, OPTIONAL}, {"nonpad_kv_seqlen", ONLY(INT64), OPTIONAL, .since = 24}),
     .attrs = ATTR_DEFS(INT_ATTR("is_causal", 0), OPTIONAL_ATTR("q_num_heads", INT), OPTIONAL_ATTR("kv_num_heads", INT),
                        INT_ATTR("qk_matmul_output_mode", 0), OPTIONAL_ATTR("scale", FLOAT), FLOAT_ATTR("softcap", 0),
                        OPTIONAL_ATTR("softmax_precision", INT), INT_ATTR("left_window_size", -1, .since = 25),
                        INT_ATTR("right_window_size", -1, .since = 25)),
     .outputs = OUTPUT_COUNT,
     .flags = OP_HALF_AS_FLOAT,
     .shape = attention_shape,
     .eval = attention_eval,
     .flops = attention_flops,
     .traits = TRAIT_CONTRACTS | TRAIT_COMPOSITE},
    {.name = "FlexAttention",
     .domain = "ai.onnx.preview",
     .types = FLOATS,
     .operands = OPERANDS({"Q"}, {"K"}, {"V"}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("scale", FLOAT), OPTIONAL_ATTR("softmax_precision", INT)),
     .flags = OP_HALF_AS_FLOAT,
     .shape = flex_shape,
     .eval = flex_eval,
     .flops = attention_flops,
     .traits = TRAIT_CONTRACTS},
    {0},
};
