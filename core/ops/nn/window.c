#include "core/ops/nn/window.h"

#include <inttypes.h>

#include "core/ops/expect.h"

/* So that products of two settings, and their sums, cannot overflow. */
#define LARGEST_SETTING (INT64_C(1) << 30)

typedef enum { PAD_AS_GIVEN, PAD_NONE, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_UNKNOWN } AutoPad;

static AutoPad auto_pad_of(const Node *n) {
    const char *mode = attr_string(n, "auto_pad");
    if (!*mode || same(mode, "NOTSET")) return PAD_AS_GIVEN;
    if (same(mode, "VALID")) return PAD_NONE;
    return same(mode, "SAME_UPPER") ? PAD_SAME_UPPER : same(mode, "SAME_LOWER") ? PAD_SAME_LOWER : PAD_UNKNOWN;
}

static bool pads_to_same(const Node *n) { return auto_pad_of(n) == PAD_SAME_UPPER || auto_pad_of(n) == PAD_SAME_LOWER; }

static int64_t setting(const Node *n, const char *name, int index, int64_t otherwise) {
    Ints values = attr_ints(n, name);
    return index < values.count ? values.at[index] : otherwise;
}

static bool check_setting(Ctx *cx, const Node *n, const char *name, int count, int64_t lowest) {
    Ints values = attr_ints(n, name);
    if (values.count && values.count != count)
        return fail(cx, E_BAD_MODEL, "'%s' has %d values, and must have %d", name, values.count, count);
    EACH(value, values)
        if (*value < lowest || *value > LARGEST_SETTING)
            return fail(cx, E_BAD_MODEL, "'%s' cannot hold %" PRId64, name, *value);
    return true;
}

/* What the attributes say about one axis. */
static WindowAxis axis_settings(const Node *n, int axis, int rank) {
    bool padded = auto_pad_of(n) == PAD_AS_GIVEN;
    return (WindowAxis){.kernel = setting(n, "kernel_shape", axis, 0),
                        .stride = setting(n, "strides", axis, 1),
                        .dilation = setting(n, "dilations", axis, 1),
                        .pad_begin = padded ? setting(n, "pads", axis, 0) : 0,
                        .pad_end = padded ? setting(n, "pads", rank + axis, 0) : 0};
}

/* Gives `out` its rank, if anything tells it, and the batch and channels of `x`. */
static bool start_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, Type *out) {
    int kernel_rank = attr_ints(n, "kernel_shape").count;
    int rank = type_has_rank(x) ? x->rank : weights ? weights->rank : RANK_UNKNOWN;
    if (rank == RANK_UNKNOWN && kernel_rank) rank = kernel_rank + 2;
    if (!set_rank(cx, out, rank) || rank == RANK_UNKNOWN) return ok(cx);
    if (rank < 3) return fail(cx, E_BAD_MODEL, "it needs a batch, channels and a spatial axis, but has rank %d", rank);
    if (weights && !expect_rank(cx, weights, rank, "the weights")) return false;
    if (!weights && !kernel_rank) return fail(cx, E_BAD_MODEL, "'kernel_shape' is empty");
    if (auto_pad_of(n) == PAD_UNKNOWN)
        return fail(cx, E_BAD_MODEL, "'auto_pad' must be NOTSET, VALID, SAME_UPPER or SAME_LOWER");
    for (int axis = 0; axis < 2 && type_has_rank(x); axis++) out->dims[axis] = x->dims[axis];
    return check_setting(cx, n, "kernel_shape", rank - 2, 1) && check_setting(cx, n, "strides", rank - 2, 1) &&
           check_setting(cx, n, "dilations", rank - 2, 1) && check_setting(cx, n, "pads", 2 * (rank - 2), 0) &&
           check_setting(cx, n, "output_padding", rank - 2, 0);
}

/* The input positions that a window covers, from its first tap to its last. */
static bool window_reach(Ctx *cx, const WindowAxis *settings, const Type *weights, int axis, Dim *reach) {
    Dim kernel = weights && type_has_rank(weights) ? weights->dims[2 + axis] : dim_unknown();
    if (settings->kernel) {
        if (!expect_size(cx, kernel, dim_of(settings->kernel), "a size of the kernel")) return false;
        kernel = dim_of(settings->kernel);
    }
    if (dim_is_number(kernel) && (kernel.number < 1 || kernel.number > LARGEST_SETTING))
        return fail(cx, E_BAD_MODEL, "a kernel cannot have a size of %" PRId64, kernel.number);
    *reach = dim_add(cx, dim_mul(cx, dim_sub(cx, kernel, dim_of(1)), dim_of(settings->dilation)), dim_of(1));
    return true;
}

static Dim window_count(Ctx *cx, const Node *n, const WindowAxis *settings, Dim input, Dim reach, bool pools) {
    Dim stride = dim_of(settings->stride);
    if (pads_to_same(n)) return dim_ceil_div(cx, input, stride);
    int64_t pad_end = settings->pad_end;
    if (attr_int(n, "ceil_mode")) {
        /* Rounding up is more padding, but no window may start past the input. */
        if (!dim_is_number(reach)) return dim_unknown();
        pad_end += settings->stride - 1;
        if (pad_end >= reach.number) pad_end = reach.number - 1;
    }
    Dim room = dim_sub(cx, dim_add(cx, input, dim_of(settings->pad_begin + pad_end + settings->stride)), reach);
    if (!pools || settings->stride == 1 || dim_lowest(room) >= settings->stride) return dim_floor_div(cx, room, stride);
    /* ONNX's inference and ONNX Runtime round towards zero, so a first window may overhang by less than a stride. */
    return dim_add(cx, dim_div(cx, dim_sub(cx, room, stride), stride), dim_of(1));
}

/* Before opset 22, ONNX's inference counts a last window that starts in the padding, and runtimes do not. */
static bool count_is_disputed(const Node *n, const WindowAxis *settings, Dim input, Dim reach, Dim count) {
    if (n->opset >= 22 || *n->domain || !attr_int(n, "ceil_mode") || !dim_is_number(count)) return false;
    return (count.number - 1) * settings->stride + reach.number <
           input.number + settings->pad_begin + settings->pad_end;
}

bool window_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, Type *out) {
    if (!start_shape(cx, n, x, weights, out)) return false;
    for (int axis = 0; axis < x->rank - 2; axis++) {
        WindowAxis settings = axis_settings(n, axis, x->rank - 2);
        Dim reach = {0}, input = x->dims[2 + axis];
        if (!window_reach(cx, &settings, weights, axis, &reach)) return false;
        Dim count = out->dims[2 + axis] = window_count(cx, n, &settings, input, reach, !weights);
        if (dim_is_number(count) && count.number < (weights || pads_to_same(n) ? 1 : 0))
            return fail(cx, E_BAD_MODEL, "a window of %s does not fit in axis %d of %s", dim_text(cx, reach), 2 + axis,
                        type_text(cx, x));
        /* A result that stated either number, or was built on it, would fail the checker or the run. */
        if (!x->data && count_is_disputed(n, &settings, input, reach, count)) out->dims[2 + axis] = dim_unknown();
    }
    return true;
}

bool spread_window_shape(Ctx *cx, const Node *n, const Type *x, const Type *weights, Type *out) {
    if (!start_shape(cx, n, x, weights, out) || !type_has_rank(out)) return ok(cx);
    int rank = out->rank - 2;
    Ints wanted = attr_ints(n, "output_shape");
    if (!check_setting(cx, n, "output_shape", wanted.count == out->rank ? out->rank : rank, 0)) return false;
    for (int axis = 0; axis < rank; axis++) {
        WindowAxis settings = axis_settings(n, axis, rank);
        Dim reach = {0}, input = type_has_rank(x) ? x->dims[2 + axis] : dim_unknown();
        if (!window_reach(cx, &settings, weights, axis, &reach)) return false;
        Dim size = dim_mul(cx, input, dim_of(settings.stride));
        int64_t extra = setting(n, "output_padding", axis, 0) - settings.stride - settings.pad_begin - settings.pad_end;
        Dim beyond = dim_add(cx, reach, dim_of(extra));
        size = dim_add(cx, size, pads_to_same(n) ? dim_min(cx, beyond, dim_of(0)) : beyond);
        if (wanted.count) size = dim_of(wanted.at[wanted.count - rank + axis]);
        if (dim_is_number(size) && size.number < 0)
            return fail(cx, E_BAD_MODEL, "the padding is larger than axis %d of the result", 2 + axis);
        out->dims[2 + axis] = size;
    }
    return true;
}

static Window window_between(const Node *n, const Tensor *input, const Tensor *weights, const Tensor *output) {
    Window window = {.rank = input->rank - 2, .input_size = 1, .output_size = 1, .taps = 1};
    for (int i = 0; i < window.rank; i++) {
        WindowAxis *axis = &window.axes[i];
        *axis = axis_settings(n, i, window.rank);
        if (weights) axis->kernel = weights->dims[2 + i];
        window.input_size *= axis->input = input->dims[2 + i];
        window.output_size *= axis->output = output->dims[2 + i];
        if (__builtin_mul_overflow(window.taps, axis->kernel, &window.taps)) window.taps = INT64_MAX;
    }
    return window;
}

static void share_padding(const Node *n, WindowAxis *axis, int64_t extra) {
    int64_t total = (axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1 + extra - axis->input;
    if (total < 0) total = 0;
    axis->pad_begin = auto_pad_of(n) == PAD_SAME_UPPER ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

Window window_of(const Node *n, const Tensor *x, const Tensor *weights, const Tensor *out) {
    Window window = window_between(n, x, weights, out);
    for (int i = 0; i < window.rank && pads_to_same(n); i++) share_padding(n, &window.axes[i], 0);
    return window;
}

Window spread_window_of(const Node *n, const Tensor *x, const Tensor *weights, const Tensor *out) {
    Window window = window_between(n, out, weights, x);
    for (int i = 0; i < window.rank && (pads_to_same(n) || attr_ints(n, "output_shape").count); i++)
        share_padding(n, &window.axes[i], setting(n, "output_padding", i, 0));
    return window;
}

/* How many steps from 0 reach `distance` or beyond, but at most `count`. */
static int64_t steps_to(int64_t distance, int64_t step, int64_t count) {
    if (distance <= 0) return 0;
    int64_t steps = step == 1 ? distance : (distance + step - 1) / step;
    return steps < count ? steps : count;
}

Span steps_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
    return (Span){steps_to(-start, step, count), steps_to(size - start, step, count)};
}

int window_tap_runs(const Window *window, int64_t tap, int64_t first, int count, TapRun runs[]) {
    int last = window->rank - 1, found = 0;
    int64_t shift[MAX_SPATIAL], index[MAX_SPATIAL], rest = first;
    for (int i = last; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        shift[i] = tap % axis->kernel * axis->dilation - axis->pad_begin;
        tap /= axis->kernel;
        index[i] = rest % axis->output;
        rest /= axis->output;
    }
    const WindowAxis *row = &window->axes[last];
    Span inside = steps_inside(shift[last], row->stride, row->output, row->input);
    for (int64_t start = first - index[last], stop = first + count; start < stop; start += row->output) {
        int64_t begin = first - start > inside.begin ? first - start : inside.begin;
        int64_t end = stop - start < inside.end ? stop - start : inside.end, input_row = 0;
        for (int i = 0; i < last && begin < end; i++) {
            int64_t position = index[i] * window->axes[i].stride + shift[i];
            if (position < 0 || position >= window->axes[i].input)
                end = begin;
            else
                input_row = input_row * window->axes[i].input + position;
        }
        if (begin < end)
            runs[found++] =
                (TapRun){start + begin, input_row * row->input + begin * row->stride + shift[last], end - begin};
        for (int i = last - 1; i >= 0 && ++index[i] == window->axes[i].output; i--) index[i] = 0;
    }
    return found;
}
