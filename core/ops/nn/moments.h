/* The mean and variance of a run, which the normalisations share. */
#pragma once

#include <math.h>

#include "core/ops/vec.h"

typedef struct {
    double mean, variance;
} Moments;

static inline Moments moments_of(Vec x) {
    double mean = vec_sum(x) / (double)x.count;
    return (Moments){mean, vec_sum_of_squares(x, mean) / (double)x.count};
}

/* to = (x - mean) / sqrt(variance + epsilon) * scale + bias. What a float cannot hold of the mean joins the bias. */
static inline void standardise(Vec to, Vec x, Moments moments, double epsilon, double scale, double bias) {
    double factor = scale / sqrt(moments.variance + epsilon), centre = x.wide ? moments.mean : (float)moments.mean;
    vec_affine(to, x, centre, factor, centre == moments.mean ? bias : bias + (centre - moments.mean) * factor);
}
