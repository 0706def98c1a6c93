#include <inttypes.h>

#include "core/base/simd.h"
#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"
#include "core/ops/nn/stencil.h"
#include "core/ops/vec.h"

/* Beyond this many taps, a sum is kept in double. */
enum { MOST_TAPS_SUMMED_AS_FLOAT = 64 };

static bool check_power(Ctx *cx, const Node *n) {
    return !attr_of(n, "p") || attr_int(n, "p") > 0 || fail(cx, E_BAD_MODEL, "'p' must be positive");
}

static bool pool_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!check_power(cx, n) || !window_shape(cx, n, &in[0], NULL, &out[0])) return false;
    if (n->out_count > 1) {
        out[1] = out[0];
        out[1].dtype = DT_INT64;
    }
    return true;
}

/* Lists where the window at one output position reads inside the input, in order, and returns how many there are. */
static int64_t window_offsets(const Window *window, int64_t position, int64_t offsets[]) {
    int64_t count = 1, span = 1;
    offsets[0] = 0;
    for (int i = window->rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t start = position % axis->output * axis->stride - axis->pad_begin;
        Span taps = steps_inside(start, axis->dilation, axis->kernel, axis->input);
        for (int64_t tap = taps.end - 1; tap >= taps.begin; tap--)
            for (int64_t j = 0; j < count; j++)
                offsets[(tap - taps.begin) * count + j] = offsets[j] + (start + tap * axis->dilation) * span;
        count *= taps.end - taps.begin;
        position /= axis->output;
        span *= axis->input;
    }
    return count;
}

/* What AveragePool divides by. The overhang that `ceil_mode` adds never counts. */
static double window_size(const Window *window, int64_t position, bool with_padding) {
    double size = 1;
    for (int i = window->rank - 1; i >= 0; position /= window->axes[i--].output) {
        const WindowAxis *axis = &window->axes[i];
        int64_t start = position % axis->output * axis->stride - (with_padding ? 0 : axis->pad_begin);
        Span taps = steps_inside(start, axis->dilation, axis->kernel,
                                 axis->input + (with_padding ? axis->pad_begin + axis->pad_end : 0));
        size *= (double)(taps.end - taps.begin);
    }
    return size > 0 ? size : 1;
}

static int64_t column_major(const Window *window, int64_t offset) {
    int64_t turned = 0;
    for (int i = window->rank - 1; i >= 0; offset /= window->axes[i--].input)
        turned = turned * window->axes[i].input + offset % window->axes[i].input;
    return turned;
}

static int64_t largest_among(Vec plane, const int64_t offsets[], int64_t count) {
    int64_t best = count > 0 ? offsets[0] : -1;
    for (int64_t i = 1; i < count; i++)
        if (vec_get(plane, offsets[i]) > vec_get(plane, best) || isnan(vec_get(plane, offsets[i]))) best = offsets[i];
    return best;
}

/* Without a power it is a plain sum. */
static double norm_among(Vec plane, const int64_t offsets[], int64_t count, double power) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += power > 0 ? pow(fabs(vec_get(plane, offsets[i])), power) : vec_get(plane, offsets[i]);
    return power > 0 ? pow(sum, 1 / power) : sum;
}

/* Any pool, of any rank. `indices` may be absent. */
static void pool_each_position(Ctx *cx, const Node *n, const Window *window, const Tensor *x, Tensor *out,
                               Tensor *indices) {
    bool largest = node_is(n, ONNX_MaxPool), averages = node_is(n, ONNX_AveragePool),
         turned = attr_int(n, "storage_order");
    bool with_padding = attr_int(n, "count_include_pad");
    double power = (double)attr_int(n, "p");
    int64_t room = 1, planes = tensor_span(out, 0, 2);
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++)
        room *= axis->input == 0 ? 1 : axis->kernel < axis->input ? axis->kernel : axis->input;
    int64_t *offsets = TEMP(cx, int64_t, window->input_size ? room : 1);
    Vec result = vec_whole(out);
    for (int64_t position = 0; position < window->output_size && in_time(cx); position++) {
        int64_t count = window->input_size ? window_offsets(window, position, offsets) : 0;
        double divisor = averages ? window_size(window, position, with_padding) : 1;
        for (int64_t p = 0, at = position; p < planes; p++, at += window->output_size) {
            Vec plane = vec_of(x, p * window->input_size, window->input_size);
            if (!largest) {
                vec_set(result, at, norm_among(plane, offsets, count, power) / divisor);
                continue;
            }
            int64_t best = largest_among(plane, offsets, count);
            vec_set(result, at, best < 0 ? -INFINITY : vec_get(plane, best));
            if (tensor_present(indices))
                ((int64_t *)indices->data)[at] =
                    best < 0 ? -1 : p * window->input_size + (turned ? column_major(window, best) : best);
        }
    }
}

static bool max_pool_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Window window = window_of(n, &in[0], NULL, &out[0]);
    DType real = in[0].dtype == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
    Tensor x = {0}, shape = out[0];
    if (real != out[0].dtype) { /* 8-bit integers are pooled as floats, and the caller converts the result */
        tensor_release(&out[0]);
        if (!tensor_alloc(cx, &out[0], real, tensor_dims(&shape))) return false;
    }
    if (!tensor_cast(cx, &in[0], real, &x)) return false;
    if (!node_has_output(n, 1) && stencil_suits(&window, &x))
        stencil_apply(cx, &window, (Stencil){MAXIMUM}, &x, &out[0]);
    else
        pool_each_position(cx, n, &window, &x, &out[0], node_has_output(n, 1) ? &out[1] : &(Tensor){0});
    float *maxima = dtype_is_float(shape.dtype) ? NULL : out[0].data; /* a window of padding alone gives -inf */
    for (int64_t i = 0, count = tensor_count(out); maxima && i < count; i++)
        maxima[i] = fmaxf(maxima[i], (float)dtypes[shape.dtype].lowest);
    tensor_release(&x);
    return ok(cx);
}

static bool sum_pool_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Window window = window_of(n, &in[0], NULL, &out[0]);
    if (!node_is(n, ONNX_AveragePool) || window.taps > MOST_TAPS_SUMMED_AS_FLOAT || !stencil_suits(&window, &in[0])) {
        pool_each_position(cx, n, &window, &in[0], &out[0], &(Tensor){0});
        return ok(cx);
    }
    if (!stencil_apply(cx, &window, (Stencil){PLAIN_SUM}, &in[0], &out[0])) return false;
    bool with_padding = attr_int(n, "count_include_pad");
    float *divisors = TEMP(cx, float, window.output_size);
    for (int64_t i = 0; i < window.output_size; i++) divisors[i] = (float)window_size(&window, i, with_padding);
    for (float *plane = out->data, *end = plane + tensor_count(out); plane < end; plane += window.output_size) {
        SIMD for (int64_t i = 0; i < window.output_size; i++) plane[i] /= divisors[i];
    }
    return true;
}

static Dim pool_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Dim flops = type_count(cx, &out[0]);
    Ints kernel = attr_ints(n, "kernel_shape");
    EACH(size, kernel) flops = dim_mul(cx, flops, dim_of(*size));
    return flops;
}

static bool global_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    if (type_has_rank(&in[0]) && in[0].rank < 2) return fail(cx, E_BAD_MODEL, "it needs a batch and channels");
    for (int axis = 2; axis < in[0].rank; axis++) out[0].dims[axis] = dim_of(1);
    return check_power(cx, n);
}

static double plane_norm(Vec plane, double power) {
    double sum = 0;
    for (int64_t i = 0; i < plane.count; i++) sum += pow(fabs(vec_get(plane, i)), power);
    return pow(sum, 1 / power);
}

static bool global_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    bool largest = node_is(n, ONNX_GlobalMaxPool);
    double power = (double)attr_int(n, "p");
    int64_t size = tensor_span(&in[0], 2, in[0].rank);
    Vec result = vec_whole(&out[0]);
    for (int64_t i = 0; i < result.count; i++) {
        Vec plane = vec_of(&in[0], i * size, size);
        vec_set(result, i,
                largest     ? vec_max(plane)
                : power > 0 ? plane_norm(plane, power)
                            : vec_sum(plane) / (double)size);
    }
    return true;
}

static Dim global_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) { return type_count(cx, &in[0]); }

static bool unpool_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!spread_window_shape(cx, n, &in[0], NULL, &out[0]) ||
        !expect_size(cx, type_count(cx, &in[1]), type_count(cx, &in[0]), "the number of indices"))
        return false;
    if (!type_present(&in[2])) return true;
    for (int axis = 0; axis < out[0].rank; axis++) out[0].dims[axis] = type_item(&in[2], axis);
    return !type_has_rank(&out[0]) ||
           expect_size(cx, type_count(cx, &in[2]), dim_of(out[0].rank), "the length of 'output_shape'");
}

static bool unpool_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Vec x = vec_whole(&in[0]), result = vec_whole(&out[0]);
    vec_fill(result, 0);
    for (int64_t i = 0; i < x.count; i++) {
        int64_t index = ((const int64_t *)in[1].data)[i];
        if (index < 0 || index >= result.count)
            return fail(cx, E_BAD_DATA, "the index %" PRId64 " lies outside its result", index);
        vec_set(result, index, vec_get(x, i));
    }
    return true;
}

#define POOL_ATTRS(ceil_mode_since, dilations_since)                                                       \
    WINDOW_ATTRS, REQUIRED_ATTR("kernel_shape", INTS), INT_ATTR("ceil_mode", 0, .since = ceil_mode_since), \
        OPTIONAL_ATTR("dilations", INTS, .since = dilations_since)
#define POOLING LAYOUT_RULE(POOLS, .roles = "x")
#define SUMS                                                                                                  \
    FLOATS_THEN_BFLOAT16(22), .flags = OP_HALF_AS_FLOAT, .shape = pool_shape, POOLING, .eval = sum_pool_eval, \
                              .flops = pool_flops
#define PICKS .flags = OP_HALF_AS_FLOAT | OP_EXACT, .shape = pool_shape, POOLING, .eval = max_pool_eval
#define GLOBAL FLOATS_THEN_BFLOAT16(22), .shape = global_shape, POOLING, .eval = global_eval

const OpDef pool_ops[] = {
    {"MaxPool", .until = 8, .types = IEEE_FLOATS, .attrs = ATTR_DEFS(POOL_ATTRS(10, 10)), PICKS,
     .traits = TRAIT_OPTIONAL_OUTPUTS},
    {"MaxPool", .since = 8, .types = IEEE_FLOATS, .more_types = {{12, ONLY(INT8) | ONLY(UINT8)}, {22, ONLY(BFLOAT16)}},
     .attrs = ATTR_DEFS(POOL_ATTRS(10, 10), INT_ATTR("storage_order", 0)), .outputs = 2, PICKS,
     .traits = TRAIT_OPTIONAL_OUTPUTS},
    {"AveragePool", .attrs = ATTR_DEFS(POOL_ATTRS(10, 19), INT_ATTR("count_include_pad", 0, .since = 7)), SUMS},
    {"LpPool", .since = 2, .attrs = ATTR_DEFS(POOL_ATTRS(18, 18), INT_ATTR("p", 2)), SUMS},
    {"GlobalMaxPool", GLOBAL, .flags = OP_HALF_AS_FLOAT | OP_EXACT},
    {"GlobalAveragePool", GLOBAL, .flags = OP_HALF_AS_FLOAT, .flops = global_flops},
    {"GlobalLpPool", .since = 2, GLOBAL, .attrs = ATTR_DEFS(INT_ATTR("p", 2)), .flags = OP_HALF_AS_FLOAT,
     .flops = global_flops},
    {"MaxUnpool", .since = 9, FLOATS_THEN_BFLOAT16(22),
     .operands = OPERANDS({"X"}, {"I", ONLY(INT64)}, {"output_shape", ONLY(INT64), OPTIONAL}),
     .attrs =
         ATTR_DEFS(REQUIRED_ATTR("kernel_shape", INTS), OPTIONAL_ATTR("pads", INTS), OPTIONAL_ATTR("strides", INTS)),
     .flags = OP_HALF_AS_FLOAT | OP_EXACT, .shape = unpool_shape, .eval = unpool_eval},
    {0},
};
