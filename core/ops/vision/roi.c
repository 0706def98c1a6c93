/* RoiAlign and MaxRoiPool: a small feature map of fixed size for each region of an image. */
#include <math.h>

#include "core/base/parallel.h"
#include "core/ops/expect.h"
#include "core/ops/nn/window.h"

enum { X, ROIS, BATCH_INDICES };

/* Where one sample falls along one axis: between two pixels, or outside, with no weight. */
typedef struct {
    int64_t pixel[2];
    double weight[2];
} Sample;

/* `per_bin` samples for each bin, along one axis. */
typedef struct {
    const Sample *at;
    int64_t per_bin;
} Samples;

typedef struct {
    const Tensor *x, *y;
    int64_t image, region;
    Samples rows, columns;
    bool takes_max;
} Region;

static bool image_exists(Ctx *cx, const Tensor *x, double image) {
    if (image >= 0 && image < (double)x->dims[0] && tensor_count(x) > 0) return true;
    return fail(cx, E_BAD_DATA, "a region is in image %g, which %s lacks", image, ints_text(cx, tensor_dims(x)));
}

static bool align_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim regions = size_either(size_at(&in[ROIS], 0), size_at(&in[BATCH_INDICES], 0));
    Dim height = dim_of(attr_int(n, "output_height")), width = dim_of(attr_int(n, "output_width"));
    out[0] = type_shaped(in[X].dtype, SHAPE(regions, size_at(&in[X], 1), height, width));
    attr_choice(cx, n, "mode", CHOICES("avg", "max"));
    if (n->opset >= 16)
        attr_choice(cx, n, "coordinate_transformation_mode", CHOICES("half_pixel", "output_half_pixel"));
    return ok(cx) && expect_rank(cx, &in[X], 4, "X") &&
           expect_shape(cx, &in[ROIS], SHAPE(regions, dim_of(4)), "rois") &&
           expect_shape(cx, &in[BATCH_INDICES], SHAPE(regions), "batch_indices") &&
           expect_at_least(cx, height, 1, "output_height") && expect_at_least(cx, width, 1, "output_width") &&
           expect_at_least(cx, dim_of(attr_int(n, "sampling_ratio")), 0, "sampling_ratio");
}

static Sample sample_at(double position, int64_t size) {
    if (!(position >= -1 && position <= (double)size)) return (Sample){0};
    position = fmin(fmax(position, 0), (double)(size - 1));
    int64_t low = (int64_t)position;
    double past = position - (double)low;
    return (Sample){{low, low + 1 < size ? low + 1 : low}, {1 - past, past}};
}

static bool plan_samples(Ctx *cx, const Node *n, double start, double end, int64_t bins, int64_t size, Samples *plan) {
    bool half_pixel = same(attr_string(n, "coordinate_transformation_mode"), "half_pixel");
    float scale = attr_float(n, "spatial_scale"), shift = half_pixel ? 0.5F : 0;
    /* In float, as runtimes compute it, since the number of samples jumps with the extent. */
    float first = (float)start * scale - shift, extent = (float)end * scale - shift - first;
    if (!half_pixel && extent < 1) extent = 1;
    double per_bin =
        attr_int(n, "sampling_ratio") ? (double)attr_int(n, "sampling_ratio") : ceilf(extent / (float)bins);
    if (!(per_bin <= MAX_ROI_SAMPLES))
        return fail(cx, E_LIMIT, "%g samples across one bin are past the limit of %d", per_bin, MAX_ROI_SAMPLES);
    plan->per_bin = (int64_t)fmax(per_bin, 0);
    Sample *samples = TEMP(cx, Sample, bins * plan->per_bin);
    for (int64_t i = 0; i < bins * plan->per_bin; i++)
        samples[i] = sample_at(first + ((double)i + 0.5) * extent / (double)bins / per_bin, size);
    plan->at = samples;
    return true;
}

/* ONNX's maximum is over the weighted corners, and not over the interpolated samples. */
static double pool_bin(const Region *r, int64_t plane, const Sample *rows, const Sample *columns) {
    int64_t count = r->rows.per_bin * r->columns.per_bin, width = r->x->dims[3];
    const float *floats = r->x->data;
    const double *doubles = r->x->data;
    double sum = 0, most = -INFINITY;
    for (const Sample *row = rows; row < rows + r->rows.per_bin; row++)
        for (const Sample *column = columns; column < columns + r->columns.per_bin; column++)
            for (int corner = 0; corner < 4; corner++) {
                int64_t at = plane + row->pixel[corner / 2] * width + column->pixel[corner % 2];
                double part = row->weight[corner / 2] * column->weight[corner % 2] *
                              (r->x->dtype == DT_FLOAT ? floats[at] : doubles[at]);
                sum += part;
                most = part > most ? part : most;
            }
    if (count == 0) return 0;
    return r->takes_max ? most : sum / (double)count;
}

static void align_channels(const void *job, int64_t begin, int64_t end) {
    const Region *r = job;
    int64_t channels = r->x->dims[1], height = r->y->dims[2], width = r->y->dims[3];
    for (int64_t c = begin; c < end; c++) {
        int64_t plane = (r->image * channels + c) * tensor_span(r->x, 2, 4);
        int64_t to = (r->region * channels + c) * height * width;
        for (int64_t i = 0; i < height; i++)
            for (int64_t j = 0; j < width; j++, to++) {
                double value =
                    pool_bin(r, plane, r->rows.at + i * r->rows.per_bin, r->columns.at + j * r->columns.per_bin);
                if (r->y->dtype == DT_FLOAT)
                    ((float *)r->y->data)[to] = (float)value;
                else
                    ((double *)r->y->data)[to] = value;
            }
    }
}

static bool align_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Region r = {&in[X], &out[0], .takes_max = same(attr_string(n, "mode"), "max")};
    for (; r.region < out[0].dims[0]; r.region++) {
        double corners[4];
        for (int i = 0; i < 4; i++) corners[i] = tensor_real(&in[ROIS], r.region * 4 + i);
        r.image = tensor_int(&in[BATCH_INDICES], r.region);
        Arena mark = temp_mark(cx);
        if (!in_time(cx) || !image_exists(cx, r.x, (double)r.image) ||
            !plan_samples(cx, n, corners[1], corners[3], out[0].dims[2], r.x->dims[2], &r.rows) ||
            !plan_samples(cx, n, corners[0], corners[2], out[0].dims[3], r.x->dims[3], &r.columns))
            return false;
        parallel_for(r.x->dims[1], 12 * tensor_span(r.y, 2, 4) * r.rows.per_bin * r.columns.per_bin, align_channels,
                     &r);
        temp_release(cx, mark);
    }
    return true;
}

static bool max_pool_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t bins[2];
    if (!attr_ints_each(cx, n, "pooled_shape", 2, 1, bins)) return false;
    out[0] =
        type_shaped(in[X].dtype, SHAPE(size_at(&in[ROIS], 0), size_at(&in[X], 1), dim_of(bins[0]), dim_of(bins[1])));
    return expect_rank(cx, &in[X], 4, "X") && expect_shape(cx, &in[ROIS], SHAPE(ANY_SIZE, dim_of(5)), "rois");
}

static Span bin_pixels(double start, double end, float scale, int64_t bin, int64_t bins, int64_t size) {
    float first = roundf((float)start * scale), step = fmaxf(roundf((float)end * scale) - first + 1, 1) / (float)bins;
    double low = first + floorf((float)bin * step), high = first + ceilf((float)(bin + 1) * step);
    return (Span){(int64_t)fmin(fmax(low, 0), (double)size), (int64_t)fmin(fmax(high, 0), (double)size)};
}

static double largest_in(const double *plane, int64_t width, Span rows, Span columns) {
    if (rows.begin >= rows.end || columns.begin >= columns.end) return 0;
    double most = -INFINITY;
    for (int64_t i = rows.begin; i < rows.end; i++)
        for (int64_t j = columns.begin; j < columns.end; j++) most = fmax(most, plane[i * width + j]);
    return most;
}

static bool max_pool_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[X];
    int64_t channels = x->dims[1], height = out[0].dims[2], width = out[0].dims[3];
    float scale = attr_float(n, "spatial_scale");
    double *to = out[0].data;
    for (int64_t region = 0; region < out[0].dims[0]; region++) {
        const double *roi = tensor_at(&in[ROIS], region * 5);
        if (!image_exists(cx, x, roi[0])) return false;
        for (int64_t c = 0; c < channels; c++) {
            const double *plane = tensor_at(x, ((int64_t)roi[0] * channels + c) * tensor_span(x, 2, 4));
            for (int64_t bin = 0; bin < height * width; bin++)
                *to++ =
                    largest_in(plane, x->dims[3], bin_pixels(roi[2], roi[4], scale, bin / width, height, x->dims[2]),
                               bin_pixels(roi[1], roi[3], scale, bin % width, width, x->dims[3]));
        }
    }
    return true;
}

const OpDef roi_ops[] = {
    {.name = "RoiAlign",
     .since = 10,
     .types = IEEE_FLOATS,
     BFLOAT16_SINCE(22),
     .operands = OPERANDS({"X"}, {"rois"}, {"batch_indices", ONLY(INT64), .role = OPERAND_INDEX}),
     .attrs = ATTR_DEFS(STRING_ATTR("mode", "avg"), INT_ATTR("output_height", 1), INT_ATTR("output_width", 1),
                        INT_ATTR("sampling_ratio", 0), FLOAT_ATTR("spatial_scale", 1),
                        STRING_ATTR("coordinate_transformation_mode", "half_pixel", .since = 16)),
     .flags = OP_HALF_AS_FLOAT,
     .jumps = {.steps = SECOND_OPERAND},
     .shape = align_shape,
     .eval = align_eval},
    {.name = "MaxRoiPool",
     .types = IEEE_FLOATS,
     BFLOAT16_SINCE(22),
     .operands = OPERANDS({"X"}, {"rois"}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("pooled_shape", INTS), FLOAT_ATTR("spatial_scale", 1)),
     .flags = OP_FLOATS_AS_DOUBLE | OP_EXACT,
     .jumps = {.steps = SECOND_OPERAND},
     .shape = max_pool_shape,
     .eval = max_pool_eval},
    {0},
};
