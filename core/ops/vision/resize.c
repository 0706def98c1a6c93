/* Resize, and Upsample, which it replaced. */
#include "core/ops/expect.h"
#include "core/ops/vision/resample.h"

enum { X, ROI, SCALES, SIZES };
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } AspectPolicy;

typedef struct {
    Resampling how; /* all but the fields that belong to one axis */
    bool has_first_form;
    int axis_count, axes[MAX_RANK];
    /* One for each of `axes`. Scales are set where the sizes are numbers. */
    Dim sizes[MAX_RANK];
    float scales[MAX_RANK];
} Resize;

static bool read_modes(Ctx *cx, const Node *n, Resize *r) {
    Resampling *how = &r->how;
    how->filter = attr_choice(cx, n, "mode", CHOICES("nearest", "linear", "cubic"));
    how->mapping = MAP_ASYMMETRIC;
    r->has_first_form = n->opset < 11;
    if (r->has_first_form) return how->filter == FILTER_CUBIC ? fail(cx, E_BAD_MODEL, "cubic needs opset 11") : ok(cx);
    how->rounding =
        attr_choice(cx, n, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    how->mapping = attr_choice(cx, n, "coordinate_transformation_mode",
                               CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"));
    if (how->mapping == MAP_HALF_PIXEL_SYMMETRIC && n->opset < 19)
        return fail(cx, E_UNSUPPORTED, "half_pixel_symmetric needs opset 19");
    how->antialias = attr_int(n, "antialias") != 0;
    how->exclude_outside = attr_int(n, "exclude_outside") != 0;
    how->cubic_a = attr_float(n, "cubic_coeff_a");
    how->extrapolation = attr_float(n, "extrapolation_value");
    return ok(cx);
}

static bool read_axes(Ctx *cx, const Node *n, int rank, Resize *r) {
    Ints given = attr_ints(n, "axes");
    unsigned seen = 0;
    for (r->axis_count = 0; r->axis_count < (given.count ? given.count : rank); r->axis_count++) {
        int axis = r->axis_count;
        if (given.count && !wrap_axis(cx, given.at[r->axis_count], rank, &axis)) return false;
        if (seen >> axis & 1) return fail(cx, E_BAD_MODEL, "its axes %s repeat", ints_text(cx, given));
        seen |= 1U << axis;
        r->axes[r->axis_count] = axis;
    }
    return true;
}

static Dim size_from_real(float size) { return size < 0x1p62F ? dim_of((int64_t)size) : dim_unknown(); }

static Dim scaled_size(Ctx *cx, Dim size, float scale) {
    if (scale == 1) return size;
    if (dim_is_number(size)) return size_from_real(scale * (float)size.number);
    /* With a few binary places the product is exact, so it can be said in whole numbers. */
    for (int denominator = 1; denominator <= 16 && scale <= 1024; denominator *= 2) {
        float numerator = scale * (float)denominator;
        if (numerator == floorf(numerator))
            return dim_div(cx, dim_mul(cx, size, dim_of((int64_t)numerator)), dim_of(denominator));
    }
    return dim_unknown();
}

static bool apply_scales(Ctx *cx, const Type *x, const Type *scales, Resize *r) {
    if (!expect_shape(cx, scales, SHAPE(dim_of(r->axis_count)), "scales")) return false;
    for (int i = 0; i < r->axis_count && scales->data; i++) {
        r->scales[i] = (float)tensor_real(scales->data, i);
        if (!(r->scales[i] > 0 && isfinite(r->scales[i])))
            return fail(cx, E_BAD_MODEL, "a scale is %g, and must be positive", r->scales[i]);
        r->sizes[i] = scaled_size(cx, x->dims[r->axes[i]], r->scales[i]);
    }
    return true;
}

static bool only_enlarges(Ctx *cx, const Type *scales, const Resize *r) {
    for (int i = 0; i < r->axis_count && scales->data; i++)
        if (r->scales[i] < 1) return fail(cx, E_BAD_MODEL, "a scale is %g, and must be at least 1", r->scales[i]);
    return true;
}

static void keep_aspect(const Type *x, AspectPolicy policy, bool all_known, Resize *r) {
    float scale = r->scales[0];
    for (int i = 1; i < r->axis_count; i++) scale = (policy == NOT_LARGER ? fminf : fmaxf)(scale, r->scales[i]);
    for (int i = 0; i < r->axis_count; i++) {
        r->scales[i] = scale;
        r->sizes[i] = all_known ? size_from_real(roundf(scale * (float)x->dims[r->axes[i]].number)) : dim_unknown();
    }
}

static bool apply_sizes(Ctx *cx, const Node *n, const Type *x, const Type *sizes, Resize *r) {
    if (!expect_shape(cx, sizes, SHAPE(dim_of(r->axis_count)), "sizes")) return false;
    bool all_known = true;
    for (int i = 0; i < r->axis_count; i++) {
        Dim from = x->dims[r->axes[i]], to = r->sizes[i] = type_item(sizes, i);
        if (!expect_at_least(cx, to, 0, "a size")) return false;
        all_known &= dim_is_number(from) && dim_is_number(to);
        r->scales[i] = from.number ? (float)to.number / (float)from.number : 1;
    }
    if (n->opset < 18) return true;
    AspectPolicy policy =
        attr_choice(cx, n, "keep_aspect_ratio_policy", CHOICES("stretch", "not_larger", "not_smaller"));
    if (policy != STRETCH) keep_aspect(x, policy, all_known, r);
    return ok(cx);
}

/* Exporters leave one of scales and sizes out by making it empty. */
static Truth is_given(const Type *t) {
    if (!type_present(t) || type_length(t) == 0) return NO;
    return type_length(t) > 0 ? YES : UNSURE;
}

static bool plan_resize(Ctx *cx, const Node *n, const Type in[], Resize *r) {
    if (!read_axes(cx, n, in[X].rank, r)) return false;
    for (int i = 0; i < r->axis_count; i++) r->sizes[i] = dim_unknown();
    if (same(n->op_type, "Upsample")) return apply_scales(cx, &in[X], &in[1], r) && only_enlarges(cx, &in[1], r);
    Truth by_scales = is_given(&in[SCALES]), by_sizes = is_given(&in[SIZES]);
    if (by_scales == by_sizes)
        return by_scales == UNSURE || fail(cx, E_BAD_MODEL, "it needs exactly one of scales and sizes");
    if (r->how.mapping == MAP_CROP && is_given(&in[ROI]) == YES &&
        !expect_shape(cx, &in[ROI], SHAPE(dim_of(2 * r->axis_count)), "roi"))
        return false;
    return by_scales == YES || by_sizes == NO ? apply_scales(cx, &in[X], &in[SCALES], r)
                                              : apply_sizes(cx, n, &in[X], &in[SIZES], r);
}

static bool resize_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Resize r = {0};
    if (!read_modes(cx, n, &r)) return false;
    bool computes = r.how.filter != FILTER_NEAREST || r.how.mapping == MAP_CROP;
    if (computes && dtype_in(in[X].dtype, COMPLEX | ONLY(STRING)))
        return fail(cx, E_UNSUPPORTED, "it cannot interpolate %s", dtype_name(in[X].dtype));
    if (!type_has_rank(&in[X])) return true;
    if (!plan_resize(cx, n, in, &r)) return false;
    out[0] = in[X];
    for (int i = 0; i < r.axis_count; i++) out[0].dims[r.axes[i]] = r.sizes[i];
    return true;
}

/* Does the axes that shrink, or else those that do not, from the last to the first. That keeps the tensors between
 * passes small, and leaves the largest pass to whole rows. */
static bool resample_axes(Ctx *cx, const Resize *r, const Tensor in[], bool shrinking, Tensor *t) {
    bool crops = r->how.mapping == MAP_CROP && tensor_present(&in[ROI]) && tensor_count(&in[ROI]) > 0;
    for (int i = r->axis_count - 1; i >= 0; i--) {
        Resampling how = r->how;
        how.axis = r->axes[i];
        how.size = r->sizes[i].number;
        how.scale = r->scales[i];
        how.crop_start = crops ? (float)tensor_real(&in[ROI], i) : 0;
        how.crop_end = crops ? (float)tensor_real(&in[ROI], r->axis_count + i) : 1;
        if (r->has_first_form) how.rounding = how.scale < 1 ? ROUND_CEIL : ROUND_FLOOR;
        int64_t from_size = in[X].dims[how.axis];
        bool stays = how.scale == 1 && how.size == from_size && how.crop_start == 0 && how.crop_end == 1;
        if (!stays && (how.size < from_size) == shrinking && !resample(cx, &how, t)) return false;
    }
    return true;
}

static void round_into(Tensor *t, DType integers) {
    double *values = t->data;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        values[i] = fmin(fmax(nearbyint(values[i]), dtypes[integers].lowest), dtypes[integers].highest);
}

static bool resize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Resize r = {0};
    Type types[SIZES + 1] = {0};
    for (int i = 0; i < operand_count(n); i++) types[i] = type_of_tensor(&in[i]);
    if (!read_modes(cx, n, &r) || !plan_resize(cx, n, types, &r)) return false;
    Tensor shape = in[X];
    for (int i = 0; i < r.axis_count; i++) shape.dims[r.axes[i]] = dim_is_number(r.sizes[i]) ? r.sizes[i].number : -1;
    if (!tensor_describe(cx, &shape, shape.dtype, tensor_dims(&shape))) return false;
    if (tensor_count(&shape) == 0) return tensor_alloc(cx, &out[0], shape.dtype, tensor_dims(&shape));
    if (tensor_count(&in[X]) == 0) return fail(cx, E_BAD_DATA, "it cannot enlarge an empty tensor");

    bool as_double = r.how.filter != FILTER_NEAREST && !dtype_is_float(in[X].dtype);
    if (!tensor_cast(cx, &in[X], as_double ? DT_DOUBLE : in[X].dtype, &out[0]) ||
        !resample_axes(cx, &r, in, true, &out[0]) || !resample_axes(cx, &r, in, false, &out[0]))
        return false;
    if (as_double) round_into(&out[0], in[X].dtype);
    return true;
}

#define RESIZES \
    .types = PLAIN_TYPES, .flags = OP_ALLOCATES | OP_HALF_AS_FLOAT, .shape = resize_shape, .eval = resize_eval

static const AttrDef resize_attrs[] = {
    STRING_ATTR("mode", "nearest"),
    STRING_ATTR("coordinate_transformation_mode", "half_pixel", .since = 11),
    STRING_ATTR("nearest_mode", "round_prefer_floor", .since = 11),
    FLOAT_ATTR("cubic_coeff_a", -0.75F, .since = 11),
    INT_ATTR("exclude_outside", 0, .since = 11),
    FLOAT_ATTR("extrapolation_value", 0, .since = 11),
    INT_ATTR("antialias", 0, .since = 18),
    OPTIONAL_ATTR("axes", INTS, .since = 18),
    STRING_ATTR("keep_aspect_ratio_policy", "stretch", .since = 18),
    {{0}},
};

const OpDef resize_ops[] = {
    {.name = "Upsample",
     .since = 7,
     .until = 10,
     .operands = OPERANDS({"X"}, {"scales", ONLY(FLOAT), .since = 9, .was = "scales", .role = OPERAND_SIZE}),
     .attrs = ATTR_DEFS(STRING_ATTR("mode", "nearest"), REQUIRED_ATTR("scales", FLOATS, .until = 9)),
     RESIZES,
     .jumps = {.steps = SECOND_OPERAND | THIRD_OPERAND},
     LAYOUT_RULE(RESAMPLES)},
    {.name = "Resize",
     .since = 10,
     .until = 13,
     .operands = OPERANDS({"X"}, {"roi", IEEE_FLOATS, .since = 11, .role = OPERAND_SIZE},
                          {"scales", ONLY(FLOAT), .role = OPERAND_SIZE},
                          {"sizes", ONLY(INT64), OPTIONAL, .since = 11, .role = OPERAND_SIZE}),
     .attrs = resize_attrs,
     RESIZES,
     .jumps = {.steps = SECOND_OPERAND | THIRD_OPERAND},
     LAYOUT_RULE(RESAMPLES)},
    {.name = "Resize",
     .since = 13,
     BFLOAT16_SINCE(13),
     .operands = OPERANDS({"X"}, {"roi", IEEE_FLOATS, OPTIONAL, .role = OPERAND_SIZE},
                          {"scales", ONLY(FLOAT), OPTIONAL, .role = OPERAND_SIZE},
                          {"sizes", ONLY(INT64), OPTIONAL, .role = OPERAND_SIZE}),
     .attrs = resize_attrs,
     RESIZES,
     .jumps = {.steps = SECOND_OPERAND | THIRD_OPERAND},
     LAYOUT_RULE(RESAMPLES)},
    {0},
};
