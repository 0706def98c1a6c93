/* Weights to integers, a row at a time. */
#pragma once

#include "core/measure/moments.h"

/* Float weights with a row for each output channel, in place in their tensor. */
typedef struct {
    Tensor tensor;
    int64_t rows, depth;
    bool is_transposed;   /* the tensor is [depth, rows] */
    int64_t groups, taps; /* of a convolution; else 1 */
} Matrix;

static inline float matrix_at(const Matrix *m, int64_t row, int64_t column) {
    float value;
    int64_t index = m->is_transposed ? column * m->rows + row : row * m->depth + column;
    memcpy(&value, (const char *)m->tensor.data + index * sizeof value, sizeof value);
    return value;
}

/* How the error of rounding one column is best made up for in the others, given what they multiply. */
typedef struct Feedback Feedback;

/* Overwrites the moments' products, which then serve the result. */
Feedback *feedback_from(Ctx *cx, Moments *moments);

typedef struct {
    int bits;      /* 8 for symmetric codes, or 4 for codes with a zero point */
    int64_t block; /* the columns that share a scale; it divides the depth */
    bool avoids_saturation;
    bool transposes;               /* the codes are to be [depth, rows] */
    const float *factors, *shifts; /* as in Smoothing, for each column of each group; or NULL */
    const float *least_scales;     /* for each row; or NULL */
    const Feedback *feedback;      /* NULL to round to the nearest code, within the full range */
} Rounding;

typedef struct {
    Tensor values;        /* int8 */
    Tensor scales, zeros; /* [rows, blocks], of float and uint8 */
    float *offsets;       /* for each row, what to add to its results for the shifts and for the mean error */
} Codes;

bool round_matrix(Ctx *cx, const Matrix *matrix, Rounding rounding, Codes *codes);
