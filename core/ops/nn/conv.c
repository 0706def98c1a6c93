/* A convolution is a matrix product: the weights times a matrix that has a row for each channel and tap, and a column
 * for each position of the result. That matrix is made a panel at a time, unless direct_conv.h can do without it. */
#include "core/ops/nn/conv.h"

#include <inttypes.h>

#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"
#include "core/ops/nn/direct_conv.h"
#include "core/ops/nn/stencil.h"
#include "core/ops/vec.h"

static bool check_groups(Ctx *cx, const Node *n, const Type *weights) {
    int64_t groups = attr_int(n, "group");
    Dim count = size_at(weights, 0);
    if (groups > 0 && (!dim_is_number(count) || count.number % groups == 0)) return true;
    return fail(cx, E_BAD_MODEL, "the weights %s do not make %" PRId64 " groups", type_text(cx, weights), groups);
}

static bool set_channels(Ctx *cx, Dim channels, const Type *bias, Type *out) {
    if (type_has_rank(out)) out->dims[1] = channels;
    return expect_rank(cx, bias, 1, "the bias") && expect_size(cx, size_at(bias, 0), channels, "the size of the bias");
}

static Dim in_all_groups(Ctx *cx, const Node *n, const Type *weights) {
    return dim_mul(cx, size_at(weights, 1), dim_of(attr_int(n, "group")));
}

bool conv_result_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, const Type *bias, Type *out) {
    return window_shape(cx, n, x, weights, out) && check_groups(cx, n, weights) &&
           expect_size(cx, size_at(x, 1), in_all_groups(cx, n, weights), "the number of input channels") &&
           set_channels(cx, size_at(weights, 0), bias, out);
}

Dim conv_flop_count(Ctx *cx, const Type *weights, const Type *out) {
    if (!type_has_rank(weights)) return dim_unknown();
    return dim_mul(cx, dim_mul(cx, dim_of(2), type_span(cx, weights, 1, weights->rank)), type_count(cx, out));
}

VECTORISED void unfold_panel(const void *source, const Panel *panel) {
    const Unfolding *unfolding = source;
    const Window *window = unfolding->window;
    int64_t size = unfolding->element_size, stride = window->axes[window->rank - 1].stride;
    memset(panel->to, unfolding->padding, panel->rows * panel->stride * size);
    for (int64_t first = 0; first < window->taps && first < panel->rows; first++) {
        TapRun runs[WIDEST_PANEL];
        int64_t tap = (panel->first_row + first) % window->taps, channel = (panel->first_row + first) / window->taps;
        int run_count = window_tap_runs(window, tap, panel->first_column, (int)panel->columns, runs);
        for (int64_t row = first; row < panel->rows; row += window->taps, channel++) {
            for (const TapRun *run = runs; run < runs + run_count; run++) {
                char *to = (char *)panel->to + (row * panel->stride + run->output - panel->first_column) * size;
                const char *from = unfolding->planes + (channel * window->input_size + run->input) * size;
                if (size == sizeof(float))
                    copy_floats((float *)to, (const float *)from, stride, run->count);
                else if (size == 1 && stride == 1)
                    memcpy(to, from, run->count);
                else if (size == 1)
                    for (int64_t i = 0; i < run->count; i++) to[i] = from[i * stride];
                else
                    for (int64_t i = 0; i < run->count; i++)
                        memcpy(to + i * size, from + i * stride * size, sizeof(double));
            }
        }
    }
}

static bool reads_each_element_once(const Window *window) {
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++)
        if (axis->kernel != 1 || axis->stride != 1 || axis->input != axis->output) return false;
    return true;
}

/* `index` counts the groups of all images. */
static Product group_product(const Convolution *conv, int64_t index) {
    int64_t channels = conv->weights->dims[1], maps = conv->weights->dims[0] / conv->groups;
    int64_t first_map = index % conv->groups * maps, depth = channels * conv->window->taps;
    int64_t positions = conv->window->output_size;
    return (Product){conv->out->dtype,
                     maps,
                     positions,
                     depth,
                     .a = {tensor_at(conv->weights, first_map * depth), depth},
                     .b = {tensor_at(conv->x, index * channels * conv->window->input_size), positions},
                     .c = tensor_at(conv->out, index * maps * positions),
                     .c_stride = positions,
                     .row_bias = tensor_present(conv->bias) ? tensor_at(conv->bias, first_map) : NULL};
}

static void convolve_groups(const void *job, int64_t begin, int64_t end) {
    const Convolution *conv = job;
    for (int64_t index = begin; index < end; index++) {
        Product product = group_product(conv, index);
        Unfolding unfolding = {conv->window, product.b.at, (int64_t)dtype_size(product.dtype)};
        if (!reads_each_element_once(conv->window)) {
            product.b.at = &unfolding;
            product.make_panel = unfold_panel;
        }
        matrix_multiply(&product);
    }
}

static const float *aligned_floats(Ctx *cx, const Tensor *t) {
    return tensor_present(t) ? memcpy(TEMP(cx, float, tensor_count(t)), t->data, tensor_bytes(t)) : NULL;
}

bool convolve(Ctx *cx, const Node *n, const Tensor *x, const Tensor *weights, const Tensor *bias, Tensor *out) {
    if (tensor_count(out) == 0) return true;
    Window window = window_of(n, x, weights, out);
    Convolution conv = {&window, x, weights, bias, out, attr_int(n, "group")};
    if (weights->dims[1] == 1 && conv.groups > 1 && stencil_suits(&window, x))
        return stencil_apply(cx, &window,
                             (Stencil){WEIGHTED_SUM, aligned_floats(cx, weights), aligned_floats(cx, bias)}, x, out);
    if (!reads_each_element_once(&window) && direct_conv_suits(&conv)) return direct_conv_apply(cx, &conv);
    int64_t count = x->dims[0] * conv.groups;
    Product first = group_product(&conv, 0);
    if (count % parallel_threads() == 0 || count > 4 * parallel_threads())
        parallel_for(count, matrix_cost(&first), convolve_groups, &conv);
    else
        convolve_groups(&conv, 0, count);
    return true;
}

static bool conv_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!out[0].dtype) out[0].dtype = in[1].dtype;
    return conv_result_shape(cx, n, &in[0], &in[1], &in[2], &out[0]);
}

static bool conv_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor x = {0};
    bool done = tensor_cast(cx, &in[0], in[0].dtype, &x) && convolve(cx, n, &x, &in[1], &in[2], &out[0]);
    tensor_release(&x);
    return done;
}

static Dim conv_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return conv_flop_count(cx, &in[1], &out[0]);
}

static bool conv_transpose_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!out[0].dtype) out[0].dtype = in[1].dtype;
    return spread_window_shape(cx, n, &in[0], &in[1], &out[0]) && check_groups(cx, n, &in[1]) &&
           expect_size(cx, size_at(&in[0], 1), size_at(&in[1], 0), "the number of input channels") &&
           set_channels(cx, in_all_groups(cx, n, &in[1]), &in[2], &out[0]);
}

/* What some input positions add to the planes of one group: a row of `shares` for each map and tap. */
typedef struct {
    const Window *window;
    Vec shares, planes;
    int64_t first, count;
} Spreading;

static void spread_maps(const void *job, int64_t begin, int64_t end) {
    const Spreading *spreading = job;
    const Window *window = spreading->window;
    int64_t stride = window->axes[window->rank - 1].stride;
    for (int64_t tap = 0; tap < window->taps; tap++) {
        TapRun runs[WIDEST_PANEL];
        int run_count = window_tap_runs(window, tap, spreading->first, (int)spreading->count, runs);
        for (int64_t map = begin; map < end; map++)
            for (const TapRun *run = runs; run < runs + run_count; run++) {
                int64_t from = (map * window->taps + tap) * spreading->count + run->output - spreading->first;
                for (int64_t i = 0, to = map * window->input_size + run->input; i < run->count; i++, to += stride)
                    vec_set(spreading->planes, to,
                            vec_get(spreading->planes, to) + vec_get(spreading->shares, from + i));
            }
    }
}

static bool conv_transpose_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[0], *weights = &in[1];
    Window window = spread_window_of(n, x, weights, out);
    for (int64_t plane = 0; plane < tensor_span(out, 0, 2); plane++)
        vec_fill(vec_of(out, plane * window.input_size, window.input_size),
                 tensor_present(&in[2]) ? tensor_real(&in[2], plane % out->dims[1]) : 0);
    if (tensor_count(x) == 0) return true;

    int64_t groups = attr_int(n, "group"), channels = x->dims[1] / groups, maps = weights->dims[1];
    int64_t rows = maps * window.taps, positions = window.output_size, group_size = maps * window.input_size;
    Tensor shares;
    if (!tensor_alloc(cx, &shares, x->dtype, INTS(rows, WIDEST_PANEL))) return false;
    for (int64_t index = 0; index < x->dims[0] * groups; index++)
        for (int64_t first = 0; first < positions; first += WIDEST_PANEL) {
            int64_t count = positions - first < WIDEST_PANEL ? positions - first : WIDEST_PANEL;
            Factor a = {tensor_at(weights, index % groups * channels * rows), rows, true};
            Factor b = {tensor_at(x, index * channels * positions + first), positions};
            matrix_multiply(&(Product){x->dtype, rows, count, channels, a, b, shares.data, count});
            Spreading spreading = {&window, vec_whole(&shares), vec_of(out, index * group_size, group_size), first,
                                   count};
            parallel_for(maps, 8 * window.taps * count, spread_maps, &spreading);
        }
    tensor_release(&shares);
    return true;
}

static Dim conv_transpose_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return conv_flop_count(cx, &in[1], &in[0]);
}

#define CONVOLUTION                                                                                           \
    FLOATS_THEN_BFLOAT16(22), .operands = OPERANDS({"X"}, {"W", .role = OPERAND_WEIGHT}, {"B", 0, OPTIONAL}), \
                              .flags = OP_HALF_AS_FLOAT | OP_UNALIGNED

const OpDef conv_ops[] = {
    {"Conv", CONVOLUTION, .attrs = ATTR_DEFS(CONV_ATTRS), .shape = conv_shape, .eval = conv_eval, .flops = conv_flops,
     LAYOUT_RULE(CONVOLVES, .roles = "xwc", .kernel = "OI"), .traits = TRAIT_CONTRACTS | TRAIT_STRICT_RANK},
    {"ConvTranspose", CONVOLUTION,
     .attrs = ATTR_DEFS(CONV_ATTRS, OPTIONAL_ATTR("output_padding", INTS), OPTIONAL_ATTR("output_shape", INTS)),
     .shape = conv_transpose_shape, .eval = conv_transpose_eval, .flops = conv_transpose_flops,
     LAYOUT_RULE(CONVOLVES, .roles = "xwc", .kernel = "IO"), .traits = TRAIT_CONTRACTS | TRAIT_STRICT_RANK},
    {0},
};
