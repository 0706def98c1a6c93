#include <math.h>

#include "core/base/random.h"
#include "core/types/convert.h"
#include "core/types/minifloat.h"
#include "core/types/tensor.h"
#include "tests/unit/unit.h"

START_TEST(every_small_float_survives_a_round_trip) {
    for (DType dtype = DT_FLOAT; dtype < DT_COUNT; dtype++) {
        if (!dtype_is_float(dtype) || dtypes[dtype].bits > 16) continue;
        int finite = 0;
        for (unsigned bits = 0; bits < 1U << dtypes[dtype].bits; bits++) {
            double value = minifloat_decode(dtype, bits);
            if (!isnan(value) && minifloat_encode(dtype, value, false) != bits)
                ck_abort_msg("%s %u", dtype_name(dtype), bits);
            finite += value == dtypes[dtype].highest;
        }
        ck_assert_int_eq(finite, 1);
    }
}
END_TEST

START_TEST(the_fast_half_conversions_agree_with_the_general_one) {
    Random random = {2};
    for (int i = 0; i < 200000; i++) {
        DType dtype = i % 2 ? DT_FLOAT16 : DT_BFLOAT16;
        float value = (float)ldexp(random_below(&random, 8192) - 4096, random_below(&random, 50) - 40), back;
        uint16_t half;
        convert(&half, dtype, &value, DT_FLOAT, 1);
        convert(&back, DT_FLOAT, &half, dtype, 1);
        if (half != minifloat_encode(dtype, value, false) || back != minifloat_decode(dtype, half))
            ck_abort_msg("%s %a", dtype_name(dtype), value);
    }
}
END_TEST

START_TEST(conversions_round_truncate_and_wrap_as_cast_does) {
    ck_assert_double_eq(round_to(DT_FLOAT16, 2049), 2048);
    ck_assert_double_eq(round_to(DT_FLOAT16, 2051), 2052);
    ck_assert(isinf(round_to(DT_FLOAT16, 65520)));
    ck_assert_double_eq(round_to(DT_FLOAT8E4M3FN, 1e9), 448);
    ck_assert_double_eq(round_to(DT_INT32, -2.75), -2);
    ck_assert_double_eq(round_to(DT_UINT8, 257), 1);
    ck_assert_double_eq(round_to(DT_BOOL, 0.25), 1);
}
END_TEST

START_TEST(a_type_holds_another_only_if_nothing_is_lost) {
    ck_assert(dtype_holds(DT_FLOAT, DT_FLOAT16) && dtype_holds(DT_FLOAT, DT_INT16) && dtype_holds(DT_DOUBLE, DT_INT32));
    ck_assert(dtype_holds(DT_INT16, DT_UINT8) && dtype_holds(DT_INT64, DT_BOOL) && dtype_holds(DT_BFLOAT16, DT_UINT8));
    ck_assert(!dtype_holds(DT_FLOAT, DT_INT32) && !dtype_holds(DT_DOUBLE, DT_INT64) &&
              !dtype_holds(DT_INT64, DT_UINT64));
    ck_assert(!dtype_holds(DT_BFLOAT16, DT_FLOAT16) && !dtype_holds(DT_FLOAT16, DT_BFLOAT16) &&
              !dtype_holds(DT_INT64, DT_FLOAT16));
}
END_TEST

START_TEST(impossible_shapes_are_refused) {
    Tensor t;
    ASSERT_FAILS(tensor_alloc(cx, &t, DT_FLOAT, INTS(2, -1)), E_BAD_DATA, "negative");
    ASSERT_FAILS(tensor_alloc(cx, &t, DT_FLOAT, INTS(INT64_C(1) << 40, INT64_C(1) << 40)), E_LIMIT, "past the limit");
    ASSERT_FAILS(tensor_alloc(cx, &t, DT_FLOAT, INTS(0, INT64_MAX, INT64_MAX)), E_LIMIT, "past the limit");
    ASSERT_OK(tensor_alloc(cx, &t, DT_FLOAT, INTS(0, INT64_C(1) << 40)));
}
END_TEST

START_TEST(unaligned_data_is_read_and_realigned) {
    _Alignas(float) char bytes[1 + 2 * sizeof(float)];
    memcpy(bytes + 1, (float[]){1.5F, INFINITY}, 2 * sizeof(float));
    Tensor t = {KIND_TENSOR, DT_FLOAT, 1, {2}, bytes + 1}, aligned;
    ck_assert_double_eq(tensor_real(&t, 0), 1.5);
    ck_assert(!tensor_is_finite(&t));
    ASSERT_OK(tensor_cast(cx, &t, DT_FLOAT, &aligned));
    ck_assert(tensor_equal(&t, &aligned) && (uintptr_t)aligned.data % sizeof(float) == 0);
}
END_TEST

SUITE(tensor, every_small_float_survives_a_round_trip, the_fast_half_conversions_agree_with_the_general_one,
      conversions_round_truncate_and_wrap_as_cast_does, a_type_holds_another_only_if_nothing_is_lost,
      impossible_shapes_are_refused, unaligned_data_is_read_and_realigned)
