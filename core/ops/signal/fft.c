#include "core/ops/signal/fft.h"

#include <math.h>

static void transform_power_of_two(const Fft *fft, double complex *x) {
    int64_t n = fft->padded;
    for (int64_t i = 1, mirrored = 0; i < n; i++) {
        int64_t bit = n / 2;
        for (; mirrored & bit; bit /= 2) mirrored ^= bit;
        mirrored |= bit;
        if (i >= mirrored) continue;
        double complex held = x[i];
        x[i] = x[mirrored];
        x[mirrored] = held;
    }
    for (int64_t half = 1; half < n; half *= 2)
        for (int64_t start = 0, step = n / 2 / half; start < n; start += 2 * half)
            for (int64_t i = 0; i < half; i++) {
                double complex even = x[start + i], odd = x[start + half + i] * fft->roots[i * step];
                x[start + i] = even + odd;
                x[start + half + i] = even - odd;
            }
}

static double complex turned_back(double half_turns) { return cos(M_PI * half_turns) - I * sin(M_PI * half_turns); }

/* Bluestein's method makes any other length a convolution with a chirp. */
static void plan_chirp(Ctx *cx, Fft *fft) {
    fft->chirp = TEMP(cx, double complex, fft->length);
    fft->chirp_spectrum = TEMP(cx, double complex, fft->padded);
    for (int64_t i = 0; i < fft->length; i++) {
        fft->chirp[i] = turned_back((double)(i * i % (2 * fft->length)) / (double)fft->length);
        fft->chirp_spectrum[i] = fft->chirp_spectrum[(fft->padded - i) % fft->padded] = conj(fft->chirp[i]);
    }
    transform_power_of_two(fft, fft->chirp_spectrum);
}

Fft fft_plan(Ctx *cx, int64_t length) {
    bool is_power_of_two = (length & (length - 1)) == 0;
    Fft fft = {length, 1};
    while (fft.padded < (is_power_of_two ? length : 2 * length - 1)) fft.padded *= 2;
    fft.values = TEMP(cx, double complex, fft.padded);
    fft.roots = TEMP(cx, double complex, fft.padded / 2);
    for (int64_t i = 0; i < fft.padded / 2; i++) fft.roots[i] = turned_back(2 * (double)i / (double)fft.padded);
    if (!is_power_of_two) plan_chirp(cx, &fft);
    return fft;
}

void fft_run(const Fft *fft) {
    double complex *x = fft->values;
    if (fft->chirp) {
        for (int64_t i = 0; i < fft->padded; i++) x[i] = i < fft->length ? x[i] * fft->chirp[i] : 0;
        transform_power_of_two(fft, x);
        for (int64_t i = 0; i < fft->padded; i++) x[i] = conj(x[i] * fft->chirp_spectrum[i]);
    }
    transform_power_of_two(fft, x);
    for (int64_t i = 0; fft->chirp && i < fft->length; i++) x[i] = conj(x[i]) * fft->chirp[i] / (double)fft->padded;
}
