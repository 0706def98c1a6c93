/* The front end of TensorFlow's keyword spotters. Tables are built as arithmetic, which folds unless the sample rate
 * is an input. */
#include <math.h>

#include "core/formats/tensorflow/ops.h"

enum { LONGEST_WINDOW = 1 << 24, MOST_BANDS = 1 << 12, USUAL_COEFFICIENTS = 13 };

static const double MEL_FACTOR = 1127, MEL_KNEE = 700, QUIETEST_BAND = 1e-12;

static Value *real(Builder *b, double value) { return build_scalar(b, DT_DOUBLE, value); }

static Value *reals_below(Builder *b, Value *count) { return build_cast(b, tf_count_to(b, count), DT_DOUBLE); }

static int64_t transform_length(int64_t window) {
    int64_t length = 2;
    while (length < window && length < LONGEST_WINDOW) length *= 2;
    return length;
}

/* From [samples, channels] to [channels, frames, bins]. Each frame gets a periodic Hann window, and then zeros up to a
 * power of two. */
static void spectrogram(SourceOp *op) {
    Builder *b = op->b;
    int64_t size = take_int(op, "window_size", 0), stride = take_int(op, "stride", 0);
    if (size < 2 || size > LONGEST_WINDOW || stride < 1) {
        fail(op->cx, E_BAD_MODEL, "its window_size or its stride is out of range");
        return;
    }
    int64_t length = transform_length(size);
    Value *window = BUILD(b, "Pad", BUILD(b, "HannWindow", build_int(b, size)), build_ints(b, INTS(0, length - size)));
    Value *signal =
        BUILD(b, "Pad", build_transpose(b, op->in.at[0], INTS(1, 0)), build_ints(b, INTS(0, 0, 0, length - size)));
    /* ONNX's checker takes `onesided` to be 0 unless it is written. */
    Values operands = VALUES(with_axes(b, signal, INTS(2)), build_int(b, stride), window, build_int(b, length));
    Value *spectrum = build(b, "STFT", operands, ATTRS(int_attr("onesided", 1)));
    const char *magnitude = take_int(op, "magnitude_squared", 0) ? "ReduceSumSquare" : "ReduceL2";
    give(op, reduce_axes(b, magnitude, spectrum, INTS(3), false));
}

static double mel_of(double hertz) { return MEL_FACTOR * log1p(hertz / MEL_KNEE); }

static Value *truncated(Builder *b, Value *x) { return build_cast(b, x, DT_INT64); }

/* [bins, bands]: triangles that are evenly spaced in mel, each from the peak before it to the peak after it. */
static Value *mel_filters(SourceOp *op, Value *bin_count, Value *sample_rate, int64_t bands) {
    Builder *b = op->b;
    double lower = take_float(op, "lower_frequency_limit", 20), upper = take_float(op, "upper_frequency_limit", 4000);
    if (!(lower >= 0 && upper > lower)) fail(op->cx, E_BAD_MODEL, "its frequency limits are out of range");
    Value *bins = with_axes(b, tf_count_to(b, bin_count), INTS(1));
    Value *bin_width = BUILD(b, "Div", BUILD(b, "Mul", build_cast(b, sample_rate, DT_DOUBLE), real(b, 0.5)),
                             build_cast(b, BUILD(b, "Sub", bin_count, build_int(b, 1)), DT_DOUBLE));
    Value *first = truncated(b, BUILD(b, "Add", BUILD(b, "Div", real(b, lower), bin_width), real(b, 1.5)));
    Value *last = truncated(b, BUILD(b, "Div", real(b, upper), bin_width));
    Value *used = BUILD(b, "And", BUILD(b, "GreaterOrEqual", bins, first), BUILD(b, "LessOrEqual", bins, last));

    Value *hertz = BUILD(b, "Mul", build_cast(b, bins, DT_DOUBLE), bin_width);
    Value *mel = BUILD(b, "Log", BUILD(b, "Add", BUILD(b, "Div", hertz, real(b, MEL_KNEE)), real(b, 1)));
    mel = BUILD(b, "Mul", mel, real(b, MEL_FACTOR));
    double spacing = (mel_of(upper) - mel_of(lower)) / (double)(bands + 1);
    Value *in_bands = BUILD(b, "Div", BUILD(b, "Sub", mel, real(b, mel_of(lower) + spacing)), real(b, spacing));
    Value *from_peak = BUILD(b, "Abs", BUILD(b, "Sub", in_bands, reals_below(b, build_int(b, bands))));
    Value *height = BUILD(b, "Relu", build_cast(b, BUILD(b, "Sub", real(b, 1), from_peak), DT_FLOAT));
    return BUILD(b, "Where", used, height, build_scalar(b, DT_FLOAT, 0));
}

static Value *cosine_transform(SourceOp *op, int64_t bands, int64_t count) {
    Tensor t;
    if (!import_expand(op->import, &t, DT_FLOAT, INTS(bands, count))) return NULL;
    for (int64_t band = 0; band < bands; band++)
        for (int64_t i = 0; i < count; i++)
            tensor_set_real(&t, band * count + i, sqrt(2.0 / bands) * cos(M_PI / bands * i * (band + 0.5)));
    Value *weight = import_weight(op->import, format(op->cx, "%s/cosines", op->name), &t);
    tensor_release(&t);
    return weight;
}

static void mfcc(SourceOp *op) {
    Builder *b = op->b;
    Value *power = op->in.at[0];
    int64_t bands = take_int(op, "filterbank_channel_count", 40),
            count = take_int(op, "dct_coefficient_count", USUAL_COEFFICIENTS);
    if (bands > MOST_BANDS || count < 1 || count > bands) {
        fail(op->cx, E_BAD_MODEL, "its filterbank_channel_count or its dct_coefficient_count is out of range");
        return;
    }
    Value *filters = mel_filters(op, tf_extent(b, power, 2), op->in.at[1], bands);
    Value *energy = BUILD(b, "MatMul", BUILD(b, "Sqrt", power), filters);
    energy = BUILD(b, "Max", energy, scalar_like(op, power, QUIETEST_BAND));
    give(op, BUILD(b, "MatMul", BUILD(b, "Log", energy), cosine_transform(op, bands, count)));
}

static int64_t size_attr(const TfNode *node, const char *name, int64_t fallback) {
    return tf_attr(node, name)->i > 0 ? tf_attr(node, name)->i : fallback;
}

/* Steps back to the first operand of such an operator. */
static const TfNode *step_back(Port *port, const char *op) {
    const TfNode *node = tf_origin(*port).node;
    if (!tf_is(node, op) || tf_origin(*port).index || !node->in.count) return NULL;
    *port = node->in.at[0];
    return node;
}

Ints tf_audio_dims(Ctx *cx, Port port) {
    const TfNode *cepstra = step_back(&port, "Mfcc"), *spectra = step_back(&port, "AudioSpectrogram");
    const TfNode *decoder = spectra || !cepstra ? step_back(&port, "DecodeWav") : NULL;
    if (!decoder) return (Ints){NULL, RANK_UNKNOWN};
    int64_t samples = size_attr(decoder, "desired_samples", -1), channels = size_attr(decoder, "desired_channels", -1);
    if (!spectra) return (Ints){COPY(cx, INTS(samples, channels).at, 2), 2};
    int64_t window = size_attr(spectra, "window_size", 1);
    int64_t frames = samples < window ? -1 : 1 + (samples - window) / size_attr(spectra, "stride", 1);
    int64_t width =
        cepstra ? size_attr(cepstra, "dct_coefficient_count", USUAL_COEFFICIENTS) : transform_length(window) / 2 + 1;
    return (Ints){COPY(cx, INTS(channels, frames, width).at, 3), 3};
}

const Mapping tf_audio_ops[] = {
    {"AudioSpectrogram", spectrogram, "STFT", 1},
    {"Mfcc", mfcc, "Sqrt, MatMul, Log, MatMul", 2},
    {0},
};
