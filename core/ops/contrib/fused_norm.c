/* ONNX Runtime's layer normalisations: of a sum, of embeddings, and the two that it had before ONNX did. */
#include <inttypes.h>

#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/vec.h"

/* `detail` names the standard operator that does the normalising. */
static Attrs norm_attrs(Ctx *cx, const Node *n) {
    Attr *attrs = TEMP(cx, Attr, 2);
    attrs[0] = float_attr("epsilon", attr_float(n, "epsilon"));
    attrs[1] = int_attr("axis", attr_of(n, "axis") ? attr_int(n, "axis") : -1);
    return (Attrs){attrs, 2};
}

static bool normalize(Ctx *cx, const Node *n, Tensor x, Tensor scale, Tensor shift, Tensor *y) {
    return delegate_run(cx, n, n->op->detail, norm_attrs(cx, n), (Tensor[]){x, scale, shift},
                        2 + tensor_present(&shift), y);
}

/* Exports name these outputs, but only training reads them. */
static bool statistics_go_unread(Ctx *cx, const Node *n, int end, Type out[]) {
    for (int i = 1; i < end && i < n->out_count; i++) {
        if (value_is_needed(n->out[i])) return fail(cx, E_UNSUPPORTED, "its outputs of statistics are not implemented");
        out[i] = type_tensor(DT_FLOAT, RANK_UNKNOWN);
    }
    return true;
}

static bool plain_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!statistics_go_unread(cx, n, n->op->outputs, out) ||
        !delegate_shape(cx, n, n->op->detail, norm_attrs(cx, n), in, 2 + type_present(&in[2]), &out[0]))
        return false;
    out[0].dtype = in[1].dtype;
    return true;
}

static bool plain_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return normalize(cx, n, in[0], in[1], in[2], &out[0]);
}

enum { INPUT, SKIP, GAMMA };
enum { SUM_OUTPUT = 3 };

static bool skip_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = out[SUM_OUTPUT] = in[INPUT];
    Type sum = in[INPUT];
    for (int i = GAMMA; i < operand_count(n); i++)
        if (!expect_shape(cx, &in[i], SHAPE(size_at(&sum, -1)), operand_def(n->op, i)->name)) return false;
    return statistics_go_unread(cx, n, SUM_OUTPUT, out) && expect_least_rank(cx, &sum, 2, "the input") &&
           broadcast_with(cx, &sum, &in[SKIP]) &&
           (!type_has_rank(&sum) || expect_shape(cx, &in[INPUT], (Shape){sum.dims, sum.rank}, "the input"));
}

static bool skip_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int last = operand_count(n) - 1;
    Tensor *sum = &out[SUM_OUTPUT], bias = in[last], beta = last - 1 > GAMMA ? in[last - 1] : (Tensor){0};
    return DELEGATE(cx, n, "Add", NO_ATTRS, sum, in[INPUT], in[SKIP]) &&
           (!tensor_present(&bias) || DELEGATE(cx, n, "Add", NO_ATTRS, sum, *sum, bias)) &&
           normalize(cx, n, *sum, in[GAMMA], beta, &out[0]);
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, EMBED_GAMMA, EMBED_BETA, MASK, POSITION_IDS };
enum { MASK_COUNTS = 1, EMBEDDING_SUM };

static bool embed_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim batch = size_at(&in[WORD_IDS], 0), tokens = size_at(&in[WORD_IDS], 1), width = size_at(&in[WORDS], 1);
    out[0] = out[EMBEDDING_SUM] = type_shaped(in[WORDS].dtype, SHAPE(batch, tokens, width));
    out[MASK_COUNTS] = type_shaped(DT_INT32, SHAPE(batch));
    if (type_present(&in[SEGMENT_IDS]) != type_present(&in[SEGMENTS]))
        return fail(cx, E_BAD_MODEL, "it needs both segment_ids and segment_embedding, or neither");
    Shape ids = SHAPE(batch, tokens), table = SHAPE(ANY_SIZE, width), row = SHAPE(width),
          shared_ids = SHAPE(ANY_SIZE, tokens);
    const Shape wanted[] = {ids,   ids,   table,
                            table, table, row,
                            row,   ids,   dim_equal(size_at(&in[POSITION_IDS], 0), dim_of(1)) != NO ? shared_ids : ids};
    for (int i = 0; i < COUNT_OF(wanted); i++)
        if (!expect_shape(cx, &in[i], wanted[i], operand_def(n->op, i)->name)) return false;
    return true;
}

static bool add_row(Ctx *cx, Vec sum, const Tensor *table, int64_t id) {
    if (id < 0 || id >= table->dims[0])
        return fail(cx, E_BAD_DATA, "index %" PRId64 " is outside a table of %" PRId64, id, table->dims[0]);
    vec_add_scaled(sum, vec_of(table, id * sum.count, sum.count), 1);
    return true;
}

static bool embed_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t batch = in[WORD_IDS].dims[0], tokens = in[WORD_IDS].dims[1], width = in[WORDS].dims[1];
    const int32_t *words = in[WORD_IDS].data, *segments = in[SEGMENT_IDS].data, *positions = in[POSITION_IDS].data,
                  *mask = in[MASK].data;
    if (!tensor_alloc(cx, &out[EMBEDDING_SUM], DT_FLOAT, INTS(batch, tokens, width)) ||
        !tensor_alloc(cx, &out[MASK_COUNTS], DT_INT32, INTS(batch)))
        return false;
    int32_t *counts = memset(out[MASK_COUNTS].data, 0, batch * sizeof *counts);
    for (int64_t i = 0; i < batch * tokens; i++) {
        Vec sum = vec_of(&out[EMBEDDING_SUM], i * width, width);
        vec_fill(sum, 0);
        if (!add_row(cx, sum, &in[WORDS], words[i]) ||
            !add_row(cx, sum, &in[POSITIONS],
                     positions ? positions[i % tensor_count(&in[POSITION_IDS])] : i % tokens) ||
            (segments && !add_row(cx, sum, &in[SEGMENTS], segments[i])))
            return false;
        counts[i / tokens] += mask && mask[i] == 1;
    }
    return normalize(cx, n, out[EMBEDDING_SUM], in[EMBED_GAMMA], in[EMBED_BETA], &out[0]);
}

/* In QEmbedLayerNormalization, the five tables from WORDS on have their scales and then their zero points after MASK.
 */
enum { TABLES = MASK - WORDS, TABLE_SCALES = MASK + 1, TABLE_ZERO_POINTS = TABLE_SCALES + TABLES };

static bool quantized_embed_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type plain[POSITION_IDS + 1] = {[POSITION_IDS] = {.rank = RANK_UNKNOWN}}, results[EMBEDDING_SUM + 1];
    memcpy(plain, in, POSITION_IDS * sizeof *in);
    plain[WORDS].dtype = DT_FLOAT;
    for (int i = 0; i < TABLES; i++) {
        if (type_present(&in[WORDS + i]) &&
            !(type_present(&in[TABLE_SCALES + i]) && type_present(&in[TABLE_ZERO_POINTS + i])))
            return fail(cx, E_BAD_MODEL, "each table needs a scale and a zero point");
        if (!expect_single(cx, &in[TABLE_SCALES + i], "a scale") ||
            !expect_single(cx, &in[TABLE_ZERO_POINTS + i], "a zero point"))
            return false;
    }
    if (!embed_shape(cx, n, plain, results)) return false;
    memcpy(out, results, EMBEDDING_SUM * sizeof *out);
    return true;
}

/* Only the words that occur are dequantised, and they are numbered anew. */
static bool quantized_embed_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor plain[POSITION_IDS + 1] = {in[WORD_IDS], in[SEGMENT_IDS], [MASK] = in[MASK]},
                                results[EMBEDDING_SUM + 1] = {0};
    int64_t count = tensor_count(&in[WORD_IDS]);
    int32_t *places = plain[WORD_IDS].data = TEMP(cx, int32_t, count);
    for (int64_t i = 0; i < count; i++) places[i] = (int32_t)i;
    Tensor ids = {KIND_TENSOR, DT_INT32, 1, {count}, in[WORD_IDS].data};
    for (int i = WORDS + 1; i < MASK; i++) plain[i] = tensor_share(&in[i]);
    DELEGATE(cx, n, "Gather", NO_ATTRS, &plain[WORDS], in[WORDS], ids);
    for (int i = 0; i < TABLES && ok(cx); i++)
        if (tensor_present(&plain[WORDS + i]))
            DELEGATE(cx, n, "DequantizeLinear", NO_ATTRS, &plain[WORDS + i], plain[WORDS + i], in[TABLE_SCALES + i],
                     in[TABLE_ZERO_POINTS + i]);
    if (ok(cx)) embed_eval(cx, n, plain, results);
    memcpy(out, results, EMBEDDING_SUM * sizeof *out);
    tensor_release(&results[EMBEDDING_SUM]);
    for (int i = WORDS; i < MASK; i++) tensor_release(&plain[i]);
    return ok(cx);
}

// clang-format off
#define FOR_EACH_TABLE(suffix, types) \
    {"word_embedding" suffix, types}, {"position_embedding" suffix, types}, \
    {"segment_embedding" suffix, types, OPTIONAL}, {"gamma" suffix, types}, {"beta" suffix, types}
// clang-format on
#define PLAIN(standard)                                                                                \
    .types = FLOATS, .flags = OP_ALLOCATES | OP_HALF_AS_FLOAT | OP_NONSTANDARD, .shape = plain_shape,  \
    .eval = plain_eval,                                                                                \
    .attrs = ATTR_DEFS(INT_ATTR("axis", -1), FLOAT_ATTR("epsilon", 1e-5F), INT_ATTR("stash_type", 1)), \
    .detail = standard
#define OF_SUM(standard)                                                                                              \
    .domain = MICROSOFT, .types = SINGLE_AND_HALVES, .attrs = ATTR_DEFS(FLOAT_ATTR("epsilon", 1e-12F)), .outputs = 4, \
    .flags = OP_ALLOCATES | OP_HALF_AS_FLOAT, .shape = skip_shape, .eval = skip_eval, .detail = standard

const OpDef fused_norm_ops[] = {
    {.name = "LayerNormalization",
     .until = 17,
     .operands = OPERANDS({"X"}, {"Scale", FLOATS}, {"B", FLOATS, OPTIONAL}),
     .outputs = 3,
     PLAIN("LayerNormalization"),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE | TRAIT_OPTIONAL_OUTPUTS},
    {.name = "SimplifiedLayerNormalization",
     .operands = OPERANDS({"X"}, {"scale", FLOATS}),
     .outputs = 2,
     PLAIN("RMSNormalization"),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {.name = "SkipLayerNormalization",
     .operands = OPERANDS({"input"}, {"skip"}, {"gamma"}, {"beta", 0, OPTIONAL}, {"bias", 0, OPTIONAL}),
     OF_SUM("LayerNormalization"),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {.name = "SkipSimplifiedLayerNormalization",
     .operands = OPERANDS({"input"}, {"skip"}, {"gamma"}, {"bias", 0, OPTIONAL}),
     OF_SUM("RMSNormalization"),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {.name = "EmbedLayerNormalization",
     .domain = MICROSOFT,
     .types = ONLY(FLOAT) | ONLY(FLOAT16),
     .operands = OPERANDS({"input_ids", ONLY(INT32)}, {"segment_ids", ONLY(INT32), OPTIONAL}, {"word_embedding"},
                          {"position_embedding"}, {"segment_embedding", 0, OPTIONAL}, {"gamma"}, {"beta"},
                          {"mask", ONLY(INT32), OPTIONAL}, {"position_ids", ONLY(INT32), OPTIONAL}),
     .attrs = ATTR_DEFS(FLOAT_ATTR("epsilon", 1e-12F), OPTIONAL_ATTR("mask_index_type", INT)),
     .outputs = 3,
     .flags = OP_ALLOCATES | OP_HALF_AS_FLOAT,
     .shape = embed_shape,
     .eval = embed_eval,
     .detail = "LayerNormalization",
     .traits = TRAIT_NORMALISES},
    {.name = "QEmbedLayerNormalization",
     .domain = MICROSOFT,
     .types = BYTES,
     .operands = OPERANDS({"input_ids", ONLY(INT32)}, {"segment_ids", ONLY(INT32), OPTIONAL}, FOR_EACH_TABLE("", BYTES),
                          {"mask", ONLY(INT32), OPTIONAL}, FOR_EACH_TABLE("_scale", ONLY(FLOAT)),
                          FOR_EACH_TABLE("_zero_point", BYTES)),
     .attrs = ATTR_DEFS(FLOAT_ATTR("epsilon", 1e-12F), OPTIONAL_ATTR("mask_index_type", INT)),
     .outputs = 2,
     .flags = OP_ALLOCATES,
     .shape = quantized_embed_shape,
     .eval = quantized_embed_eval,
     .detail = "LayerNormalization",
     .traits = TRAIT_NORMALISES | TRAIT_QUANTISES},
    {0},
};
