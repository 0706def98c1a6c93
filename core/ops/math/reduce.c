/* A reduction walks its input as if the result were broadcast to it, and keeps one total for each result element:
 * a double for floats, else a 64-bit integer. */
#include "core/base/simd.h"
#include "core/ops/broadcast.h"
#include "core/ops/math/schemas.h"
#include "core/ops/vec.h"
#include "core/types/convert.h"

typedef enum { SUM, MAGNITUDES, SQUARES, PRODUCT, LARGEST, SMALLEST } Fold;
typedef enum { AS_IT_IS, MEAN, ROOT, LOG, LOG_SUM_EXP } Finish;

typedef struct {
    Fold fold;
    Finish finish;
} Reduction;

typedef enum { KEPT, REDUCED, EITHER } AxisFate;

/* Fails on an axis that does not exist. */
static bool axis_fates(Ctx *cx, const Node *n, const Type *axes, int rank, AxisFate fates[]) {
    int count = type_present(axes) ? type_length(axes) : 0;
    AxisFate others = count < 0 ? EITHER : count == 0 && !attr_int(n, "noop_with_empty_axes") ? REDUCED : KEPT;
    bool listed[MAX_RANK] = {0};
    for (int i = 0, axis; i < count; i++) {
        Dim item = type_item(axes, i);
        if (!dim_is_number(item)) {
            others = EITHER;
            break;
        }
        if (!wrap_axis(cx, item.number, rank, &axis)) return false;
        listed[axis] = true;
    }
    for (int axis = 0; axis < rank; axis++) fates[axis] = listed[axis] ? REDUCED : others;
    return true;
}

static bool reduce_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    bool keeps = attr_int(n, "keepdims");
    if (!type_has_rank(&in[0])) {
        bool all = (!type_present(&in[1]) || type_length(&in[1]) == 0) && !attr_int(n, "noop_with_empty_axes");
        return set_rank(cx, &out[0], all && !keeps ? 0 : RANK_UNKNOWN);
    }
    AxisFate fates[MAX_RANK];
    if (!axis_fates(cx, n, &in[1], in[0].rank, fates)) return false;
    out[0].rank = 0;
    for (int axis = 0; axis < in[0].rank; axis++) {
        Dim size = in[0].dims[axis];
        if (fates[axis] == EITHER && !keeps)
            return set_rank(cx, &out[0], type_length(&in[1]) == 1 ? in[0].rank - 1 : RANK_UNKNOWN);
        if (fates[axis] == EITHER && !dim_is(size, 1)) size = dim_unknown();
        if (fates[axis] != REDUCED || keeps) out[0].dims[out[0].rank++] = fates[axis] == REDUCED ? dim_of(1) : size;
    }
    return true;
}

ALWAYS_INLINE double fold_real(Fold fold, double total, double x) {
    switch (fold) {
    case SUM: return total + x;
    case MAGNITUDES: return total + fabs(x);
    case SQUARES: return total + x * x;
    case PRODUCT: return total * x;
    case LARGEST: return (x > total) | isunordered(x, x) ? x : total;
    default: return (x < total) | isunordered(x, x) ? x : total;
    }
}

static double fold_run(Fold fold, double total, Vec x) {
    switch (fold) {
    case SUM: return total + vec_sum(x);
    case MAGNITUDES: return total + vec_sum_of_magnitudes(x);
    case SQUARES: return total + vec_sum_of_squares(x, 0);
    case LARGEST: return fold_real(fold, total, vec_max(x));
    default:
        for (int64_t i = 0; i < x.count; i++) total = fold_real(fold, total, vec_get(x, i));
        return total;
    }
}

VECTORISED static void fold_each(Fold fold, double *totals, Vec x) {
    const float *floats = x.at;
    if (!x.wide && fold == SUM) {
        SIMD for (int64_t i = 0; i < x.count; i++) totals[i] = fold_real(SUM, totals[i], floats[i]);
    } else if (!x.wide && fold == LARGEST) {
        SIMD for (int64_t i = 0; i < x.count; i++) totals[i] = fold_real(LARGEST, totals[i], floats[i]);
    } else {
        for (int64_t i = 0; i < x.count; i++) totals[i] = fold_real(fold, totals[i], vec_get(x, i));
    }
}

static void fold_reals(Fold fold, const Broadcast *plan, const Tensor *x, Tensor *totals) {
    vec_fill(vec_whole(totals), fold == LARGEST ? -INFINITY : fold == SMALLEST ? INFINITY : fold == PRODUCT);
    for (BroadcastRun run = broadcast_runs(plan, 0, plan->count); broadcast_next(&run);) {
        double *total = tensor_at(totals, run.offset[0]);
        if (run.step[0])
            fold_each(fold, total, vec_of(x, run.at, run.count));
        else
            *total = fold_run(fold, *total, vec_of(x, run.at, run.count));
    }
}

/* `totals` comes with the largest element of each, which is taken out of the powers so that they cannot overflow. */
static bool log_sum_exp(Ctx *cx, const Broadcast *plan, const Tensor *x, Tensor *totals) {
    Tensor sums;
    if (!tensor_alloc(cx, &sums, DT_DOUBLE, tensor_dims(totals))) return false;
    vec_fill(vec_whole(&sums), 0);
    double *top = totals->data, *sum = sums.data;
    for (BroadcastRun run = broadcast_runs(plan, 0, plan->count); broadcast_next(&run);)
        for (int64_t i = 0, at = run.offset[0]; i < run.count; i++, at += run.step[0])
            sum[at] += exp(vec_get(vec_of(x, run.at, run.count), i) - top[at]);
    for (int64_t i = 0, count = tensor_count(totals); i < count; i++)
        if (isfinite(top[i])) top[i] += log(sum[i]);
    tensor_release(&sums);
    return true;
}

static bool reduce_reals(Ctx *cx, Reduction reduction, const Broadcast *plan, const Tensor *x, Tensor *totals) {
    fold_reals(reduction.fold, plan, x, totals);
    if (reduction.finish == LOG_SUM_EXP) return log_sum_exp(cx, plan, x, totals);
    int64_t count = tensor_count(totals), each = plan->count / count;
    for (double *total = totals->data, *end = total + count; total < end && reduction.finish != AS_IT_IS; total++)
        *total = reduction.finish == MEAN   ? *total / (double)each
                 : reduction.finish == ROOT ? sqrt(*total)
                                            : log(*total);
    return true;
}

static uint64_t fold_integer(Fold fold, uint64_t total, uint64_t x, bool is_signed) {
    bool above = is_signed ? (int64_t)x > (int64_t)total : x > total;
    switch (fold) {
    case SUM: return total + x;
    case MAGNITUDES: return total + (is_signed && (int64_t)x < 0 ? -x : x);
    case SQUARES: return total + x * x;
    case PRODUCT: return total * x;
    case LARGEST: return above ? x : total;
    default: return above ? total : x;
    }
}

/* What a fold of no elements gives. */
static uint64_t integer_start(Fold fold, DType dtype) {
    const DTypeInfo *info = &dtypes[dtype];
    if (fold == LARGEST) return (uint64_t)(int64_t)info->lowest;
    if (fold != SMALLEST) return fold == PRODUCT;
    return dtype == DT_BOOL ? 1 : UINT64_MAX >> (64 - info->bits + (info->lowest < 0));
}

static void reduce_integers(Reduction reduction, const Broadcast *plan, const Tensor *x, DType own, Tensor *totals) {
    bool is_signed = x->dtype == DT_INT64;
    const uint64_t *in = x->data;
    uint64_t *total = totals->data;
    int64_t count = tensor_count(totals), each = plan->count / count;
    for (int64_t i = 0; i < count; i++) total[i] = integer_start(reduction.fold, own);
    for (BroadcastRun run = broadcast_runs(plan, 0, plan->count); broadcast_next(&run);)
        for (int64_t i = 0, at = run.offset[0]; i < run.count; i++, at += run.step[0])
            total[at] = fold_integer(reduction.fold, total[at], in[run.at + i], is_signed);
    for (int64_t i = 0; i < count && reduction.finish == MEAN && each > 0; i++)
        total[i] = is_signed ? (uint64_t)((int64_t)total[i] / each) : total[i] / each;
}

static bool reduce_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Reduction reduction = *(const Reduction *)n->op->detail;
    Type axes = type_of_tensor(&in[1]);
    AxisFate fates[MAX_RANK];
    int64_t kept[MAX_RANK];
    if (!axis_fates(cx, n, &axes, in[0].rank, fates)) return false;
    for (int axis = 0; axis < in[0].rank; axis++) kept[axis] = fates[axis] == REDUCED ? 1 : in[0].dims[axis];
    Broadcast plan = broadcast_plan(tensor_dims(&in[0]), 1, &(Ints){kept, in[0].rank});

    bool real = dtype_is_float(in[0].dtype) || reduction.finish > MEAN;
    DType working = in[0].dtype == DT_FLOAT    ? DT_FLOAT
                    : real                     ? DT_DOUBLE
                    : in[0].dtype == DT_UINT64 ? DT_UINT64
                                               : DT_INT64;
    Tensor x = {0}, totals = {0};
    if (tensor_cast(cx, &in[0], working, &x) &&
        tensor_alloc(cx, &totals, real ? DT_DOUBLE : working, tensor_dims(out))) {
        if (real)
            reduce_reals(cx, reduction, &plan, &x, &totals);
        else
            reduce_integers(reduction, &plan, &x, in[0].dtype, &totals);
        convert(out->data, out->dtype, totals.data, totals.dtype, tensor_count(out));
    }
    tensor_release(&x);
    tensor_release(&totals);
    return ok(cx);
}

static Dim reduce_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) { return type_count(cx, &in[0]); }

#define REDUCES(axes_as_input, fold, finish)                                                                           \
    .operands = OPERANDS({"data"}, {"axes", ONLY(INT64), OPTIONAL, axes_as_input, "axes"}),                            \
    .attrs = ATTR_DEFS(INT_ATTR("keepdims", 1), OPTIONAL_ATTR("axes", INTS, .until = axes_as_input),                   \
                       INT_ATTR("noop_with_empty_axes", 0, .since = axes_as_input)),                                   \
    .shape = reduce_shape, LAYOUT_RULE(AXES, .axes_operand = 1, .drops_axes = true, .fills_padding = (finish) >= LOG), \
    .eval = reduce_eval, .flops = reduce_flops, .detail = &(const Reduction) {                                         \
        fold, finish                                                                                                   \
    }
#define TOTALS(more_flags) \
    TYPES_THEN_BFLOAT16(IEEE_FLOATS | WIDE_INTEGERS, 13), .flags = OP_HALF_AS_FLOAT | (more_flags)
#define REALS(more_flags) .types = FLOATS, .flags = OP_HALF_AS_FLOAT | (more_flags)
#define EXTREMES                                                                            \
    .types = IEEE_FLOATS | WIDE_INTEGERS,                                                   \
    .more_types = {{12, ONLY(INT8) | ONLY(UINT8)}, {13, ONLY(BFLOAT16)}, {20, ONLY(BOOL)}}, \
    .flags = OP_HALF_AS_FLOAT | OP_EXACT

const OpDef reduce_ops[] = {
    {"ReduceSum", TOTALS(0), REDUCES(13, SUM, AS_IT_IS)},
    {"ReduceMean", TOTALS(0), REDUCES(18, SUM, MEAN)},
    {"ReduceProd", TOTALS(0), REDUCES(18, PRODUCT, AS_IT_IS)},
    {"ReduceL1", TOTALS(0), REDUCES(18, MAGNITUDES, AS_IT_IS), .traits = TRAIT_COMPOSITE},
    {"ReduceL2", TOTALS(OP_POSITIVE), REDUCES(18, SQUARES, ROOT), .traits = TRAIT_COMPOSITE},
    {"ReduceSumSquare", TOTALS(OP_POSITIVE), REDUCES(18, SQUARES, AS_IT_IS), .traits = TRAIT_COMPOSITE},
    {"ReduceLogSum", .until = 28, TOTALS(0), .jumps = {.poles = FIRST_OPERAND}, REDUCES(18, SUM, LOG),
     .traits = TRAIT_COMPOSITE | TRAIT_INFINITE_AT_POLE},
    {"ReduceLogSum", .since = 28, REALS(0), .jumps = {.poles = FIRST_OPERAND}, REDUCES(18, SUM, LOG),
     .traits = TRAIT_COMPOSITE | TRAIT_INFINITE_AT_POLE},
    {"ReduceLogSumExp", .until = 28, TOTALS(OP_POSITIVE), REDUCES(18, LARGEST, LOG_SUM_EXP), .traits = TRAIT_COMPOSITE},
    {"ReduceLogSumExp", .since = 28, REALS(OP_POSITIVE), REDUCES(18, LARGEST, LOG_SUM_EXP), .traits = TRAIT_COMPOSITE},
    {"ReduceMax", EXTREMES, REDUCES(18, LARGEST, AS_IT_IS)},
    {"ReduceMin", EXTREMES, REDUCES(18, SMALLEST, AS_IT_IS)},
    {0},
};
