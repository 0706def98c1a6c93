/* A product with weights of a few bits, in blocks that each have a scale. It is computed in float, whatever lower
 * accuracy `accuracy_level` permits. */
#include "core/ops/expect.h"
#include "core/ops/matrix.h"
#include "core/ops/vec.h"

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };

typedef struct {
    const Tensor *in;
    int bits;
    int64_t block_size, blocks; /* for each column of the result */
} Packed;

static int64_t bytes_for(int64_t count, int bits) { return (count * bits + 7) / 8; }

static bool read_packing(Ctx *cx, const Node *n, Packed *p) {
    int64_t bits = attr_int(n, "bits"), block_size = attr_int(n, "block_size");
    if (bits != 2 && bits != 4 && bits != 8) return fail(cx, E_UNSUPPORTED, "only 2, 4 and 8 bits are implemented");
    if (!expect_at_least(cx, dim_of(attr_int(n, "K")), 1, "K") ||
        !expect_at_least(cx, dim_of(attr_int(n, "N")), 1, "N") ||
        !expect_at_least(cx, dim_of(block_size), 16, "block_size"))
        return false;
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
    if (!read_packing(cx, n, &p) || !expect_absent(cx, n, in, GROUPS) || !expect_least_rank(cx, &in[A], 1, "A"))
        return false;
    out[0] = in[A];
    if (type_has_rank(&in[A])) out[0].dims[in[A].rank - 1] = dim_of(attr_int(n, "N"));
    return expect_size(cx, size_at(&in[A], -1), dim_of(attr_int(n, "K")), "the width of A") &&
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

static void unpack_panel(const void *source, const Panel *panel) {
    const Packed *p = source;
    const float *scales = p->in[SCALES].data;
    for (int64_t j = 0; j < panel->columns; j++) {
        int64_t column = panel->first_column + j, row = panel->first_row, end = row + panel->rows;
        const uint8_t *fields = tensor_at(&p->in[B], column * bytes_for(p->blocks * p->block_size, p->bits));
        float *to = (float *)panel->to + j;
        for (int64_t block = row / p->block_size; row < end; block++) {
            float scale = scales[column * p->blocks + block], zero = zero_point(p, column, block);
            for (; row < end && row < (block + 1) * p->block_size; row++)
                to[(row - panel->first_row) * panel->stride] = (field_at(fields, row, p->bits) - zero) * scale;
        }
    }
}

static bool nbits_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Packed p = {0};
    if (!read_packing(cx, n, &p)) return false;
    p.in = in;
    int64_t depth = attr_int(n, "K"), columns = attr_int(n, "N"), rows = tensor_count(&out[0]) / columns;
    matrix_multiply(&(Product){DT_FLOAT, rows, columns, depth, .a = {in[A].data, depth}, .b = {&p}, .c = out[0].data,
                               .c_stride = columns, .make_panel = unpack_panel});
    for (int64_t row = 0; row < rows && tensor_present(&in[BIAS]); row++)
        vec_add_scaled(vec_of(&out[0], row * columns, columns), vec_whole(&in[BIAS]), 1);
    return true;
}

const OpDef matmul_nbits_ops[] = {
    {.name = "MatMulNBits",
     .domain = MICROSOFT,
     .types = SINGLE_AND_HALVES,
     .operands = OPERANDS({"A"}, {"B", ONLY(UINT8), .role = OPERAND_WEIGHT}, {"scales"},
                          {"zero_points", SINGLE_AND_HALVES | ONLY(UINT8), OPTIONAL}, {"g_idx", ONLY(INT32), OPTIONAL},
                          {"bias", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("K", INT), REQUIRED_ATTR("N", INT), INT_ATTR("bits", 4),
                        REQUIRED_ATTR("block_size", INT), INT_ATTR("accuracy_level", 0)),
     .flags = OP_HALF_AS_FLOAT,
     .shape = nbits_shape,
     .eval = nbits_eval,
     .flops = nbits_flops,
     .traits = TRAIT_CONTRACTS},
    {0},
};
