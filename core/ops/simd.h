/* Vector code from plain loops: put VECTORISED before a function, and SIMD before its loop. */
#pragma once

#include <math.h>

#define SIMD _Pragma("omp simd")
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Floats in the widest vector. */
enum { LANES = 16 };

#if defined(__x86_64__) && !defined(__clang__) && __GLIBC_PREREQ(2, 35)
/* The loader picks the copy that suits the processor. */
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))

/* glibc has vector forms of these in libmvec, but declares them only under -ffast-math. */
#define IN_LIBMVEC __attribute__((simd("notinbranch"), const))
IN_LIBMVEC float expf(float), expm1f(float), logf(float), log1pf(float), erff(float), erfcf(float), tanhf(float),
    sinf(float), cosf(float);
#else
#define VECTORISED
#endif

/* e^x for x <= 0. Masked scores lie far below, where libmvec would fall back to one call for each lane. */
ALWAYS_INLINE float decay_float(float x) {
    const float lowest = -87;
    union {
        float value;
        int bits;
    } held = {x}, result;
    int keep = -!(x < lowest); /* masks, since a choice would become a branch around the call */
    held.bits &= keep;
    result.value = expf(held.value);
    result.bits &= keep;
    return result.value;
}
