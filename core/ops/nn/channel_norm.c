/* Normalisations of [batch, channels, ...] that treat each channel in its own way. */
#include <inttypes.h>

#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"
#include "core/ops/nn/moments.h"

static bool expect_channels(Ctx *cx, const Type *x) {
    return !type_has_rank(x) || x->rank >= 2 || fail(cx, E_BAD_MODEL, "it needs a batch and channels");
}

static Dim channels_of(const Type *x) { return x->rank >= 2 ? x->dims[1] : dim_unknown(); }

static bool expect_parameters(Ctx *cx, const Node *n, const Type in[], Dim count) {
    for (int i = 1; i < operand_count(n); i++)
        if (dim_equal(type_count(cx, &in[i]), count) == NO)
            return fail(cx, E_BAD_MODEL, "'%s' is %s, and must have %s elements", operand_def(n->op, i)->name,
                        type_text(cx, &in[i]), dim_text(cx, count));
    return true;
}

/* Old opsets can give each position its own statistics. */
static int batch_norm_channels_end(const Node *n, int rank) {
    return rank < 2 || (attr_of(n, "spatial") && !attr_int(n, "spatial")) ? rank : 2;
}

static bool batch_norm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    for (int i = 1; i < n->out_count; i++) out[i] = in[3];
    if (in[0].rank == 0) return fail(cx, E_BAD_MODEL, "it needs a batch");
    return !type_has_rank(&in[0]) ||
           expect_parameters(cx, n, in, type_span(cx, &in[0], 1, batch_norm_channels_end(n, in[0].rank)));
}

typedef struct {
    Vec scale, bias;
    const Moments *moments;
    double epsilon;
} BatchNorm;

static void batch_norm_plane(const void *job, int64_t index, Vec to, Vec x) {
    const BatchNorm *norm = job;
    int64_t channel = index % norm->scale.count;
    standardise(to, x, norm->moments[channel], norm->epsilon, vec_get(norm->scale, channel),
                vec_get(norm->bias, channel));
}

static Moments batch_moments(const Tensor *x, int64_t channel, int64_t channels, int64_t size) {
    Moments moments = {0};
    double count = (double)(x->dims[0] * size);
    for (int64_t image = 0; image < x->dims[0]; image++)
        moments.mean += vec_sum(vec_of(x, (image * channels + channel) * size, size)) / count;
    for (int64_t image = 0; image < x->dims[0]; image++)
        moments.variance +=
            vec_sum_of_squares(vec_of(x, (image * channels + channel) * size, size), moments.mean) / count;
    return moments;
}

static bool batch_norm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    bool trains = attr_int(n, "training_mode");
    for (int i = 1; i < n->out_count && n->opset < 14; i++) trains |= node_has_output(n, i);
    int end = batch_norm_channels_end(n, in[0].rank);
    int64_t channels = tensor_count(&in[1]), size = tensor_span(&in[0], end, in[0].rank);
    double momentum = trains ? attr_float(n, "momentum") : 1;
    Vec means = vec_whole(&in[3]), variances = vec_whole(&in[4]);
    Moments *moments = TEMP(cx, Moments, channels);
    for (int64_t c = 0; c < channels; c++) {
        Moments given = {vec_get(means, c), vec_get(variances, c)};
        Moments used = moments[c] = trains ? batch_moments(&in[0], c, channels, size) : given;
        double statistics[] = {given.mean * momentum + used.mean * (1 - momentum),
                               given.variance * momentum + used.variance * (1 - momentum), used.mean, used.variance};
        for (int i = 1; i < n->out_count; i++)
            if (tensor_present(&out[i])) tensor_set_real(&out[i], c, statistics[i - 1]);
    }
    BatchNorm norm = {vec_whole(&in[1]), vec_whole(&in[2]), moments, attr_float(n, "epsilon")};
    return map_rows(cx, &in[0], end, in[0].rank, &out[0], batch_norm_plane, &norm);
}

static bool instance_norm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return expect_channels(cx, &in[0]) && expect_parameters(cx, n, in, channels_of(&in[0]));
}

static bool group_norm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    int64_t groups = attr_int(n, "num_groups");
    Dim channels = channels_of(&in[0]);
    if (groups < 1 || (dim_is_number(channels) && channels.number % groups))
        return fail(cx, E_BAD_MODEL, "%s channels do not make %" PRId64 " groups", dim_text(cx, channels), groups);
    return expect_channels(cx, &in[0]) && expect_parameters(cx, n, in, n->opset < 21 ? dim_of(groups) : channels);
}

typedef struct {
    Vec scale, bias;
    int64_t groups;
    double epsilon;
} GroupNorm;

static void group_norm_group(const void *job, int64_t index, Vec to, Vec x) {
    const GroupNorm *norm = job;
    Moments moments = moments_of(x);
    int64_t parts = norm->scale.count / norm->groups, size = x.count / parts;
    for (int64_t part = 0, at = index % norm->groups * parts; part < parts; part++, at++)
        standardise(vec_part(to, part * size, size), vec_part(x, part * size, size), moments, norm->epsilon,
                    vec_get(norm->scale, at), vec_get(norm->bias, at));
}

/* InstanceNormalization has a group for each channel. */
static bool group_norm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t groups = attr_of(n, "num_groups") ? attr_int(n, "num_groups") : in[0].dims[1];
    GroupNorm norm = {vec_whole(&in[1]), vec_whole(&in[2]), groups, attr_float(n, "epsilon")};
    Tensor grouped = in[0];
    grouped.dims[0] *= groups;
    grouped.dims[1] /= groups;
    return map_rows(cx, &grouped, 1, grouped.rank, &out[0], group_norm_group, &norm);
}

static bool lrn_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return expect_channels(cx, &in[0]) && (attr_int(n, "size") > 0 || fail(cx, E_BAD_MODEL, "'size' must be positive"));
}

typedef struct {
    const Tensor *x;
    int64_t size;
    double alpha, beta, bias;
} Lrn;

static void lrn_plane(const void *job, int64_t index, Vec to, Vec x) {
    const Lrn *lrn = job;
    int64_t channel = index % lrn->x->dims[1], after = lrn->x->dims[1] - 1 - channel;
    int64_t first = index - ((lrn->size - 1) / 2 < channel ? (lrn->size - 1) / 2 : channel);
    int64_t last = index + (lrn->size / 2 < after ? lrn->size / 2 : after);
    Vec all = vec_whole(lrn->x);
    for (int64_t i = 0; i < x.count; i++) {
        double squares = 0;
        for (int64_t at = first * x.count + i; at <= last * x.count + i; at += x.count)
            squares += vec_get(all, at) * vec_get(all, at);
        vec_set(to, i, vec_get(x, i) * pow(lrn->bias + lrn->alpha / (double)lrn->size * squares, -lrn->beta));
    }
}

static bool lrn_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Lrn lrn = {&in[0], attr_int(n, "size"), attr_float(n, "alpha"), attr_float(n, "beta"), attr_float(n, "bias")};
    return map_rows(cx, &in[0], 2, in[0].rank, &out[0], lrn_plane, &lrn);
}

#define EPSILON FLOAT_ATTR("epsilon", 1e-5F)
/* The types are those of the scale and bias, and of the statistics; 0 for the input's own. */
#define BATCH_NORM(scale_types, statistic_types)                                                             \
    .operands = OPERANDS({"X"}, {"scale", scale_types}, {"B", scale_types}, {"input_mean", statistic_types}, \
                         {"input_var", statistic_types}),                                                    \
    .attrs = ATTR_DEFS(EPSILON, FLOAT_ATTR("momentum", 0.9F), INT_ATTR("is_test", 0, .until = 7),            \
                       INT_ATTR("spatial", 1, .until = 9), INT_ATTR("training_mode", 0, .since = 14)),       \
    .flags = OP_HALF_AS_FLOAT, .shape = batch_norm_shape, LAYOUT_RULE(PER_CHANNEL, .roles = "xcccc"),        \
    .eval = batch_norm_eval
#define GROUP_NORM                                                                                         \
    .types = FLOATS, .operands = OPERANDS({"X"}, {"scale"}, {"bias"}),                                     \
    .attrs = ATTR_DEFS(EPSILON, REQUIRED_ATTR("num_groups", INT), INT_ATTR("stash_type", 1, .since = 21)), \
    .flags = OP_HALF_AS_FLOAT, .shape = group_norm_shape, LAYOUT_RULE(PER_CHANNEL, .roles = "x"),          \
    .eval = group_norm_eval

const OpDef channel_norm_ops[] = {
    {"BatchNormalization", .until = 14, .types = IEEE_FLOATS, .outputs = 5, BATCH_NORM(0, 0),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"BatchNormalization", .since = 14, .until = 15, .types = FLOATS, .outputs = 3, BATCH_NORM(0, FLOATS),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"BatchNormalization", .since = 15, .types = FLOATS, .outputs = 3, BATCH_NORM(FLOATS, FLOATS),
     .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"InstanceNormalization", FLOATS_THEN_BFLOAT16(22), .operands = OPERANDS({"input"}, {"scale"}, {"B"}),
     .attrs = ATTR_DEFS(EPSILON), .flags = OP_HALF_AS_FLOAT, .shape = instance_norm_shape, .eval = group_norm_eval,
     LAYOUT_RULE(PER_IMAGE, .roles = "xcc"), .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    /* At first the scale and bias were for each group, and since opset 21 they are for each channel. */
    {"GroupNormalization", .since = 18, .until = 21, GROUP_NORM, .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"GroupNormalization", .since = 21, GROUP_NORM, .traits = TRAIT_NORMALISES | TRAIT_COMPOSITE},
    {"LRN", FLOATS_THEN_BFLOAT16(13),
     .attrs = ATTR_DEFS(FLOAT_ATTR("alpha", 1e-4F), FLOAT_ATTR("beta", 0.75F), FLOAT_ATTR("bias", 1),
                        REQUIRED_ATTR("size", INT)),
     .flags = OP_HALF_AS_FLOAT, .shape = lrn_shape, .eval = lrn_eval, LAYOUT_RULE(PER_CHANNEL, .roles = "x")},
    {0},
};
