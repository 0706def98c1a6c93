/* LinearAttention and CausalConvWithState, which carry a state of fixed size from one run to the next. */
#include <math.h>

#include "core/ops/expect.h"
#include "core/ops/vec.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };
enum { GATED = 1, DELTA = 2 }; /* the bits of an update rule */

static bool is_either(Ctx *cx, Dim size, Dim one, Dim other, const char *what) {
    return dim_equal(size, one) != NO || expect_size(cx, size, other, what);
}

/* Several heads of the queries may share a head of the state, or else several heads of the state a query and a key. */
typedef struct {
    int64_t queries, keys, values, results;
} Heads;

static Heads heads_of(const Node *n) {
    int64_t queries = attr_int(n, "q_num_heads"), keys = attr_int(n, "kv_num_heads"),
            values = attr_int(n, "v_num_heads");
    return (Heads){queries, keys, values ? values : keys, values ? values : queries};
}

static bool heads_fit(Ctx *cx, const Node *n, Heads heads) {
    Dim group;
    if (attr_int(n, "v_num_heads") && heads.queries != heads.keys)
        return fail(cx, E_BAD_MODEL, "with v_num_heads, q_num_heads and kv_num_heads must be equal");
    return expect_at_least(cx, dim_of(heads.queries), 1, "q_num_heads") &&
           expect_multiple(cx, dim_of(heads.queries), dim_of(heads.keys), &group, "q_num_heads") &&
           expect_at_least(cx, dim_of(heads.values), 1, "v_num_heads") &&
           expect_multiple(cx, dim_of(heads.values), dim_of(heads.keys), &group, "v_num_heads");
}

static bool linear_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int rule = attr_choice(cx, n, "update_rule", CHOICES("linear", "gated", "delta", "gated_delta"));
    Heads heads = heads_of(n);
    Dim batch = size_at(&in[QUERY], 0), tokens = size_at(&in[QUERY], 1), states = dim_of(heads.values), key_size,
        value_size;
    if (!ok(cx) || !heads_fit(cx, n, heads) ||
        !expect_multiple(cx, size_at(&in[QUERY], 2), dim_of(heads.queries), &key_size, "the width of query") ||
        !expect_multiple(cx, size_at(&in[VALUE], 2), states, &value_size, "the width of value"))
        return false;
    if (type_present(&in[DECAY]) != !!(rule & GATED) || type_present(&in[BETA]) != !!(rule & DELTA))
        return fail(cx, E_BAD_MODEL, "a gated rule, and no other, takes decay; and a delta rule, and no other, beta");
    Shape state = SHAPE(batch, states, key_size, value_size);
    out[0] = type_shaped(in[QUERY].dtype, SHAPE(batch, tokens, dim_mul(cx, dim_of(heads.results), value_size)));
    out[1] = type_shaped(in[type_present(&in[PAST_STATE]) ? PAST_STATE : QUERY].dtype, state);
    if (n->op->outputs > 2) out[2] = type_shaped(out[1].dtype, SHAPE(batch, tokens, states, key_size, value_size));
    for (int i = QUERY; i <= BETA; i++)
        if (!expect_shape(cx, &in[i], i == PAST_STATE ? state : SHAPE(batch, tokens, ANY_SIZE),
                          operand_def(n->op, i)->name))
            return false;
    return expect_at_least(cx, key_size, 1, "the head size") &&
           expect_size(cx, size_at(&in[KEY], 2), dim_mul(cx, dim_of(heads.keys), key_size), "the width of key") &&
           is_either(cx, size_at(&in[DECAY], 2), states, dim_mul(cx, states, key_size), "the width of decay") &&
           is_either(cx, size_at(&in[BETA], 2), dim_of(1), states, "the width of beta");
}

static Dim linear_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Heads heads = heads_of(n);
    Dim passes = dim_of(2 * (heads.results + heads.values * (1 + type_present(&in[BETA]))));
    Type work = type_shaped(DT_FLOAT, SHAPE(passes, size_at(&in[QUERY], 0), size_at(&in[QUERY], 1),
                                            dim_div(cx, size_at(&in[KEY], 2), dim_of(heads.keys)),
                                            dim_div(cx, size_at(&in[VALUE], 2), dim_of(heads.values))));
    return type_count(cx, &work);
}

/* One head's state: a row of values for each element of a key. */
typedef struct {
    Vec all;
    int64_t rows, width;
} Memory;

static Vec memory_row(Memory m, int64_t row) { return vec_part(m.all, row * m.width, m.width); }

static void add_recalled(Vec to, Memory m, Vec key, double scale) {
    for (int64_t i = 0; i < m.rows; i++) vec_add_scaled(to, memory_row(m, i), scale * vec_get(key, i));
}

/* `head` counts the heads of the values over all tokens. */
static void remember(const Tensor in[], Heads heads, int64_t head, Memory m, Vec change) {
    Vec key = vec_of(&in[KEY], head / (heads.values / heads.keys) * m.rows, m.rows);
    int64_t token = head / heads.values;
    bool decays_by_row = in[DECAY].dims[2] != heads.values;
    for (int64_t i = 0; i < m.rows && tensor_present(&in[DECAY]); i++)
        vec_scale(memory_row(m, i), exp(tensor_real(&in[DECAY], decays_by_row ? head * m.rows + i : head)));
    vec_affine(change, vec_of(&in[VALUE], head * m.width, m.width), 0, 1, 0);
    if (tensor_present(&in[BETA])) {
        add_recalled(change, m, key, -1);
        vec_scale(change, tensor_real(&in[BETA], in[BETA].dims[2] == 1 ? token : head));
    }
    for (int64_t i = 0; i < m.rows; i++) vec_add_scaled(memory_row(m, i), change, vec_get(key, i));
}

static bool linear_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Heads heads = heads_of(n);
    int64_t group = heads.results / heads.values, tokens = in[QUERY].dims[1];
    Memory m = {.rows = in[KEY].dims[2] / heads.keys, .width = in[VALUE].dims[2] / heads.values};
    int64_t size = m.rows * m.width;
    double scale = attr_float(n, "scale") ? attr_float(n, "scale") : 1 / sqrt((double)m.rows);
    Vec change = {TEMP(cx, float, m.width), m.width};
    m.all = (Vec){TEMP(cx, float, size), size};
    vec_fill(vec_whole(&out[0]), 0);
    for (int64_t slot = 0; slot < in[QUERY].dims[0] * heads.values && in_time(cx); slot++) {
        vec_fill(m.all, 0);
        if (tensor_present(&in[PAST_STATE])) vec_add_scaled(m.all, vec_of(&in[PAST_STATE], slot * size, size), 1);
        for (int64_t t = 0; t < tokens; t++) {
            int64_t head = (slot / heads.values * tokens + t) * heads.values + slot % heads.values;
            remember(in, heads, head, m, change);
            for (int64_t result = head * group; result < (head + 1) * group; result++) {
                Vec query = vec_of(&in[QUERY], result / (heads.results / heads.queries) * m.rows, m.rows);
                add_recalled(vec_of(&out[0], result * m.width, m.width), m, query, scale);
            }
            if (node_has_output(n, 2)) memcpy(tensor_at(&out[2], head * size), m.all.at, size * sizeof(float));
        }
        if (tensor_present(&out[1])) memcpy(tensor_at(&out[1], slot * size), m.all.at, size * sizeof(float));
    }
    return ok(cx);
}

enum { SIGNAL, TAPS, BIAS, PAST_SIGNAL };

static int64_t dilation_of(const Node *n) { return attr_of(n, "dilation") ? attr_int(n, "dilation") : 1; }

static bool causal_conv_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim channels = size_at(&in[SIGNAL], 1), taps = size_at(&in[TAPS], 2);
    if (!expect_at_least(cx, dim_of(dilation_of(n)), 1, "dilation")) return false;
    Dim kept = dim_mul(cx, dim_sub(cx, taps, dim_of(1)), dim_of(dilation_of(n)));
    Shape state = SHAPE(size_at(&in[SIGNAL], 0), channels, kept);
    if (attr_int(n, "ndim") > 1) return fail(cx, E_UNSUPPORTED, "only one axis of time is implemented");
    attr_choice(cx, n, "activation", CHOICES("none", "silu", "swish"));
    out[0] = in[SIGNAL];
    out[1] = type_shaped(in[SIGNAL].dtype, state);
    return ok(cx) && expect_rank(cx, &in[SIGNAL], 3, "the input") && expect_at_least(cx, taps, 1, "the kernel size") &&
           expect_shape(cx, &in[TAPS], SHAPE(channels, dim_of(1), taps), "weight") &&
           expect_shape(cx, &in[BIAS], SHAPE(channels), "bias") &&
           expect_shape(cx, &in[PAST_SIGNAL], state, "past_state");
}

static Dim causal_conv_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return dim_mul(cx, type_count(cx, &in[SIGNAL]), dim_mul(cx, dim_of(2), size_at(&in[TAPS], 2)));
}

static bool causal_conv_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t channels = in[SIGNAL].dims[1], length = in[SIGNAL].dims[2], taps = in[TAPS].dims[2];
    int64_t dilation = dilation_of(n), kept = (taps - 1) * dilation;
    bool gates = !same(attr_string(n, "activation"), "none");
    float *joined = TEMP(cx, float, kept + length);
    for (int64_t row = 0; row < in[SIGNAL].dims[0] * channels; row++) {
        if (tensor_present(&in[PAST_SIGNAL]))
            memcpy(joined, tensor_at(&in[PAST_SIGNAL], row * kept), kept * sizeof(float));
        memcpy(joined + kept, tensor_at(&in[SIGNAL], row * length), length * sizeof(float));
        if (tensor_present(&out[1])) memcpy(tensor_at(&out[1], row * kept), joined + length, kept * sizeof(float));
        Vec y = vec_of(&out[0], row * length, length), weights = vec_of(&in[TAPS], row % channels * taps, taps);
        vec_fill(y, tensor_present(&in[BIAS]) ? tensor_real(&in[BIAS], row % channels) : 0);
        for (int64_t tap = 0; tap < taps; tap++)
            vec_add_scaled(y, (Vec){joined + tap * dilation, length}, vec_get(weights, tap));
        for (int64_t i = 0; i < length && gates; i++) vec_set(y, i, vec_get(y, i) / (1 + exp(-vec_get(y, i))));
    }
    return true;
}

#define LINEAR_ATTENTION                                                                                              \
    .name = "LinearAttention", .types = SINGLE_AND_HALVES,                                                            \
    .operands = OPERANDS({"query"}, {"key"}, {"value"}, {"past_state", SINGLE_AND_HALVES, OPTIONAL},                  \
                         {"decay", 0, OPTIONAL}, {"beta", 0, OPTIONAL}),                                              \
    .attrs = ATTR_DEFS(REQUIRED_ATTR("q_num_heads", INT), REQUIRED_ATTR("kv_num_heads", INT), FLOAT_ATTR("scale", 0), \
                       STRING_ATTR("update_rule", "gated_delta"), INT_ATTR("chunk_size", 64),                         \
                       INT_ATTR("v_num_heads", 0, .since = 29)),                                                      \
    .flags = OP_HALF_AS_FLOAT, .shape = linear_shape, .eval = linear_eval, .flops = linear_flops,                     \
    .traits = TRAIT_CONTRACTS
#define CAUSAL_CONV                                                                                                \
    .name = "CausalConvWithState", .types = SINGLE_AND_HALVES,                                                     \
    .operands = OPERANDS({"input"}, {"weight"}, {"bias", 0, OPTIONAL}, {"past_state", 0, OPTIONAL}), .outputs = 2, \
    .flags = OP_HALF_AS_FLOAT, .shape = causal_conv_shape, .eval = causal_conv_eval, .flops = causal_conv_flops,   \
    .traits = TRAIT_CONTRACTS

const OpDef stateful_ops[] = {
    {LINEAR_ATTENTION, .since = 27, .until = 29, .outputs = 2},
    {LINEAR_ATTENTION, .since = 29, .outputs = 3},
    {LINEAR_ATTENTION, .domain = MICROSOFT, .outputs = 2},
    {CAUSAL_CONV, .since = 27,
     .attrs = ATTR_DEFS(STRING_ATTR("activation", "none"), INT_ATTR("dilation", 1, .since = 29))},
    {CAUSAL_CONV, .domain = MICROSOFT,
     .attrs = ATTR_DEFS(STRING_ATTR("activation", "none"), INT_ATTR("dilation", 1), INT_ATTR("ndim", 1))},
    {0},
};
