#include "core/ops/rnn/gate.h"

#include <strings.h>

#include "core/base/simd.h"

enum { SIGMOID, TANH, RELU, AFFINE, LEAKY_RELU, THRESHOLDED_RELU, SCALED_TANH, HARD_SIGMOID, ELU, SOFTSIGN, SOFTPLUS };

static const struct {
    const char *name;
    int parameters;
    float alpha, beta;
} functions[] = {
    [SIGMOID] = {"Sigmoid"},
    [TANH] = {"Tanh"},
    [RELU] = {"Relu"},
    [AFFINE] = {"Affine", 2, 1, 0},
    [LEAKY_RELU] = {"LeakyRelu", 1, 0.01F},
    [THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [HARD_SIGMOID] = {"HardSigmoid", 2, 0.2F, 0.5F},
    [ELU] = {"Elu", 1, 1},
    [SOFTSIGN] = {"Softsign"},
    [SOFTPLUS] = {"Softplus"},
};

static int function_named(Str name) {
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (name.size == strlen(functions[i].name) && strncasecmp(name.data, functions[i].name, name.size) == 0)
            return i;
    return -1;
}

static float take_parameter(Floats *left, float otherwise) {
    if (left->count == 0) return otherwise;
    left->count--;
    return *left->at++;
}

bool read_gates(Ctx *cx, const Node *n, const char *const defaults[], int per_direction, int count, Gate gates[]) {
    Strs names = attr_strings(n, "activations");
    Floats alphas = attr_floats(n, "activation_alpha"), betas = attr_floats(n, "activation_beta");
    if (names.count != 0 && names.count < count)
        return fail(cx, E_BAD_MODEL, "it names %d activations, and needs %d", names.count, count);
    for (int i = 0; i < count; i++) {
        Str name = names.count ? names.at[i] : str_of(defaults[i % per_direction]);
        int function = function_named(name);
        if (function < 0) return fail(cx, E_UNSUPPORTED, "there is no activation '%s'", str_copy(cx, name));
        gates[i] = (Gate){function};
        if (functions[function].parameters > 0) gates[i].alpha = take_parameter(&alphas, functions[function].alpha);
        if (functions[function].parameters > 1) gates[i].beta = take_parameter(&betas, functions[function].beta);
    }
    return true;
}

static double gate_value(const Gate *gate, double x) {
    double line = gate->alpha * x + gate->beta;
    switch (gate->function) {
    case SIGMOID: return 1 / (1 + exp(-x));
    case TANH: return tanh(x);
    case RELU: return x < 0 ? 0 : x;
    case AFFINE: return line;
    case LEAKY_RELU: return x < 0 ? gate->alpha * x : x;
    case THRESHOLDED_RELU: return x > gate->alpha ? x : 0;
    case SCALED_TANH: return gate->alpha * tanh(gate->beta * x);
    case HARD_SIGMOID: return line < 0 ? 0 : line > 1 ? 1 : line;
    case ELU: return x < 0 ? gate->alpha * expm1(x) : x;
    case SOFTSIGN: return x / (1 + fabs(x));
    default: return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}

VECTORISED static void squash_floats(float *x, int64_t count, bool is_tanh) {
    if (is_tanh) {
        SIMD for (int64_t i = 0; i < count; i++) x[i] = tanhf(x[i]);
    } else {
        SIMD for (int64_t i = 0; i < count; i++) x[i] = 1 / (1 + expf(-x[i]));
    }
}

void apply_gate(const Gate *gate, Vec x, double clip) {
    for (int64_t i = 0; i < x.count && clip < INFINITY; i++)
        if (fabs(vec_get(x, i)) > clip) vec_set(x, i, copysign(clip, vec_get(x, i)));
    if (!x.wide && gate->function <= TANH)
        squash_floats(x.at, x.count, gate->function == TANH);
    else
        for (int64_t i = 0; i < x.count; i++) vec_set(x, i, gate_value(gate, vec_get(x, i)));
}
