/* Arithmetic on runs of floats or doubles, so that one kernel serves both. Floats are vectorised, sums are kept in
 * double, and NaN is passed on. Where there are two runs they have one type and length, and may be the same. */
#pragma once

#include "core/types/tensor.h"

typedef struct {
    void *at;
    int64_t count;
    bool wide; /* doubles */
} Vec;

/* Part of an aligned tensor of float or double. */
static inline Vec vec_of(const Tensor *t, int64_t first, int64_t count) {
    return (Vec){tensor_at(t, first), count, t->dtype == DT_DOUBLE};
}
static inline Vec vec_whole(const Tensor *t) { return vec_of(t, 0, tensor_count(t)); }
static inline Vec vec_part(Vec v, int64_t first, int64_t count) {
    return (Vec){(char *)v.at + first * (v.wide ? sizeof(double) : sizeof(float)), count, v.wide};
}
static inline double vec_get(Vec v, int64_t i) { return v.wide ? ((double *)v.at)[i] : ((float *)v.at)[i]; }
static inline void vec_set(Vec v, int64_t i, double value) {
    if (v.wide)
        ((double *)v.at)[i] = value;
    else
        ((float *)v.at)[i] = (float)value;
}

double vec_sum(Vec x);
double vec_sum_of_magnitudes(Vec x);
/* The sum of (x - centre)^2. */
double vec_sum_of_squares(Vec x, double centre);
/* Minus infinity for an empty run. */
double vec_max(Vec x);

void vec_fill(Vec to, double value);
/* to = (x - centre) * scale + bias */
void vec_affine(Vec to, Vec x, double centre, double scale, double bias);
static inline void vec_scale(Vec x, double scale) { vec_affine(x, x, 0, scale, -0.0); }
/* to += scale * x */
void vec_add_scaled(Vec to, Vec x, double scale);
/* to *= x */
void vec_multiply(Vec to, Vec x);
/* to = e^(x - top), where no element is above `top` */
void vec_exp_below(Vec to, Vec x, double top);
void vec_softmax(Vec to, Vec x);

/* Makes one row of a result. `index` counts the rows, and `to` may be `x`. It runs on any thread. */
typedef void RowFunction(const void *job, int64_t index, Vec to, Vec x);

/* Takes the axes of `x` from `begin` up to `end` as one row, and fills `out`, which has the same shape and type. */
bool map_rows(Ctx *cx, const Tensor *x, int begin, int end, Tensor *out, RowFunction *function, const void *job);
