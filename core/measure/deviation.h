/* How far a lossy result lies from the original's, over several samples, and how that compares with a budget. */
#pragma once

#include "core/types/tensor.h"

typedef struct {
    double max_error;     /* 0 for no budget */
    double min_agreement; /* 0 for none on float outputs, and INTEGER_AGREEMENT on the others */
} Budget;

#define INTEGER_AGREEMENT 0.99

/* Sums over the elements of one output, on one sample. */
typedef struct {
    double count, sum, squares; /* of the original's floats */
    double change_squares, result_squares, products;
    double rows, rows_changed; /* a row of floats changes if its largest element moves; any other element is a row */
} Deviation;

typedef struct {
    const char *name;
    bool is_float;
    double error; /* the root mean square of the change, over the standard deviation of the original */
    double cosine, agreement, rows;
    /* What other samples could well give: see `accuracy_of`. */
    double error_bound, agreement_bound;
} OutputAccuracy;

/* Sequences and maps count with all their items. Another shape, or a new NaN, is an infinite change. */
Deviation deviation_between(const Tensor *original, const Tensor *result);
/* Of the original's floats, in all the samples together. */
double variance_of(const Deviation samples[], int count);
OutputAccuracy accuracy_of(const Deviation samples[], int count);

/* The least agreement that the budget asks of this output, or 0. */
double agreement_asked(const OutputAccuracy *output, Budget budget);
/* The share of the budget that the bounds take: over 1 is too much. */
double budget_used(const OutputAccuracy *output, Budget budget);
