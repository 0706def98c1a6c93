/* In a staged plane (staged.h), what a tap reads for all results is one run of elements. So the staged channels are the
 * product's B as they lie, given where the row of each channel and tap starts. The product then has a column for the
 * padding between two rows too, and those are dropped:
 *
 *     staged   . a b c . . d e f .        tap 0   . a b c . . d e
 *                                         tap 2   b c . . d e f .
 *                                         result  r r r - - r r r
 *
 * The result is made in bands of rows, or of parts of a long row, which keeps the copies in the cache. */
#include "core/ops/nn/direct_conv.h"

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/matrix.h"
#include "core/ops/nn/staged.h"

enum {
    BAND_POSITIONS = 1024,
    MAPS_OF_UNFOLDING = 32, /* unfolding a position takes about as long as computing so many maps for it */
    MOST_STAGED = 1 << 24,
};

typedef struct {
    const Convolution *conv;
    PlaneWindow whole, band; /* `band` has the output sizes of the largest one */
    int64_t bands_down, bands_across, channels, maps;
    int64_t plane_size, staged_size, scratch_size; /* of a staged channel, of all, and of those with the wide result */
    int64_t *row_starts;
    int64_t count, parts; /* bands in all images and groups */
    float *scratch;       /* for each part */
} Job;

typedef struct {
    int64_t y, x, rows, columns; /* in the result */
} Band;

static PlaneWindow largest_band(PlaneWindow w) {
    w.across.output = parts_of(w.across.output, parts_of(w.across.output, BAND_POSITIONS));
    int64_t most_rows = larger(1, BAND_POSITIONS / phase_length(w.across));
    w.down.output = parts_of(w.down.output, parts_of(w.down.output, most_rows));
    return w;
}

static int64_t wide_columns(PlaneWindow band, int64_t rows, int64_t columns) {
    return (rows - 1) * phase_length(band.across) + columns;
}

bool direct_conv_suits(const Convolution *conv) {
    if (conv->x->dtype != DT_FLOAT || conv->window->rank > 2 || !tensor_count(conv->x)) return false;
    PlaneWindow band = largest_band(plane_window(conv->window));
    int64_t maps = conv->weights->dims[0] / conv->groups, positions = band.down.output * band.across.output;
    double staged = staged_elements(band), unfolded = (double)conv->window->taps * (double)(positions + LANES);
    if (staged > unfolded || staged * (double)conv->weights->dims[1] > MOST_STAGED) return false;
    return maps * parts_of(wide_columns(band, band.down.output, band.across.output), LANES) <=
           (maps + MAPS_OF_UNFOLDING) * parts_of(positions, LANES);
}

/* The places of a phase that lie inside the input, for a band that starts at `first`. */
static Span phase_inside(WindowAxis axis, int64_t first, int64_t phase, int64_t *start) {
    *start = first * axis.stride + phase - axis.pad_begin;
    return steps_inside(*start, axis.stride, phase_length(axis), axis.input);
}

VECTORISED static void stage_band(const Job *job, Band band, const float *planes, float *staged) {
    WindowAxis down = job->band.down, across = job->band.across;
    int64_t width = phase_length(across), input_size = down.input * across.input, top, left;
    memset(staged, 0, job->staged_size * sizeof *staged);
    for (int64_t phase = 0; phase < phases(down) * phases(across); phase++) {
        Span rows = phase_inside(down, band.y, phase / phases(across), &top);
        Span columns = phase_inside(across, band.x, phase % phases(across), &left);
        int64_t to = phase * phase_length(down) * width + columns.begin;
        int64_t from = top * across.input + left + columns.begin * across.stride;
        for (int64_t channel = 0; channel < job->channels && columns.begin < columns.end; channel++)
            for (int64_t row = rows.begin; row < rows.end; row++)
                copy_floats(staged + (channel * job->plane_size + to + row * width),
                            planes + (channel * input_size + from + row * down.stride * across.input), across.stride,
                            columns.end - columns.begin);
    }
}

VECTORISED static void drop_padding(const Job *job, Band band, const Product *wide, float *out) {
    int64_t width = phase_length(job->band.across), plane = job->conv->window->output_size;
    for (int64_t map = 0; map < job->maps; map++)
        for (int64_t row = 0; row < band.rows; row++)
            copy_floats(out + map * plane + row * job->whole.across.output,
                        (const float *)wide->c + map * wide->c_stride + row * width, 1, band.columns);
}

static void convolve_band(const Job *job, int64_t index, float *scratch) {
    const Convolution *conv = job->conv;
    const Window *window = conv->window;
    int64_t group = index / (job->bands_down * job->bands_across), first_map = group % conv->groups * job->maps;
    Band band = {index / job->bands_across % job->bands_down * job->band.down.output,
                 index % job->bands_across * job->band.across.output};
    band.rows = smaller(job->band.down.output, job->whole.down.output - band.y);
    band.columns = smaller(job->band.across.output, job->whole.across.output - band.x);
    stage_band(job, band, tensor_at(conv->x, group * job->channels * window->input_size), scratch);

    float *out =
        tensor_at(conv->out, group * job->maps * window->output_size + band.y * job->whole.across.output + band.x);
    bool is_wide = band.rows > 1 && phase_length(job->band.across) != job->whole.across.output;
    int64_t depth = job->channels * window->taps, columns = wide_columns(job->band, band.rows, band.columns);
    Product product = {DT_FLOAT,
                       job->maps,
                       columns,
                       depth,
                       .a = {tensor_at(conv->weights, first_map * depth), depth},
                       .b = {scratch},
                       .c = is_wide ? scratch + job->staged_size : out,
                       .c_stride = is_wide ? parts_of(columns, LANES) * LANES : window->output_size,
                       .row_bias = tensor_present(conv->bias) ? tensor_at(conv->bias, first_map) : NULL,
                       .b_row_starts = job->row_starts};
    if (is_wide) product.columns = product.c_stride; /* whole vectors are quicker to store */
    matrix_multiply(&product);
    if (is_wide) drop_padding(job, band, &product, out);
}

static void convolve_parts(const void *argument, int64_t begin, int64_t end) {
    const Job *job = argument;
    for (int64_t part = begin; part < end; part++)
        for (int64_t index = job->count * part / job->parts; index < job->count * (part + 1) / job->parts; index++)
            convolve_band(job, index, job->scratch + part * job->scratch_size);
}

bool direct_conv_apply(Ctx *cx, const Convolution *conv) {
    PlaneWindow whole = plane_window(conv->window), band = largest_band(whole);
    Job job = {conv,
               whole,
               band,
               parts_of(whole.down.output, band.down.output),
               parts_of(whole.across.output, band.across.output),
               conv->weights->dims[1],
               conv->weights->dims[0] / conv->groups};
    /* An odd number of cache lines keeps the channels out of each other's sets. */
    job.plane_size = (parts_of((int64_t)staged_elements(band), LANES) | 1) * LANES;
    job.staged_size = job.channels * job.plane_size + LANES;
    int64_t taps = conv->window->taps, columns = wide_columns(band, band.down.output, band.across.output);
    job.scratch_size = job.staged_size + job.maps * parts_of(columns, LANES) * LANES;
    job.row_starts = TEMP(cx, int64_t, job.channels * taps);
    for (int64_t row = 0; row < job.channels * taps; row++)
        job.row_starts[row] = row < taps ? staged_tap(band, row) * (int64_t)sizeof(float)
                                         : job.row_starts[row - taps] + job.plane_size * (int64_t)sizeof(float);

    /* Too few bands to share go one by one, and the threads share each product. */
    job.count = conv->x->dims[0] * conv->groups * job.bands_down * job.bands_across;
    job.parts = job.count % parallel_threads() == 0 || job.count > 4 * parallel_threads() ? parallel_threads() : 1;
    Tensor scratch;
    if (!tensor_alloc(cx, &scratch, DT_FLOAT, INTS(job.parts, job.scratch_size))) return false;
    job.scratch = scratch.data;
    Product all = {DT_FLOAT, job.maps, job.count / job.parts * columns, job.channels * taps};
    if (job.parts > 1)
        parallel_for(job.parts, matrix_cost(&all), convolve_parts, &job);
    else
        convolve_parts(&job, 0, 1);
    tensor_release(&scratch);
    return true;
}
