#include "core/types/convert.h"

#include <math.h>
#include <string.h>

#include "core/base/simd.h"
#include "core/types/minifloat.h"

enum { CHUNK = 512 };

/* Mapped weights start at any byte. */
#define UNALIGNED(T)                            \
    struct __attribute__((packed, may_alias)) { \
        T value;                                \
    }

#define LOAD(T, expression)                          \
    for (int64_t i = 0; i < count; i++) {            \
        T x = ((const UNALIGNED(T) *)from)[i].value; \
        to[i] = expression;                          \
    }                                                \
    return
#define STORE(T, expression)                                                             \
    for (int64_t i = 0; i < count; i++) ((UNALIGNED(T) *)to)[i].value = (T)(expression); \
    return

static float float_of_bits(uint32_t bits) {
    return ((union {
               uint32_t bits;
               float value;
           }){bits})
        .value;
}
static uint32_t bits_of_float(float value) {
    return ((union {
               float value;
               uint32_t bits;
           }){value})
        .bits;
}

/* Moves the fields into a float's places; the product then mends the bias, for subnormals too. */
static float half_to_float(uint16_t half) {
    uint32_t magnitude = (uint32_t)(half & 0x7FFF) << 13, sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t finite = bits_of_float(float_of_bits(magnitude) * 0x1p112F);
    return float_of_bits(sign | finite | (magnitude >= 0x7C00 << 13 ? 0x7F800000 : 0));
}

static uint16_t float_to_half(float value) {
    uint32_t magnitude = bits_of_float(value) & 0x7FFFFFFF, sign = bits_of_float(value) >> 16 & 0x8000;
    uint32_t normal = (magnitude - (112U << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    /* At 0.5 a float's step is a subnormal half's, so the addition does the rounding. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    uint32_t special = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
    uint32_t finite = magnitude < bits_of_float(0x1p-14F) ? subnormal : normal;
    return (uint16_t)(sign | (magnitude >= bits_of_float(0x1p16F) ? special : finite));
}

static uint16_t float_to_bfloat(float value) {
    uint32_t bits = bits_of_float(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static void load_integers(int64_t *to, const void *from, DType dtype, int64_t count) {
    switch (dtype) {
    case DT_BOOL: LOAD(uint8_t, x != 0);
    case DT_INT2:
    case DT_INT4:
    case DT_INT8: LOAD(int8_t, (int64_t)x);
    case DT_INT16: LOAD(int16_t, x);
    case DT_UINT16: LOAD(uint16_t, x);
    case DT_INT32: LOAD(int32_t, x);
    case DT_UINT32: LOAD(uint32_t, x);
    case DT_INT64:
    case DT_UINT64: LOAD(int64_t, x);
    default: LOAD(uint8_t, x);
    }
}

static void store_integers(void *to, DType dtype, const int64_t *from, int64_t count) {
    switch (dtype) {
    case DT_BOOL: STORE(uint8_t, from[i] != 0);
    case DT_UINT2: STORE(uint8_t, from[i] & 3);
    case DT_UINT4: STORE(uint8_t, from[i] & 15);
    case DT_INT2: STORE(int8_t, ((from[i] & 3) ^ 2) - 2);
    case DT_INT4: STORE(int8_t, ((from[i] & 15) ^ 8) - 8);
    case DT_INT8:
    case DT_UINT8: STORE(uint8_t, from[i]);
    case DT_INT16:
    case DT_UINT16: STORE(uint16_t, from[i]);
    case DT_INT32:
    case DT_UINT32: STORE(uint32_t, from[i]);
    default: STORE(int64_t, from[i]);
    }
}

static void load_reals(double *to, const void *from, DType dtype, int64_t count) {
    if (dtype_in(dtype, TINY_FLOATS)) {
        LOAD(uint8_t, minifloat_decode(dtype, x));
    }
    int64_t whole[CHUNK];
    switch (dtype) {
    case DT_FLOAT: LOAD(float, x);
    case DT_DOUBLE: LOAD(double, x);
    case DT_FLOAT16: LOAD(uint16_t, half_to_float(x));
    case DT_BFLOAT16: LOAD(uint16_t, float_of_bits((uint32_t)x << 16));
    case DT_UINT64: LOAD(uint64_t, (double)x);
    default:
        load_integers(whole, from, dtype, count);
        for (int64_t i = 0; i < count; i++) to[i] = (double)whole[i];
    }
}

/* C leaves a value out of range undefined, and so does ONNX. This answer is what x86 gives. */
static int64_t truncate_real(double value) { return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN; }

static void store_reals(void *to, DType dtype, const double *from, int64_t count) {
    if (dtype_in(dtype, TINY_FLOATS)) {
        STORE(uint8_t, minifloat_encode(dtype, from[i], true));
    }
    int64_t whole[CHUNK];
    switch (dtype) {
    case DT_FLOAT: STORE(float, from[i]);
    case DT_DOUBLE: STORE(double, from[i]);
    case DT_FLOAT16:
    case DT_BFLOAT16: STORE(uint16_t, minifloat_encode(dtype, from[i], false));
    case DT_BOOL: STORE(uint8_t, from[i] != 0);
    case DT_UINT64:
        STORE(uint64_t, from[i] >= 0 && from[i] < 0x1p64 ? (uint64_t)from[i] : (uint64_t)truncate_real(from[i]));
    default:
        for (int64_t i = 0; i < count; i++) whole[i] = truncate_real(from[i]);
        store_integers(to, dtype, whole, count);
    }
}

/* Weights are rewritten in double and run in 16 bits, and masks and pixels become floats. So those ways are worth
 * vector code. */
#define EACH_AS(To, From, expression)                      \
    SIMD for (int64_t i = 0; i < count; i++) {             \
        From x = ((const UNALIGNED(From) *)from)[i].value; \
        ((UNALIGNED(To) *)to)[i].value = expression;       \
    }

VECTORISED static void to_floats(void *to, const void *from, DType dtype, int64_t count) {
    if (dtype == DT_DOUBLE) {
        EACH_AS(float, double, (float)x);
    }
    if (dtype == DT_FLOAT16) {
        EACH_AS(float, uint16_t, half_to_float(x));
    }
    if (dtype == DT_BFLOAT16) {
        EACH_AS(float, uint16_t, float_of_bits((uint32_t)x << 16));
    }
    if (dtype == DT_BOOL) {
        EACH_AS(float, uint8_t, (float)(x != 0));
    }
    if (dtype == DT_UINT8) {
        EACH_AS(float, uint8_t, (float)x);
    }
}

VECTORISED static void from_floats(void *to, DType dtype, const void *from, int64_t count) {
    if (dtype == DT_DOUBLE) {
        EACH_AS(double, float, x);
    }
    if (dtype == DT_FLOAT16) {
        EACH_AS(uint16_t, float, float_to_half(x));
    }
    if (dtype == DT_BFLOAT16) {
        EACH_AS(uint16_t, float, float_to_bfloat(x));
    }
}

static void convert_chunk(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count) {
    if (dtype_is_float(to_dtype) || dtype_is_float(from_dtype)) {
        double reals[CHUNK];
        load_reals(reals, from, from_dtype, count);
        store_reals(to, to_dtype, reals, count);
    } else {
        int64_t whole[CHUNK];
        load_integers(whole, from, from_dtype, count);
        store_integers(to, to_dtype, whole, count);
    }
}

void convert(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count) {
    if (count <= 0) return;
    if (to_dtype == from_dtype)
        memmove(to, from, count * dtype_size(to_dtype));
    else if (to_dtype == DT_FLOAT && dtype_in(from_dtype, FLOATS | ONLY(BOOL) | ONLY(UINT8)))
        to_floats(to, from, from_dtype, count);
    else if (from_dtype == DT_FLOAT && dtype_in(to_dtype, FLOATS))
        from_floats(to, to_dtype, from, count);
    else
        for (int64_t done = 0; done < count; done += CHUNK)
            convert_chunk((char *)to + done * dtype_size(to_dtype), to_dtype,
                          (const char *)from + done * dtype_size(from_dtype), from_dtype,
                          count - done < CHUNK ? count - done : CHUNK);
}

double round_to(DType dtype, double value) {
    uint64_t element;
    convert(&element, dtype, &value, DT_DOUBLE, 1);
    convert(&value, DT_DOUBLE, &element, dtype, 1);
    return value;
}
