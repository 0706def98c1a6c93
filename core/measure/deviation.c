#include "core/measure/deviation.h"

#include "core/base/bounds.h"
#include "core/base/simd.h"
#include "core/types/convert.h"

enum { CHUNK = 1024 };

/* Nine times in ten, a mean lies less than this many standard errors below the true one. */
#define STANDARD_ERRORS 1.3
/* Two or three samples may agree by chance, so squared errors are taken to vary by this share at least. */
#define LEAST_SPREAD 0.2

/* Equal infinities and NaNs, as in masked logits, count as zeros. */
VECTORISED static void add_chunk(Deviation *d, const double *original, const double *result, int64_t count) {
    double sum = 0, squares = 0, change_squares = 0, result_squares = 0, products = 0;
#pragma omp simd reduction(+ : sum, squares, change_squares, result_squares, products)
    for (int64_t i = 0; i < count; i++) {
        double a = original[i], b = result[i];
        bool skips = (a - a != 0) & ((a == b) | ((a != a) & (b != b)));
        a = skips ? 0 : a;
        b = skips ? 0 : b;
        sum += a;
        squares += a * a;
        change_squares += (b - a) * (b - a);
        result_squares += b * b;
        products += a * b;
    }
    d->count += (double)count;
    d->sum += sum;
    d->squares += squares;
    d->change_squares += isfinite(change_squares) ? change_squares : INFINITY;
    d->result_squares += result_squares;
    d->products += products;
}

static void add_floats(Deviation *d, const Tensor *original, const Tensor *result) {
    const Tensor *sides[] = {original, result};
    int64_t count = tensor_count(original), width = original->rank ? original->dims[original->rank - 1] : 1;
    int64_t places[2] = {0}, column = 0;
    double values[2][CHUNK], largest[2] = {0};
    for (int64_t first = 0; first < count; first += CHUNK) {
        int64_t run = smaller(CHUNK, count - first);
        for (int side = 0; side < 2; side++)
            convert(values[side], DT_DOUBLE, tensor_at(sides[side], first), original->dtype, run);
        add_chunk(d, values[0], values[1], run);
        for (int64_t i = 0; i < run; i++) {
            for (int side = 0; side < 2; side++) {
                if (column && !(values[side][i] > largest[side])) continue;
                largest[side] = values[side][i];
                places[side] = column;
            }
            if (++column < width) continue;
            column = 0;
            d->rows++;
            d->rows_changed += places[0] != places[1];
        }
    }
}

static void add_others(Deviation *d, const Tensor *original, const Tensor *result) {
    for (int64_t i = 0, count = tensor_count(original); i < count; i++) {
        const void *a = tensor_at(original, i), *b = tensor_at(result, i);
        d->rows++;
        d->rows_changed += original->dtype == DT_STRING ? !str_equal(*(const Str *)a, *(const Str *)b)
                                                        : memcmp(a, b, dtype_size(original->dtype)) != 0;
    }
}

static void add_value(Deviation *d, const Tensor *original, const Tensor *result) {
    if (original->kind != result->kind || original->dtype != result->dtype ||
        !ints_equal(tensor_dims(original), tensor_dims(result))) {
        double rows = (double)larger(tensor_count(original), 1);
        d->rows += rows;
        d->rows_changed += rows;
        d->count += dtype_is_float(original->dtype);
        d->change_squares += dtype_is_float(original->dtype) ? INFINITY : 0;
    } else if (original->kind == KIND_MAP) {
        add_value(d, map_values(original), map_values(result));
    } else if (original->kind == KIND_SEQUENCE) {
        for (int64_t i = 0; i < original->dims[0]; i++)
            add_value(d, (const Tensor *)original->data + i, (const Tensor *)result->data + i);
    } else if (original->kind == KIND_TENSOR) {
        (dtype_is_float(original->dtype) ? add_floats : add_others)(d, original, result);
    }
}

Deviation deviation_between(const Tensor *original, const Tensor *result) {
    Deviation d = {0};
    add_value(&d, original, result);
    return d;
}

static Deviation total_of(const Deviation samples[], int count) {
    Deviation all = {0};
    for (const Deviation *d = samples; d < samples + count; d++) {
        all.count += d->count;
        all.sum += d->sum;
        all.squares += d->squares;
        all.change_squares += d->change_squares;
        all.result_squares += d->result_squares;
        all.products += d->products;
        all.rows += d->rows;
        all.rows_changed += d->rows_changed;
    }
    return all;
}

static double squares_around(const Deviation *d, double mean) {
    return fmax(d->squares - 2 * mean * d->sum + mean * mean * d->count, 0);
}

double variance_of(const Deviation samples[], int count) {
    Deviation all = total_of(samples, count);
    return all.count ? squares_around(&all, all.sum / all.count) / all.count : 0;
}

static double ratio(double part, double whole) { return part == 0 ? 0 : whole > 0 ? part / whole : INFINITY; }

/* Both figures are a sum over samples divided by another. The standard error of such a ratio comes from how far each
 * sample's own two terms are from it. */
OutputAccuracy accuracy_of(const Deviation samples[], int count) {
    Deviation all = total_of(samples, count);
    double mean = all.count ? all.sum / all.count : 0, spread = squares_around(&all, mean);
    double squared_error = ratio(all.change_squares, spread), changed = ratio(all.rows_changed, all.rows);
    double error_scatter = 0, change_scatter = 0, correction = count > 1 ? count / (count - 1.0) : 0;
    for (const Deviation *d = samples; d < samples + count && isfinite(squared_error); d++) {
        error_scatter += pow(d->change_squares - squared_error * squares_around(d, mean), 2) * correction;
        change_scatter += pow(d->rows_changed - changed * d->rows, 2) * correction;
    }
    double uncertainty = fmax(ratio(sqrt(error_scatter), spread), LEAST_SPREAD * squared_error / sqrt(count));
    double norms = sqrt(all.squares * all.result_squares);
    return (OutputAccuracy){
        .is_float = all.count > 0,
        .error = sqrt(squared_error),
        .cosine = all.change_squares == 0        ? 1
                  : norms > 0 && isfinite(norms) ? all.products / norms
                                                 : 0,
        .agreement = 1 - changed,
        .rows = all.rows,
        .error_bound = sqrt(squared_error + STANDARD_ERRORS * uncertainty),
        .agreement_bound = fmax(1 - changed - STANDARD_ERRORS * ratio(sqrt(change_scatter), all.rows), 0),
    };
}

double agreement_asked(const OutputAccuracy *output, Budget budget) {
    return budget.min_agreement ? budget.min_agreement : output->is_float ? 0 : INTEGER_AGREEMENT;
}

double budget_used(const OutputAccuracy *output, Budget budget) {
    double asked = agreement_asked(output, budget);
    return fmax(budget.max_error ? output->error_bound / budget.max_error : 0,
                asked ? ratio(1 - output->agreement_bound, 1 - asked) : 0);
}
