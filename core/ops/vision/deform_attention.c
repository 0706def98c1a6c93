/* Multi-scale deformable attention, a plugin of TensorRT and of MMDeploy: each head of each query takes a weighted sum
 * of points that it samples from several images. */
#include <inttypes.h>

#include "core/ops/expect.h"
#include "core/ops/vision/interpolate.h"
#include "core/ops/vision/plugin.h"

enum { VALUE, SIZES, STARTS, PLACES, WEIGHTS };

static bool heads_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim batch = size_at(&in[VALUE], 0), heads = size_at(&in[VALUE], 2), levels = size_at(&in[SIZES], 0);
    Dim queries = size_at(&in[PLACES], 1), points = size_at(&in[PLACES], 4);
    out[0] = type_shaped(in[VALUE].dtype, SHAPE(batch, queries, heads, size_at(&in[VALUE], 3)));
    return expect_rank(cx, &in[VALUE], 4, "value") &&
           expect_shape(cx, &in[SIZES], SHAPE(levels, dim_of(2)), "spatial_shapes") &&
           expect_shape(cx, &in[STARTS], SHAPE(levels), "level_start_index") &&
           expect_shape(cx, &in[PLACES], SHAPE(batch, queries, heads, levels, points, dim_of(2)),
                        "sampling_locations") &&
           expect_shape(cx, &in[WEIGHTS], SHAPE(batch, queries, heads, levels, points), "attention_weights");
}

static bool joined_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!heads_shape(cx, n, in, out)) return false;
    out[0] = type_shaped(out->dtype, SHAPE(out->dims[0], out->dims[1], dim_mul(cx, out->dims[2], out->dims[3])));
    return true;
}

static bool levels_fit(Ctx *cx, const Tensor in[]) {
    int64_t keys = in[VALUE].dims[1];
    for (int64_t level = 0; level < in[SIZES].dims[0]; level++) {
        int64_t height = tensor_int(&in[SIZES], 2 * level), width = tensor_int(&in[SIZES], 2 * level + 1);
        int64_t start = tensor_int(&in[STARTS], level);
        if (height < 1 || width < 1 || start < 0 || height > (keys - start) / width)
            return fail(cx, E_BAD_DATA, "level %" PRId64 " does not lie within the %" PRId64 " keys", level, keys);
    }
    return true;
}

static bool attention_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t keys = in[VALUE].dims[1], heads = in[VALUE].dims[2], width = in[VALUE].dims[3];
    int64_t queries = in[PLACES].dims[1], levels = in[PLACES].dims[3], points = in[PLACES].dims[4];
    const double *places = in[PLACES].data, *weights = in[WEIGHTS].data;
    if (!levels_fit(cx, in)) return false;
    memset(out->data, 0, tensor_bytes(out));
    for (int64_t i = 0; i < tensor_count(&in[WEIGHTS]) && (i % 1024 || in_time(cx)); i++) {
        int64_t level = i / points % levels, row = i / points / levels, image = row / heads / queries;
        WindowAxis axes[] = {{tensor_int(&in[SIZES], 2 * level)}, {tensor_int(&in[SIZES], 2 * level + 1)}};
        double position[] = {places[2 * i + 1] * (double)axes[0].input - 0.5,
                             places[2 * i] * (double)axes[1].input - 0.5};
        int64_t first_key = image * keys + tensor_int(&in[STARTS], level);
        const double *pixels = tensor_at(&in[VALUE], (first_key * heads + row % heads) * width);
        double *sums = tensor_at(out, row * width);
        for (int64_t c = 0; c < width; c++)
            sums[c] += weights[i] * interpolate(pixels + c, heads * width, 0, position, axes, 2);
    }
    return ok(cx);
}

#define DEFORMABLE_ATTENTION                                                                             \
    .domain = PLUGIN_DOMAIN, .types = IEEE_FLOATS, .flags = OP_FLOATS_AS_DOUBLE, .eval = attention_eval, \
    .operands = OPERANDS({"value"}, {"spatial_shapes", INDICES}, {"level_start_index", INDICES},         \
                         {"sampling_locations"}, {"attention_weights"})

const OpDef deform_attention_ops[] = {
    {.name = "MultiscaleDeformableAttnPlugin_TRT", .shape = heads_shape, DEFORMABLE_ATTENTION},
    {.name = "MMCVMultiScaleDeformableAttention", .shape = joined_shape, DEFORMABLE_ATTENTION},
    {0},
};
