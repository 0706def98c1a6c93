#include <math.h>

#include "core/ops/expect.h"
#include "core/ops/vec.h"

static bool determinant_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!expect_least_rank(cx, &in[0], 2, "the input")) return false;
    out[0] = in[0];
    if (type_has_rank(&in[0])) out[0].rank -= 2;
    return expect_size(cx, size_at(&in[0], -1), size_at(&in[0], -2), "the number of columns");
}

/* Gaussian elimination with partial pivoting, which spoils the matrix. */
static double eliminate(Ctx *cx, double **rows, int64_t size) {
    double product = 1;
    for (int64_t k = 0; k < size && in_time(cx); k++) {
        int64_t best = k;
        for (int64_t i = k + 1; i < size; i++)
            if (fabs(rows[i][k]) > fabs(rows[best][k])) best = i;
        double *pivot = rows[best];
        if (pivot[k] == 0) return 0;
        rows[best] = rows[k];
        product *= best == k ? pivot[k] : -pivot[k];
        for (int64_t i = k + 1; i < size; i++)
            vec_add_scaled((Vec){rows[i] + k, size - k, true}, (Vec){pivot + k, size - k, true},
                           -rows[i][k] / pivot[k]);
    }
    return product;
}

static bool determinant_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t size = in[0].dims[in[0].rank - 1];
    int64_t area = size * size;
    double *matrix = TEMP(cx, double, area), **rows = TEMP(cx, double *, size);
    for (int64_t m = 0; m < tensor_count(&out[0]); m++) {
        for (int64_t i = 0; i < size; i++)
            rows[i] = memcpy(matrix + i * size, tensor_at(&in[0], (m * size + i) * size), size * sizeof(double));
        tensor_set_real(&out[0], m, eliminate(cx, rows, size));
    }
    return ok(cx);
}

const OpDef determinant_ops[] = {
    {.name = "Det",
     .since = 11,
     .types = IEEE_FLOATS,
     BFLOAT16_SINCE(22),
     .flags = OP_FLOATS_AS_DOUBLE,
     .shape = determinant_shape,
     .eval = determinant_eval},
    {0},
};
