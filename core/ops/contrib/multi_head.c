/* ONNX Runtime's MultiHeadAttention. */
#include <float.h>
#include <math.h>

#include "core/ops/contrib/heads.h"
#include "core/ops/delegate.h"

enum { BIAS = VALUE + 1, KEY_MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, CACHE_INDIRECTION };

enum { SCORES = 3, PACKED_RANK = 5 };

/* The operand that holds the queries, the keys or the values. A packed one is [batch, tokens, heads, parts, size]. */
static int holder_of(int part, bool has_key, bool has_value) {
    return part == QUERY || !has_key ? QUERY : part == KEY || !has_value ? KEY : VALUE;
}

static bool is_packed(int part, bool has_key, bool has_value) { return !has_key || (part > QUERY && !has_value); }

static bool unpack_types(Ctx *cx, const Node *n, const Type given[], Type in[]) {
    bool has_key = type_present(&given[KEY]), has_value = type_present(&given[VALUE]);
    memcpy(in, given, (CACHE_INDIRECTION + 1) * sizeof *in);
    if (has_value && !has_key) return fail(cx, E_BAD_MODEL, "it has values, but no keys");
    for (int part = QUERY; part <= VALUE; part++) {
        if (!is_packed(part, has_key, has_value)) continue;
        const Type *t = &given[holder_of(part, has_key, has_value)];
        Dim heads = dim_of(attr_int(n, "num_heads"));
        if (t->rank == 3) return fail(cx, E_UNSUPPORTED, "a packed input of rank 3 is not implemented");
        if (!expect_shape(cx, t, SHAPE(ANY_SIZE, ANY_SIZE, heads, dim_of(has_key ? 2 : 3), ANY_SIZE), "a packed input"))
            return false;
        in[part] = type_shaped(t->dtype, SHAPE(size_at(t, 0), size_at(t, 1), dim_mul(cx, heads, size_at(t, 4))));
    }
    return true;
}

/* `capacity` is the length of the present. */
static bool read_split_sizes(Ctx *cx, const Node *n, const Type given[], AttentionSizes *s, Dim *capacity) {
    Type in[CACHE_INDIRECTION + 1];
    if (!unpack_types(cx, n, given, in)) return false;
    Dim heads = dim_of(attr_int(n, "num_heads")), fresh = size_at(&in[KEY], -2), width = size_at(&in[QUERY], 2);
    Dim past = type_present(&in[PAST_KEY]) ? size_at(&in[PAST_KEY], 2) : dim_of(0);
    *s = (AttentionSizes){size_at(&in[QUERY], 0), heads, heads, size_at(&in[QUERY], 1),
                          .value_size = size_at(&in[VALUE], 3)};
    *capacity = cached_sizes(cx, past, type_present(&in[PAST_KEY]) ? &in[PAST_LENGTH] : &in[PAST_KEY], fresh, &s->keys);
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

static bool beams_fit(Ctx *cx, const Type in[], const AttentionSizes *s, Dim capacity) {
    const Type *beams = &in[CACHE_INDIRECTION];
    if (!type_present(beams) || !type_present(&in[PAST_KEY]) || !type_present(&in[PAST_LENGTH])) return true;
    return expect_shape(cx, beams, SHAPE(ANY_SIZE, ANY_SIZE, capacity), "cache_indirection") &&
           expect_size(cx, dim_mul(cx, size_at(beams, 0), size_at(beams, 1)), s->batch, "the number of all beams");
}

static bool split_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    AttentionSizes s;
    Dim capacity;
    if (!expect_single(cx, &in[PAST_LENGTH], "past_sequence_length") || !read_split_sizes(cx, n, in, &s, &capacity))
        return false;
    out[0] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.queries, dim_mul(cx, s.heads, s.value_size)));
    out[KEY] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.heads, capacity, s.head_size));
    out[VALUE] = type_shaped(in[QUERY].dtype, SHAPE(s.batch, s.heads, capacity, s.value_size));
    /* Their type is the model's choice, which only its declarations tell. */
    const Declared *scores = node_has_output(n, SCORES) ? n->out[SCORES]->declared : NULL;
    out[SCORES] = type_shaped(scores && dtype_in(scores->dtype, SINGLE_AND_HALVES) ? scores->dtype : in[QUERY].dtype,
                              SHAPE(s.batch, s.heads, s.queries, s.keys));
    return attention_sizes_fit(cx, &s, &in[SCORE_BIAS]) && mask_fits(cx, &in[KEY_MASK], &s) &&
           beams_fit(cx, in, &s, capacity);
}

static Dim split_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    AttentionSizes s;
    return read_split_sizes(cx, n, in, &s, &(Dim){0}) ? attention_flop_count(cx, &s) : dim_unknown();
}

/* The queries, the keys or the values by heads, with their part of the bias. */
static bool take_part(Ctx *cx, const Node *n, const Tensor in[], int part, int64_t width, Tensor *by_heads) {
    bool has_key = tensor_present(&in[KEY]), has_value = tensor_present(&in[VALUE]);
    int holder = holder_of(part, has_key, has_value);
    Tensor rows = tensor_share(&in[holder]), bias = in[BIAS],
           place = {KIND_TENSOR, DT_INT64, .data = &(int64_t){part - holder}};
    if (is_packed(part, has_key, has_value)) {
        if (!DELEGATE(cx, n, "Gather", ATTRS(int_attr("axis", 3)), &rows, rows, place)) return false;
        rows.dims[2] *= rows.dims[--rows.rank];
    }
    if (tensor_present(&bias)) bias.data = tensor_at(&in[BIAS], part * width);
    int64_t heads = attr_int(n, "num_heads");
    split_heads(cx, &rows, &bias, 0, heads, rows.dims[2] / heads, by_heads);
    tensor_release(&rows);
    return ok(cx);
}

static bool split_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Attention a = {.scores = &out[SCORES], .stage = SCORES_MASKED};
    Tensor *parts[] = {&a.q, &a.k, &a.v};
    int64_t width = in[QUERY].dims[2] * (in[QUERY].rank == PACKED_RANK ? in[QUERY].dims[4] : 1);
    Cache cache = {.length = tensor_present(&in[PAST_KEY]) ? &in[PAST_LENGTH] : &in[PAST_KEY],
                   .beams = tensor_present(&in[CACHE_INDIRECTION]) ? &in[CACHE_INDIRECTION] : NULL};
    for (int part = QUERY; part <= VALUE && ok(cx); part++) {
        if (!take_part(cx, n, in, part, width, parts[part]) || part == QUERY) continue;
        cache.past = in[PAST_KEY + part - KEY];
        cache.present = out[part];
        use_cache(cx, n, &cache, parts[part]);
    }
    if (ok(cx)) attend_masked(cx, n, &in[KEY_MASK], &in[SCORE_BIAS], places_in_use(&cache), &a, &out[0]);
    /* The runtime hides later keys with the lowest float. */
    for (int64_t i = 0, count = ok(cx) && tensor_present(a.scores) ? tensor_count(a.scores) : 0; i < count; i++)
        if (tensor_real(a.scores, i) == -INFINITY) tensor_set_real(&out[SCORES], i, -FLT_MAX);
    attention_release(&a);
    return ok(cx);
}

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
    {0},
};
