#include "core/measure/moments.h"

#include "core/base/bounds.h"
#include "core/base/simd.h"
#include "core/ops/matrix.h"

enum { WIDEST_BLOCK = 1152, STRIP_ROWS = 192 };

static void open_ranges(Ctx *cx, ChannelRanges *r, int64_t channels) {
    *r = (ChannelRanges){channels, .lows = NEW(cx, float, MOST_RUNS_KEPT *channels),
                         .highs = NEW(cx, float, MOST_RUNS_KEPT *channels), .sums = NEW(cx, double, channels),
                         .squares = NEW(cx, double, channels)};
}

VECTORISED static void observe_row(ChannelRanges *r, const float *x, float *restrict lows, float *restrict highs) {
    double *restrict sums = r->sums, *restrict squares = r->squares;
    int64_t channels = r->channels;
    SIMD for (int64_t c = 0; c < channels; c++) {
        lows[c] = x[c] < lows[c] ? x[c] : lows[c];
        highs[c] = x[c] > highs[c] ? x[c] : highs[c];
        sums[c] += x[c];
        squares[c] += (double)x[c] * x[c];
    }
}

VECTORISED static void observe_planes(ChannelRanges *r, const float *x, int64_t size, float *lows, float *highs) {
    for (int64_t c = 0; c < r->channels; c++, x += size) {
        float low = lows[c], high = highs[c], sum = 0, squares = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : sum, squares)
        for (int64_t i = 0; i < size; i++) {
            low = x[i] < low ? x[i] : low;
            high = x[i] > high ? x[i] : high;
            sum += x[i];
            squares += x[i] * x[i];
        }
        lows[c] = low;
        highs[c] = high;
        r->sums[c] += sum;
        r->squares[c] += squares;
    }
}

bool ranges_observe(Ctx *cx, ChannelRanges *r, const Tensor *x, int axis) {
    if (tensor_count(x) == 0) return true;
    if (axis < 0 || axis >= x->rank) return false;
    if (!r->channels) open_ranges(cx, r, x->dims[axis]);
    if (!r->runs) r->axes_after = x->rank - 1 - axis;
    if (r->channels != x->dims[axis] || (axis < x->rank - 1 && r->axes_after != x->rank - 1 - axis)) return false;
    int64_t outer = tensor_span(x, 0, axis), inner = tensor_span(x, axis + 1, x->rank);
    int64_t place = r->runs % MOST_RUNS_KEPT * r->channels;
    for (int64_t c = 0; c < r->channels && r->runs < MOST_RUNS_KEPT; c++) {
        r->lows[place + c] = INFINITY;
        r->highs[place + c] = -INFINITY;
    }
    for (int64_t i = 0; i < outer; i++) {
        const float *part = tensor_at(x, i * r->channels * inner);
        if (inner == 1)
            observe_row(r, part, r->lows + place, r->highs + place);
        else
            observe_planes(r, part, inner, r->lows + place, r->highs + place);
    }
    r->runs++;
    r->count += (double)(outer * inner);
    double total = 0;
    for (int64_t c = 0; c < r->channels; c++) total += r->squares[c];
    return total < 1e30; /* so that the moments, which are floats, stay finite too */
}

bool moments_open(Ctx *cx, Moments *m, int64_t groups, int64_t depth) {
    int64_t blocks = (depth + WIDEST_BLOCK - 1) / WIDEST_BLOCK, width = (depth + blocks - 1) / blocks;
    *m = (Moments){groups, depth, blocks, width, .sums = NEW(cx, double, groups *depth)};
    if (!tensor_alloc_lasting(cx, &m->products, DT_FLOAT, INTS(groups * blocks, width, width))) return false;
    memset(m->products.data, 0, tensor_bytes(&m->products));
    return true;
}

MomentBlock moment_block(const Moments *m, int64_t group, int64_t block) {
    return (MomentBlock){block * m->width, smaller(m->width, m->depth - block * m->width),
                         tensor_at(&m->products, (group * m->blocks + block) * m->width * m->width)};
}

void moments_add(Moments *m, const float *rows, int64_t count, int64_t stride) {
    for (int64_t index = 0; index < m->groups * m->blocks; index++) {
        MomentBlock block = moment_block(m, index / m->blocks, index % m->blocks);
        const float *x = rows + index / m->blocks * m->depth + block.first;
        for (int64_t i = 0; i < block.count; i += STRIP_ROWS)
            matrix_multiply(&(Product){DT_FLOAT, smaller(STRIP_ROWS, block.count - i), block.count - i, count,
                                       .a = {x + i, stride, true}, .b = {x + i, stride},
                                       .c = block.products + i * m->width + i, .c_stride = m->width,
                                       .accumulate = true});
    }
    double *sums = m->sums;
    for (int64_t row = 0, length = m->groups * m->depth; row < count; row++) {
        SIMD for (int64_t i = 0; i < length; i++) sums[i] += rows[row * stride + i];
    }
    m->rows += (double)count;
}
