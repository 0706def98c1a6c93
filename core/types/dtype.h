/* Element types, numbered as in ONNX. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    DT_UNDEFINED,
    DT_FLOAT,
    DT_UINT8,
    DT_INT8,
    DT_UINT16,
    DT_INT16,
    DT_INT32,
    DT_INT64,
    DT_STRING, /* an element is a Str whose bytes are in the arena or the upload */
    DT_BOOL,
    DT_FLOAT16,
    DT_DOUBLE,
    DT_UINT32,
    DT_UINT64,
    DT_COMPLEX64,
    DT_COMPLEX128,
    DT_BFLOAT16,
    DT_FLOAT8E4M3FN,
    DT_FLOAT8E4M3FNUZ,
    DT_FLOAT8E5M2,
    DT_FLOAT8E5M2FNUZ,
    DT_UINT4,
    DT_INT4,
    DT_FLOAT4E2M1,
    DT_FLOAT8E8M0,
    DT_UINT2,
    DT_INT2,
    DT_FLOAT6E2M3,
    DT_FLOAT6E3M2,
    DT_COUNT,
} DType;

typedef uint32_t DTypeSet;

#define ONLY(name) ((DTypeSet)1 << DT_##name)
#define IEEE_FLOATS (ONLY(FLOAT16) | ONLY(FLOAT) | ONLY(DOUBLE))
#define FLOATS (IEEE_FLOATS | ONLY(BFLOAT16))
#define FLOAT8S (ONLY(FLOAT8E4M3FN) | ONLY(FLOAT8E4M3FNUZ) | ONLY(FLOAT8E5M2) | ONLY(FLOAT8E5M2FNUZ))
#define FLOAT6S (ONLY(FLOAT6E2M3) | ONLY(FLOAT6E3M2))
#define TINY_FLOATS (FLOAT8S | FLOAT6S | ONLY(FLOAT4E2M1) | ONLY(FLOAT8E8M0))
#define SIGNED (ONLY(INT8) | ONLY(INT16) | ONLY(INT32) | ONLY(INT64))
#define UNSIGNED (ONLY(UINT8) | ONLY(UINT16) | ONLY(UINT32) | ONLY(UINT64))
#define INTEGERS (SIGNED | UNSIGNED)
#define WIDE_INTEGERS (ONLY(INT32) | ONLY(INT64) | ONLY(UINT32) | ONLY(UINT64))
#define TINY_INTEGERS (ONLY(UINT4) | ONLY(INT4) | ONLY(UINT2) | ONLY(INT2))
#define INDICES (ONLY(INT32) | ONLY(INT64))
#define NUMBERS (FLOATS | INTEGERS)
#define COMPLEX (ONLY(COMPLEX64) | ONLY(COMPLEX128))
#define ANY_DTYPE ((((DTypeSet)1 << DT_COUNT) - 1) & ~ONLY(UNDEFINED))

typedef struct {
    const char *name; /* as ONNX's text syntax spells it */
    int size;         /* bytes in memory, where the types below 8 bits take one each */
    int bits;         /* in a file, where they are packed */
    double lowest, highest;
    double epsilon; /* the step from 1 to the next value; 0 unless a float */
} DTypeInfo;

extern const DTypeInfo dtypes[DT_COUNT];

static inline bool dtype_exists(int64_t number) { return number > DT_UNDEFINED && number < DT_COUNT; }
static inline bool dtype_in(DType dtype, DTypeSet set) { return set >> dtype & 1; }
static inline bool dtype_is_float(DType dtype) { return dtype_in(dtype, FLOATS | TINY_FLOATS); }
static inline bool dtype_is_integer(DType dtype) { return dtype_in(dtype, INTEGERS | TINY_INTEGERS); }
static inline size_t dtype_size(DType dtype) { return dtypes[dtype].size; }
static inline const char *dtype_name(DType dtype) { return dtypes[dtype].name; }
/* DT_UNDEFINED if there is none. */
DType dtype_named(const char *name);
/* Of a float of 16 bits or more. Below this, its steps no longer shrink with the value. */
double smallest_normal(DType dtype);
/* Whether `wide` holds every value of `narrow` exactly. */
bool dtype_holds(DType wide, DType narrow);
