/* Window functions and the mel filter bank: tables that follow from a few numbers. */
#include <math.h>

#include "core/ops/expect.h"

typedef struct {
    double constant, first, second; /* the weights of the harmonics */
} Cosines;

static bool table_dtype(Ctx *cx, const Node *n, const Type in[], Type *out) {
    for (int i = 0; i < operand_count(n); i++)
        if (!expect_single(cx, &in[i], operand_def(n->op, i)->name)) return false;
    return attr_dtype(cx, n, "output_datatype", NUMBERS, DT_FLOAT, &out->dtype);
}

static bool cosines_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = type_shaped(DT_FLOAT, SHAPE(type_item(&in[0], 0)));
    return table_dtype(cx, n, in, &out[0]) && expect_at_least(cx, out[0].dims[0], 0, "the size");
}

static bool cosines_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Cosines given = {attr_float(n, "alpha"), attr_float(n, "beta")};
    const Cosines *weights = n->op->detail ? n->op->detail : &given;
    double period = (double)(out[0].dims[0] - !attr_int(n, "periodic"));
    for (int64_t i = 0; i < out[0].dims[0]; i++) {
        double angle = 2 * M_PI * (double)i / period;
        tensor_set_real(&out[0], i, weights->constant - weights->first * cos(angle) + weights->second * cos(2 * angle));
    }
    return true;
}

enum { MEL_BINS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE };

static bool mel_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Dim length = type_item(&in[DFT_LENGTH], 0), bands = type_item(&in[MEL_BINS], 0);
    out[0] = type_shaped(DT_FLOAT, SHAPE(dim_add(cx, dim_div(cx, length, dim_of(2)), dim_of(1)), bands));
    return table_dtype(cx, n, in, &out[0]) && expect_at_least(cx, length, 0, "dft_length") &&
           expect_at_least(cx, bands, 0, "num_mel_bins");
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }

/* The frequency bin at which one band starts, the one before it peaks, and the one before that ends. */
static double band_edge(const Tensor in[], int64_t band) {
    double low = mel_of(tensor_real(&in[LOWER_EDGE], 0)), high = mel_of(tensor_real(&in[UPPER_EDGE], 0));
    double mel = low + (double)band * ((high - low) / (tensor_real(&in[MEL_BINS], 0) + 2));
    double hertz = 700 * (pow(10, mel / 2595) - 1);
    return floor((tensor_real(&in[DFT_LENGTH], 0) + 1) * hertz / tensor_real(&in[SAMPLE_RATE], 0));
}

static bool mel_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t bands = out[0].dims[1];
    memset(out[0].data, 0, tensor_bytes(&out[0]));
    for (int64_t band = 0; band < bands; band++) {
        double low = band_edge(in, band), peak = band_edge(in, band + 1), high = band_edge(in, band + 2);
        if (!(0 <= low && low <= peak && peak <= high && high < (double)out[0].dims[0]))
            return fail(cx, E_BAD_DATA, "its edges must rise, from 0 up to half the sample rate");
        for (int64_t bin = (int64_t)low; bin <= (int64_t)high; bin++) {
            double x = (double)bin, slope = x < peak ? (x - low) / (peak - low) : (high - x) / (high - peak);
            tensor_set_real(&out[0], bin * bands + band, x == peak ? 1 : slope);
        }
    }
    return true;
}

#define COSINE_WINDOW(...)                                                                                     \
    .since = 17, .types = INDICES, .shape = cosines_shape, .eval = cosines_eval,                               \
    .attrs = ATTR_DEFS(INT_ATTR("output_datatype", DT_FLOAT), INT_ATTR("periodic", 1)), .detail = &(Cosines) { \
        __VA_ARGS__                                                                                            \
    }

const OpDef spectral_tables_ops[] = {
    {.name = "HannWindow", COSINE_WINDOW(0.5, 0.5)},
    {.name = "HammingWindow", .until = 29, COSINE_WINDOW(25.0 / 46, 21.0 / 46)},
    {.name = "HammingWindow",
     .since = 29,
     .types = INDICES,
     .shape = cosines_shape,
     .eval = cosines_eval,
     .attrs = ATTR_DEFS(INT_ATTR("output_datatype", DT_FLOAT), INT_ATTR("periodic", 1), FLOAT_ATTR("alpha", 0.54F),
                        FLOAT_ATTR("beta", 0.46F))},
    {.name = "BlackmanWindow", COSINE_WINDOW(0.42, 0.5, 0.08)},
    {.name = "MelWeightMatrix",
     .since = 17,
     .types = INDICES,
     .operands = OPERANDS({"num_mel_bins"}, {"dft_length"}, {"sample_rate"}, {"lower_edge_hertz", FLOATS},
                          {"upper_edge_hertz", FLOATS}),
     .attrs = ATTR_DEFS(INT_ATTR("output_datatype", DT_FLOAT)),
     .shape = mel_shape,
     .eval = mel_eval},
    {0},
};
