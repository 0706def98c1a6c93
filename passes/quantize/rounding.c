/* Rounding with error feedback (GPTQ, in the form of LDLQ). If H holds the second moments of a layer's input, an error
 * e in one row of weights costs e' H e. With H = R' R for an upper triangular R, that is the sum over k of
 *
 *     (R[k][k] e[k] + R[k][k+1] e[k+1] + ...)^2
 *
 * So the columns are rounded from the last to the first, each towards the value that makes its term 0. Where two inputs
 * are nearly equal, rounding one weight up then makes the other round down.
 *
 * Rows do not depend on each other, so TILE of them go through together, one in each vector lane. */
#include "passes/quantize/rounding.h"

#include <stdlib.h>

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/matrix.h"

enum { TILE = 64, BATCH = 32, NO_PARTNER = -1 };

/* Without VNNI, x86 adds two neighbouring products of bytes in 16 bits, and saturates. 255 * 128 still fits. */
#define MOST_IN_A_PAIR 128.0F

typedef float Lanes[TILE];

struct Feedback {
    const Moments *moments; /* each block holds R, with its rows divided by their diagonal */
    int *order;             /* the column at each place of each block, the least active first */
    float *norms, *means;   /* of each column */
};

static int by_norm(const void *a, const void *b, void *norms) {
    int one = *(const int *)a, other = *(const int *)b;
    int order = by_float((float *)norms + one, (float *)norms + other);
    return order ? order : one - other;
}

/* Cholesky's, in place in the upper triangle. `work` has room for BATCH rows. */
VECTORISED static void factorise(float *h, int64_t size, int64_t stride, float least_pivot, float *work) {
    for (int64_t first = 0; first < size; first += BATCH) {
        int64_t rows = smaller(BATCH, size - first), rest = size - first;
        matrix_multiply(&(Product){DT_FLOAT, rows, rest, first, .a = {h + first, stride, true},
                                   .b = {h + first, stride}, .c = work, .c_stride = rest});
        for (int64_t k = first; k < first + rows; k++) {
            float *restrict row = h + k * stride;
            const float *earlier = work + (k - first) * rest - first;
            SIMD for (int64_t j = k; j < size; j++) row[j] -= earlier[j];
            for (const float *above = h + first * stride; above < row; above += stride) {
                float factor = above[k];
                SIMD for (int64_t j = k; j < size; j++) row[j] -= factor * above[j];
            }
            row[k] = fmaxf(row[k], least_pivot);
            float inverse = 1 / sqrtf(row[k]);
            SIMD for (int64_t j = k; j < size; j++) row[j] *= inverse;
        }
    }
    for (int64_t k = 0; k < size; k++) {
        float *row = h + k * stride, inverse = 1 / row[k];
        SIMD for (int64_t j = k; j < size; j++) row[j] *= inverse;
    }
}

/* Moments from few rows show correlations that other inputs do not have, and a column that was silent may not stay so.
 * Both are met by adding to the diagonal. */
static void prepare_block(const Moments *m, MomentBlock block, int order[], float norms[], float *work) {
    int64_t size = block.count, stride = m->width;
    float *h = block.products, damping = 0.01F + 0.1F * (float)((double)size / m->rows);
    for (int k = 0; k < size; k++) {
        work[k] = h[k * stride + k];
        order[k] = k;
    }
    qsort(work, size, sizeof *work, by_float);
    float floor = 0.05F * work[size / 2] + 1e-9F * work[size - 1] + 1e-30F;
    for (int k = 0; k < size; k++) norms[k] = sqrtf(h[k * stride + k] + floor);
    qsort_r(order, size, sizeof *order, by_norm, norms);
    for (int64_t i = 0; i < size; i++)
        for (int64_t j = i; j < size; j++)
            work[j * size + i] = work[i * size + j] = h[i * stride + j] / norms[i] / norms[j];
    for (int64_t i = 0; i < size; i++) {
        for (int64_t j = i + 1; j < size; j++) h[i * stride + j] = work[order[i] * size + order[j]];
        h[i * stride + i] = 1 + damping;
    }
    factorise(h, size, stride, damping, work);
}

Feedback *feedback_from(Ctx *cx, Moments *m) {
    int64_t columns = m->groups * m->depth;
    Feedback *f =
        COPY(cx, (&(Feedback){m, NEW(cx, int, columns), NEW(cx, float, columns), NEW(cx, float, columns)}), 1);
    Arena mark = temp_mark(cx);
    float *work = TEMP(cx, float, larger(m->width, BATCH) * m->width);
    for (int64_t index = 0; index < m->groups * m->blocks; index++) {
        MomentBlock block = moment_block(m, index / m->blocks, index % m->blocks);
        int64_t first = index / m->blocks * m->depth + block.first;
        prepare_block(m, block, f->order + first, f->norms + first, work);
    }
    temp_release(cx, mark);
    for (int64_t k = 0; k < columns; k++) f->means[k] = (float)(m->sums[k] / m->rows);
    return f;
}

/* The memory of one thread. `weights` and `codes` have an entry for each column, and `scales` and `zeros` for each
 * block. */
typedef struct {
    Lanes *weights, *codes, *scales, *zeros, *errors;
    int64_t first_row, rows, group;
} Tile;

typedef struct {
    const Matrix *matrix;
    Rounding how;
    Codes *result;
    int *partners; /* the column whose product a runtime adds to this one's first */
    int64_t tiles_in_group, threads;
    Tile *tiles;
} Job;

/* Runtimes order a convolution's weights by tap and then by channel. */
static int *list_partners(Ctx *cx, const Matrix *m, bool avoids_saturation) {
    int *partners = TEMP(cx, int, m->depth);
    int64_t channels = m->depth / m->taps;
    for (int64_t k = 0; k < m->depth; k++) {
        int64_t place = (k % m->taps * channels + k / m->taps) ^ 1;
        partners[k] =
            avoids_saturation && place < m->depth ? (int)(place % channels * m->taps + place / channels) : NO_PARTNER;
    }
    return partners;
}

static float factor_at(const Job *job, const Tile *t, int64_t column) {
    return job->how.factors ? job->how.factors[t->group * job->matrix->depth + column] : 1;
}

/* What an error in a scaled weight costs, as a root. */
static float importance_at(const Job *job, const Tile *t, int64_t column) {
    return job->how.feedback->norms[t->group * job->matrix->depth + column] / factor_at(job, t, column);
}

VECTORISED static void load_tile(const Job *job, Tile *t) {
    const Matrix *m = job->matrix;
    if (t->rows < TILE) memset(t->weights, 0, m->depth * sizeof(Lanes));
    for (int64_t k = 0; k < m->depth && m->is_transposed; k++)
        memcpy(t->weights[k], tensor_at(&m->tensor, k * m->rows + t->first_row), t->rows * sizeof(float));
    for (int64_t first = 0; first < m->depth && !m->is_transposed; first += BATCH)
        for (int64_t i = 0; i < t->rows; i++)
            for (int64_t k = first; k < smaller(first + BATCH, m->depth); k++)
                t->weights[k][i] = matrix_at(m, t->first_row + i, k);
    for (int64_t k = 0; k < m->depth && job->how.factors; k++) {
        float factor = factor_at(job, t, k);
        SIMD for (int i = 0; i < TILE; i++) t->weights[k][i] *= factor;
    }
}

ALWAYS_INLINE float least(float a, float b) { return a < b ? a : b; }
ALWAYS_INLINE float most(float a, float b) { return a > b ? a : b; }

/* Codes are kept without their zero point. A partner that is still to come has the code 0. */
ALWAYS_INLINE void round_column(const Job *job, Tile *t, int64_t k, const float *targets, const float *scales,
                                const float *zeros) {
    static const Lanes none;
    const float *partner = job->partners[k] == NO_PARTNER ? none : t->codes[job->partners[k]];
    float lowest = job->how.bits == 4 ? 0 : -INT8_MAX, highest = job->how.bits == 4 ? 15 : INT8_MAX,
          *codes = t->codes[k];
    SIMD for (int i = 0; i < TILE; i++) {
        float low = most(lowest - zeros[i], -MOST_IN_A_PAIR - partner[i]);
        float high = least(highest - zeros[i], MOST_IN_A_PAIR - partner[i]);
        codes[i] = nearest_whole(least(most(targets[i] / scales[i], low), high));
    }
}

ALWAYS_INLINE void measure_extent(const Job *job, const Tile *t, int64_t first, float *lows, float *highs) {
    for (int64_t k = first; k < first + job->how.block; k++) {
        const float *own = t->weights[k],
                    *partner = job->partners[k] == NO_PARTNER ? NULL : t->weights[job->partners[k]];
        SIMD for (int i = 0; i < TILE; i++) {
            lows[i] = least(lows[i], own[i]);
            highs[i] = most(highs[i], own[i]);
        }
        if (!partner) continue;
        SIMD for (int i = 0; i < TILE; i++) {
            highs[i] = most(highs[i], fabsf(own[i] + partner[i]) * (INT8_MAX / MOST_IN_A_PAIR));
        }
    }
}

ALWAYS_INLINE void sum_errors(const Job *job, Tile *t, int64_t first, const float *scales, const float *zeros,
                              float *errors) {
    memset(t->codes[first], 0, job->how.block * sizeof(Lanes));
    for (int64_t k = first; k < first + job->how.block; k++) {
        float importance = importance_at(job, t, k);
        round_column(job, t, k, t->weights[k], scales, zeros);
        SIMD for (int i = 0; i < TILE; i++) {
            float error = (t->codes[k][i] * scales[i] - t->weights[k][i]) * importance;
            errors[i] += error * error;
        }
    }
}

/* With feedback, a narrower range may pay: it clips a few weights, and has finer steps for the rest. */
VECTORISED static void choose_scales(const Job *job, Tile *t, int64_t block) {
    static const float shares[] = {1, 0.93F, 0.86F, 0.79F};
    int64_t first = block * job->how.block;
    Lanes lows = {0}, highs = {0}, floors = {0}, least_errors = {0};
    measure_extent(job, t, first, lows, highs);
    if (job->how.least_scales) memcpy(floors, job->how.least_scales + t->first_row, t->rows * sizeof(float));
    for (int attempt = 0; attempt < (job->how.feedback ? COUNT_OF(shares) : 1); attempt++) {
        Lanes scales, zeros, errors = {0};
        for (int i = 0; i < TILE; i++) {
            float full = job->how.bits == 4 ? highs[i] / 15 - lows[i] / 15 : most(highs[i], -lows[i]) / INT8_MAX;
            scales[i] = most(most(full * shares[attempt], floors[i]), 1e-20F);
            zeros[i] = job->how.bits == 4 && full > 0 ? nearest_whole(-lows[i] / full) : 0;
        }
        if (job->how.feedback) sum_errors(job, t, first, scales, zeros, errors);
        for (int i = 0; i < TILE; i++) {
            if (attempt && !(errors[i] < least_errors[i])) continue;
            least_errors[i] = errors[i];
            t->scales[block][i] = scales[i];
            t->zeros[block][i] = zeros[i];
        }
    }
}

VECTORISED static void round_to_nearest(const Job *job, Tile *t) {
    for (int64_t k = 0; k < job->matrix->depth; k++)
        round_column(job, t, k, t->weights[k], t->scales[k / job->how.block], t->zeros[k / job->how.block]);
}

VECTORISED static void round_with_feedback(const Job *job, Tile *t, MomentBlock block) {
    const Feedback *f = job->how.feedback;
    const int *order = f->order + t->group * job->matrix->depth + block.first;
    int64_t stride = f->moments->width;
    for (int64_t end = block.count, begin; end > 0; end = begin) {
        begin = larger(end - BATCH, 0);
        Lanes pulls[BATCH];
        matrix_multiply(&(Product){DT_FLOAT, end - begin, TILE, block.count - end,
                                   .a = {block.products + begin * stride + end, stride}, .b = {t->errors[end], TILE},
                                   .c = pulls, .c_stride = TILE});
        for (int64_t place = end - 1; place >= begin; place--) {
            int64_t k = block.first + order[place];
            const float *scales = t->scales[k / job->how.block], *weights = t->weights[k];
            float importance = importance_at(job, t, k), inverse = 1 / importance;
            Lanes pull, targets;
            memcpy(pull, pulls[place - begin], sizeof pull);
            for (int64_t later = place + 1; later < end; later++) {
                float share = block.products[place * stride + later];
                SIMD for (int i = 0; i < TILE; i++) pull[i] += share * t->errors[later][i];
            }
            SIMD for (int i = 0; i < TILE; i++) targets[i] = weights[i] - pull[i] * inverse;
            round_column(job, t, k, targets, scales, t->zeros[k / job->how.block]);
            SIMD for (int i = 0; i < TILE; i++) {
                t->errors[place][i] = (t->codes[k][i] * scales[i] - weights[i]) * importance;
            }
        }
    }
}

/* The float layer gives mean . w on average, and the rounded one (mean - shift) . q. */
VECTORISED static void find_offsets(const Job *job, const Tile *t) {
    double offsets[TILE] = {0};
    for (int64_t k = 0, depth = job->matrix->depth; k < depth; k++) {
        const float *scales = t->scales[k / job->how.block];
        float factor = factor_at(job, t, k), mean = job->how.feedback->means[t->group * depth + k] / factor;
        float shift = job->how.shifts ? job->how.shifts[k] / factor : 0;
        SIMD for (int i = 0; i < TILE; i++) {
            float rounded = t->codes[k][i] * scales[i];
            offsets[i] += mean * (t->weights[k][i] - rounded) + shift * rounded;
        }
    }
    for (int64_t i = 0; i < t->rows; i++) job->result->offsets[t->first_row + i] = (float)offsets[i];
}

VECTORISED static void store_tile(const Job *job, const Tile *t) {
    const Matrix *m = job->matrix;
    int64_t blocks = m->depth / job->how.block, rows = t->rows;
    int64_t row_step = job->how.transposes ? 1 : m->depth, column_step = job->how.transposes ? m->rows : 1;
    for (int64_t k = 0; k < m->depth; k++) {
        int8_t *to = (int8_t *)job->result->values.data + t->first_row * row_step + k * column_step, bytes[TILE];
        const float *zeros = t->zeros[k / job->how.block];
        SIMD for (int i = 0; i < TILE; i++) bytes[i] = (int8_t)(t->codes[k][i] + zeros[i]);
        if (row_step == 1)
            memcpy(to, bytes, rows);
        else
            for (int64_t i = 0; i < rows; i++) to[i * row_step] = bytes[i];
    }
    for (int64_t i = 0; i < rows; i++)
        for (int64_t block = 0, at = (t->first_row + i) * blocks; block < blocks; block++, at++) {
            ((float *)job->result->scales.data)[at] = t->scales[block][i];
            ((uint8_t *)job->result->zeros.data)[at] = (uint8_t)t->zeros[block][i];
        }
}

static void round_tile(const Job *job, Tile *t, int64_t index) {
    const Matrix *m = job->matrix;
    const Feedback *feedback = job->how.feedback;
    int64_t rows_in_group = m->rows / m->groups, skipped = index % job->tiles_in_group * TILE;
    t->group = index / job->tiles_in_group;
    t->first_row = t->group * rows_in_group + skipped;
    t->rows = smaller(TILE, rows_in_group - skipped);
    load_tile(job, t);
    for (int64_t block = 0; block < m->depth / job->how.block; block++) choose_scales(job, t, block);
    memset(t->codes, 0, m->depth * sizeof(Lanes));
    if (feedback) {
        for (int64_t block = 0; block < feedback->moments->blocks; block++)
            round_with_feedback(job, t, moment_block(feedback->moments, t->group, block));
        find_offsets(job, t);
    } else {
        round_to_nearest(job, t);
    }
    store_tile(job, t);
}

static void round_shares(const void *argument, int64_t begin, int64_t end) {
    const Job *job = argument;
    for (int64_t share = begin; share < end; share++)
        for (int64_t index = share; index < job->tiles_in_group * job->matrix->groups; index += job->threads)
            round_tile(job, &job->tiles[share], index);
}

bool round_matrix(Ctx *cx, const Matrix *m, Rounding how, Codes *codes) {
    int64_t blocks = m->depth / how.block;
    codes->offsets = NEW(cx, float, m->rows);
    if (!tensor_alloc_lasting(cx, &codes->values, DT_INT8,
                              how.transposes ? INTS(m->depth, m->rows) : INTS(m->rows, m->depth)) ||
        !tensor_alloc_lasting(cx, &codes->scales, DT_FLOAT, INTS(m->rows, blocks)) ||
        !tensor_alloc_lasting(cx, &codes->zeros, DT_UINT8, INTS(m->rows, blocks)))
        return false;
    Arena mark = temp_mark(cx);
    Job job = {m, how, codes, list_partners(cx, m, how.avoids_saturation), (m->rows / m->groups + TILE - 1) / TILE};
    job.threads = smaller(parallel_threads(), job.tiles_in_group * m->groups);
    job.tiles = TEMP(cx, Tile, job.threads);
    for (Tile *t = job.tiles; t < job.tiles + job.threads; t++)
        *t = (Tile){TEMP(cx, Lanes, m->depth), TEMP(cx, Lanes, m->depth), TEMP(cx, Lanes, blocks),
                    TEMP(cx, Lanes, blocks), TEMP(cx, Lanes, how.feedback ? how.feedback->moments->width + 1 : 0)};
    parallel_for(job.threads, 8 * m->rows * m->depth / job.threads, round_shares, &job);
    temp_release(cx, mark);
    return in_time(cx);
}
