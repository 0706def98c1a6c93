#include "core/ops/math/matmul.h"
#include "core/ops/strided.h"

#include "core/base/parallel.h"
#include "core/ops/broadcast.h"
#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"
#include "core/ops/matrix.h"
#include "core/ops/vec.h"

static int batch_rank(int rank) { return rank > 2 ? rank - 2 : 0; }

bool matmul_result_shape(Ctx *cx, const Type *a, const Type *b, Type *out) {
    if (a->rank == 0 || b->rank == 0) return fail(cx, E_BAD_MODEL, "a scalar is not a matrix");
    if (!type_has_rank(a) || !type_has_rank(b)) return set_rank(cx, out, RANK_UNKNOWN);
    if (dim_equal(a->dims[a->rank - 1], b->dims[batch_rank(b->rank)]) == NO)
        return fail(cx, E_BAD_MODEL, "%s cannot be multiplied by %s", type_text(cx, a), type_text(cx, b));
    Type result = *a, other = *b;
    result.rank = batch_rank(a->rank);
    other.rank = batch_rank(b->rank);
    if (!broadcast_with(cx, &result, &other)) return false;
    if (a->rank > 1) result.dims[result.rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) result.dims[result.rank++] = b->dims[b->rank - 1];
    result.dtype = out->dtype;
    *out = result;
    return true;
}

Dim matmul_flop_count(Ctx *cx, const Type *a, const Type *out) {
    if (a->rank < 1) return dim_unknown();
    return dim_mul(cx, dim_mul(cx, dim_of(2), a->dims[a->rank - 1]), type_count(cx, out));
}

typedef struct {
    Product first;
    Broadcast batches;
} Batched;

static void multiply_batches(const void *job, int64_t begin, int64_t end) {
    const Batched *batched = job;
    for (int64_t batch = begin; batch < end; batch++) {
        Product p = batched->first;
        size_t size = dtype_size(p.dtype);
        p.a.at = (const char *)p.a.at + broadcast_offset(&batched->batches, 0, batch) * p.rows * p.depth * size;
        p.b.at = (const char *)p.b.at + broadcast_offset(&batched->batches, 1, batch) * p.depth * p.columns * size;
        p.c = (char *)p.c + batch * p.rows * p.columns * size;
        matrix_multiply(&p);
    }
}

void matmul(const Tensor *a, const Tensor *b, Tensor *out) {
    int64_t rows = a->rank > 1 ? a->dims[a->rank - 2] : 1, depth = a->dims[a->rank - 1];
    int64_t columns = b->rank > 1 ? b->dims[b->rank - 1] : 1;
    Ints batches[] = {{a->dims, batch_rank(a->rank)}, {b->dims, batch_rank(b->rank)}};
    Ints out_batches = {out->dims, batches[0].count > batches[1].count ? batches[0].count : batches[1].count};
    Batched job = {{out->dtype, rows, columns, depth, {a->data, depth}, {b->data, columns}, out->data, columns},
                   broadcast_plan(out_batches, 2, batches)};
    if (ints_product(batches[1]) == 1) { /* all rows of all batches meet the same matrix */
        job.first.rows *= job.batches.count;
        matrix_multiply(&job.first);
    } else {
        parallel_for(job.batches.count, matrix_cost(&job.first), multiply_batches, &job);
    }
}

static bool matmul_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!out[0].dtype) out[0].dtype = in[1].dtype;
    return matmul_result_shape(cx, &in[0], &in[1], &out[0]);
}

static bool matmul_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    matmul(&in[0], &in[1], &out[0]);
    return true;
}

static Dim matmul_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return matmul_flop_count(cx, &in[0], &out[0]);
}

/* With its last two axes swapped, if the attribute asks and it has two. */
static Type as_multiplied(const Node *n, const Type *factor, const char *transposing) {
    Type turned = *factor;
    if (factor->rank < 2 || !attr_int(n, transposing)) return turned;
    turned.dims[factor->rank - 1] = factor->dims[factor->rank - 2];
    turned.dims[factor->rank - 2] = factor->dims[factor->rank - 1];
    return turned;
}

/* ONNX Runtime takes a vector for one row, and PyTorch's exports of `squeeze` rely on that. */
static bool is_one_row(const Node *n, int rank) { return n->opset < 29 && rank == 1; }

/* From opset 29, A has any rank. */
static bool gemm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type given = is_one_row(n, in[0].rank) ? type_shaped(in[0].dtype, SHAPE(dim_of(1), in[0].dims[0])) : in[0];
    if ((n->opset < 29 && !expect_rank(cx, &given, 2, "A")) || !expect_rank(cx, &in[1], 2, "B")) return false;
    Type a = as_multiplied(n, &given, "transA"), b = as_multiplied(n, &in[1], "transB");
    if (n->opset < 29 && !type_has_rank(&a)) a = type_tensor(a.dtype, 2);
    if (!type_has_rank(&b)) b = type_tensor(b.dtype, 2);
    if (!out[0].dtype) out[0].dtype = in[1].dtype;
    return matmul_result_shape(cx, &a, &b, &out[0]) && expect_broadcast_into(cx, &in[2], &out[0]);
}

static void scale_integers(Tensor *t, double factor) {
    for (int64_t i = 0, count = tensor_count(t); i < count; i++) tensor_set_real(t, i, tensor_real(t, i) * factor);
}

static void scale(Tensor *t, double factor) {
    if (factor == 1) return;
    if (dtype_is_float(t->dtype))
        vec_scale(vec_whole(t), factor);
    else
        scale_integers(t, factor);
}

static bool add_scaled(Ctx *cx, Tensor *out, const Tensor *addend, double factor) {
    Tensor spread;
    if (!tensor_alloc(cx, &spread, out->dtype, tensor_dims(out))) return false;
    tensor_copy_broadcast(&spread, addend);
    scale(&spread, factor);
    if (dtype_is_float(out->dtype))
        vec_add_scaled(vec_whole(out), vec_whole(&spread), 1);
    else
        for (int64_t i = 0, count = tensor_count(out); i < count; i++)
            ((uint64_t *)out->data)[i] += ((uint64_t *)spread.data)[i];
    tensor_release(&spread);
    return true;
}

/* C is added last, so that a MatMul and an Add give the same bits. */
static bool gemm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Ints sizes = is_one_row(n, in[0].rank) ? INTS(1, in[0].dims[0]) : tensor_dims(&in[0]);
    int last = sizes.count - 1;
    Factor a = {in[0].data, sizes.at[last], last > 0 && attr_int(n, "transA")},
           b = {in[1].data, in[1].dims[1], attr_int(n, "transB")};
    int64_t columns = out->dims[last], depth = sizes.at[last - a.transposed];
    int64_t rows = a.transposed ? out->dims[last - 1] : tensor_span(out, 0, last); /* in one product */
    for (int64_t row = 0; row < tensor_span(out, 0, last); row += rows) {
        a.at = tensor_at(&in[0], row * depth);
        matrix_multiply(&(Product){out->dtype, rows, columns, depth, a, b, tensor_at(out, row * columns), columns});
    }
    scale(out, attr_float(n, "alpha"));
    double beta = attr_float(n, "beta");
    return !tensor_present(&in[2]) || beta == 0 || add_scaled(cx, out, &in[2], beta);
}

static Dim gemm_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Type a = as_multiplied(n, &in[0], "transA");
    return matmul_flop_count(cx, &a, &out[0]);
}

#define PRODUCT \
    .types = IEEE_FLOATS, .more_types = {{9, WIDE_INTEGERS}, {13, ONLY(BFLOAT16)}}, .flags = WIDENED | OP_UNALIGNED
#define GEMM(c_arity)                                                                                 \
    PRODUCT, .operands = OPERANDS({"A"}, {"B", .role = OPERAND_WEIGHT}, {"C", 0, c_arity}),           \
             .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1), FLOAT_ATTR("beta", 1), INT_ATTR("transA", 0), \
                                INT_ATTR("transB", 0), INT_ATTR("broadcast", 0, .until = 7)),         \
             .shape = gemm_shape, .eval = gemm_eval, .flops = gemm_flops, LAYOUT_RULE(MULTIPLIES)

const OpDef matmul_ops[] = {
    {"MatMul", PRODUCT, .operands = OPERANDS({"A"}, {"B", .role = OPERAND_WEIGHT}), .shape = matmul_shape,
     .eval = matmul_eval, .flops = matmul_flops, LAYOUT_RULE(MULTIPLIES), .traits = TRAIT_CONTRACTS},
    {"Gemm", .until = 11, GEMM(REQUIRED), .traits = TRAIT_CONTRACTS | TRAIT_COMPOSITE | TRAIT_STRICT_RANK},
    {"Gemm", .since = 11, GEMM(OPTIONAL), .traits = TRAIT_CONTRACTS | TRAIT_COMPOSITE | TRAIT_STRICT_RANK},
    {0},
};
