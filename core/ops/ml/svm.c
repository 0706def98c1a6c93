/* Support vector machines. One without support vectors is linear, and its coefficients are its weights. */
#include <math.h>

#include "core/ops/ml/scores.h"
#include "core/types/convert.h"

enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };

static int kernel_of(Ctx *cx, const Node *n) {
    return attr_choice(cx, n, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
}

/* `count` vectors, each as long as a row of features. */
static bool vectors_fit(Ctx *cx, const Node *n, const Type *x, const char *name, int64_t count) {
    Dim width;
    int parameters = attr_floats(n, "kernel_params").count;
    kernel_of(cx, n);
    if (parameters && parameters < 3) return fail(cx, E_BAD_MODEL, "kernel_params must be gamma, coef0 and degree");
    return ok(cx) && expect_at_least(cx, dim_of(attr_floats(n, "rho").count), 1, "the length of rho") &&
           expect_at_least(cx, dim_of(count), 1, "the number of its vectors") &&
           expect_multiple(cx, dim_of(attr_floats(n, name).count), dim_of(count), &width, name) &&
           expect_size(cx, size_at(x, -1), width, "the number of features");
}

static Dim svm_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    int64_t weights = (int64_t)attr_floats(n, "support_vectors").count + attr_floats(n, "coefficients").count;
    return dim_mul(cx, size_at(&out[0], 0), dim_of(2 * weights));
}

/* The kernel of a row of features with each support vector. */
static void fill_kernels(Ctx *cx, const Node *n, const Tensor *x, int64_t row, double *kernels, int64_t count) {
    Floats given = attr_floats(n, "kernel_params");
    const float *parameters = given.count ? given.at : (const float[3]){0},
                *vector = attr_floats(n, "support_vectors").at;
    int kernel = kernel_of(cx, n);
    int64_t width = row_width(x);
    Arena mark = temp_mark(cx);
    float *features = TEMP(cx, float, width);
    convert(features, DT_FLOAT, tensor_at(x, row * width), x->dtype, width);
    for (int64_t v = 0; v < count; v++, vector += width) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < width; i++) {
            double a = features[i], b = vector[i];
            sum += kernel == RADIAL ? (a - b) * (a - b) : a * b;
        }
        double line = parameters[0] * sum + parameters[1];
        kernels[v] = kernel == RADIAL       ? exp(-parameters[0] * sum)
                     : kernel == POLYNOMIAL ? pow(line, parameters[2])
                     : kernel == SIGMOID    ? tanh(line)
                                            : sum;
    }
    temp_release(cx, mark);
}

static double weighted_sum(const float *weights, const double *kernels, int64_t begin, int64_t end) {
    double sum = 0;
    for (int64_t i = begin; i < end; i++) sum += weights[i] * kernels[i];
    return sum;
}

static bool regressor_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int64_t count = attr_int(n, "n_supports");
    Dim rows;
    if (!rows_of_features(cx, in, &rows)) return false;
    out[0] = type_shaped(DT_FLOAT, SHAPE(rows, dim_of(1)));
    if (count <= 0) return vectors_fit(cx, n, in, "coefficients", 1);
    return vectors_fit(cx, n, in, "support_vectors", count) &&
           expect_at_least(cx, dim_of(attr_floats(n, "coefficients").count), count, "the number of coefficients");
}

static bool regressor_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t count = attr_int(n, "n_supports");
    Floats coefficients = attr_floats(n, "coefficients");
    const float *products = count > 0 ? NULL : products_with(cx, in, coefficients, 1);
    double *kernels = count > 0 ? TEMP(cx, double, count) : NULL;
    for (int64_t row = 0; (products || kernels) && row < out->dims[0] && in_time(cx); row++) {
        if (kernels) fill_kernels(cx, n, in, row, kernels, count);
        double score =
            (kernels ? weighted_sum(coefficients.at, kernels, 0, count) : products[row]) + attr_floats(n, "rho").at[0];
        tensor_set_real(out, row, !attr_int(n, "one_class") ? score : score > 0 ? 1 : -1);
    }
    return ok(cx);
}

/* -1 if a count is out of range. */
static int64_t vector_count(const Node *n) {
    Ints counts = attr_ints(n, "vectors_per_class");
    int64_t total = 0;
    EACH(count, counts) {
        if (*count < 0 || *count > INT32_MAX) return -1;
        total += *count;
    }
    return total;
}

/* With support vectors, each pair of classes has a margin. Those are the scores, unless shares are made of them. */
static int64_t score_count(const Node *n, int64_t classes) {
    return vector_count(n) && !attr_floats(n, "prob_a").count && classes > 2 ? classes * (classes - 1) / 2 : classes;
}

static bool svm_classifier_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor labels = class_labels(n);
    int64_t classes = list_length(&labels), pairs = classes * (classes - 1) / 2, vectors = vector_count(n);
    int calibrated = attr_floats(n, "prob_a").count;
    if (!classifier_shape(cx, n, in, score_count(n, classes), out)) return false;
    if (!vectors) return vectors_fit(cx, n, in, "coefficients", classes);
    if (classes < 2 || attr_ints(n, "vectors_per_class").count != classes || attr_floats(n, "rho").count < pairs ||
        calibrated != attr_floats(n, "prob_b").count || (calibrated && calibrated < pairs) ||
        attr_floats(n, "coefficients").count / (classes - 1) < vectors)
        return fail(cx, E_BAD_MODEL, "its lists do not fit the number of its classes");
    return vectors_fit(cx, n, in, "support_vectors", vectors);
}

/* The shares that best agree with `odds`, which holds for each two classes the chance of the first against the second.
 * It is the second method of Wu, Lin and Weng, with libsvm's rule for when to stop. */
static void couple_pairs(Ctx *cx, const double *odds, Vec shares) {
    int64_t k = shares.count;
    double *q = TEMP(cx, double, k *k), *p = TEMP(cx, double, k), *qp = TEMP(cx, double, k);
    for (int64_t i = 0; i < k; i++) {
        p[i] = 1.0 / (double)k;
        for (int64_t j = 0; j < k; j++) {
            q[i * k + i] += odds[j * k + i] * odds[j * k + i];
            q[i * k + j] -= odds[j * k + i] * odds[i * k + j];
        }
    }
    for (int round = 0; round < 100; round++) {
        double pqp = 0, error = 0;
        for (int64_t i = 0; i < k; i++) {
            qp[i] = 0;
            for (int64_t j = 0; j < k; j++) qp[i] += q[i * k + j] * p[j];
            pqp += p[i] * qp[i];
        }
        for (int64_t i = 0; i < k; i++) error = fmax(error, fabs(qp[i] - pqp));
        if (error < 0.005 / (double)k) break;
        for (int64_t i = 0; i < k; i++) {
            double step = (pqp - qp[i]) / q[i * k + i], sum = 1 + step;
            pqp = (pqp + step * (step * q[i * k + i] + 2 * qp[i])) / (sum * sum);
            p[i] += step;
            for (int64_t j = 0; j < k; j++) {
                qp[j] = (qp[j] + step * q[i * k + j]) / sum;
                p[j] /= sum;
            }
        }
    }
    for (int64_t i = 0; i < k; i++) vec_set(shares, i, p[i]);
}

/* Returns the class that wins most of its pairs. A vector has a coefficient against each class but its own. */
static int64_t score_pairs(Ctx *cx, const Node *n, const double *kernels, int64_t classes, Vec scores) {
    const int64_t *counts = attr_ints(n, "vectors_per_class").at, vectors = vector_count(n);
    const float *coefficients = attr_floats(n, "coefficients").at, *rho = attr_floats(n, "rho").at;
    Floats slopes = attr_floats(n, "prob_a"), offsets = attr_floats(n, "prob_b");
    double *votes = TEMP(cx, double, classes), *odds = slopes.count ? TEMP(cx, double, classes *classes) : NULL;
    for (int64_t i = 0, own = 0, pair = 0; i < classes; own += counts[i++])
        for (int64_t j = i + 1, other = own + counts[i]; j < classes; other += counts[j++], pair++) {
            double margin = weighted_sum(coefficients + (j - 1) * vectors, kernels, own, own + counts[i]) +
                            weighted_sum(coefficients + i * vectors, kernels, other, other + counts[j]) + rho[pair];
            votes[margin > 0 ? i : j]++;
            vec_set(scores, odds ? 0 : pair, margin);
            if (!odds) continue;
            odds[i * classes + j] =
                fmin(fmax(1 / (1 + exp(margin * slopes.at[pair] + offsets.at[pair])), 1e-7), 1 - 1e-7);
            odds[j * classes + i] = 1 - odds[i * classes + j];
        }
    Transform transform = transform_of(cx, n);
    if (odds) couple_pairs(cx, odds, scores);
    if (odds || classes > 2)
        transform_scores(scores, transform);
    else
        score_two_classes(scores, vec_get(scores, 0), transform != AS_IS, transform);
    return best_of((Vec){votes, classes, true});
}

/* Of two classes, the second wins whenever the higher score is high enough, whichever class has that. */
static int64_t score_linearly(Ctx *cx, const Node *n, const float *products, double enough, Vec scores) {
    vec_affine(scores, (Vec){(float *)products, scores.count}, 0, 1, attr_floats(n, "rho").at[0]);
    int64_t best = best_of(scores);
    if (scores.count == 2 && !attr_floats(n, "prob_a").count && vec_get(scores, best) >= enough) best = 1;
    transform_scores(scores, transform_of(cx, n));
    return best;
}

static bool svm_classifier_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor labels = class_labels(n);
    Floats coefficients = attr_floats(n, "coefficients");
    int64_t classes = labels.dims[0], vectors = vector_count(n);
    const float *products = vectors ? NULL : products_with(cx, in, coefficients, classes);
    double *kernels = TEMP(cx, double, vectors), enough = 0.5;
    EACH(coefficient, coefficients)
        if (*coefficient < 0) enough = 0x1p-149;
    Vec spare = {0};
    for (int64_t row = 0; (vectors || products) && row < row_count(in) && in_time(cx); row++) {
        Vec scores = scores_row(cx, &out[SCORES], row, score_count(n, classes), &spare);
        Arena mark = temp_mark(cx);
        if (vectors) fill_kernels(cx, n, in, row, kernels, vectors);
        copy_label(&out[LABELS], row, &labels,
                   vectors ? score_pairs(cx, n, kernels, classes, scores)
                           : score_linearly(cx, n, products + row * classes, enough, scores));
        temp_release(cx, mark);
    }
    return ok(cx);
}

#define MACHINE_ATTRS                                                                                              \
    OPTIONAL_ATTR("coefficients", FLOATS), OPTIONAL_ATTR("support_vectors", FLOATS), OPTIONAL_ATTR("rho", FLOATS), \
        OPTIONAL_ATTR("kernel_params", FLOATS), STRING_ATTR("kernel_type", "LINEAR"), TRANSFORM_ATTR

const OpDef svm_ops[] = {
    {"SVMRegressor", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(MACHINE_ATTRS, INT_ATTR("n_supports", 0), INT_ATTR("one_class", 0)), .shape = regressor_shape,
     .eval = regressor_eval, .jumps = {.ties = FIRST_OPERAND}, .flops = svm_flops},
    {"SVMClassifier", .domain = CLASSICAL_ML, .types = FEATURES,
     .attrs = ATTR_DEFS(MACHINE_ATTRS, OPTIONAL_ATTR("vectors_per_class", INTS), OPTIONAL_ATTR("prob_a", FLOATS),
                        OPTIONAL_ATTR("prob_b", FLOATS), OPTIONAL_ATTR("classlabels_ints", INTS),
                        OPTIONAL_ATTR("classlabels_strings", STRINGS)),
     .outputs = 2, .shape = svm_classifier_shape, .eval = svm_classifier_eval, .jumps = {.ties = FIRST_OPERAND},
     .flops = svm_flops},
    {0},
};
