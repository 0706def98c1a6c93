/* The matrix product of 8-bit integers. Its sums are exact on every processor, and wrap at 32 bits. */
#pragma once

#include "core/base/ctx.h"
#include "core/ops/matrix.h"

/* A dense, row-major matrix. */
typedef struct {
    const void *at;
    bool is_signed;
    const int32_t *zeros; /* the zero points: one for each row of A, and one for each column of B */
} ByteFactor;

/* C[rows, columns] = (A[rows, depth] - its zero points) (B[depth, columns] - its zero points) */
typedef struct {
    int64_t rows, columns, depth;
    ByteFactor a, b;
    int32_t *c;
    void (*make_panel)(const void *source, const Panel *panel); /* as in a Product */
} ByteProduct;

/* From the slowest to the fastest. */
typedef enum { BYTES_PLAIN, BYTES_AVX2, BYTES_VNNI } ByteInstructions;

ByteInstructions fastest_byte_instructions(void);
void bytes_multiply(Ctx *cx, const ByteProduct *product, ByteInstructions instructions);
