/* ONNX Runtime's GroupQueryAttention: causal attention over a cache that each batch entry fills to its own length. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/attention/attend.h"
#include "core/ops/attention/rotary.h"
#include "core/ops/expect.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_PLACES,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITIONS,
    BIAS,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE
};

static bool is_implemented(Ctx *cx, const Node *n, const Type in[]) {
    attr_choice(cx, n, "k_quant_type", CHOICES("NONE"));
    attr_choice(cx, n, "v_quant_type", CHOICES("NONE"));
    if (attr_int(n, "qk_output") || node_has_output(n, 3))
        return fail(cx, E_UNSUPPORTED, "its output of scores is not implemented");
    return ok(cx) && expect_absent(cx, n, in, KEY_SCALE) && expect_absent(cx, n, in, VALUE_SCALE);
}

static bool read_sizes(Ctx *cx, const Node *n, const Type in[], AttentionSizes *s) {
    Dim past = type_present(&in[PAST_KEY]) ? size_at(&in[PAST_KEY], 2) : dim_of(0),
        total = type_item(&in[TOTAL_LENGTH], 0);
    *s = (AttentionSizes){size_at(&in[QUERY], 0), dim_of(attr_int(n, "num_heads")), dim_of(attr_int(n, "kv_num_heads")),
                          size_at(&in[QUERY], 1), dim_max(cx, past, total)};
    if (type_present(&in[KEY]) != type_present(&in[VALUE]) ||
        type_present(&in[PAST_KEY]) != type_present(&in[PAST_VALUE]))
        return fail(cx, E_BAD_MODEL, "keys and values must be given together");
    if (!expect_at_least(cx, s->heads, 1, "num_heads") || !expect_at_least(cx, s->kv_heads, 1, "kv_num_heads"))
        return false;
    Dim heads_in_query = dim_of(s->heads.number + (type_present(&in[KEY]) ? 0 : 2 * s->kv_heads.number));
    if (!expect_multiple(cx, size_at(&in[QUERY], 2), heads_in_query, &s->head_size, "the width of query")) return false;
    s->value_size = s->head_size;
    Shape fresh = SHAPE(s->batch, s->queries, dim_mul(cx, s->kv_heads, s->head_size));
    Shape cache = SHAPE(s->batch, s->kv_heads, past, s->head_size);
    return expect_rank(cx, &in[QUERY], 3, "query") && expect_shape(cx, &in[KEY], fresh, "key") &&
           expect_shape(cx, &in[VALUE], fresh, "value") && expect_shape(cx, &in[PAST_KEY], cache, "past_key") &&
           expect_shape(cx, &in[PAST_VALUE], cache, "past_value") &&
           expect_single(cx, &in[TOTAL_LENGTH], "total_sequence_length") &&
           expect_at_least(cx, total, 1, "total_sequence_length") &&
           expect_size(cx, type_count(cx, &in[LAST_PLACES]), s->batch, "the length of seqlens_k");
}

static bool rotation_fits(Ctx *cx, const Type in[], const AttentionSizes *s) {
    Dim pairs = size_at(&in[COS], 1);
    if (!type_present(&in[COS]) || !type_present(&in[SIN]) ||
        dim_at_most(cx, dim_add(cx, pairs, pairs), s->head_size) == NO)
        return fail(cx, E_BAD_MODEL, "do_rotary needs cos_cache and sin_cache, at most half a head wide");
    return expect_rank(cx, &in[COS], 2, "cos_cache") &&
           expect_shape(cx, &in[SIN], SHAPE(size_at(&in[COS], 0), pairs), "sin_cache") &&
           expect_shape(cx, &in[POSITIONS], SHAPE(s->batch, s->queries), "position_ids");
}

static bool group_query_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    AttentionSizes s;
    if (!is_implemented(cx, n, in) || !read_sizes(cx, n, in, &s)) return false;
    out[0] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.queries, dim_mul(cx, s.heads, s.head_size)));
    out[1] = out[2] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.kv_heads, s.keys, s.head_size));
    return attention_sizes_fit(cx, &s, &in[BIAS]) && expect_shape(cx, &in[SINKS], SHAPE(s.heads), "head_sink") &&
           (!attr_int(n, "do_rotary") || rotation_fits(cx, in, &s));
}

static Dim group_query_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    AttentionSizes s;
    return read_sizes(cx, n, in, &s) ? attention_flop_count(cx, &s) : dim_unknown();
}

/* A run whose queries are the whole sequence is the prompt: it has no past, and short entries are padded at the end. */
static bool is_prompt(const Tensor in[]) { return in[QUERY].dims[1] == tensor_int(&in[TOTAL_LENGTH], 0); }

static bool place_queries(Ctx *cx, const Tensor in[], int64_t capacity, Attention *a) {
    int64_t batch = in[QUERY].dims[0], queries = in[QUERY].dims[1];
    int64_t *counts = TEMP(cx, int64_t, batch), *firsts = TEMP(cx, int64_t, batch);
    for (int64_t b = 0; b < batch; b++) {
        counts[b] = tensor_int(&in[LAST_PLACES], b) + 1;
        firsts[b] = is_prompt(in) ? 0 : counts[b] - queries;
        if (counts[b] < 1 || counts[b] > capacity || firsts[b] < 0 || firsts[b] > in[PAST_KEY].dims[2])
            return fail(cx, E_BAD_DATA,
                        "seqlens_k gives %" PRId64 " tokens, which do not fit the cache and the queries", counts[b]);
    }
    a->key_counts = counts;
    a->first_query_places = firsts;
    return true;
}

static bool rotate_fresh(Ctx *cx, const Node *n, const Tensor in[], const Attention *a) {
    int64_t queries = a->q.dims[2], count = a->q.dims[0] * queries, *positions = TEMP(cx, int64_t, count);
    const int64_t *given = in[POSITIONS].data;
    for (int64_t i = 0; i < count; i++) {
        if (given && !is_prompt(in))
            positions[i] = given[i];
        else
            positions[i] = (int64_t)((uint64_t)(given ? given[0] : a->first_query_places[i / queries]) + i % queries);
    }
    Rotation rotation = {&in[COS], &in[SIN], positions, a->q.dims[3], attr_int(n, "rotary_interleaved") != 0};
    return rotate_heads(cx, &rotation, &a->q, &a->q) && rotate_heads(cx, &rotation, &a->k, &a->k);
}

/* Replaces the fresh rows by the whole cache: the past, then those rows, then zeros. */
static bool fill_cache(Ctx *cx, const Attention *a, const Tensor *past, int64_t capacity, Tensor *fresh) {
    int64_t heads = fresh->dims[1], queries = fresh->dims[2], size = fresh->dims[3];
    Tensor cache;
    if (!tensor_alloc(cx, &cache, DT_FLOAT, INTS(fresh->dims[0], heads, capacity, size))) return false;
    memset(cache.data, 0, tensor_bytes(&cache));
    for (int64_t head = 0; head < fresh->dims[0] * heads; head++) {
        int64_t kept = a->first_query_places[head / heads] * size;
        float *to = tensor_at(&cache, head * capacity * size);
        if (kept) memcpy(to, tensor_at(past, head * past->dims[2] * size), kept * sizeof *to);
        memcpy(to + kept, tensor_at(fresh, head * queries * size), queries * size * sizeof *to);
    }
    tensor_release(fresh);
    *fresh = cache;
    return true;
}

static bool take_heads(Ctx *cx, const Node *n, const Tensor in[], int64_t size, Attention *a) {
    int64_t heads = attr_int(n, "num_heads"), kv_heads = attr_int(n, "kv_num_heads");
    bool packed = !tensor_present(&in[KEY]);
    return split_heads(cx, &in[QUERY], NULL, 0, heads, size, &a->q) &&
           split_heads(cx, &in[packed ? QUERY : KEY], NULL, packed ? heads * size : 0, kv_heads, size, &a->k) &&
           split_heads(cx, &in[packed ? QUERY : VALUE], NULL, packed ? (heads + kv_heads) * size : 0, kv_heads, size,
                       &a->v);
}

static bool group_query_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t heads = attr_int(n, "num_heads"), size = out[0].dims[2] / heads,
            capacity = tensor_int(&in[TOTAL_LENGTH], 0);
    if (in[PAST_KEY].dims[2] > capacity) capacity = in[PAST_KEY].dims[2];
    Attention a = {.softcap = attr_float(n, "softcap"),
                   .window = attr_int(n, "local_window_size"),
                   .lookahead = attr_int(n, "causal") ? 0 : -1};
    a.scale = attr_float(n, "scale") ? attr_float(n, "scale") : 1 / sqrt((double)size);
    if (tensor_present(&in[SINKS]) || attr_int(n, "smooth_softmax") == 1) {
        double *sinks = TEMP(cx, double, heads);
        for (int64_t head = 0; head < heads && tensor_present(&in[SINKS]); head++)
            sinks[head] = tensor_real(&in[SINKS], head);
        a.sinks = sinks;
    }
    if (place_queries(cx, in, capacity, &a) && take_heads(cx, n, in, size, &a) &&
        (!attr_int(n, "do_rotary") || rotate_fresh(cx, n, in, &a)) &&
        fill_cache(cx, &a, &in[PAST_KEY], capacity, &a.k) && fill_cache(cx, &a, &in[PAST_VALUE], capacity, &a.v) &&
        take_bias(cx, &in[BIAS], DT_FLOAT, &a.biases[0])) {
        fill_output(&out[1], &a.k);
        fill_output(&out[2], &a.v);
        attend(cx, &a, &out[0]);
    }
    attention_release(&a);
    return ok(cx);
}

const OpDef group_query_ops[] = {
    {.name = "GroupQueryAttention",
     .domain = MICROSOFT,
     .types = SINGLE_AND_HALVES,
     .operands =
         OPERANDS({"query"}, {"key", 0, OPTIONAL}, {"value", 0, OPTIONAL}, {"past_key", 0, OPTIONAL},
                  {"past_value", 0, OPTIONAL}, {"seqlens_k", ONLY(INT32)}, {"total_sequence_length", ONLY(INT32)},
                  {"cos_cache", 0, OPTIONAL}, {"sin_cache", 0, OPTIONAL}, {"position_ids", ONLY(INT64), OPTIONAL},
                  {"attention_bias", 0, OPTIONAL}, {"head_sink", 0, OPTIONAL}, {"k_scale", ONLY(FLOAT), OPTIONAL},
                  {"v_scale", ONLY(FLOAT), OPTIONAL}),
     .attrs =
         ATTR_DEFS(REQUIRED_ATTR("num_heads", INT), REQUIRED_ATTR("kv_num_heads", INT), OPTIONAL_ATTR("scale", FLOAT),
                   OPTIONAL_ATTR("softcap", FLOAT), INT_ATTR("local_window_size", -1), OPTIONAL_ATTR("do_rotary", INT),
                   OPTIONAL_ATTR("rotary_interleaved", INT), INT_ATTR("smooth_softmax", -1), INT_ATTR("qk_output", 0),
                   INT_ATTR("causal", 1), OPTIONAL_ATTR("kv_cache_bit_width", INT), STRING_ATTR("k_quant_type", "NONE"),
                   STRING_ATTR("v_quant_type", "NONE")),
     .outputs = 4,
     .flags = OP_HALF_AS_FLOAT,
     .shape = group_query_shape,
     .eval = group_query_eval,
     .flops = group_query_flops,
     .traits = TRAIT_CONTRACTS},
    {0},
};
