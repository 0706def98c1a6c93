/* Products with weights of a few bits, in blocks that each have a scale. */
#include <math.h>

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/expect.h"
#include "core/ops/matrix.h"
#include "core/ops/quant/dynamic.h"
#include "core/ops/vec.h"

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };
enum { STRIP_COLUMNS = 384 };

typedef struct {
    const Tensor *in;
    int bits;
    int64_t block_size, blocks; /* for each column of the result */
} Packed;

static int64_t bytes_for(int64_t count, int bits) { return (count * bits + 7) / 8; }

static bool product_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim depth = dim_of(attr_int(n, "K")), columns = dim_of(attr_int(n, "N"));
    out[0] = in[A];
    if (in[A].rank > 0) out[0].dims[in[A].rank - 1] = columns;
    return expect_at_least(cx, depth, 1, "K") && expect_at_least(cx, columns, 1, "N") &&
           expect_at_least(cx, dim_of(attr_int(n, "block_size")), 16, "block_size") &&
           expect_least_rank(cx, &in[A], 1, "A") && expect_size(cx, size_at(&in[A], -1), depth, "the width of A");
}

static bool read_packing(Ctx *cx, const Node *n, Packed *p) {
    int64_t bits = attr_int(n, "bits"), block_size = attr_int(n, "block_size");
    if (bits != 2 && bits != 4 && bits != 8) return fail(cx, E_UNSUPPORTED, "only 2, 4 and 8 bits are implemented");
    *p = (Packed){.bits = (int)bits, block_size, (attr_int(n, "K") + block_size - 1) / block_size};
    return block_size % 8 == 0 || fail(cx, E_BAD_MODEL, "block_size must be a multiple of 8");
}

static bool holds_for_each_column(Ctx *cx, const Node *n, const Type in[], int operand, int64_t count) {
    Dim wanted = dim_mul(cx, dim_of(attr_int(n, "N")), dim_of(count));
    if (dim_is_unknown(wanted)) return fail(cx, E_LIMIT, "its weights are too many to count");
    return expect_size(cx, type_count(cx, &in[operand]), wanted, operand_def(n->op, operand)->name);
}

static bool nbits_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Packed p = {0};
    if (attr_int(n, "weight_prepacked") || type_length(&in[B]) == 0)
        return fail(cx, E_UNSUPPORTED, "weights that are omitted, or laid out for one device, are not implemented");
    return product_shape(cx, n, in, out) && read_packing(cx, n, &p) &&
           expect_at_least(cx, type_count(cx, &in[GROUPS]), attr_int(n, "K"), "the length of g_idx") &&
           holds_for_each_column(cx, n, in, B, bytes_for(p.blocks * p.block_size, p.bits)) &&
           holds_for_each_column(cx, n, in, SCALES, p.blocks) && holds_for_each_column(cx, n, in, BIAS, 1) &&
           holds_for_each_column(cx, n, in, ZERO_POINTS,
                                 in[ZERO_POINTS].dtype == DT_UINT8 ? bytes_for(p.blocks, p.bits) : p.blocks);
}

static Dim nbits_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return dim_mul(cx, type_count(cx, &out[0]), dim_of(2 * attr_int(n, "K")));
}

static float field_at(const uint8_t *bytes, int64_t index, int bits) {
    return (float)(bytes[index * bits >> 3] >> (index * bits & 7) & ((1 << bits) - 1));
}

static float zero_point(const Packed *p, int64_t column, int64_t block) {
    const Tensor *points = &p->in[ZERO_POINTS];
    if (!tensor_present(points)) return (float)(1 << (p->bits - 1));
    if (points->dtype == DT_FLOAT) return ((const float *)points->data)[column * p->blocks + block];
    return field_at(tensor_at(points, column * bytes_for(p->blocks, p->bits)), block, p->bits);
}

/* The weights of one column of the result. */
VECTORISED static void unpack_column(const Packed *p, int64_t column, int64_t depth, float *restrict to) {
    const float *scales = (const float *)p->in[SCALES].data + column * p->blocks;
    const int32_t *groups = p->in[GROUPS].data; /* each row's block, where they are out of order */
    const uint8_t *restrict fields = tensor_at(&p->in[B], column * bytes_for(p->blocks * p->block_size, p->bits));
    if (p->bits == 8) {
        SIMD for (int64_t row = 0; row < depth; row++) to[row] = fields[row];
    } else if (p->bits == 4 && depth % 2 == 0) {
        SIMD for (int64_t i = 0; i < depth / 2; i++) {
            to[2 * i] = (float)(fields[i] & 15);
            to[2 * i + 1] = (float)(fields[i] >> 4);
        }
    } else {
        for (int64_t row = 0; row < depth; row++) to[row] = field_at(fields, row, p->bits);
    }
    for (int64_t first = 0, run = groups ? 1 : p->block_size, next = 0; first < depth; first += run, next++) {
        int64_t block = groups ? groups[first] : next, end = smaller(first + run, depth);
        float scale = scales[block], zero = zero_point(p, column, block);
        SIMD for (int64_t row = first; row < end; row++) to[row] = (to[row] - zero) * scale;
    }
}

/* Some columns of the product, whose weights are unpacked to `strip`. */
typedef struct {
    const Packed *packed;
    int64_t first, depth;
    float *strip;
} Strip;

static void unpack_strip(const void *job, int64_t begin, int64_t end) {
    const Strip *s = job;
    for (int64_t j = begin; j < end; j++) unpack_column(s->packed, s->first + j, s->depth, s->strip + j * s->depth);
}

/* At `accuracy_level` 4, ONNX Runtime multiplies in integers wherever it has a kernel for that. */
static bool rounds_activations(const Node *n, const Packed *p) {
    bool has_kernel = p->bits > 2 ? p->block_size <= 256 : p->block_size >= 32 && p->block_size <= 128;
    return attr_int(n, "accuracy_level") == 4 && has_kernel && !tensor_present(&p->in[GROUPS]) &&
           p->in[ZERO_POINTS].dtype != DT_FLOAT;
}

static bool nbits_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Packed p = {0};
    if (!read_packing(cx, n, &p)) return false;
    p.in = in;
    int64_t depth = attr_int(n, "K"), columns = attr_int(n, "N"), rows = tensor_count(&out[0]) / columns;
    for (int64_t row = 0; row < depth && tensor_present(&in[GROUPS]); row++)
        if (tensor_int(&in[GROUPS], row) < 0 || tensor_int(&in[GROUPS], row) >= p.blocks)
            return fail(cx, E_BAD_DATA, "g_idx names a block that does not exist");
    const float *a = rounds_activations(n, &p) ? rounded_in_blocks(cx, &in[A], p.block_size) : in[A].data;
    int64_t width = smaller(columns, STRIP_COLUMNS);
    for (Strip s = {&p, 0, depth, TEMP(cx, float, width *depth)}; s.first < columns; s.first += width) {
        int64_t count = smaller(width, columns - s.first);
        parallel_for(count, depth, unpack_strip, &s);
        matrix_multiply(&(Product){DT_FLOAT, rows, count, depth, .a = {a, depth}, .b = {s.strip, depth, true},
                                   .c = tensor_at(&out[0], s.first), .c_stride = columns});
    }
    for (int64_t row = 0; row < rows && tensor_present(&in[BIAS]); row++)
        vec_add_scaled(vec_of(&out[0], row * columns, columns), vec_whole(&in[BIAS]), 1);
    return true;
}

/* MatMulBnb4 has bitsandbytes' two lists of levels, FP4 and NF4. Its blocks run on from column to column, and the first
 * of two codes has the high bits. */
static const float levels[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F,
     -1.0F / 6, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.0795803F, 0.1609302F,
     0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

static bool levels_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!product_shape(cx, n, in, out)) return false;
    if (!attr_int(n, "transB") || (uint64_t)attr_int(n, "quant_type") >= COUNT_OF(levels))
        return fail(cx, E_UNSUPPORTED, "this transB or quant_type is not implemented");
    int64_t count = attr_int(n, "K") * attr_int(n, "N");
    return expect_size(cx, type_count(cx, &in[B]), dim_of((count + 1) / 2), "the length of B") &&
           expect_size(cx, type_count(cx, &in[SCALES]), dim_of((count - 1) / attr_int(n, "block_size") + 1),
                       "the length of absmax");
}

typedef struct {
    const uint8_t *codes;
    const float *scales, *levels;
    int64_t depth, block_size;
} Levelled;

static void look_up_panel(const void *source, const Panel *panel) {
    const Levelled *w = source;
    for (int64_t j = 0; j < panel->columns; j++)
        for (int64_t i = 0, at = (panel->first_column + j) * w->depth + panel->first_row; i < panel->rows; i++, at++)
            ((float *)panel->to)[i * panel->stride + j] =
                w->levels[w->codes[at / 2] >> (at % 2 ? 0 : 4) & 15] * w->scales[at / w->block_size];
}

static bool levels_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Levelled w = {in[B].data, in[SCALES].data, levels[attr_int(n, "quant_type")], attr_int(n, "K"),
                  attr_int(n, "block_size")};
    int64_t columns = attr_int(n, "N");
    matrix_multiply(&(Product){DT_FLOAT, tensor_count(out) / columns, columns, w.depth, .a = {in[A].data, w.depth},
                               .b = {&w}, .c = out->data, .c_stride = columns, .make_panel = look_up_panel});
    return true;
}

const OpDef matmul_nbits_ops[] = {
    {.name = "MatMulNBits",
     .domain = MICROSOFT,
     .types = SINGLE_AND_HALVES,
     .operands = OPERANDS({"A"}, {"B", ONLY(UINT8), .role = OPERAND_WEIGHT}, {"scales"},
                          {"zero_points", SINGLE_AND_HALVES | ONLY(UINT8), OPTIONAL}, {"g_idx", ONLY(INT32), OPTIONAL},
                          {"bias", 0, OPTIONAL}),
     .attrs =
         ATTR_DEFS(REQUIRED_ATTR("K", INT), REQUIRED_ATTR("N", INT), INT_ATTR("bits", 4),
                   REQUIRED_ATTR("block_size", INT), INT_ATTR("accuracy_level", 0), INT_ATTR("weight_prepacked", 0)),
     .flags = OP_HALF_AS_FLOAT,
     .shape = nbits_shape,
     .eval = nbits_eval,
     .flops = nbits_flops,
     .jumps = {.steps = FIRST_OPERAND},
     .traits = TRAIT_CONTRACTS},
    {.name = "MatMulBnb4",
     .domain = MICROSOFT,
     .types = SINGLE_AND_HALVES,
     .operands = OPERANDS({"A"}, {"B", ONLY(UINT8), .role = OPERAND_WEIGHT}, {"absmax"}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("K", INT), REQUIRED_ATTR("N", INT), REQUIRED_ATTR("block_size", INT),
                        REQUIRED_ATTR("quant_type", INT), INT_ATTR("transB", 1), INT_ATTR("training_mode", 0)),
     .flags = OP_HALF_AS_FLOAT,
     .shape = levels_shape,
     .eval = levels_eval,
     .flops = nbits_flops,
     .traits = TRAIT_CONTRACTS},
    {0},
};
