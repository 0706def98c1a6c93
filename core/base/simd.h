/* Vector code from plain loops: put VECTORISED before a function, and SIMD before its loop. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define SIMD _Pragma("omp simd")
#define UNROLLED _Pragma("GCC unroll 8")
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
ALWAYS_INLINE float exp_nonpositive(float x) {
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

/* For magnitudes below 2^22, ties to even. Beside this constant a float's step is 1, so the addition rounds. */
ALWAYS_INLINE float nearest_whole(float x) { return x + 0x1.8p23F - 0x1.8p23F; }

/* Moves of a fixed size, which may overlap, and so cover any count from `size` to twice that. */
ALWAYS_INLINE void copy_ends(float *to, const float *from, int64_t count, int64_t size) {
    memcpy(to, from, size * sizeof *to);
    memcpy(to + count - size, from + count - size, size * sizeof *to);
}

/* Gathers every `step`th float. The runs of a window are often too short to pay for a call or a loop. */
ALWAYS_INLINE void copy_floats(float *restrict to, const float *restrict from, int64_t step, int64_t count) {
    if (step == 1 && count >= LANES) {
        for (int64_t i = 0; i < count - LANES; i += LANES) copy_ends(to + i, from + i, LANES, LANES);
        copy_ends(to + count - LANES, from + count - LANES, LANES, LANES);
    } else if (step == 1 && count >= 8) {
        copy_ends(to, from, count, 8);
    } else if (step == 1 && count >= 4) {
        copy_ends(to, from, count, 4);
    } else if (step == 2 && count > LANES) {
        SIMD for (int64_t i = 0; i < count; i++) to[i] = from[2 * i];
    } else {
        for (; count > 0; count--, from += step) *to++ = *from;
    }
}
