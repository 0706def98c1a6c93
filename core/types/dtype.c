#include "core/types/dtype.h"

#include <float.h>

#include "core/base/text.h"

const DTypeInfo dtypes[DT_COUNT] = {
    [DT_UNDEFINED] = {"undefined"},
    [DT_FLOAT] = {"float", 4, 32, -FLT_MAX, FLT_MAX, 0x1p-23},
    [DT_DOUBLE] = {"double", 8, 64, -DBL_MAX, DBL_MAX, 0x1p-52},
    [DT_FLOAT16] = {"float16", 2, 16, -65504, 65504, 0x1p-10},
    [DT_BFLOAT16] = {"bfloat16", 2, 16, -0x1.FEp127, 0x1.FEp127, 0x1p-7},
    [DT_FLOAT8E4M3FN] = {"float8e4m3fn", 1, 8, -448, 448, 0x1p-3},
    [DT_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 1, 8, -240, 240, 0x1p-3},
    [DT_FLOAT8E5M2] = {"float8e5m2", 1, 8, -57344, 57344, 0x1p-2},
    [DT_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 1, 8, -57344, 57344, 0x1p-2},
    [DT_FLOAT8E8M0] = {"float8e8m0", 1, 8, 0x1p-127, 0x1p127, 1},
    [DT_FLOAT6E2M3] = {"float6e2m3", 1, 6, -7.5, 7.5, 0x1p-3},
    [DT_FLOAT6E3M2] = {"float6e3m2", 1, 6, -28, 28, 0x1p-2},
    [DT_FLOAT4E2M1] = {"float4e2m1", 1, 4, -6, 6, 0x1p-1},
    [DT_INT2] = {"int2", 1, 2, -2, 1},
    [DT_INT4] = {"int4", 1, 4, -8, 7},
    [DT_INT8] = {"int8", 1, 8, INT8_MIN, INT8_MAX},
    [DT_INT16] = {"int16", 2, 16, INT16_MIN, INT16_MAX},
    [DT_INT32] = {"int32", 4, 32, INT32_MIN, INT32_MAX},
    [DT_INT64] = {"int64", 8, 64, -0x1p63, 0x1p63},
    [DT_UINT2] = {"uint2", 1, 2, 0, 3},
    [DT_UINT4] = {"uint4", 1, 4, 0, 15},
    [DT_UINT8] = {"uint8", 1, 8, 0, UINT8_MAX},
    [DT_UINT16] = {"uint16", 2, 16, 0, UINT16_MAX},
    [DT_UINT32] = {"uint32", 4, 32, 0, UINT32_MAX},
    [DT_UINT64] = {"uint64", 8, 64, 0, 0x1p64},
    [DT_BOOL] = {"bool", 1, 8, 0, 1},
    [DT_STRING] = {"string", sizeof(Str)},
    [DT_COMPLEX64] = {"complex64", 8, 64},
    [DT_COMPLEX128] = {"complex128", 16, 128},
};

DType dtype_named(const char *name) {
    for (DType dtype = DT_FLOAT; dtype < DT_COUNT; dtype++)
        if (same(dtypes[dtype].name, name)) return dtype;
    return DT_UNDEFINED;
}

double smallest_normal(DType dtype) { return dtype == DT_FLOAT16 ? 0x1p-14 : dtype == DT_DOUBLE ? DBL_MIN : FLT_MIN; }

bool dtype_holds(DType wide, DType narrow) {
    if (wide == narrow) return wide != DT_UNDEFINED;
    if (!dtype_in(wide, NUMBERS) || !dtype_in(narrow, NUMBERS | TINY_FLOATS | TINY_INTEGERS | ONLY(BOOL))) return false;
    const DTypeInfo *to = &dtypes[wide], *from = &dtypes[narrow];
    if (from->lowest < to->lowest || from->highest > to->highest) return false;
    if (dtype_is_float(narrow)) return dtype_is_float(wide) && to->epsilon <= from->epsilon;
    return from->highest * to->epsilon <= 2; /* a float counts in ones up to 2 / epsilon */
}
