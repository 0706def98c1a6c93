#include "core/ops/matrix.h"

#include <stdlib.h>

#include "core/base/random.h"
#include "core/ops/quant/byte_product.h"
#include "core/types/tensor.h"
#include "tests/unit/unit.h"

/* Small whole numbers, so that every sum is exact; at an odd address, and with nothing to spare after them. */
static Tensor random_matrix(Random *random, DType dtype, int64_t count, int misalignment) {
    Tensor t;
    ASSERT_OK(tensor_describe(cx, &t, dtype, INTS(count)));
    char *room = malloc(tensor_bytes(&t) + misalignment);
    ctx_defer(cx, free, room);
    t.data = room + misalignment;
    for (int64_t i = 0; i < count; i++) tensor_set_int(&t, i, random_below(random, 9) - 4);
    return t;
}

static Factor factor_of(Random *random, DType dtype, int64_t rows, int64_t columns, Tensor *stored) {
    bool transposed = random_below(random, 2);
    int64_t stride = (transposed ? rows : columns) + random_below(random, 2);
    *stored = random_matrix(random, dtype, stride * (transposed ? columns : rows), 1);
    return (Factor){stored->data, stride, transposed};
}

static int64_t element(const Tensor *stored, Factor factor, int64_t row, int64_t column) {
    return tensor_int(stored, factor.transposed ? column * factor.stride + row : row * factor.stride + column);
}

static void check_product(Random *random, DType dtype, int64_t rows, int64_t columns, int64_t depth) {
    Tensor a, b, c = random_matrix(random, dtype, rows * (columns + 1), 0),
                 bias = random_matrix(random, dtype, rows, 1);
    Product p = {dtype, rows, columns, depth, .c = c.data, .c_stride = columns + 1};
    p.a = factor_of(random, dtype, rows, depth, &a);
    p.b = factor_of(random, dtype, depth, columns, &b);
    p.accumulate = random_below(random, 2);
    p.row_bias = p.accumulate || random_below(random, 2) ? NULL : bias.data;
    Ints before = tensor_ints(cx, &c);
    matrix_multiply(&p);
    for (int64_t at = 0; at < before.count; at += 1 + random_below(random, 1 + before.count / 200)) {
        int64_t row = at / p.c_stride, column = at % p.c_stride;
        int64_t expected = p.accumulate || column == columns ? before.at[at] : p.row_bias ? tensor_int(&bias, row) : 0;
        for (int64_t k = 0; k < depth && column < columns; k++)
            expected += element(&a, p.a, row, k) * element(&b, p.b, k, column);
        if (tensor_int(&c, at) != expected)
            ck_abort_msg("%s of %s is wrong", dtype_name(dtype), ints_text(cx, INTS(rows, columns, depth)));
    }
}

START_TEST(products_of_every_form_are_exact) {
    Random random = {1};
    const int64_t sizes[] = {0, 1, 2, 5, 6, 7, 16, 17, 47, 64, 65, 270};
    const DType types[] = {DT_FLOAT, DT_FLOAT, DT_DOUBLE, DT_INT64};
    for (int i = 0; i < 200; i++) {
        int64_t picked[3];
        for (int axis = 0; axis < 3; axis++) picked[axis] = sizes[random_below(&random, COUNT_OF(sizes))];
        check_product(&random, types[i % COUNT_OF(types)], picked[0], picked[1], picked[2]);
    }
}

START_TEST(a_product_of_many_blocks_is_exact) { check_product(&(Random){2}, DT_FLOAT, 530, 610, 790); }

static ByteFactor random_bytes(Random *random, int64_t count, int64_t zero_count, Tensor *stored) {
    bool is_signed = random_below(random, 2);
    int32_t *zeros = NEW(cx, int32_t, zero_count), lowest = is_signed ? INT8_MIN : 0;
    *stored = random_matrix(random, is_signed ? DT_INT8 : DT_UINT8, count, 1);
    for (int64_t i = 0; i < count; i++) tensor_set_int(stored, i, lowest + random_below(random, 256));
    for (int64_t i = 0; i < zero_count; i++) zeros[i] = lowest + (int32_t)random_below(random, 256);
    return (ByteFactor){stored->data, is_signed, zeros};
}

START_TEST(products_of_bytes_are_exact_with_every_instruction_set) {
    Random random = {3};
    const int64_t sizes[] = {0, 1, 3, 6, 7, 64, 65}, long_sizes[] = {385, 513, 1030};
    for (int i = 0; i < 60; i++) {
        int64_t size[3];
        for (int axis = 0; axis < 3; axis++)
            size[axis] = axis == i % 4 ? long_sizes[random_below(&random, 3)] : sizes[random_below(&random, 7)];
        Tensor a, b;
        ByteProduct p = {size[0], size[1], size[2], .c = NEW(cx, int32_t, size[0] * size[1])};
        p.a = random_bytes(&random, p.rows * p.depth, p.rows, &a);
        p.b = random_bytes(&random, p.depth * p.columns, p.columns, &b);
        Ints left = tensor_ints(cx, &a), right = tensor_ints(cx, &b);
        bytes_multiply(cx, &p, i % (fastest_byte_instructions() + 1));
        for (int64_t at = 0; at < p.rows * p.columns; at++) {
            int64_t row = at / p.columns, column = at % p.columns, sum = 0;
            for (int64_t k = 0; k < p.depth; k++)
                sum += (left.at[row * p.depth + k] - p.a.zeros[row]) *
                       (right.at[k * p.columns + column] - p.b.zeros[column]);
            if (p.c[at] != sum) ck_abort_msg("%s is wrong", ints_text(cx, (Ints){size, 3}));
        }
    }
}

SUITE(matrix, products_of_every_form_are_exact, a_product_of_many_blocks_is_exact,
      products_of_bytes_are_exact_with_every_instruction_set)
