/* Each plane is first staged, as staged.h shows. */
#include "core/ops/nn/stencil.h"

#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/nn/staged.h"

enum { PIECES_AT_ONCE = 4, MOST_TAPS = 1024 };

typedef struct {
    int64_t to, from, count;
} Copy;

typedef struct {
    Stencil stencil;
    const Tensor *x, *out;
    int64_t input_size, output_size, stride, staged_size;
    int taps;
    int64_t *tap_offsets;
    Copy *rows, *pieces; /* from the input to the staged plane; from there to the result, at most LANES each */
    int64_t row_count, piece_count;
    int64_t parts;
    float *staging; /* a plane for each part */
} Job;

bool stencil_suits(const Window *window, const Tensor *x) {
    if (x->dtype != DT_FLOAT || window->rank > 2 || window->taps > MOST_TAPS) return false;
    return staged_elements(plane_window(window)) <= 4 * (double)(window->input_size + window->output_size + MOST_TAPS);
}

static void plan_copies(Ctx *cx, Job *job, PlaneWindow plane) {
    WindowAxis down = plane.down, across = plane.across;
    job->rows = TEMP(cx, Copy, phases(down) * phase_length(down) * phases(across));
    for (int64_t y = 0; y < down.input; y++) {
        int64_t padded_y = y + down.pad_begin;
        if (padded_y % down.stride >= phases(down) || padded_y / down.stride >= phase_length(down)) continue;
        for (int64_t phase = 0; phase < phases(across); phase++) {
            Span inside = steps_inside(phase - across.pad_begin, across.stride, phase_length(across), across.input);
            int64_t padded_x = inside.begin * across.stride + phase;
            if (inside.begin < inside.end)
                job->rows[job->row_count++] =
                    (Copy){staged_at(plane, padded_y, padded_x), y * across.input + padded_x - across.pad_begin,
                           inside.end - inside.begin};
        }
    }
    job->pieces = TEMP(cx, Copy, down.output * (across.output / LANES + 1) + PIECES_AT_ONCE);
    for (int64_t y = 0; y < down.output; y++)
        for (int64_t x = 0; x < across.output; x += LANES)
            job->pieces[job->piece_count++] = (Copy){y * across.output + x, y * phase_length(across) + x,
                                                     across.output - x < LANES ? across.output - x : LANES};
    job->tap_offsets = TEMP(cx, int64_t, job->taps);
    for (int tap = 0; tap < job->taps; tap++) job->tap_offsets[tap] = staged_tap(plane, tap);
}

ALWAYS_INLINE void slide(const Job *job, StencilKind kind, const float *staged, int64_t channel, float *out,
                         const float *end) {
    const float *weights = kind == WEIGHTED_SUM ? job->stencil.weights + channel * job->taps : NULL;
    float bias = kind == WEIGHTED_SUM && job->stencil.bias ? job->stencil.bias[channel] : 0;
    for (const Copy *pieces = job->pieces; pieces < job->pieces + job->piece_count; pieces += PIECES_AT_ONCE) {
        float totals[PIECES_AT_ONCE][LANES];
        UNROLLED for (int p = 0; p < PIECES_AT_ONCE; p++) {
            SIMD for (int i = 0; i < LANES; i++) totals[p][i] = kind == MAXIMUM ? -INFINITY : 0;
        }
        for (int tap = 0; tap < job->taps; tap++) {
            float weight = weights ? weights[tap] : 1;
            UNROLLED for (int p = 0; p < PIECES_AT_ONCE; p++) {
                const float *from = staged + job->tap_offsets[tap] + pieces[p].from;
                SIMD for (int i = 0; i < LANES; i++) {
                    float x = from[i], total = totals[p][i];
                    totals[p][i] = kind != MAXIMUM ? total + weight * x : (x > total) | isunordered(x, x) ? x : total;
                }
            }
        }
        /* A whole vector may be stored where the next piece will overwrite what is too much. */
        UNROLLED for (int p = 0; p < PIECES_AT_ONCE; p++) {
            float last[LANES], *to = out + pieces[p].to;
            float *into = pieces[p].count > 0 && end - to >= LANES ? to : last;
            SIMD for (int i = 0; i < LANES; i++) into[i] = totals[p][i] + bias;
            if (into == last && pieces[p].count > 0) memcpy(to, last, pieces[p].count * sizeof *to);
        }
    }
}

VECTORISED static void slide_over_part(const Job *job, int64_t part) {
    int64_t planes = tensor_span(job->x, 0, 2), first = planes * part / job->parts,
            stop = planes * (part + 1) / job->parts;
    int64_t channels = job->out->dims[1], each = channels / job->x->dims[1], channel = first * each % channels;
    float *staged = job->staging + part * job->staged_size, *out = tensor_at(job->out, first * each * job->output_size);
    const float *end = tensor_at(job->out, stop * each * job->output_size);
    for (int64_t i = 0; i < job->staged_size; i++) staged[i] = job->stencil.kind == MAXIMUM ? -INFINITY : 0;
    for (int64_t plane = first; plane < stop; plane++) {
        const float *x = (const float *)job->x->data + plane * job->input_size;
        for (const Copy *row = job->rows; row < job->rows + job->row_count; row++)
            copy_floats(staged + row->to, x + row->from, job->stride, row->count);
        for (int64_t i = 0; i < each;
             i++, out += job->output_size, channel = channel + 1 < channels ? channel + 1 : 0) {
            if (job->stencil.kind == MAXIMUM)
                slide(job, MAXIMUM, staged, channel, out, end);
            else if (job->stencil.kind == PLAIN_SUM)
                slide(job, PLAIN_SUM, staged, channel, out, end);
            else
                slide(job, WEIGHTED_SUM, staged, channel, out, end);
        }
    }
}

static void slide_over_parts(const void *job, int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; part++) slide_over_part(job, part);
}

bool stencil_apply(Ctx *cx, const Window *window, Stencil stencil, const Tensor *x, Tensor *out) {
    PlaneWindow plane = plane_window(window);
    int64_t planes = tensor_span(x, 0, 2);
    Job job = {
        stencil, x, out, window->input_size, window->output_size, plane.across.stride, .taps = (int)window->taps};
    /* The spare room takes the reads of a last whole vector, and keeps the threads off each other's cache lines. */
    job.staged_size = (int64_t)staged_elements(plane) + 2 * LANES;
    job.parts = planes < parallel_threads() ? planes : parallel_threads();
    plan_copies(cx, &job, plane);
    Tensor staging;
    if (!tensor_alloc(cx, &staging, DT_FLOAT, INTS(job.parts, job.staged_size))) return false;
    job.staging = staging.data;
    int64_t plane_cost = job.piece_count * (job.taps + LANES) * 4;
    parallel_for(job.parts, tensor_span(out, 0, 2) / job.parts * plane_cost, slide_over_parts, &job);
    tensor_release(&staging);
    return true;
}
