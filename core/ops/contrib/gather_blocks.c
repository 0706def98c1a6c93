/* GatherBlockQuantized: a Gather from a table that is quantised in blocks, of which it dequantises what it picks. */
#include "core/base/bits.h"
#include "core/ops/delegate.h"
#include "core/ops/expect.h"

enum { DATA, PICKS, SCALES, ZERO_POINTS };

/* Bytes hold several codes along the last axis; other types hold one in each element. */
static int codes_in_element(const Node *n, DType dtype) { return dtype == DT_UINT8 ? 8 / (int)attr_int(n, "bits") : 1; }

static bool has_shape(const Type *t, const Type *wanted) {
    bool fits = !type_has_rank(t) || t->rank == wanted->rank;
    for (int axis = 0; fits && axis < t->rank; axis++) fits = dim_equal(t->dims[axis], wanted->dims[axis]) != NO;
    return fits;
}

static bool blocks_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t bits = attr_int(n, "bits"), block_size = attr_int(n, "block_size");
    if ((bits != 2 && bits != 4 && bits != 8) || block_size < 1 || block_size > INT32_MAX)
        return fail(cx, E_UNSUPPORTED, "these bits or this block_size are not implemented");
    Type table = type_tensor(in[SCALES].dtype, in[DATA].dtype ? in[DATA].rank : RANK_UNKNOWN);
    int axis, last = table.rank - 1;
    out[0].dtype = table.dtype;
    if (!type_has_rank(&table) || !wrap_axis(cx, attr_int(n, "quantize_axis"), table.rank, &axis)) return ok(cx);
    Dim codes = dim_of(codes_in_element(n, in[DATA].dtype));
    memcpy(table.dims, in[DATA].dims, sizeof table.dims);
    table.dims[last] = dim_mul(cx, table.dims[last], codes);
    Type scales = table;
    scales.dims[axis] = dim_ceil_div(cx, table.dims[axis], dim_of(block_size));
    Type zero_points = scales;
    zero_points.dims[last] = dim_ceil_div(cx, scales.dims[last], codes);
    if (!has_shape(&in[SCALES], &scales) || !has_shape(&in[ZERO_POINTS], &zero_points))
        return fail(cx, E_UNSUPPORTED, "it needs a scale, and any zero point, for each block");
    return delegate_shape(cx, n, "Gather", ATTRS(int_attr("axis", attr_int(n, "gather_axis"))),
                          (Type[]){table, in[PICKS]}, 2, out);
}

/* `index` counts codes, of which a row has `width`; a row of bytes may end in spare bits. */
static float code_at(const Tensor *t, int codes, int64_t width, int64_t index) {
    if (codes == 1) return (float)tensor_real(t, index);
    return (float)bits_at(tensor_at(t, index / width * t->dims[t->rank - 1]), index % width * (8 / codes), 8 / codes);
}

static bool blocks_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor table = in[DATA];
    const Tensor *scales = &in[SCALES];
    int codes = codes_in_element(n, table.dtype), last = table.rank - 1, picked, blocked;
    table.dims[last] *= codes;
    wrap_axis(cx, attr_int(n, "gather_axis"), table.rank, &picked);
    wrap_axis(cx, attr_int(n, "quantize_axis"), table.rank, &blocked);
    const int64_t *picks = checked_indices(cx, &in[PICKS], table.dims[picked]), pick_count = tensor_count(&in[PICKS]);
    int64_t run = tensor_span(&table, picked + 1, table.rank), inner = tensor_span(&table, blocked + 1, table.rank),
            size = table.dims[blocked], block_size = attr_int(n, "block_size");
    float usual_zero = table.dtype == DT_UINT8 ? (float)(1 << (8 / codes - 1)) : 0;
    for (int64_t i = 0, count = picks ? tensor_count(out) : 0; i < count; i++) {
        int64_t at = (i / run / pick_count * table.dims[picked] + picks[i / run % pick_count]) * run + i % run;
        int64_t block =
            (at / inner / size * scales->dims[blocked] + at / inner % size / block_size) * inner + at % inner;
        float zero =
            tensor_present(&in[ZERO_POINTS]) ? code_at(&in[ZERO_POINTS], codes, scales->dims[last], block) : usual_zero;
        tensor_set_real(out, i,
                        (code_at(&in[DATA], codes, table.dims[last], at) - zero) * (float)tensor_real(scales, block));
    }
    return ok(cx);
}

const OpDef gather_blocks_ops[] = {
    {"GatherBlockQuantized", .domain = MICROSOFT, .types = INT4S | ONLY(UINT8) | FLOAT8S | ONLY(FLOAT4E2M1),
     .operands = OPERANDS({"data"}, {"indices", INDICES, .role = OPERAND_INDEX}, {"scales", SINGLE_AND_HALVES},
                          {"zero_points", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("gather_axis", 0), INT_ATTR("quantize_axis", 1), INT_ATTR("block_size", 128),
                        INT_ATTR("bits", 4)),
     .flags = OP_UNALIGNED, .shape = blocks_shape, .eval = blocks_eval, .traits = TRAIT_NEVER_FOLDED},
    {0},
};
