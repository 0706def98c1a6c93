#include "passes/engine/formula.h"

#include <assert.h>
#include <float.h>
#include <math.h>

#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/types/convert.h"

enum { CHUNK = 512, BLOCK = 64 * CHUNK };

const Formula *formula_leaf(Ctx *cx, const Tensor *t, DType dtype) {
    Formula *leaf = TEMP(cx, Formula, 1);
    *leaf = (Formula){F_LEAF, *t, dtype, .terms = 1};
    return leaf;
}

static int64_t size_from_end(const Tensor *t, int distance) {
    return distance < t->rank ? t->dims[t->rank - 1 - distance] : 1;
}

const Formula *formula_apply(Ctx *cx, FormulaOp operation, const Formula *left, const Formula *right) {
    const Tensor *a = &left->tensor, *b = right ? &right->tensor : a;
    int rank = a->rank > b->rank ? a->rank : b->rank;
    int64_t dims[MAX_RANK];
    for (int distance = 0; distance < rank; distance++) {
        int64_t one = size_from_end(a, distance), other = size_from_end(b, distance);
        if (one != other && one != 1 && other != 1) {
            fail(cx, E_USAGE, "the shapes %s and %s do not broadcast", ints_text(cx, tensor_dims(a)),
                 ints_text(cx, tensor_dims(b)));
            return NULL;
        }
        dims[rank - 1 - distance] = one == 1 ? other : one;
    }
    Formula *f = TEMP(cx, Formula, 1);
    *f = (Formula){operation, .left = left, .right = right, .terms = 1 + left->terms + (right ? right->terms : 0)};
    f->dtype = dtype_is_float(left->dtype) ? left->dtype : right && dtype_is_float(right->dtype) ? right->dtype : 0;
    return tensor_describe(cx, &f->tensor, DT_DOUBLE, (Ints){dims, rank}) ? f : NULL;
}

static int64_t source_index(const Tensor *t, const Tensor *frame, int64_t position) {
    int64_t index = 0, stride = 1;
    for (int distance = 0; distance < t->rank; distance++) {
        int64_t size = size_from_end(frame, distance);
        if (size_from_end(t, distance) != 1) index += position % size * stride;
        stride *= size_from_end(t, distance);
        position /= size;
    }
    return index;
}

/* Elements of `t`, broadcast to `frame`. Along the last axes they either follow one another or repeat. */
static void load_broadcast(const Tensor *t, const Tensor *frame, int64_t begin, int count, double *out) {
    int64_t run = 1;
    bool repeats = false;
    for (int distance = 0; distance < frame->rank; distance++) {
        int64_t size = size_from_end(frame, distance);
        if (size == 1) continue;
        if (run > 1 && repeats != (size_from_end(t, distance) == 1)) break;
        repeats = size_from_end(t, distance) == 1;
        run *= size;
    }
    for (int done = 0, taken; done < count; done += taken) {
        int64_t left_in_run = run - (begin + done) % run;
        taken = left_in_run < count - done ? (int)left_in_run : count - done;
        convert(out + done, DT_DOUBLE, tensor_at(t, source_index(t, frame, begin + done)), t->dtype,
                repeats ? 1 : taken);
        if (!repeats) continue;
        double value = out[done];
#pragma omp simd
        for (int i = 0; i < taken; i++) out[done + i] = value;
    }
}

#define SET_EACH(expression) _Pragma("omp simd") for (int i = 0; i < count; i++) a[i] = (expression)

VECTORISED static void apply(FormulaOp operation, double *restrict a, const double *restrict b, int count) {
    switch (operation) {
    case F_LEAF: break;
    case F_NEG: SET_EACH(-a[i]); break;
    case F_ABS: SET_EACH(fabs(a[i])); break;
    case F_SQRT: SET_EACH(sqrt(a[i])); break;
    case F_RECIPROCAL: SET_EACH(1 / a[i]); break;
    case F_EXP: SET_EACH(exp(a[i])); break;
    case F_LOG: SET_EACH(log(a[i])); break;
    case F_ADD: SET_EACH(a[i] + b[i]); break;
    case F_SUB: SET_EACH(a[i] - b[i]); break;
    case F_MUL: SET_EACH(a[i] * b[i]); break;
    case F_DIV: SET_EACH(a[i] / b[i]); break;
    case F_MOD: SET_EACH(a[i] - floor(a[i] / b[i]) * b[i]); break;
    case F_POW: SET_EACH(pow(a[i], b[i])); break;
    case F_MIN: SET_EACH(b[i] < a[i] || isnan(b[i]) ? b[i] : a[i]); break;
    case F_MAX: SET_EACH(b[i] > a[i] || isnan(b[i]) ? b[i] : a[i]); break;
    case F_EQUAL: SET_EACH(a[i] == b[i]); break;
    case F_LESS: SET_EACH(a[i] < b[i]); break;
    case F_AT_MOST: SET_EACH(a[i] <= b[i]); break;
    }
}

static void compute_chunk(const Formula *f, const Tensor *frame, int64_t begin, int count, double *out) {
    if (f->operation == F_LEAF) {
        load_broadcast(&f->tensor, frame, begin, count, out);
        return;
    }
    double other[CHUNK];
    compute_chunk(f->left, frame, begin, count, out);
    assert(f->right || f->operation < F_ADD);
    if (f->right) compute_chunk(f->right, frame, begin, count, other);
    apply(f->operation, out, other, count);
}

static void merge_summary(FormulaSummary *into, FormulaSummary part) {
    into->lowest = fmin(into->lowest, part.lowest);
    into->highest = fmax(into->highest, part.highest);
    into->peak = fmax(into->peak, part.peak);
    into->has_nan |= part.has_nan;
    into->has_fraction |= part.has_fraction;
}

static FormulaSummary summarise_chunk(const double *values, int count) {
    FormulaSummary summary = {INFINITY, -INFINITY};
    for (const double *v = values; v < values + count; v++) {
        if (*v < summary.lowest) summary.lowest = *v;
        if (*v > summary.highest) summary.highest = *v;
        if (isfinite(*v) && fabs(*v) > summary.peak) summary.peak = fabs(*v);
        summary.has_nan |= isnan(*v);
        summary.has_fraction |= *v != trunc(*v);
    }
    return summary;
}

/* Enough to tell whether a float type holds them. Magnitudes order like their bits, with NaN above all. */
VECTORISED static double largest_magnitude(const double *values, int count) {
    int64_t highest = 0;
#pragma omp simd reduction(max : highest)
    for (int i = 0; i < count; i++) {
        int64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits &= INT64_MAX;
        highest = bits > highest ? bits : highest;
    }
    double largest;
    memcpy(&largest, &highest, sizeof largest);
    return largest;
}

typedef struct {
    const Formula *formula;
    Tensor *out; /* or NULL */
    FormulaSummary *blocks;
} Sweep;

static void sweep_blocks(const void *job, int64_t first, int64_t last) {
    const Sweep *sweep = job;
    const Tensor *frame = &sweep->formula->tensor;
    int64_t total = tensor_count(frame);
    bool to_floats = sweep->out && dtype_is_float(sweep->out->dtype);
    for (int64_t block = first; block < last; block++) {
        FormulaSummary summary = {INFINITY, -INFINITY};
        for (int64_t begin = block * BLOCK; begin < (block + 1) * BLOCK && begin < total; begin += CHUNK) {
            double values[CHUNK];
            int count = total - begin < CHUNK ? (int)(total - begin) : CHUNK;
            compute_chunk(sweep->formula, frame, begin, count, values);
            double peak = to_floats ? largest_magnitude(values, count) : NAN;
            merge_summary(&summary,
                          isfinite(peak) ? (FormulaSummary){-peak, peak, peak} : summarise_chunk(values, count));
            if (sweep->out) convert(tensor_at(sweep->out, begin), sweep->out->dtype, values, DT_DOUBLE, count);
        }
        sweep->blocks[block] = summary;
    }
}

static FormulaSummary sweep_all(Ctx *cx, const Formula *f, Tensor *out) {
    int64_t blocks = (tensor_count(&f->tensor) + BLOCK - 1) / BLOCK;
    Sweep sweep = {f, out, TEMP(cx, FormulaSummary, blocks)};
    if (blocks == 1)
        sweep_blocks(&sweep, 0, 1);
    else
        parallel_for(blocks, (int64_t)BLOCK * f->terms, sweep_blocks, &sweep);
    FormulaSummary summary = {INFINITY, -INFINITY};
    for (int64_t block = 0; block < blocks; block++) merge_summary(&summary, sweep.blocks[block]);
    return summary;
}

FormulaSummary formula_summary(Ctx *cx, const Formula *f) { return sweep_all(cx, f, NULL); }

static bool leaves_are_finite(const Formula *f) {
    if (!f) return true;
    return f->operation == F_LEAF ? tensor_is_finite(&f->tensor)
                                  : leaves_are_finite(f->left) && leaves_are_finite(f->right);
}

static bool summary_fits(Ctx *cx, const Formula *f, FormulaSummary summary, DType dtype) {
    const char *name = dtype_name(dtype);
    if (summary.lowest > summary.highest && !summary.has_nan) return true; /* no elements */
    if (!dtype_is_float(dtype)) {
        bool fits = !summary.has_fraction && summary.lowest >= dtypes[dtype].lowest &&
                    summary.highest <= dtypes[dtype].highest && summary.peak <= 0x1p53;
        return fits || fail(cx, E_USAGE, "%s cannot hold the constant", name);
    }
    if (summary.peak > dtypes[dtype].highest * (1 + dtypes[dtype].epsilon / 4))
        return fail(cx, E_USAGE, "the constant overflows %s", name);
    if (summary.peak < smallest_normal(dtype) && round_to(dtype, summary.peak) != summary.peak)
        return fail(cx, E_USAGE, "the constant underflows %s", name);
    bool finite = !summary.has_nan && isfinite(summary.lowest) && isfinite(summary.highest);
    return finite || !leaves_are_finite(f) || fail(cx, E_USAGE, "the constant is not finite");
}

bool formula_compute(Ctx *cx, const Formula *f, DType dtype, bool lasting, Tensor *out) {
    if (!dtype_converts(dtype)) return fail(cx, E_USAGE, "a number cannot be of type %s", dtype_name(dtype));
    if (!(lasting ? tensor_alloc_lasting : tensor_alloc)(cx, out, dtype, tensor_dims(&f->tensor))) return false;
    if (summary_fits(cx, f, sweep_all(cx, f, out), dtype)) return true;
    tensor_release(out);
    return false;
}
