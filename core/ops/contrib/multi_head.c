/* ONNX Runtime's MultiHeadAttention, and its Attention, which also projects its input. */
#include <math.h>

#include "core/ops/attention/attend.h"
#include "core/ops/delegate.h"
#include "core/ops/expect.h"

/* A mask lists each batch entry's end, or ends and then starts; or it marks each key, for each query or for all. */
static bool mask_fits(Ctx *cx, const Type *mask, const AttentionSizes *s) {
    Dim count = size_at(mask, 0);
    if (mask->rank == 1 &&
        (dim_equal(count, s->batch) != NO || dim_equal(count, dim_add(cx, s->batch, s->batch)) != NO))
        return true;
    if (mask->rank == 1 || mask->rank > 3)
        return fail(cx, E_UNSUPPORTED, "a mask of %s is not implemented", type_text(cx, mask));
    return expect_shape(cx, mask, mask->rank == 3 ? SHAPE(s->batch, s->queries, s->keys) : SHAPE(s->batch, s->keys),
                        "the mask");
}

static bool take_key_mask(Ctx *cx, const Node *n, const Tensor *mask, Attention *a) {
    if (!tensor_present(mask)) return true;
    int64_t batch = a->q.dims[0], keys = a->k.dims[2];
    if (!tensor_alloc(cx, &a->biases[1], DT_FLOAT, INTS(batch, 1, mask->rank == 3 ? a->q.dims[2] : 1, keys)))
        return false;
    float *bias = a->biases[1].data,
          filter = attr_of(n, "mask_filter_value") ? attr_float(n, "mask_filter_value") : -10000;
    const int32_t *given = mask->data;
    for (int64_t i = 0, count = tensor_count(&a->biases[1]); i < count; i++) {
        int64_t b = i / keys, key = i % keys;
        bool shown =
            mask->rank > 1 ? given[i] > 0 : key < given[b] && (mask->dims[0] == batch || key >= given[batch + b]);
        bias[i] = shown ? 0 : filter;
    }
    return true;
}

static bool attend_masked(Ctx *cx, const Node *n, const Tensor *mask, const Tensor *bias, int64_t past, Attention *a,
                          const Tensor *y) {
    a->scale = attr_float(n, "scale") ? attr_float(n, "scale") : 1 / sqrt((double)a->q.dims[3]);
    if (attr_int(n, "unidirectional") && a->q.dims[2] > 1)
        a->first_query_places = same_for_each(cx, a->q.dims[0], past);
    return take_bias(cx, bias, DT_FLOAT, &a->biases[0]) && take_key_mask(cx, n, mask, a) && attend(cx, a, y);
}

enum { QUERY, KEY, VALUE, BIAS, KEY_MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, CACHE_INDIRECTION };

static bool read_split_sizes(Ctx *cx, const Node *n, const Type in[], AttentionSizes *s) {
    Dim heads = dim_of(attr_int(n, "num_heads")), fresh = size_at(&in[KEY], -2), width = size_at(&in[QUERY], 2);
    Dim past = type_present(&in[PAST_KEY]) ? size_at(&in[PAST_KEY], 2) : dim_of(0);
    *s = (AttentionSizes){size_at(&in[QUERY], 0),
                          heads,
                          heads,
                          size_at(&in[QUERY], 1),
                          dim_add(cx, past, fresh),
                          .value_size = size_at(&in[VALUE], 3)};
    if (!type_present(&in[KEY]) || !type_present(&in[VALUE]))
        return fail(cx, E_UNSUPPORTED, "packed inputs are not implemented");
    if (type_present(&in[PAST_KEY]) != type_present(&in[PAST_VALUE]))
        return fail(cx, E_BAD_MODEL, "it needs both past_key and past_value, or neither");
    bool has_heads = in[VALUE].rank == 4;
    if (!expect_rank(cx, &in[QUERY], 3, "query") ||
        !expect_multiple(cx, width, heads, &s->head_size, "the width of query") ||
        (!has_heads && !expect_multiple(cx, size_at(&in[VALUE], 2), heads, &s->value_size, "the width of value")))
        return false;
    Dim value_width = dim_mul(cx, heads, s->value_size);
    return (!type_has_rank(&in[VALUE]) ||
            expect_shape(cx, &in[KEY],
                         has_heads ? SHAPE(s->batch, heads, fresh, s->head_size) : SHAPE(s->batch, fresh, width),
                         "key")) &&
           expect_shape(cx, &in[VALUE],
                        has_heads ? SHAPE(s->batch, heads, fresh, s->value_size) : SHAPE(s->batch, fresh, value_width),
                        "value") &&
           expect_shape(cx, &in[BIAS], SHAPE(dim_add(cx, dim_add(cx, width, width), value_width)), "bias") &&
           expect_shape(cx, &in[PAST_KEY], SHAPE(s->batch, heads, past, s->head_size), "past_key") &&
           expect_shape(cx, &in[PAST_VALUE], SHAPE(s->batch, heads, past, s->value_size), "past_value");
}

static bool split_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    AttentionSizes s;
    if (node_has_output(n, 3)) return fail(cx, E_UNSUPPORTED, "its output 'qk' is not implemented");
    if (!expect_absent(cx, n, in, PAST_LENGTH) || !expect_absent(cx, n, in, CACHE_INDIRECTION) ||
        !read_split_sizes(cx, n, in, &s))
        return false;
    out[0] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.queries, dim_mul(cx, s.heads, s.value_size)));
    out[1] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.heads, s.keys, s.head_size));
    out[2] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.heads, s.keys, s.value_size));
    return attention_sizes_fit(cx, &s, &in[SCORE_BIAS]) && mask_fits(cx, &in[KEY_MASK], &s);
}

static Dim split_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    AttentionSizes s;
    return read_split_sizes(cx, n, in, &s) ? attention_flop_count(cx, &s) : dim_unknown();
}

static bool split_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Attention a = {0};
    int64_t heads = attr_int(n, "num_heads"), width = in[QUERY].dims[2];
    /* Each input is split alone, so it needs its own part of the bias. */
    Tensor biases[3] = {in[BIAS], in[BIAS], in[BIAS]}, *parts[] = {&a.q, &a.k, &a.v};
    for (int i = QUERY; i <= VALUE && ok(cx); i++) {
        if (tensor_present(&in[BIAS])) biases[i].data = tensor_at(&in[BIAS], i * width);
        split_heads(cx, &in[i], &biases[i], 0, heads, in[i].dims[2] / heads, parts[i]);
    }
    if (ok(cx) && prepend_past(cx, n, &in[PAST_KEY], &a.k) && prepend_past(cx, n, &in[PAST_VALUE], &a.v)) {
        fill_output(&out[1], &a.k);
        fill_output(&out[2], &a.v);
        attend_masked(cx, n, &in[KEY_MASK], &in[SCORE_BIAS], in[PAST_KEY].dims[2], &a, &out[0]);
    }
    attention_release(&a);
    return ok(cx);
}

enum { INPUT, WEIGHTS, PROJECTION_BIAS, MASK_INDEX, PAST, ATTENTION_BIAS, SHARED_PAST_LENGTH };

static bool read_projected_sizes(Ctx *cx, const Node *n, const Type in[], AttentionSizes *s) {
    Dim heads = dim_of(attr_int(n, "num_heads")), tokens = size_at(&in[INPUT], 1), columns = size_at(&in[WEIGHTS], 1),
        width, value_width;
    Dim past = type_present(&in[PAST]) ? size_at(&in[PAST], 3) : dim_of(0);
    *s = (AttentionSizes){size_at(&in[INPUT], 0), heads, heads, tokens, dim_add(cx, past, tokens)};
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

static bool projected_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    AttentionSizes s;
    if (attr_int(n, "do_rotary") || attr_int(n, "past_present_share_buffer"))
        return fail(cx, E_UNSUPPORTED, "do_rotary and past_present_share_buffer are not implemented");
    if (!expect_absent(cx, n, in, SHARED_PAST_LENGTH) || !read_projected_sizes(cx, n, in, &s)) return false;
    out[0] = type_shaped(in[INPUT].dtype, SHAPE(s.batch, s.queries, dim_mul(cx, s.heads, s.value_size)));
    out[1] = type_shaped(in[INPUT].dtype, SHAPE(dim_of(2), s.batch, s.heads, s.keys, s.head_size));
    bool caches = type_present(&in[PAST]) || node_has_output(n, 1);
    return attention_sizes_fit(cx, &s, &in[ATTENTION_BIAS]) && mask_fits(cx, &in[MASK_INDEX], &s) &&
           (!caches || expect_size(cx, s.value_size, s.head_size, "with a cache, the values' head size"));
}

static Dim projected_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    AttentionSizes s;
    if (!read_projected_sizes(cx, n, in, &s)) return dim_unknown();
    Dim projection = dim_mul(cx, type_count(cx, &in[INPUT]), dim_mul(cx, dim_of(2), size_at(&in[WEIGHTS], 1)));
    return dim_add(cx, projection, attention_flop_count(cx, &s));
}

/* The keys or the values of a cache that stacks both; borrowed. */
static Tensor cache_half(const Tensor *cache, int half) {
    if (!tensor_present(cache)) return *cache;
    Tensor part = *cache;
    memmove(part.dims, part.dims + 1, --part.rank * sizeof *part.dims);
    part.data = tensor_at(cache, half * tensor_count(&part));
    return part;
}

static bool projected_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Attention a = {0};
    Tensor projected = {0}, *parts[] = {&a.q, &a.k, &a.v};
    int64_t heads = attr_int(n, "num_heads"), value_width = out[0].dims[2],
            width = (in[WEIGHTS].dims[1] - value_width) / 2;
    DELEGATE(cx, n, "MatMul", NO_ATTRS, &projected, in[INPUT], in[WEIGHTS]);
    for (int i = QUERY; i <= VALUE && ok(cx); i++) {
        int64_t size = (i == VALUE ? value_width : width) / heads;
        if (!split_heads(cx, &projected, &in[PROJECTION_BIAS], i * width, heads, size, parts[i]) || i == QUERY)
            continue;
        Tensor past = cache_half(&in[PAST], i - KEY), present = cache_half(&out[1], i - KEY);
        if (prepend_past(cx, n, &past, parts[i])) fill_output(&present, parts[i]);
    }
    if (ok(cx)) attend_masked(cx, n, &in[MASK_INDEX], &in[ATTENTION_BIAS], in[PAST].dims[3], &a, &out[0]);
    tensor_release(&projected);
    attention_release(&a);
    return ok(cx);
}

#define HEAD_ATTRS                                                                                 \
    REQUIRED_ATTR("num_heads", INT), INT_ATTR("unidirectional", 0), OPTIONAL_ATTR("scale", FLOAT), \
        OPTIONAL_ATTR("mask_filter_value", FLOAT)

const OpDef multi_head_ops[] = {
    {.name = "MultiHeadAttention",
     .domain = MICROSOFT,
     .types = SINGLE_AND_HALVES,
     .operands =
         OPERANDS({"query"}, {"key", 0, OPTIONAL}, {"value", 0, OPTIONAL}, {"bias", 0, OPTIONAL},
                  {"key_padding_mask", ONLY(INT32), OPTIONAL}, {"attention_bias", 0, OPTIONAL},
                  {"past_key", 0, OPTIONAL}, {"past_value", 0, OPTIONAL},
                  {"past_sequence_length", ONLY(INT32), OPTIONAL}, {"cache_indirection", ONLY(INT32), OPTIONAL}),
     .attrs = ATTR_DEFS(HEAD_ATTRS),
     .outputs = 4,
     .flags = OP_HALF_AS_FLOAT,
     .shape = split_shape,
     .eval = split_eval,
     .flops = split_flops,
     .traits = TRAIT_CONTRACTS},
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
    {0},
};
