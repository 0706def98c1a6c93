/* Operators that go along one axis in order: the place of an extreme, and running totals. */
#include <math.h>

#include "core/ops/expect.h"
#include "core/ops/math/schemas.h"
#include "core/ops/vec.h"

/* A tensor as [outer, length, inner]. */
typedef struct {
    int64_t count, length, inner;
} Lines;

static bool lines_along(Ctx *cx, const Tensor *x, int64_t given_axis, Lines *lines) {
    int axis;
    if (!wrap_axis(cx, given_axis, x->rank, &axis)) return false;
    int64_t inner = tensor_span(x, axis + 1, x->rank);
    *lines = (Lines){tensor_span(x, 0, axis) * inner, x->dims[axis], inner};
    return true;
}

static int64_t line_start(Lines lines, int64_t line) {
    return line / lines.inner * lines.length * lines.inner + line % lines.inner;
}

static bool arg_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0].dtype = DT_INT64;
    int along;
    if (!type_has_rank(&in[0]) || !wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &along)) return ok(cx);
    out[0].rank = 0;
    for (int axis = 0; axis < in[0].rank; axis++)
        if (axis != along || attr_int(n, "keepdims"))
            out[0].dims[out[0].rank++] = axis == along ? dim_of(1) : in[0].dims[axis];
    return true;
}

/* NaN is neither above nor below anything. */
static bool is_above(const Tensor *x, int64_t i, int64_t j) {
    switch (x->dtype) {
    case DT_FLOAT: return ((const float *)x->data)[i] > ((const float *)x->data)[j];
    case DT_DOUBLE: return ((const double *)x->data)[i] > ((const double *)x->data)[j];
    case DT_INT64: return ((const int64_t *)x->data)[i] > ((const int64_t *)x->data)[j];
    default: return ((const uint64_t *)x->data)[i] > ((const uint64_t *)x->data)[j];
    }
}

static bool arg_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Lines lines;
    if (!lines_along(cx, &in[0], attr_int(n, "axis"), &lines)) return false;
    if (lines.length == 0) return fail(cx, E_BAD_DATA, "an empty axis has no extreme");
    bool largest = node_is(n, ONNX_ArgMax), last = attr_int(n, "select_last_index");
    int64_t step = last ? -lines.inner : lines.inner;
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t start = line_start(lines, line), best = start + (last ? (lines.length - 1) * lines.inner : 0);
        for (int64_t left = lines.length - 1, at = best + step; left > 0; left--, at += step)
            if (largest ? is_above(&in[0], at, best) : is_above(&in[0], best, at)) best = at;
        ((int64_t *)out[0].data)[line] = (best - start) / lines.inner;
    }
    return true;
}

static bool running_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    if (!expect_size(cx, type_count(cx, &in[1]), dim_of(1), "the size of 'axis'")) return false;
    Dim axis = type_item(&in[1], 0);
    return !type_has_rank(&in[0]) || !dim_is_number(axis) || wrap_axis(cx, axis.number, in[0].rank, &(int){0});
}

static bool running_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Lines lines;
    if (!lines_along(cx, &in[0], tensor_int(&in[1], 0), &lines)) return false;
    bool multiplies = node_is(n, ONNX_CumProd), exclusive = attr_int(n, "exclusive"), reverse = attr_int(n, "reverse");
    bool real = dtype_is_float(in[0].dtype);
    Vec x = vec_whole(&in[0]), result = vec_whole(&out[0]);
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t at = line_start(lines, line) + (reverse ? (lines.length - 1) * lines.inner : 0);
        double total = multiplies;
        uint64_t whole_total = multiplies;
        for (int64_t left = lines.length; left > 0; left--, at += reverse ? -lines.inner : lines.inner) {
            if (real) {
                double next = multiplies ? total * vec_get(x, at) : total + vec_get(x, at);
                vec_set(result, at, exclusive ? total : next);
                total = next;
            } else {
                uint64_t item = ((const uint64_t *)x.at)[at],
                         next = multiplies ? whole_total * item : whole_total + item;
                ((uint64_t *)result.at)[at] = exclusive ? whole_total : next;
                whole_total = next;
            }
        }
    }
    return true;
}

static bool log_running_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    return !type_has_rank(&in[0]) || wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &(int){0});
}

/* log(e^a + e^b) */
static double log_sum(double a, double b) {
    if (a == b) return a + M_LN2; /* the difference of two infinities would be NaN */
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static bool log_running_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Lines lines;
    if (!lines_along(cx, &in[0], attr_int(n, "axis"), &lines)) return false;
    Vec x = vec_whole(&in[0]), result = vec_whole(&out[0]);
    for (int64_t line = 0; line < lines.count; line++) {
        double total = -INFINITY;
        for (int64_t left = lines.length, at = line_start(lines, line); left > 0; left--, at += lines.inner) {
            total = log_sum(total, vec_get(x, at));
            vec_set(result, at, total);
        }
    }
    return true;
}

#define FINDS_EXTREME                                                                                                  \
    TYPES_THEN_BFLOAT16(IEEE_FLOATS | INTEGERS, 13),                                                                   \
        .attrs =                                                                                                       \
            ATTR_DEFS(INT_ATTR("axis", 0), INT_ATTR("keepdims", 1), INT_ATTR("select_last_index", 0, .since = 12)),    \
        .flags = OP_EXACT | WIDENED, .shape = arg_shape, LAYOUT_RULE(AXES, .drops_axes = true, .fills_padding = true), \
        .eval = arg_eval, .jumps = {.ties = FIRST_OPERAND}
#define KEEPS_RUNNING                                                                                               \
    .operands = OPERANDS({"x"}, {"axis", INDICES}),                                                                 \
    .attrs = ATTR_DEFS(INT_ATTR("exclusive", 0), INT_ATTR("reverse", 0)), .flags = WIDENED, .shape = running_shape, \
    .eval = running_eval

const OpDef along_axis_ops[] = {
    {"ArgMax", FINDS_EXTREME},
    {"ArgMin", FINDS_EXTREME},
    {"CumSum", .since = 11, .types = ONLY(FLOAT) | ONLY(DOUBLE) | WIDE_INTEGERS, .more_types = {{14, FLOATS}},
     KEEPS_RUNNING},
    {"CumProd", .since = 26, .types = FLOATS | WIDE_INTEGERS, KEEPS_RUNNING},
    {"LogCumSumExp", .since = 29, .types = FLOATS, .attrs = ATTR_DEFS(INT_ATTR("axis", 0)), .flags = WIDENED,
     .shape = log_running_shape, .eval = log_running_eval},
    {0},
};
