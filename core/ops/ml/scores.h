/* What the classifiers and regressors of ai.onnx.ml share. Their specification says little, so ONNX Runtime decides. */
#pragma once

#include "core/ops/expect.h"
#include "core/ops/vec.h"

#define FEATURES (ONLY(FLOAT) | ONLY(DOUBLE) | INDICES)
#define TRANSFORM_ATTR STRING_ATTR("post_transform", "NONE")

enum { LABELS, SCORES }; /* a classifier's outputs */

typedef enum { AS_IS, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT } Transform;

/* Fails, and gives AS_IS, if the node's `post_transform` names none. */
Transform transform_of(Ctx *cx, const Node *n);
/* Of a single score, only the probit is taken. */
void transform_scores(Vec scores, Transform transform);
/* Gives two classes their scores from one, which is the second's share or else its margin. */
void score_two_classes(Vec scores, double score, bool is_share, Transform transform);
/* The first place of the highest. */
int64_t best_of(Vec scores);

/* The first of these attributes that the node gives any element, borrowed; else absent. */
Tensor given_list(const Node *n, const char *const names[]);
static inline int64_t list_length(const Tensor *list) { return tensor_present(list) ? tensor_count(list) : 0; }
Tensor class_labels(const Node *n);
void copy_label(const Tensor *to, int64_t place, const Tensor *labels, int64_t index);

/* Features come as a matrix with a row for each example, or as one such row. */
bool rows_of_features(Ctx *cx, const Type *x, Dim *rows);
static inline int64_t row_width(const Tensor *x) { return x->dims[x->rank - 1]; }
static inline int64_t row_count(const Tensor *x) { return x->rank == 1 ? 1 : x->dims[0]; }
/* A label for each row, and so many scores. */
bool classifier_shape(Ctx *cx, const Node *n, const Type *x, int64_t scores, Type out[]);
/* A row of the scores, or as much TEMP memory in `*spare` if the node omits them. */
Vec scores_row(Ctx *cx, const Tensor *scores, int64_t row, int64_t width, Vec *spare);

/* The products of each row of `x`, as floats, with each of `count` rows of `weights`; TEMP memory, or NULL. */
float *products_with(Ctx *cx, const Tensor *x, Floats weights, int64_t count);
