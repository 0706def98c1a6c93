/* The one matrix product. Its result depends on the operands alone, never on what ran before it. */
#pragma once

#include "core/types/dtype.h"

/* A row-major matrix in memory, at any alignment. `stride` is the elements from one stored row to the next. */
typedef struct {
    const void *at;
    int64_t stride;
    bool transposed;
} Factor;

/* A part of B to write to `to`, with `stride` elements from row to row. It is at most WIDEST_PANEL columns wide. */
typedef struct {
    int64_t first_row, rows, first_column, columns;
    void *to;
    int64_t stride;
} Panel;

enum { WIDEST_PANEL = 64 };

/* C[rows, columns] = A[rows, depth] B[depth, columns], where A and B are the factors after any transposing. */
typedef struct {
    DType dtype; /* float, double, or int64 or uint64, which wrap */
    int64_t rows, columns, depth;
    Factor a, b;
    void *c;
    int64_t c_stride;
    bool accumulate;      /* add to what C holds */
    const void *row_bias; /* else add one number to each row, unless this is NULL */
    /* For a B that is never whole in memory, such as a convolution's: makes its parts from `b.at`, on any thread. */
    void (*make_panel)(const void *source, const Panel *panel);
    /* For a B whose rows overlap: the bytes from `b.at` to each. All may be read on to the end of a vector. */
    const int64_t *b_row_starts;
} Product;

/* Uses every thread, or only its own inside a `parallel_for`. */
void matrix_multiply(const Product *product);

/* What it costs, in the units of `parallel_for`. */
int64_t matrix_cost(const Product *product);
