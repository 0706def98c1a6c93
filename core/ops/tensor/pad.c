/* Operators that put a constant, or a border, around or among the elements. */
#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/ops/expect.h"
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP, NO_SUCH_PAD } PadMode;

/* Negative padding crops first, and leaves `kept` elements from `first`. They go to `before` in the result. */
typedef struct {
    int64_t first, kept, before;
} PadAxis;

typedef struct {
    const Tensor *from;
    Tensor *to;
    PadMode mode;
    const void *constant;
    PadAxis axes[MAX_RANK];
} Padding;

static PadMode pad_mode(const Node *n) {
    static const char *const names[] = {"constant", "reflect", "edge", "wrap"};
    PadMode mode = PAD_CONSTANT;
    while (mode < NO_SUCH_PAD && !same(names[mode], attr_string(n, "mode"))) mode++;
    return mode;
}

/* The input's index for one of the result's, or -1 for the constant. */
static int64_t source_index(PadMode mode, const PadAxis *axis, int64_t index) {
    index -= axis->before;
    if (index >= 0 && index < axis->kept) return axis->first + index;
    if (mode == PAD_CONSTANT) return -1;
    if (mode == PAD_EDGE || axis->kept == 1) return axis->first + (index < 0 ? 0 : axis->kept - 1);
    int64_t period = mode == PAD_WRAP ? axis->kept : 2 * (axis->kept - 1);
    index = (index % period + period) % period;
    return axis->first + (index < axis->kept ? index : period - index);
}

static void pad_border(const Padding *p, char *row, const char *source, int64_t begin, int64_t end) {
    size_t size = dtype_size(p->to->dtype);
    for (int64_t i = begin; i < end; i++) {
        int64_t index = source ? source_index(p->mode, &p->axes[p->to->rank - 1], i) : -1;
        copy_element(row + i * size, index < 0 ? p->constant : source + index * size, size);
    }
}

static const char *source_row(const Padding *p, int64_t row) {
    int last = p->to->rank - 1;
    int64_t offset = 0, stride = p->from->dims[last];
    for (int axis = last - 1; axis >= 0; axis--) {
        int64_t index = source_index(p->mode, &p->axes[axis], row % p->to->dims[axis]);
        if (index < 0) return NULL;
        offset += index * stride;
        stride *= p->from->dims[axis];
        row /= p->to->dims[axis];
    }
    return p->axes[last].kept ? tensor_at(p->from, offset) : NULL;
}

static void pad_rows(const void *job, int64_t begin, int64_t end) {
    const Padding *p = job;
    const PadAxis *last = &p->axes[p->to->rank - 1];
    int64_t width = p->to->dims[p->to->rank - 1];
    size_t size = dtype_size(p->to->dtype);
    for (int64_t i = begin; i < end; i++) {
        char *row = tensor_at(p->to, i * width);
        const char *source = source_row(p, i);
        pad_border(p, row, source, 0, source ? last->before : width);
        if (!source) continue;
        memcpy(row + last->before * size, source + last->first * size, last->kept * size);
        pad_border(p, row, source, last->before + last->kept, width);
    }
}

/* `befores` has an entry for each axis; the result's shape says the rest. */
static bool pad(Ctx *cx, Padding *p, const int64_t befores[]) {
    if (p->to->rank == 0) {
        tensor_fill(p->to, p->from->data);
        return true;
    }
    for (int i = 0; i < p->to->rank; i++) {
        int64_t size = p->from->dims[i], room = p->to->dims[i], before = befores[i];
        PadAxis *axis = &p->axes[i];
        axis->first = before >= 0 ? 0 : before < -size ? size : -before;
        axis->before = before <= 0 ? 0 : before > room ? room : before;
        axis->kept = size - axis->first < room - axis->before ? size - axis->first : room - axis->before;
        if (axis->kept == 0 && p->mode != PAD_CONSTANT)
            return fail(cx, E_BAD_DATA, "an axis with no elements can be padded only with a constant");
    }
    int last = p->to->rank - 1;
    parallel_for(tensor_span(p->to, 0, last), p->to->dims[last] + 10, pad_rows, p);
    return true;
}

static bool pad_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (pad_mode(n) == NO_SUCH_PAD)
        return fail(cx, E_BAD_MODEL, "its mode is '%s', and must be constant, reflect, edge or wrap",
                    attr_string(n, "mode"));
    if (!type_has_rank(in) || !absent_or_constant(&in[3])) return set_rank(cx, out, in->rank);
    Axes axes;
    if (!axes_of_operand(cx, &in[3], in->rank, in->rank, &axes) || !expect_length(cx, &in[1], 2 * axes.count, "pads"))
        return false;
    *out = *in;
    for (int i = 0; i < axes.count; i++) {
        Dim *size = &out->dims[axes.at[i]];
        *size = dim_add(cx, *size, dim_add(cx, type_item(&in[1], i), type_item(&in[1], axes.count + i)));
        if (dim_highest(*size) < 0) return fail(cx, E_BAD_MODEL, "it crops more than axis %d holds", axes.at[i]);
    }
    return true;
}

static bool pad_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Axes axes;
    Type given_axes = type_of_tensor(&in[3]);
    axes_of_operand(cx, &given_axes, in->rank, in->rank, &axes);
    int64_t befores[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) befores[axes.at[i]] = tensor_int(&in[1], i);
    bool has_constant = tensor_present(&in[2]) && tensor_count(&in[2]) > 0;
    return pad(cx, &(Padding){in, out, pad_mode(n), has_constant ? in[2].data : zero_element(in->dtype)}, befores);
}

static bool center_crop_pad_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (!type_has_rank(in)) return true;
    Axes axes;
    Type sizes = *out;
    bool listed = attr_of(n, "axes") ? axes_of_ints(cx, attr_ints(n, "axes"), in->rank, &axes)
                                     : axes_of_operand(cx, &(Type){0}, in->rank, in->rank, &axes);
    if (!listed || !expect_length(cx, &in[1], axes.count, "shape") || !shape_from_operand(cx, &in[1], &sizes))
        return false;
    *out = *in;
    for (int i = 0; i < axes.count; i++) out->dims[axes.at[i]] = sizes.dims[i];
    return true;
}

static bool center_crop_pad_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t befores[MAX_RANK] = {0};
    for (int axis = 0; axis < in->rank; axis++) befores[axis] = (out->dims[axis] - in->dims[axis]) / 2;
    return pad(cx, &(Padding){in, out, PAD_CONSTANT, zero_element(in->dtype)}, befores);
}

static bool trilu_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    *out = *in;
    if (type_has_rank(in) && in->rank < 2) return fail(cx, E_BAD_MODEL, "its input must have rank 2 or more");
    return expect_length(cx, &in[1], 1, "k");
}

static bool trilu_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t height = in->dims[in->rank - 2], width = in->dims[in->rank - 1];
    int64_t diagonal = clamped(tensor_present(&in[1]) ? tensor_int(&in[1], 0) : 0, -height, width);
    bool upper = attr_int(n, "upper");
    tensor_fill(out, zero_element(in->dtype));
    for (int64_t row = 0, rows = tensor_span(in, 0, in->rank - 1); row < rows; row++) {
        int64_t edge = clamped(row % height + diagonal + !upper, 0, width), first = row * width + (upper ? edge : 0);
        memcpy(tensor_at(out, first), tensor_at(in, first), (upper ? width - edge : edge) * dtype_size(in->dtype));
    }
    return true;
}

const OpDef pad_ops[] = {
    {"Pad", .since = 2, .types = IEEE_FLOATS,
     .more_types = {{11, INTEGERS},
                    {13, PLAIN_TYPES | ONLY(BFLOAT16)},
                    {21, FLOAT8S | INT4S},
                    {23, ONLY(FLOAT4E2M1)},
                    {24, ONLY(FLOAT8E8M0)},
                    {25, TINY_INTEGERS}},
     .operands = OPERANDS({"data"}, {"pads", ONLY(INT64), REQUIRED, 11, "pads", .role = OPERAND_SETTING},
                          {"constant_value", 0, OPTIONAL, 11, "value"},
                          {"axes", INDICES, OPTIONAL, 18, .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(STRING_ATTR("mode", "constant"), REQUIRED_ATTR("pads", INTS, .until = 11),
                        FLOAT_ATTR("value", 0, .until = 11)),
     .flags = MOVES_BYTES, .shape = pad_shape, .eval = pad_eval,
     LAYOUT_RULE(AXES, .axes_operand = 3, .per_axis_operand = 1)},
    {"CenterCropPad", .since = 18, WITH_BFLOAT16,
     .operands = OPERANDS({"input_data"}, {"shape", INDICES, .role = OPERAND_SIZE}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("axes", INTS)), .flags = MOVES_BYTES, .shape = center_crop_pad_shape,
     .eval = center_crop_pad_eval},
    {"Trilu", .since = 14, WITH_BFLOAT16,
     .operands = OPERANDS({"input"}, {"k", ONLY(INT64), OPTIONAL, .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(INT_ATTR("upper", 1)), .flags = MOVES_BYTES, .shape = trilu_shape, .eval = trilu_eval},
    {0},
};
