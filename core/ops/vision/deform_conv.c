/* A convolution whose every tap is moved by a learnt offset. */
#include "core/ops/expect.h"
#include "core/ops/matrix.h"
#include "core/ops/nn/conv.h"
#include "core/ops/vision/interpolate.h"
#include "core/ops/vision/plugin.h"

enum { X, W, OFFSET, B, MASK };

static bool deform_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim groups = dim_of(attr_int(n, "offset_group")), channels;
    if (!conv_result_shape(cx, n, &in[X], &in[W], &in[B], &out[0]) || !expect_at_least(cx, groups, 1, "offset_group") ||
        !expect_multiple(cx, size_at(&in[X], 1), groups, &channels, "the channel count"))
        return false;
    if (!type_has_rank(&out[0]) || !type_has_rank(&in[W])) return true;
    Type mask = out[0], offset = out[0];
    mask.dims[1] = dim_mul(cx, groups, type_span(cx, &in[W], 2, in[W].rank));
    offset.dims[1] = dim_mul(cx, mask.dims[1], dim_of(in[W].rank - 2));
    return expect_shape(cx, &in[OFFSET], (Shape){offset.dims, offset.rank}, "offset") &&
           expect_shape(cx, &in[MASK], (Shape){mask.dims, mask.rank}, "mask");
}

static Dim deform_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return conv_flop_count(cx, &in[W], &out[0]);
}

/* What one tap reads from one plane for each output. `field` counts the taps of every image and offset group. */
static void sample_tap(const Tensor in[], const Window *w, int64_t plane, int64_t field, double *samples) {
    const double *offsets = tensor_at(&in[OFFSET], field * w->rank * w->output_size), *mask = in[MASK].data;
    for (int64_t i = 0; i < w->output_size; i++) {
        double position[MAX_SPATIAL] = {0};
        int64_t output = i, tap = field % w->taps;
        for (int a = w->rank - 1; a >= 0; a--) {
            const WindowAxis *axis = &w->axes[a];
            int64_t unmoved =
                output % axis->output * axis->stride + tap % axis->kernel * axis->dilation - axis->pad_begin;
            position[a] = (double)unmoved + offsets[a * w->output_size + i];
            output /= axis->output;
            tap /= axis->kernel;
        }
        samples[i] = interpolate(in[X].data, 1, plane, position, w->axes, w->rank) *
                     (mask ? mask[field * w->output_size + i] : 1);
    }
}

static bool deform_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Window w = window_of(n, &in[X], &in[W], &out[0]);
    int64_t groups = attr_int(n, "group"), channels = in[W].dims[1], maps = in[W].dims[0] / groups;
    int64_t depth = channels * w.taps, sharing_offsets = in[X].dims[1] / attr_int(n, "offset_group");
    Tensor samples;
    if (!tensor_alloc(cx, &samples, DT_DOUBLE, INTS(depth, w.output_size))) return false;
    for (int64_t part = 0; part < in[X].dims[0] * groups && in_time(cx); part++) {
        for (int64_t row = 0; row < depth; row++) {
            int64_t plane = part * channels + row / w.taps;
            sample_tap(in, &w, plane, plane / sharing_offsets * w.taps + row % w.taps,
                       tensor_at(&samples, row * w.output_size));
        }
        int64_t first_map = part % groups * maps;
        matrix_multiply(&(Product){
            DT_DOUBLE, maps, w.output_size, depth, .a = {tensor_at(&in[W], first_map * depth), depth},
            .b = {samples.data, w.output_size}, .c = tensor_at(&out[0], part * maps * w.output_size),
            .c_stride = w.output_size, .row_bias = tensor_present(&in[B]) ? tensor_at(&in[B], first_map) : NULL});
    }
    tensor_release(&samples);
    return ok(cx);
}

#define DEFORM_CONV                                                                                                  \
    .types = IEEE_FLOATS, .operands = OPERANDS({"X"}, {"W"}, {"offset"}, {"B", 0, OPTIONAL}, {"mask", 0, OPTIONAL}), \
    .attrs =                                                                                                         \
        ATTR_DEFS(OPTIONAL_ATTR("kernel_shape", INTS), OPTIONAL_ATTR("strides", INTS), OPTIONAL_ATTR("pads", INTS),  \
                  OPTIONAL_ATTR("dilations", INTS), INT_ATTR("group", 1), INT_ATTR("offset_group", 1)),              \
    .flags = OP_FLOATS_AS_DOUBLE, .shape = deform_shape, .eval = deform_eval, .flops = deform_flops

const OpDef deform_conv_ops[] = {
    {.name = "DeformConv", .since = 19, BFLOAT16_SINCE(22), DEFORM_CONV, .traits = TRAIT_CONTRACTS},
    {.name = "MMCVDeformConv2d", .domain = PLUGIN_DOMAIN, DEFORM_CONV, .traits = TRAIT_CONTRACTS},
    {.name = "MMCVModulatedDeformConv2d", .domain = PLUGIN_DOMAIN, DEFORM_CONV, .traits = TRAIT_CONTRACTS},
    {0},
};
