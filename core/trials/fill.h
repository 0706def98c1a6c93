/* Tensors of generated values. */
#pragma once

#include "core/base/random.h"
#include "core/types/tensor.h"

typedef enum {
    SPREAD_NORMAL,
    SPREAD_UNIFORM,     /* from 0 up to `scale` */
    SPREAD_STRETCHES,   /* four constant stretches along each axis, half of them zero */
    SPREAD_PADDED,      /* ones, with zeros at the end of each row */
    SPREAD_LEFT_PADDED, /* zeros first, as in a batch of prompts */
    SPREAD_WIDE,        /* either sign, and sizes from a thousandth of `scale` to a million times it */
    SPREAD_WHOLE,       /* whole numbers from 0 up to `scale`, exclusive */
} Spread;

typedef struct {
    const double *at;
    int count;
} Reals;

typedef struct {
    VEC(double) thresholds;   /* the numbers on both sides of each */
    const Tensor *categories; /* or NULL */
    bool is_closed;           /* the model refuses any other category */
    bool may_be_missing;      /* it has a use for NaN */
} TableColumn;

/* What a classical model looks for in an input. Zero-initialised is nothing. */
typedef struct {
    TableColumn *columns;
    int64_t width;
    const Tensor *texts; /* for strings of no category */
    const Tensor *keys;  /* of a map */
} Table;

/* Zero-initialised is N(0, 1) for floats, and 0 or 1 for integers. */
typedef struct {
    Spread spread;
    double scale, offset; /* a scale of 0 stands for 1 */
    Reals probes;         /* values that take the place of a share of the elements */
    double probe_share;
    const Table *table; /* or NULL; `probe_share` of its numbers lie right at a threshold, and the others between two */
} Filling;

bool fill_tensor(Ctx *cx, Tensor *t, DType dtype, Ints dims, const Filling *filling, Random *random);
/* `filling` is for the values. */
bool fill_map(Ctx *cx, Tensor *t, DType key_dtype, DType dtype, const Filling *filling, Random *random);

enum { PROBES_AT_A_BOUND = 5 };
/* Numbers of the bound's size, many of them at it and next to it on both sides. Those are kept in `room`. */
Filling filling_around(double bound, DType dtype, double room[PROBES_AT_A_BOUND]);
/* Sets the elements to the entries, one after the other, and then over again. */
void fill_in_turn(Tensor *t, const Tensor *entries);

/* Random bits that depend on the counter alone, so that a loop over them can be vectorised. */
static inline uint32_t noise_bits(uint32_t counter) {
    counter = (counter ^ counter >> 16) * 0x7FEB352DU;
    counter = (counter ^ counter >> 15) * 0x846CA68BU;
    return counter ^ counter >> 16;
}

/* From -1 to 1. */
static inline float noise_signed(uint32_t counter) { return (float)(int32_t)noise_bits(counter) * 0x1p-31F; }
