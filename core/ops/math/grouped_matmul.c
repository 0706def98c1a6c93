/* GroupedMatMul: each row meets the weights of the experts that it selects. */
#include <inttypes.h>

#include "core/ops/expect.h"
#include "core/ops/matrix.h"
#include "core/ops/vec.h"

enum { INPUT, WEIGHTS, GROUPS, BIAS };

static bool grouped_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    bool turned = attr_int(n, "transB");
    Dim rows = size_either(size_at(&in[INPUT], 0), size_at(&in[GROUPS], 0));
    Dim depth = size_at(&in[WEIGHTS], turned ? 2 : 1), columns = size_at(&in[WEIGHTS], turned ? 1 : 2);
    out[0] = type_shaped(in[INPUT].dtype, SHAPE(rows, size_at(&in[GROUPS], 1), columns));
    return expect_rank(cx, &in[WEIGHTS], 3, "weights") && expect_shape(cx, &in[INPUT], SHAPE(rows, depth), "input") &&
           expect_shape(cx, &in[GROUPS], SHAPE(rows, ANY_SIZE), "group_indices") &&
           expect_shape(cx, &in[BIAS], SHAPE(size_at(&in[WEIGHTS], 0), columns), "bias");
}

static Dim grouped_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return dim_mul(cx, dim_mul(cx, dim_of(2), size_at(&in[INPUT], 1)), type_count(cx, &out[0]));
}

/* One product for all the selections of a group, so that its weights are read once. */
static void multiply_group(Ctx *cx, const Node *n, const Tensor in[], Tensor *out, int64_t group, Ints selections) {
    int64_t depth = in[INPUT].dims[1], columns = out->dims[2];
    size_t row_bytes = depth * dtype_size(out->dtype), result_bytes = columns * dtype_size(out->dtype);
    char *rows = TEMP(cx, char, selections.count *row_bytes), *results = TEMP(cx, char, selections.count *result_bytes);
    for (int i = 0; i < selections.count; i++)
        memcpy(rows + i * row_bytes, tensor_at(&in[INPUT], selections.at[i] / out->dims[1] * depth), row_bytes);
    Factor weights = {tensor_at(&in[WEIGHTS], group * depth * columns), in[WEIGHTS].dims[2], attr_int(n, "transB")};
    matrix_multiply(&(Product){out->dtype, selections.count, columns, depth, {rows, depth}, weights, results, columns});
    for (int i = 0; i < selections.count; i++) {
        Vec y = vec_of(out, selections.at[i] * columns, columns);
        memcpy(y.at, results + i * result_bytes, result_bytes);
        if (tensor_present(&in[BIAS])) vec_add_scaled(y, vec_of(&in[BIAS], group * columns, columns), 1);
    }
}

static bool grouped_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Ints groups = tensor_ints(cx, &in[GROUPS]);
    int64_t group_count = in[WEIGHTS].dims[0], *selections = TEMP(cx, int64_t, groups.count);
    EACH(group, groups)
        if (*group < 0 || *group >= group_count)
            return fail(cx, E_BAD_DATA, "the group %" PRId64 " is not among its %" PRId64, *group, group_count);
    for (int64_t group = 0; group < group_count && in_time(cx); group++) {
        int count = 0;
        for (int i = 0; i < groups.count; i++)
            if (groups.at[i] == group) selections[count++] = i;
        Arena mark = temp_mark(cx);
        if (count) multiply_group(cx, n, in, out, group, (Ints){selections, count});
        temp_release(cx, mark);
    }
    return ok(cx);
}

const OpDef grouped_matmul_ops[] = {
    {"GroupedMatMul", .since = 29, .types = FLOATS,
     .operands = OPERANDS({"input"}, {"weights", .role = OPERAND_WEIGHT},
                          {"group_indices", INDICES, .role = OPERAND_INDEX}, {"bias", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("transB", 0)), .flags = OP_HALF_AS_FLOAT, .shape = grouped_shape, .eval = grouped_eval,
     .flops = grouped_flops, .traits = TRAIT_CONTRACTS | TRAIT_COMPOSITE},
    {0},
};
