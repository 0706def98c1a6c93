#include "core/ops/vec.h"

#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/strided.h"

/* Runs the statement once with `Real` as the element type of `v`. */
#define WITH_REAL(v, ...)        \
    do {                         \
        if ((v).wide) {          \
            typedef double Real; \
            __VA_ARGS__;         \
        } else {                 \
            typedef float Real;  \
            __VA_ARGS__;         \
        }                        \
    } while (0)
#define AT(v) (((Real *)(v).at)[i])
#define FOR_ALL(v, statement) WITH_REAL(v, SIMD for (int64_t i = 0; i < (v).count; i++) statement)
#define RETURN_SUM(v, term)                                                                                     \
    double sum = 0;                                                                                             \
    WITH_REAL(v, _Pragma("omp simd reduction(+ : sum)") for (int64_t i = 0; i < (v).count; i++) sum += (term)); \
    return sum

VECTORISED double vec_sum(Vec x) { RETURN_SUM(x, AT(x)); }
VECTORISED double vec_sum_of_magnitudes(Vec x) { RETURN_SUM(x, fabs((double)AT(x))); }
VECTORISED double vec_sum_of_squares(Vec x, double centre) { RETURN_SUM(x, (AT(x) - centre) * (AT(x) - centre)); }

/* A float's bits as an integer that sorts as the float does, and back. Integers have a vector maximum that keeps NaN.
 */
static inline int32_t sortable(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

typedef int32_t FloatBits __attribute__((may_alias));

VECTORISED static float float_max(const void *floats, int64_t count) {
    enum { INFINITY_BITS = 0x7F800000 };
    int32_t top = sortable(INT32_MIN | INFINITY_BITS);
#pragma omp simd reduction(max : top)
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = ((const FloatBits *)floats)[i];
        int32_t key = (bits & INT32_MAX) > INFINITY_BITS ? INT32_MAX : sortable(bits);
        top = key > top ? key : top;
    }
    float result;
    memcpy(&result, &(int32_t){sortable(top)}, sizeof result);
    return result;
}

double vec_max(Vec x) {
    if (!x.wide) return float_max(x.at, x.count);
    double top = -INFINITY;
    for (const double *at = x.at, *end = at + x.count; at < end; at++)
        if (*at > top || isnan(*at)) top = *at;
    return top;
}

VECTORISED void vec_fill(Vec to, double value) { FOR_ALL(to, AT(to) = (Real)value); }
VECTORISED void vec_add_scaled(Vec to, Vec x, double scale) { FOR_ALL(to, AT(to) += (Real)scale * AT(x)); }
VECTORISED void vec_multiply(Vec to, Vec x) { FOR_ALL(to, AT(to) *= AT(x)); }

VECTORISED void vec_affine(Vec to, Vec x, double centre, double scale, double bias) {
    FOR_ALL(to, AT(to) = (AT(x) - (Real)centre) * (Real)scale + (Real)bias);
}

/* The last few go through the vector function too: it is quicker, and then a result does not depend on its place. */
VECTORISED static void float_exp_below(float *to, const float *x, int64_t count, float top) {
    for (int64_t done = 0; done < count; done += LANES) {
        float last[LANES] = {0};
        bool whole = count - done >= LANES;
        if (!whole) memcpy(last, x + done, (count - done) * sizeof *x);
        const float *from = whole ? x + done : last;
        float *into = whole ? to + done : last;
        SIMD for (int i = 0; i < LANES; i++) into[i] = exp_nonpositive(from[i] - top);
        if (!whole) memcpy(to + done, last, (count - done) * sizeof *x);
    }
}

void vec_exp_below(Vec to, Vec x, double top) {
    if (!x.wide) float_exp_below(to.at, x.at, x.count, (float)top);
    for (int64_t i = 0; x.wide && i < x.count; i++) vec_set(to, i, exp(vec_get(x, i) - top));
}

void vec_softmax(Vec to, Vec x) {
    vec_exp_below(to, x, vec_max(x));
    vec_scale(to, 1 / vec_sum(to));
}

typedef struct {
    Vec to, x;
    int64_t length;
    RowFunction *function;
    const void *job;
} Rows;

static void map_some_rows(const void *job, int64_t begin, int64_t end) {
    const Rows *rows = job;
    for (int64_t row = begin, length = rows->length; row < end; row++)
        rows->function(rows->job, row, vec_part(rows->to, row * length, length),
                       vec_part(rows->x, row * length, length));
}

/* Transposes each of the matrices that `x` holds. */
static void transpose_each(Vec to, Vec x, int64_t rows, int64_t columns) {
    int64_t size = rows * columns;
    strided_copy(to.at, x.at, x.wide ? sizeof(double) : sizeof(float),
                 (Strided){3, {{x.count / size, size, size}, {columns, rows, 1}, {rows, 1, columns}}});
}

bool map_rows(Ctx *cx, const Tensor *x, int begin, int end, Tensor *out, RowFunction *function, const void *job) {
    enum { COST_OF_AN_ELEMENT = 8 };
    int64_t length = tensor_span(x, begin, end), inner = tensor_span(x, end, x->rank);
    if (tensor_count(x) == 0) return true;
    Rows rows = {vec_whole(out), vec_whole(x), length, function, job};
    Tensor turned = {0};
    if (inner > 1) {
        if (!tensor_alloc(cx, &turned, x->dtype, tensor_dims(x))) return false;
        rows.to = rows.x = vec_whole(&turned);
        transpose_each(rows.x, vec_whole(x), length, inner);
    }
    parallel_for(rows.x.count / length, (length + LANES) * COST_OF_AN_ELEMENT, map_some_rows, &rows);
    if (inner > 1) transpose_each(vec_whole(out), rows.to, inner, length);
    tensor_release(&turned);
    return true;
}
