/* Normalisations over the axes that an attribute names. */
#include "core/ops/broadcast.h"
#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"
#include "core/ops/nn/moments.h"
#include "core/ops/strided.h"

static bool layer_norm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t stash = attr_int(n, "stash_type");
    if (!dtype_exists(stash) || !dtype_in((DType)stash, FLOATS))
        return fail(cx, E_BAD_MODEL, "'stash_type' must be a float type");
    Type statistic = out[0] = in[0];
    int first = 0;
    if (type_has_rank(&in[0]) && !wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &first)) return false;
    statistic.dtype = (DType)stash;
    for (int axis = first; axis < statistic.rank; axis++) statistic.dims[axis] = dim_of(1);
    for (int i = 1; i < n->out_count; i++) out[i] = statistic;
    for (int i = 1; i < operand_count(n); i++)
        if (!expect_broadcast_into(cx, &in[i], &in[0])) return false;
    return true;
}

typedef struct {
    bool centres;
    double epsilon;
    Tensor scale, bias; /* for one row, or for every row */
    Vec means, inverse_deviations;
} LayerNorm;

static Vec row_of(const Tensor *parameter, int64_t index, int64_t length) {
    return vec_of(parameter, tensor_count(parameter) == length ? 0 : index * length, length);
}

static void layer_norm_row(const void *job, int64_t index, Vec to, Vec x) {
    const LayerNorm *norm = job;
    Moments moments = norm->centres ? moments_of(x) : (Moments){0, vec_sum_of_squares(x, 0) / (double)x.count};
    standardise(to, x, moments, norm->epsilon, 1, 0);
    vec_multiply(to, row_of(&norm->scale, index, x.count));
    if (tensor_present(&norm->bias)) vec_add_scaled(to, row_of(&norm->bias, index, x.count), 1);
    if (norm->means.at) vec_set(norm->means, index, moments.mean);
    if (norm->inverse_deviations.at)
        vec_set(norm->inverse_deviations, index, 1 / sqrt(moments.variance + norm->epsilon));
}

/* In the type of `x`, with the shape of a row; or with its whole shape, if the rows differ. */
static bool spread_parameter(Ctx *cx, const Tensor *given, const Tensor *x, int axis, Tensor *spread) {
    int leading = given->rank - (x->rank - axis), first = leading > 0 && tensor_span(given, 0, leading) > 1 ? 0 : axis;
    Tensor cast;
    if (!tensor_present(given) || !tensor_cast(cx, given, x->dtype, &cast)) return ok(cx);
    if (tensor_alloc(cx, spread, x->dtype, (Ints){x->dims + first, x->rank - first}))
        tensor_copy_broadcast(spread, &cast);
    tensor_release(&cast);
    return ok(cx);
}

static Vec output_or_none(const Node *n, const Tensor out[], int index) {
    if (!node_has_output(n, index)) return (Vec){0};
    vec_fill(vec_whole(&out[index]), NAN); /* stays for rows of no elements */
    return vec_whole(&out[index]);
}

/* RMSNormalization is the one that takes no bias, and leaves the mean in. */
static bool layer_norm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    LayerNorm norm = {operand_count(n) > 2, attr_float(n, "epsilon"), .means = output_or_none(n, out, 1),
                      .inverse_deviations = output_or_none(n, out, 2)};
    int axis;
    if (wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &axis) && tensor_count(&in[0]) > 0 &&
        spread_parameter(cx, &in[1], &in[0], axis, &norm.scale) &&
        (!norm.centres || spread_parameter(cx, &in[2], &in[0], axis, &norm.bias)))
        map_rows(cx, &in[0], axis, in[0].rank, &out[0], layer_norm_row, &norm);
    tensor_release(&norm.scale);
    tensor_release(&norm.bias);
    return ok(cx);
}

static bool lp_norm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    if (attr_int(n, "p") != 1 && attr_int(n, "p") != 2) return fail(cx, E_BAD_MODEL, "'p' must be 1 or 2");
    return !type_has_rank(&in[0]) || wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &(int){0});
}

static void lp_norm_row(const void *job, int64_t index, Vec to, Vec x) {
    double norm = *(const int64_t *)job == 1 ? vec_sum_of_magnitudes(x) : sqrt(vec_sum_of_squares(x, 0));
    for (int64_t i = 0; i < x.count; i++) vec_set(to, i, norm == 0 ? 0 : vec_get(x, i) / norm);
}

static bool lp_norm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    return wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &axis) &&
           map_rows(cx, &in[0], axis, axis + 1, &out[0], lp_norm_row, &(int64_t){attr_int(n, "p")});
}

static bool mean_variance_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    double epsilon = attr_of(n, "epsilon") ? attr_float(n, "epsilon") : 1e-9F;
    Ints axes = attr_ints(n, "axes");
    Tensor kept = in[0];
    for (int i = 0, axis; i < (axes.count ? axes.count : kept.rank); i++) {
        if (!wrap_axis(cx, axes.count ? axes.at[i] : i, kept.rank, &axis)) return false;
        kept.dims[axis] = 1;
    }
    Broadcast plan = broadcast_plan(tensor_dims(&in[0]), 1, (Ints[]){tensor_dims(&kept)});
    Moments *moments = TEMP(cx, Moments, tensor_count(&kept));
    Vec x = vec_whole(&in[0]), result = vec_whole(&out[0]);
    double each = (double)x.count / (double)tensor_count(&kept);
    for (int stage = 0; stage < 3; stage++)
        for (BroadcastRun run = broadcast_runs(&plan, 0, plan.count); broadcast_next(&run);)
            for (int64_t i = 0; i < run.count; i++) {
                Moments *own = &moments[run.offset[0] + i * run.step[0]];
                double value = vec_get(x, run.at + i), deviation = value - own->mean;
                if (stage == 0) own->mean += value / each;
                if (stage == 1) own->variance += deviation * deviation / each;
                if (stage == 2) vec_set(result, run.at + i, deviation / (sqrt(own->variance) + epsilon));
            }
    return true;
}

#define NORMALISES_LAYERS                                                                              \
    .types = FLOATS,                                                                                   \
    .attrs = ATTR_DEFS(INT_ATTR("axis", -1), FLOAT_ATTR("epsilon", 1e-5F), INT_ATTR("stash_type", 1)), \
    .flags = OP_HALF_AS_FLOAT, .shape = layer_norm_shape, .eval = layer_norm_eval

const OpDef axis_norm_ops[] = {
    {"LayerNormalization", .since = 17, .operands = OPERANDS({"X"}, {"Scale"}, {"B", 0, OPTIONAL}), .outputs = 3,
     NORMALISES_LAYERS, .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE | TRAIT_OPTIONAL_OUTPUTS},
    {"RMSNormalization", .since = 23, .operands = OPERANDS({"X"}, {"scale", FLOATS}), NORMALISES_LAYERS,
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"LpNormalization", FLOATS_THEN_BFLOAT16(22), .attrs = ATTR_DEFS(INT_ATTR("axis", -1), INT_ATTR("p", 2)),
     .flags = OP_HALF_AS_FLOAT, .shape = lp_norm_shape, .eval = lp_norm_eval,
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"MeanVarianceNormalization", .since = 9, FLOATS_THEN_BFLOAT16(13),
     .attrs = ATTR_DEFS({{"axes", ATTR_INTS, .ints = {(const int64_t[]){0, 2, 3}, 3}}},
                        FLOAT_ATTR("epsilon", 1e-9F, .since = 29)),
     .flags = OP_HALF_AS_FLOAT, .shape = shape_of_first, .eval = mean_variance_eval,
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {0},
};
