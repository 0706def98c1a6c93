/* LinearClassifier and LinearRegressor. */
#include "core/ops/ml/scores.h"

static bool weights_fit(Ctx *cx, const Node *n, const Type *x, int64_t count) {
    Dim width;
    return expect_at_least(cx, dim_of(count), 1, "the number of its scores") &&
           expect_multiple(cx, dim_of(attr_floats(n, "coefficients").count), dim_of(count), &width,
                           "the number of coefficients") &&
           expect_size(cx, size_at(x, -1), width, "the number of features");
}

static Dim linear_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    return dim_mul(cx, size_at(&out[0], 0), dim_of(2 * (int64_t)attr_floats(n, "coefficients").count));
}

/* TEMP memory, or NULL. */
static float *margins_of(Ctx *cx, const Node *n, const Tensor *x, int64_t count) {
    Floats intercepts = attr_floats(n, "intercepts");
    float *margins = products_with(cx, x, attr_floats(n, "coefficients"), count);
    for (int64_t i = 0; margins && intercepts.count == count && i < row_count(x) * count; i++)
        margins[i] += intercepts.at[i % count];
    return margins;
}

static bool regressor_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim rows;
    transform_of(cx, n);
    if (!ok(cx) || !rows_of_features(cx, in, &rows)) return false;
    out[0] = type_shaped(DT_FLOAT, SHAPE(rows, dim_of(attr_int(n, "targets"))));
    return weights_fit(cx, n, in, attr_int(n, "targets"));
}

static bool regressor_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t count = out->dims[1];
    const float *margins = margins_of(cx, n, in, count);
    if (!margins) return false;
    memcpy(out->data, margins, tensor_bytes(out));
    Transform transform = transform_of(cx, n);
    for (int64_t row = 0; row < out->dims[0]; row++) transform_scores(vec_of(out, row * count, count), transform);
    return true;
}

/* Two classes may share one row of weights. */
static bool linear_classifier_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor labels = class_labels(n);
    int64_t count = attr_floats(n, "intercepts").count, classes = list_length(&labels);
    if (count != classes && !(count == 1 && classes == 2))
        return fail(cx, E_UNSUPPORTED, "it needs an intercept for each class, or one for two classes");
    return classifier_shape(cx, n, in, classes, out) && weights_fit(cx, n, in, count);
}

static bool linear_classifier_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor labels = class_labels(n);
    int64_t count = attr_floats(n, "intercepts").count, classes = labels.dims[0];
    float *margins = margins_of(cx, n, in, count);
    Transform transform = transform_of(cx, n);
    Vec spare = {0};
    for (int64_t row = 0; margins && row < row_count(in); row++) {
        Vec own = {margins + row * count, count}, scores = scores_row(cx, &out[SCORES], row, classes, &spare);
        copy_label(&out[LABELS], row, &labels, count < classes ? margins[row] > 0 : best_of(own));
        if (count < classes) {
            score_two_classes(scores, margins[row], true, transform);
        } else {
            memcpy(scores.at, own.at, count * sizeof *margins);
            transform_scores(scores, transform);
        }
    }
    return ok(cx);
}

const OpDef linear_ops[] = {
    {"LinearRegressor", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("coefficients", FLOATS), OPTIONAL_ATTR("intercepts", FLOATS),
                        INT_ATTR("targets", 1), TRANSFORM_ATTR),
     .shape = regressor_shape, .eval = regressor_eval, .flops = linear_flops},
    {"LinearClassifier", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(REQUIRED_ATTR("coefficients", FLOATS), OPTIONAL_ATTR("intercepts", FLOATS),
                        OPTIONAL_ATTR("classlabels_ints", INTS), OPTIONAL_ATTR("classlabels_strings", STRINGS),
                        INT_ATTR("multi_class", 0), TRANSFORM_ATTR),
     .outputs = 2, .shape = linear_classifier_shape, .eval = linear_classifier_eval, .jumps = {.ties = FIRST_OPERAND},
     .flops = linear_flops},
    {0},
};
