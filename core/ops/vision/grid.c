/* GridSample reads an image at given points, and AffineGrid makes such points. Points run from -1 to 1, and list the
 * last axis first. */
#include <assert.h>

#include "core/ops/expect.h"
#include "core/ops/nn/window.h"
#include "core/ops/vision/resample.h"

typedef enum { PAD_ZEROS, PAD_BORDER, PAD_REFLECTION } Padding;

typedef struct {
    Filter filter;
    Padding padding;
    bool align_corners;
} Sampler;

/* The pixels along one axis that a point is mixed from. */
typedef struct {
    int count;
    int64_t pixels[4];
    double weights[4];
} Taps;

static bool read_sampler(Ctx *cx, const Node *n, Sampler *s) {
    s->filter =
        attr_choice(cx, n, "mode",
                    n->opset < 20 ? CHOICES("nearest", "bilinear", "bicubic") : CHOICES("nearest", "linear", "cubic"));
    s->padding = attr_choice(cx, n, "padding_mode", CHOICES("zeros", "border", "reflection"));
    s->align_corners = attr_int(n, "align_corners") != 0;
    return ok(cx);
}

static bool sample_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Type *x = &in[0], *grid = &in[1];
    int rank = type_has_rank(x) ? x->rank : grid->rank;
    if (!read_sampler(cx, n, &(Sampler){0})) return false;
    if (rank == RANK_UNKNOWN) return true;
    if (rank < 3 || (rank != 4 && n->opset < 20))
        return fail(cx, E_UNSUPPORTED, "opset %d cannot sample at rank %d", n->opset, rank);
    out[0] = type_tensor(x->dtype, rank);
    out[0].dims[0] = size_either(size_at(x, 0), size_at(grid, 0));
    out[0].dims[1] = size_at(x, 1);
    for (int axis = 2; axis < rank; axis++) out[0].dims[axis] = size_at(grid, axis - 1);
    return expect_rank(cx, grid, rank, "the grid") &&
           expect_size(cx, size_at(grid, 0), size_at(x, 0), "the grid's batch") &&
           expect_size(cx, size_at(grid, -1), dim_of(rank - 2), "the grid's last axis");
}

static double reflected(double x, double low, double high) {
    double span = high - low, along = fmod(fabs(x - low), 2 * span);
    return span > 0 ? low + (along > span ? 2 * span - along : along) : 0;
}

static Taps taps_at(const Sampler *s, double coordinate, int64_t size) {
    double last = (double)(size - 1), margin = s->align_corners ? 0 : 0.5;
    double position = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
    if (s->padding == PAD_BORDER && s->filter != FILTER_CUBIC)
        position = position < 0 ? 0 : position > last ? last : position;
    if (s->filter == FILTER_NEAREST) position = nearbyintf((float)position);
    int count = s->filter == FILTER_NEAREST ? 1 : s->filter == FILTER_LINEAR ? 2 : 4;
    Taps taps = {0};
    for (int tap = 0; tap < count; tap++) {
        double pixel = floor(position) + tap - (count == 4), distance = pixel - position;
        if (s->padding == PAD_ZEROS && (pixel < 0 || pixel > last)) continue;
        if (s->padding == PAD_REFLECTION) pixel = reflected(pixel, -margin, last + margin);
        taps.pixels[taps.count] = (int64_t)fmin(fmax(pixel, 0), last);
        taps.weights[taps.count++] = count == 4 ? cubic_weight(distance, -0.75) : 1 - fabs(distance);
    }
    return taps;
}

static double mix_pixels(const double *pixels, int64_t place, const Taps *taps, const int64_t *sizes, int axes) {
    if (axes == 0) return pixels[place];
    double sum = 0;
    for (int tap = 0; tap < taps->count; tap++)
        sum +=
            taps->weights[tap] * mix_pixels(pixels, place * *sizes + taps->pixels[tap], taps + 1, sizes + 1, axes - 1);
    return sum;
}

static bool sample_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Sampler s;
    Tensor x;
    if (tensor_count(&in[0]) == 0) return fail(cx, E_BAD_DATA, "it cannot sample an empty image");
    if (!read_sampler(cx, n, &s) || !tensor_cast(cx, &in[0], DT_DOUBLE, &x)) return false;
    int axes = x.rank - 2;
    assert(axes >= 0 && axes <= MAX_SPATIAL);
    int64_t channels = x.dims[1], points = tensor_span(&out[0], 2, x.rank);
    const double *grid = in[1].data;
    for (int64_t point = 0; point < x.dims[0] * points && (point % 1024 || in_time(cx)); point++) {
        Taps taps[MAX_SPATIAL];
        for (int axis = 0; axis < axes; axis++) {
            taps[axis] = taps_at(&s, grid[(point + 1) * axes - 1 - axis], x.dims[2 + axis]);
            if (!taps[axis].count) taps[0].count = 0; /* outside along one axis, it is 0 even if another is NaN */
        }
        for (int64_t plane = point / points * channels; plane < (point / points + 1) * channels; plane++)
            tensor_set_real(&out[0], plane * points + point % points,
                            mix_pixels(x.data, plane, taps, x.dims + 2, axes));
    }
    tensor_release(&x);
    return ok(cx);
}

static bool affine_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Type *size = &in[1];
    int rank = type_length(size), axes = rank - 2;
    if (rank < 0) return true;
    if (size->rank != 1 || (axes != 2 && axes != 3)) return fail(cx, E_BAD_MODEL, "size must list 4 or 5 numbers");
    out[0] = type_tensor(in[0].dtype, rank);
    out[0].dims[0] = size_either(size_at(&in[0], 0), type_item(size, 0));
    for (int axis = 0; axis < axes; axis++) out[0].dims[1 + axis] = type_item(size, 2 + axis);
    out[0].dims[rank - 1] = dim_of(axes);
    return expect_shape(cx, &in[0], SHAPE(type_item(size, 0), dim_of(axes), dim_of(axes + 1)), "theta");
}

static bool affine_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axes = out[0].rank - 2;
    double margin = attr_int(n, "align_corners") ? 0 : 0.5, *to = out[0].data;
    for (int64_t point = 0, points = tensor_count(&out[0]) / axes; point < points; point++) {
        double base[3] = {0};
        int64_t rest = point;
        for (int i = 0; i < axes; i++) {
            int64_t size = out[0].dims[axes - i];
            double span = (double)(size - 1) + 2 * margin;
            base[i] = span > 0 ? 2 * ((double)(rest % size) + margin) / span - 1 : -1;
            rest /= size;
        }
        for (int row = 0; row < axes; row++, to++) {
            const double *theta = tensor_at(&in[0], (rest * axes + row) * (axes + 1));
            *to = theta[axes];
            for (int i = 0; i < axes; i++) *to += theta[i] * base[i];
        }
    }
    return true;
}

#define GRID_SAMPLE(grid_types)                                                                                        \
    .name = "GridSample", .types = PLAIN_TYPES, BFLOAT16_SINCE(22), .operands = OPERANDS({"X"}, {"grid", grid_types}), \
    .attrs = sample_attrs, .flags = OP_FLOATS_AS_DOUBLE, .shape = sample_shape, .eval = sample_eval,                   \
    .jumps = {.steps = SECOND_OPERAND}

static const AttrDef sample_attrs[] = {STRING_ATTR("mode", "bilinear", .until = 20),
                                       STRING_ATTR("mode", "linear", .since = 20),
                                       STRING_ATTR("padding_mode", "zeros"),
                                       INT_ATTR("align_corners", 0),
                                       {{0}}};

const OpDef grid_ops[] = {
    {GRID_SAMPLE(IEEE_FLOATS), .since = 16, .until = 22},
    {GRID_SAMPLE(FLOATS), .since = 22},
    {.name = "AffineGrid",
     .since = 20,
     .types = FLOATS,
     .operands = OPERANDS({"theta"}, {"size", ONLY(INT64)}),
     .attrs = ATTR_DEFS(INT_ATTR("align_corners", 0)),
     .flags = OP_FLOATS_AS_DOUBLE,
     .shape = affine_shape,
     .eval = affine_eval},
    {0},
};
