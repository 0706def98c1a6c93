/* The ai.onnx.ml operators that prepare features. */
#include <inttypes.h>
#include <math.h>

#include "core/base/bounds.h"
#include "core/ops/ml/scores.h"
#include "core/types/convert.h"

static bool binarize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    double threshold = attr_float(n, "threshold");
    for (int64_t i = 0, count = tensor_count(&in[0]); i < count; i++)
        tensor_set_int(&out[0], i, tensor_real(&in[0], i) > threshold);
    return true;
}

static bool extract_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0].rank == 1 ? type_shaped(in[0].dtype, SHAPE(dim_of(1), ANY_SIZE)) : in[0];
    if (out[0].rank > 0) out[0].dims[out[0].rank - 1] = type_count(cx, &in[1]);
    return expect_least_rank(cx, &in[0], 1, "X");
}

static bool extract_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t width = in[0].dims[in[0].rank - 1], picks = tensor_count(&in[1]);
    for (int64_t i = 0, count = tensor_count(&out[0]); i < count; i++) {
        int64_t column = tensor_int(&in[1], i % picks);
        if (column < 0 || column >= width)
            return fail(cx, E_BAD_DATA, "index %" PRId64 " is outside its %" PRId64 " features", column, width);
        memcpy(tensor_at(&out[0], i), tensor_at(&in[0], i / picks * width + column), dtype_size(in[0].dtype));
    }
    return true;
}

/* A list has one entry, or one for each feature. */
static bool lists_fit(Ctx *cx, const Type *x, int64_t count) {
    if (count != 1 && x->rank > 2) return fail(cx, E_UNSUPPORTED, "its input must have rank 1 or 2");
    return expect_least_rank(cx, x, 1, "X") && expect_at_least(cx, dim_of(count), 1, "the length of its list") &&
           (count == 1 || expect_size(cx, size_at(x, -1), dim_of(count), "the number of features"));
}

static bool scale_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    out->dtype = DT_FLOAT;
    int count = attr_floats(n, "scale").count;
    if (count != attr_floats(n, "offset").count) return fail(cx, E_UNSUPPORTED, "it needs an offset for each scale");
    return lists_fit(cx, in, count);
}

static bool scale_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Floats scales = attr_floats(n, "scale"), offsets = attr_floats(n, "offset");
    float *y = out->data;
    int64_t count = tensor_count(out);
    convert(y, DT_FLOAT, in->data, in->dtype, count);
    for (int64_t at = 0; at < count;)
        for (int i = 0; i < scales.count; i++, at++)
            y[at] = in->dtype == DT_DOUBLE ? (float)((((const double *)in->data)[at] - offsets.at[i]) * scales.at[i])
                                           : (y[at] - offsets.at[i]) * scales.at[i];
    return true;
}

static Tensor imputed_values(const Node *n) {
    return given_list(n, CHOICES("imputed_value_floats", "imputed_value_int64s"));
}

static bool impute_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor values = imputed_values(n);
    out[0] = in[0];
    if (in->dtype && dtype_is_float(in->dtype) != dtype_is_float(values.dtype))
        return fail(cx, E_BAD_MODEL, "it lists no values of its input's type");
    if (values.dims[0] != 1 && dim_equal(size_at(in, -1), dim_of(values.dims[0])) == NO)
        return fail(cx, E_UNSUPPORTED, "it needs one value, or one for each feature");
    return lists_fit(cx, in, list_length(&values));
}

static bool impute_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor values = imputed_values(n);
    double missing = attr_float(n, "replaced_value_float");
    int64_t whole_missing = attr_int(n, "replaced_value_int64");
    memcpy(out->data, in->data, tensor_bytes(in));
    for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
        double x = tensor_real(in, i);
        if (values.dtype == DT_INT64 ? tensor_int(in, i) == whole_missing
                                     : x == missing || (isnan(x) && isnan(missing)))
            convert(tensor_at(out, i), out->dtype, tensor_at(&values, i % values.dims[0]), values.dtype, 1);
    }
    return true;
}

enum { BY_LARGEST, BY_MAGNITUDES, BY_LENGTH };

static int norm_of(Ctx *cx, const Node *n) { return attr_choice(cx, n, "norm", CHOICES("MAX", "L1", "L2")); }

static bool normalize_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0];
    out->dtype = DT_FLOAT;
    norm_of(cx, n);
    return ok(cx) && rows_of_features(cx, in, &(Dim){0});
}

static bool normalize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int norm = norm_of(cx, n);
    convert(out->data, DT_FLOAT, in->data, in->dtype, tensor_count(in));
    for (int64_t row = 0; row < row_count(in); row++) {
        Vec x = vec_of(out, row * row_width(in), row_width(in));
        double size = norm == BY_LARGEST      ? vec_max(x)
                      : norm == BY_MAGNITUDES ? vec_sum_of_magnitudes(x)
                                              : sqrt(vec_sum_of_squares(x, 0));
        for (int64_t i = 0; i < x.count && size != 0; i++) vec_set(x, i, vec_get(x, i) / size);
    }
    return true;
}

static bool join_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Ints widths = attr_ints(n, "inputdimensions");
    Dim rows = in->rank == 1 ? dim_of(1) : size_at(in, 0), total = dim_of(0);
    if (!expect_size(cx, dim_of(widths.count), dim_of(n->in_count), "the length of inputdimensions")) return false;
    for (int i = 0; i < widths.count; i++) {
        if (!expect_least_rank(cx, &in[i], 1, "each input") ||
            !expect_at_least(cx, dim_of(widths.at[i]), 0, "each width") ||
            !expect_size(cx, in[i].rank == 1 ? dim_of(1) : size_at(&in[i], 0), rows, "the number of rows"))
            return false;
        total = dim_add(cx, total, dim_of(widths.at[i]));
    }
    out[0] = type_shaped(DT_FLOAT, SHAPE(rows, total));
    return true;
}

/* Each input is cut, or filled up with zeros, to its stated width. */
static bool join_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Ints widths = attr_ints(n, "inputdimensions");
    memset(out->data, 0, tensor_bytes(out));
    for (int64_t row = 0, at = 0; row < out->dims[0]; row++)
        for (int i = 0; i < widths.count; at += widths.at[i++]) {
            int64_t own = tensor_span(&in[i], in[i].rank > 1, in[i].rank);
            convert(tensor_at(out, at), DT_FLOAT, tensor_at(&in[i], row * own), in[i].dtype,
                    smaller(own, widths.at[i]));
        }
    return true;
}

const OpDef features_ops[] = {
    {.name = "Binarizer",
     .domain = CLASSICAL_ML,
     .types = FEATURES,
     .attrs = ATTR_DEFS(FLOAT_ATTR("threshold", 0)),
     .flags = OP_EXACT,
     .shape = shape_of_first,
     .eval = binarize_eval,
     .jumps = {.steps = FIRST_OPERAND}},
    {.name = "ArrayFeatureExtractor",
     .domain = CLASSICAL_ML,
     .types = FEATURES | ONLY(STRING),
     .operands = OPERANDS({"X"}, {"Y", ONLY(INT64)}),
     .flags = OP_EXACT,
     .shape = extract_shape,
     .eval = extract_eval},
    {"Scaler", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("offset", FLOATS), OPTIONAL_ATTR("scale", FLOATS)), .flags = OP_ROUNDS_CORRECTLY,
     .shape = scale_shape, .eval = scale_eval},
    {"Imputer", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("imputed_value_floats", FLOATS), OPTIONAL_ATTR("imputed_value_int64s", INTS),
                        FLOAT_ATTR("replaced_value_float", 0), INT_ATTR("replaced_value_int64", 0)),
     .flags = OP_EXACT, .shape = impute_shape, .eval = impute_eval, .jumps = {.steps = FIRST_OPERAND}},
    {"Normalizer", .domain = CLASSICAL_ML, .types = FEATURES, .attrs = ATTR_DEFS(STRING_ATTR("norm", "MAX")),
     .shape = normalize_shape, .eval = normalize_eval},
    {"FeatureVectorizer", .domain = CLASSICAL_ML, .types = FEATURES, .operands = OPERANDS({"X", FEATURES, VARIADIC}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("inputdimensions", INTS)), .shape = join_shape, .eval = join_eval},
    {0},
};
