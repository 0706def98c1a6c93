/* ONNX Runtime's Attention and QAttention, which also project their input. */
#include <math.h>

#include "core/ops/attention/rotary.h"
#include "core/ops/contrib/heads.h"
#include "core/ops/delegate.h"

enum { INPUT, WEIGHTS, PROJECTION_BIAS, MASK_INDEX, PAST, ATTENTION_BIAS, SHARED_PAST_LENGTH };

/* QAttention has Attention's operands in another order, with what dequantises the first two between them. */
enum { INPUT_SCALE = 3, WEIGHT_SCALE, QUANTIZED_MASK, INPUT_ZERO_POINT, WEIGHT_ZERO_POINT, QUANTIZED_PAST };

static bool is_quantized(const Node *n) { return node_is(n, MS_QAttention); }

/* The node's operand that plays this part of Attention's, or -1. */
static int operand_for(const Node *n, int role) {
    if (role == SHARED_PAST_LENGTH && !attr_int(n, "past_present_share_buffer")) return -1;
    return !is_quantized(n) || role < MASK_INDEX ? role
           : role == MASK_INDEX                  ? QUANTIZED_MASK
           : role == PAST                        ? QUANTIZED_PAST
                                                 : -1;
}

static void types_by_role(const Node *n, const Type given[], Type in[]) {
    for (int role = INPUT; role <= SHARED_PAST_LENGTH; role++)
        in[role] = operand_for(n, role) < 0 ? type_of_tensor(&(Tensor){0}) : given[operand_for(n, role)];
}

static bool read_projected_sizes(Ctx *cx, const Node *n, const Type in[], AttentionSizes *s, Dim *capacity) {
    Dim heads = dim_of(attr_int(n, "num_heads")), tokens = size_at(&in[INPUT], 1), columns = size_at(&in[WEIGHTS], 1),
        width, value_width;
    Dim past = type_present(&in[PAST]) ? size_at(&in[PAST], 3) : dim_of(0);
    *s = (AttentionSizes){size_at(&in[INPUT], 0), heads, heads, tokens};
    *capacity = cached_sizes(cx, past, &in[SHARED_PAST_LENGTH], tokens, &s->keys);
    int64_t given[3];
    if (attr_ints(n, "qkv_hidden_sizes").count) {
        if (!attr_ints_each(cx, n, "qkv_hidden_sizes", 3, 1, given) ||
            !expect_size(cx, dim_of(given[1]), dim_of(given[0]), "the width of the keys") ||
            !expect_size(cx, columns, dim_of(given[0] + given[1] + given[2]), "the width of weights"))
            return false;
        width = dim_of(given[0]);
        value_width = dim_of(given[2]);
    } else {
        if (!expect_multiple(cx, columns, dim_of(3), &width, "the width of weights")) return false;
        value_width = width;
    }
    return expect_multiple(cx, width, heads, &s->head_size, "the width of the queries") &&
           expect_multiple(cx, value_width, heads, &s->value_size, "the width of the values") &&
           expect_rank(cx, &in[INPUT], 3, "the input") &&
           expect_shape(cx, &in[WEIGHTS], SHAPE(size_at(&in[INPUT], 2), columns), "weights") &&
           expect_shape(cx, &in[PROJECTION_BIAS], SHAPE(columns), "bias") &&
           expect_shape(cx, &in[PAST], SHAPE(dim_of(2), s->batch, heads, past, s->head_size), "past");
}

static bool projected_shape(Ctx *cx, const Node *n, const Type given[], Type out[]) {
    AttentionSizes s;
    Dim capacity, pairs;
    Type in[SHARED_PAST_LENGTH + 1];
    types_by_role(n, given, in);
    if (attr_int(n, "past_present_share_buffer") && !(type_present(&in[PAST]) && type_present(&in[SHARED_PAST_LENGTH])))
        return fail(cx, E_UNSUPPORTED, "past_present_share_buffer needs past and past_sequence_length");
    if (!expect_single(cx, &in[SHARED_PAST_LENGTH], "past_sequence_length") ||
        !read_projected_sizes(cx, n, in, &s, &capacity))
        return false;
    Dim turned = attr_int(n, "rotary_embedding_dim") ? dim_of(attr_int(n, "rotary_embedding_dim")) : s.head_size;
    if (attr_int(n, "do_rotary") &&
        !(expect_at_least(cx, turned, 2, "rotary_embedding_dim") &&
          expect_multiple(cx, turned, dim_of(2), &pairs, "the turned size") &&
          expect_at_least(cx, dim_sub(cx, s.head_size, turned), 0, "what is left of a head")))
        return false;
    DType dtype = in[is_quantized(n) ? PROJECTION_BIAS : INPUT].dtype;
    out[0] = type_shaped(dtype, SHAPE(s.batch, s.queries, dim_mul(cx, s.heads, s.value_size)));
    out[1] = type_shaped(dtype, SHAPE(dim_of(2), s.batch, s.heads, capacity, s.head_size));
    bool caches = type_present(&in[PAST]) || node_has_output(n, 1);
    return attention_sizes_fit(cx, &s, &in[ATTENTION_BIAS]) && mask_fits(cx, &in[MASK_INDEX], &s) &&
           (!caches || expect_size(cx, s.value_size, s.head_size, "with a cache, the values' head size"));
}

static Dim projected_flops(Ctx *cx, const Node *n, const Type given[], const Type out[]) {
    AttentionSizes s;
    Type in[SHARED_PAST_LENGTH + 1];
    types_by_role(n, given, in);
    if (!read_projected_sizes(cx, n, in, &s, &(Dim){0})) return dim_unknown();
    Dim projection = dim_mul(cx, type_count(cx, &in[INPUT]), dim_mul(cx, dim_of(2), size_at(&in[WEIGHTS], 1)));
    return dim_add(cx, projection, attention_flop_count(cx, &s));
}

/* As GPT-NeoX does: the first half of what is turned pairs with the second. */
static bool rotate_from(Ctx *cx, const Node *n, int64_t first_place, const Tensor *x) {
    int64_t tokens = x->dims[2], count = x->dims[0] * tokens, *rows = TEMP(cx, int64_t, count);
    int64_t pairs = (attr_int(n, "rotary_embedding_dim") ? attr_int(n, "rotary_embedding_dim") : x->dims[3]) / 2;
    Tensor cosines = {KIND_TENSOR, DT_FLOAT, 2, {tokens, pairs}, TEMP(cx, float, tokens *pairs)}, sines = cosines;
    sines.data = TEMP(cx, float, tokens *pairs);
    for (int64_t i = 0; i < tokens * pairs; i++) {
        int64_t place = first_place + i / pairs;
        double angle = (double)place * pow(10000, -(double)(i % pairs) / (double)pairs);
        tensor_set_real(&cosines, i, cos(angle));
        tensor_set_real(&sines, i, sin(angle));
    }
    for (int64_t i = 0; i < count; i++) rows[i] = i % tokens;
    return rotate_heads(cx, &(Rotation){&cosines, &sines, rows, x->dims[3]}, x, x);
}

static bool project(Ctx *cx, const Node *n, const Tensor in[], Tensor *projected) {
    if (!is_quantized(n)) return DELEGATE(cx, n, "MatMul", NO_ATTRS, projected, in[INPUT], in[WEIGHTS]);
    return DELEGATE(cx, n, MICROSOFT ".MatMulIntegerToFloat", NO_ATTRS, projected, in[INPUT], in[WEIGHTS],
                    in[INPUT_SCALE], in[WEIGHT_SCALE], in[INPUT_ZERO_POINT], in[WEIGHT_ZERO_POINT]);
}

static bool projected_eval(Ctx *cx, const Node *n, const Tensor given[], Tensor out[]) {
    Attention a = {0};
    Tensor in[SHARED_PAST_LENGTH + 1] = {0}, projected = {0}, *parts[] = {&a.q, &a.k, &a.v};
    for (int role = INPUT; role <= SHARED_PAST_LENGTH; role++)
        if (operand_for(n, role) >= 0) in[role] = given[operand_for(n, role)];
    int64_t heads = attr_int(n, "num_heads"), value_width = out[0].dims[2],
            width = (in[WEIGHTS].dims[1] - value_width) / 2;
    Cache cache = {tensor_entry(&in[PAST], 0), .length = &in[SHARED_PAST_LENGTH]};
    project(cx, n, given, &projected);
    for (int i = QUERY; i <= VALUE && ok(cx); i++) {
        int64_t size = (i == VALUE ? value_width : width) / heads;
        if (!split_heads(cx, &projected, &in[PROJECTION_BIAS], i * width, heads, size, parts[i]) ||
            (attr_int(n, "do_rotary") && i != VALUE && !rotate_from(cx, n, places_in_use(&cache), parts[i])) ||
            i == QUERY)
            continue;
        cache.past = tensor_entry(&in[PAST], i - KEY);
        cache.present = tensor_entry(&out[1], i - KEY);
        use_cache(cx, n, &cache, parts[i]);
    }
    if (ok(cx)) attend_masked(cx, n, &in[MASK_INDEX], &in[ATTENTION_BIAS], places_in_use(&cache), &a, &out[0]);
    tensor_release(&projected);
    attention_release(&a);
    return ok(cx);
}

const OpDef projected_attention_ops[] = {
    {.name = "Attention",
     .domain = MICROSOFT,
     .types = SINGLE_AND_HALVES,
     .operands = OPERANDS({"input"}, {"weights"}, {"bias", 0, OPTIONAL}, {"mask_index", ONLY(INT32), OPTIONAL},
                          {"past", 0, OPTIONAL}, {"attention_bias", 0, OPTIONAL},
                          {"past_sequence_length", ONLY(INT32), OPTIONAL}),
     .attrs = ATTR_DEFS(HEAD_ATTRS, OPTIONAL_ATTR("qkv_hidden_sizes", INTS), OPTIONAL_ATTR("do_rotary", INT),
                        OPTIONAL_ATTR("rotary_embedding_dim", INT), OPTIONAL_ATTR("past_present_share_buffer", INT)),
     .outputs = 2,
     .flags = OP_HALF_AS_FLOAT,
     .shape = projected_shape,
     .eval = projected_eval,
     .flops = projected_flops,
     .traits = TRAIT_CONTRACTS},
    {.name = "QAttention",
     .domain = MICROSOFT,
     .types = ONLY(FLOAT) | ONLY(FLOAT16),
     .operands =
         OPERANDS({"input", BYTES}, {"weight", BYTES, .role = OPERAND_WEIGHT}, {"bias"}, {"input_scale"},
                  {"weight_scale"}, {"mask_index", ONLY(INT32), OPTIONAL}, {"input_zero_point", BYTES, OPTIONAL},
                  {"weight_zero_point", BYTES, OPTIONAL}, {"past", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(HEAD_ATTRS, OPTIONAL_ATTR("do_rotary", INT), OPTIONAL_ATTR("past_present_share_buffer", INT)),
     .outputs = 2,
     .flags = OP_HALF_AS_FLOAT,
     .shape = projected_shape,
     .eval = projected_eval,
     .flops = projected_flops,
     .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {0},
};
