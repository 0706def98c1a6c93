/* The discrete Fourier transform of any length, in time n log n. */
#pragma once

#include <complex.h>

#include "core/base/ctx.h"

/* TEMP memory. */
typedef struct {
    int64_t length, padded; /* the second is a power of two */
    double complex *values; /* fill the first `length`; the transform replaces them */
    double complex *roots, *chirp, *chirp_spectrum;
} Fft;

Fft fft_plan(Ctx *cx, int64_t length);
void fft_run(const Fft *fft);
