#include "core/ops/ml/scores.h"

#include <math.h>

#include "core/ops/matrix.h"

Transform transform_of(Ctx *cx, const Node *n) {
    return attr_choice(cx, n, "post_transform", CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

/* By Winitzki's approximation of the inverse error function, which runtimes use. It is good to three digits. */
static double probit(double share) {
    const double a = 0.147;
    double x = 2 * share - 1, logarithm = log((1 - x) * (1 + x)), middle = 2 / (M_PI * a) + logarithm / 2;
    return copysign(M_SQRT2 * sqrt(sqrt(middle * middle - logarithm / a) - middle), x);
}

/* A score of zero stays zero. */
static void softmax_of_others(Vec scores) {
    double top = vec_max(scores), sum = 0;
    for (int64_t i = 0; i < scores.count; i++) {
        double score = vec_get(scores, i);
        bool counts = fabs(score) > 1e-7;
        vec_set(scores, i, counts ? exp(score - top) : score * exp(-top));
        sum += counts ? vec_get(scores, i) : 0;
    }
    vec_scale(scores, 1 / sum);
}

void transform_scores(Vec scores, Transform transform) {
    if (scores.count == 1 && transform != PROBIT) return;
    if (transform == SOFTMAX) vec_softmax(scores, scores);
    if (transform == SOFTMAX_ZERO) softmax_of_others(scores);
    for (int64_t i = 0; i < scores.count && (transform == LOGISTIC || transform == PROBIT); i++)
        vec_set(scores, i, (transform == LOGISTIC ? logistic : probit)(vec_get(scores, i)));
}

void score_two_classes(Vec scores, double score, bool is_share, Transform transform) {
    vec_set(scores, 0, is_share ? 1 - score : -score);
    vec_set(scores, 1, score);
    if (transform == PROBIT || (transform == LOGISTIC && !is_share)) transform_scores(scores, transform);
}

int64_t best_of(Vec scores) {
    int64_t best = 0;
    for (int64_t i = 1; i < scores.count; i++)
        if (vec_get(scores, i) > vec_get(scores, best)) best = i;
    return best;
}

Tensor given_list(const Node *n, const char *const names[]) {
    for (; *names; names++) {
        Tensor list = attr_as_tensor(attr_of(n, *names));
        if (list_length(&list)) return list;
    }
    return (Tensor){0};
}

Tensor class_labels(const Node *n) {
    return given_list(n, CHOICES("classlabels_strings", "classlabels_int64s", "classlabels_ints"));
}

void copy_label(const Tensor *to, int64_t place, const Tensor *labels, int64_t index) {
    memcpy(tensor_at(to, place), tensor_at(labels, index), dtype_size(labels->dtype));
}

bool rows_of_features(Ctx *cx, const Type *x, Dim *rows) {
    *rows = x->rank == 1 ? dim_of(1) : size_at(x, 0);
    if (x->rank > 2) return fail(cx, E_UNSUPPORTED, "its input must have rank 1 or 2, and is %s", type_text(cx, x));
    return expect_least_rank(cx, x, 1, "X");
}

bool classifier_shape(Ctx *cx, const Node *n, const Type *x, int64_t scores, Type out[]) {
    Tensor labels = class_labels(n);
    Dim rows;
    if (!tensor_present(&labels)) return fail(cx, E_UNSUPPORTED, "it lists no class labels");
    if (!rows_of_features(cx, x, &rows)) return false;
    out[LABELS] = type_shaped(labels.dtype, SHAPE(rows));
    out[SCORES] = type_shaped(DT_FLOAT, SHAPE(rows, dim_of(scores)));
    transform_of(cx, n);
    return ok(cx);
}

Vec scores_row(Ctx *cx, const Tensor *scores, int64_t row, int64_t width, Vec *spare) {
    if (tensor_present(scores)) return vec_of(scores, row * width, width);
    if (!spare->at) *spare = (Vec){TEMP(cx, float, width), width};
    return *spare;
}

float *products_with(Ctx *cx, const Tensor *x, Floats weights, int64_t count) {
    int64_t rows = row_count(x), width = row_width(x);
    Tensor features;
    float *products = TEMP(cx, float, rows *count + 1);
    if (!tensor_cast(cx, x, DT_FLOAT, &features)) return NULL;
    matrix_multiply(
        &(Product){DT_FLOAT, rows, count, width, {features.data, width}, {weights.at, width, true}, products, count});
    tensor_release(&features);
    return products;
}
