/* Seeded random numbers (SplitMix64), the same on every machine. Not for secrets. */
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    uint64_t state; /* any value is a seed */
} Random;

static inline uint64_t random_bits(Random *random) {
    uint64_t z = random->state += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
}

/* In [0, 1). */
static inline double random_uniform(Random *random) { return (double)(random_bits(random) >> 11) * 0x1p-53; }

/* In [0, bound), for a positive bound. */
static inline int64_t random_below(Random *random, int64_t bound) {
    return (int64_t)(random_bits(random) % (uint64_t)bound);
}

static inline double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}
