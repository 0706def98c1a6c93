/* One scale serves all of a product's input, so a few large channels leave few steps for the rest. Dividing those by
 * factors, and multiplying their weights by the same, moves that difficulty to the weights (SmoothQuant). Taking off
 * each channel's centre helps where channels lie to one side of 0.
 *
 * A step of d adds noise of variance d^2 / 12, from which the best strength is estimated. Whether the result beats
 * plain rounding is left to the outputs. */
#include <math.h>
#include <stdlib.h>

#include "core/base/bounds.h"
#include "passes/convert/precision.h"
#include "passes/quantize/study.h"

enum { ROWS_SAMPLED = 96 };

/* Feedback takes away about half of the weights' noise. */
#define WEIGHT_NOISE_LEFT 0.5
/* A node that is added must take away this share of the noise. */
#define WORTH_A_NODE 0.2

typedef struct {
    Ctx *cx;
    const ChannelRanges *ranges;
    int64_t depth;
    VEC(const float *) rows; /* some of the group's weights */
    double *column_squares;
} Sampled;

static Sampled sample_weights(Ctx *cx, const Group *group) {
    Sampled s = {cx, &group->ranges, group->ranges.channels};
    s.column_squares = TEMP(cx, double, s.depth);
    int64_t all_rows = 0;
    EACH(layer, group->layers) all_rows += multiplies(*layer) ? (*layer)->weights[0]->matrix.rows : 0;
    EACH(layer, group->layers) {
        const Matrix *m = &(*layer)->weights[0]->matrix;
        for (int64_t row = 0; row < m->rows && multiplies(*layer); row += all_rows / ROWS_SAMPLED | 1) {
            float *copy = TEMP(cx, float, s.depth);
            for (int64_t k = 0; k < s.depth; k++) {
                copy[k] = matrix_at(m, row, k);
                s.column_squares[k] += (double)copy[k] * copy[k];
            }
            PUSH(cx, s.rows, copy);
        }
    }
    return s;
}

/* A channel that was quiet on the samples may not stay so. */
static void raise_smallest(Ctx *cx, float values[], int64_t count) {
    float *sorted = memcpy(TEMP(cx, float, count), values, count * sizeof *values);
    qsort(sorted, count, sizeof *sorted, by_float);
    float floor = fmaxf(0.25F * sorted[count / 2], 1e-4F * sorted[count - 1]) + 1e-30F;
    for (int64_t k = 0; k < count; k++) values[k] = fmaxf(values[k], floor);
}

/* From every `step`th run; TEMP memory. */
static Smoothing smoothing_from(const Sampled *s, double strength, bool centres, int step) {
    Ctx *cx = s->cx;
    const ChannelRanges *r = s->ranges;
    float *factors = TEMP(cx, float, s->depth), *shifts = TEMP(cx, float, s->depth), *norms = TEMP(cx, float, s->depth);
    for (int64_t k = 0; k < s->depth; k++) {
        float low = INFINITY, high = -INFINITY;
        for (int run = 0; run < runs_kept(r); run += step) {
            low = fminf(low, r->lows[run * s->depth + k]);
            high = fmaxf(high, r->highs[run * s->depth + k]);
        }
        shifts[k] = centres ? (low + high) / 2 : 0;
        factors[k] = fmaxf(high - shifts[k], shifts[k] - low);
        norms[k] = (float)sqrt(s->column_squares[k]);
    }
    raise_smallest(cx, factors, s->depth);
    raise_smallest(cx, norms, s->depth);
    double mean_log = 0;
    for (int64_t k = 0; k < s->depth; k++) {
        factors[k] = (float)(strength * logf(factors[k]) - (1 - strength) * logf(norms[k]));
        mean_log += factors[k] / (double)s->depth;
    }
    for (int64_t k = 0; k < s->depth; k++) factors[k] = (float)exp(factors[k] - mean_log);
    return (Smoothing){strength ? factors : NULL, centres ? shifts : NULL};
}

/* The input's steps are those of the runs that the smoothing was not fitted to. */
static double noise_with(const Sampled *s, double strength, bool centres) {
    const ChannelRanges *r = s->ranges;
    Smoothing smoothing = smoothing_from(s, strength, centres, 2);
    double input_steps = 0, weight_steps = 0, weight_squares = 0, input_squares = 0, runs = 0;
    for (int run = runs_kept(r) > 1; run < runs_kept(r); run += 2, runs++) {
        float low = 0, high = 0;
        for (int64_t k = 0; k < s->depth; k++) {
            low = fminf(low, smoothed(smoothing, k, r->lows[run * s->depth + k]));
            high = fmaxf(high, smoothed(smoothing, k, r->highs[run * s->depth + k]));
        }
        input_steps += pow((high - low) / UINT8_MAX, 2);
    }
    EACH(row, s->rows) {
        float peak = 0;
        for (int64_t k = 0; k < s->depth; k++)
            peak = fmaxf(peak, fabsf((*row)[k]) * (strength ? smoothing.factors[k] : 1));
        weight_steps += pow(peak / INT8_MAX, 2);
    }
    for (int64_t k = 0; k < s->depth; k++) {
        double factor = strength ? smoothing.factors[k] : 1, mean = r->sums[k] / r->count;
        weight_squares += s->column_squares[k] * factor * factor;
        input_squares += (r->squares[k] / r->count - mean * mean) / (factor * factor);
    }
    return input_steps / runs * weight_squares + WEIGHT_NOISE_LEFT * weight_steps * input_squares;
}

Smoothing choose_smoothing(Ctx *cx, const Group *group, bool shift_is_free) {
    static const double strengths[] = {0.35, 0.5, 0.65, 0.8, 0.95};
    Arena mark = temp_mark(cx);
    Sampled s = sample_weights(cx, group);
    double least = noise_with(&s, 0, false), best_strength = 0, handicap = shift_is_free ? 1 : 1 - WORTH_A_NODE;
    bool centres = false;
    for (int nodes = 1; nodes <= 2; nodes++)
        for (int i = 0; i < COUNT_OF(strengths); i++) {
            double noise = noise_with(&s, strengths[i], nodes == 2) / pow(handicap, nodes);
            if (!(noise < least)) continue;
            least = noise;
            best_strength = strengths[i];
            centres = nodes == 2;
        }
    Smoothing best = smoothing_from(&s, best_strength, centres, 1);
    best = (Smoothing){best.factors ? COPY(cx, best.factors, s.depth) : NULL,
                       centres ? COPY(cx, best.shifts, s.depth) : NULL};
    temp_release(cx, mark);
    return best;
}

static bool is_list_for(const Value *list, const Value *v) {
    const Tensor *t = fixed_contents(list);
    return t && t->rank == 1 && t->dtype == DT_FLOAT && v->type.rank > 0 &&
           dim_equal(v->type.dims[v->type.rank - 1], dim_of(t->dims[0])) == YES;
}

int norm_gain_position(const Value *v, int *shift) {
    static const struct {
        Opcode opcode;
        int gain, shift;
    } norms[] = {{ONNX_LayerNormalization, 1, 2},
                 {ONNX_RMSNormalization, 1, -1},
                 {ONNX_SimplifiedLayerNormalization, 1, -1},
                 {MS_SkipLayerNormalization, 2, 3},
                 {MS_SkipSimplifiedLayerNormalization, 2, -1},
                 {ONNX_Mul, 0, -1}, /* the last step of a norm that is spelt out */
                 {ONNX_Mul, 1, -1}};
    const Node *n = v->producer;
    for (int i = 0; i < COUNT_OF(norms) && v->index == 0 && !v->kept; i++) {
        if (!node_is(n, norms[i].opcode) || n->exempt || !is_list_for(n->in[norms[i].gain], v)) continue;
        *shift = norms[i].shift;
        if (*shift < 0 || !node_input(n, *shift) || is_list_for(n->in[*shift], v)) return norms[i].gain;
    }
    return -1;
}
