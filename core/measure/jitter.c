#include "core/measure/jitter.h"

#include <float.h>

#include "core/base/simd.h"
#include "core/ops/op.h"
#include "core/trials/fill.h"
#include "core/types/convert.h"

enum { CHUNK = 1024 };

typedef struct {
    double share;
    double least;      /* a smaller element moves as far as one of this size */
    double most_whole; /* whole numbers below this stay */
    double highest;    /* elements from here on stand for infinity, and must not reach it */
} Perturbation;

double rounding_share(DType dtype) {
    if (dtype == DT_COMPLEX64) dtype = DT_FLOAT;
    if (dtype == DT_COMPLEX128) dtype = DT_DOUBLE;
    /* Kernels compute narrow floats in 32 bits and round once, so those gather less error. */
    double steps = dtype_size(dtype) >= 4 ? 32 : dtype_size(dtype) == 2 ? 4 : 0;
    return steps * dtypes[dtype].epsilon;
}

VECTORISED static void perturb_floats(float *values, int count, uint32_t stream, const Perturbation *by) {
    float share = (float)by->share, least = (float)by->least, most_whole = (float)by->most_whole,
          highest = (float)by->highest;
    SIMD for (int i = 0; i < count; i++) {
        float x = values[i], size = fabsf(x);
        float moved = copysignf(size + (size > least ? size : least) * share * noise_signed(stream + i), x);
        bool stays = ((size + 0x1p23F - 0x1p23F == size) & (size < most_whole)) | !(size < highest);
        values[i] = stays ? x : moved;
    }
}

static void perturb_doubles(double *values, int count, uint32_t stream, const Perturbation *by) {
    for (int i = 0; i < count; i++) {
        double size = fabs(values[i]);
        if ((size != floor(size) || size >= by->most_whole) && size < by->highest)
            values[i] += copysign(fmax(size, by->least), values[i]) * by->share * noise_signed(stream + i);
    }
}

static bool perturb_tensor(Ctx *cx, Jitter *jitter, Tensor *t, bool spares_whole, double least) {
    if (t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS)) return true;
    Tensor moved;
    if (!tensor_alloc(cx, &moved, t->dtype, tensor_dims(t))) return false;
    DType coarse = rounds_as(t->dtype, jitter->precision);
    Perturbation by = {jitter->direction * rounding_share(coarse),
                       fmax(least, coarse == DT_FLOAT16 ? smallest_normal(coarse) : 0),
                       spares_whole ? 0.125 / dtypes[t->dtype].epsilon : 0, dtypes[t->dtype].highest / 4};
    DType working = t->dtype == DT_DOUBLE ? DT_DOUBLE : DT_FLOAT;
    float widened[CHUNK];
    for (int64_t done = 0, count = tensor_count(t); done < count; done += CHUNK) {
        int taken = (int)(count - done < CHUNK ? count - done : CHUNK);
        uint32_t stream = (uint32_t)random_bits(&jitter->random);
        void *values = working == t->dtype ? tensor_at(&moved, done) : widened;
        convert(values, working, tensor_at(t, done), t->dtype, taken);
        if (working == DT_DOUBLE)
            perturb_doubles(values, taken, stream, &by);
        else
            perturb_floats(values, taken, stream, &by);
        if (values == widened) convert(tensor_at(&moved, done), t->dtype, values, working, taken);
    }
    tensor_release(t);
    *t = moved;
    return true;
}

bool jitter_input(Ctx *cx, Jitter *jitter, Tensor *t) {
    return !jitter->direction || perturb_tensor(cx, jitter, t, true, 0);
}

/* Looks at a sample: a tensor of activations gives itself away at once. */
static bool has_fraction(const Tensor *t) {
    if (t->kind != KIND_TENSOR || !dtype_in(t->dtype, FLOATS)) return false;
    for (int64_t i = 0, count = tensor_count(t); i < count; i += 1 + i / CHUNK)
        if (tensor_real(t, i) != floor(tensor_real(t, i))) return true;
    return false;
}

/* A whole result is exact where sizes are scaled and rounded, but not where a curve saturates or a sum swallows a
 * fraction. */
static bool whole_results_are_exact(const Node *n, const Tensor inputs[]) {
    if (node_has_trait(n, TRAIT_SCALES_SIZES)) return true;
    for (int i = 0; i < n->in_count; i++)
        if (has_fraction(&inputs[i])) return false;
    return true;
}

bool jitter_factors(Ctx *cx, Jitter *jitter, const Node *n, Tensor inputs[]) {
    if (!node_has_trait(n, TRAIT_CONTRACTS) || n->in_count < 2) return true;
    bool first_is_whole = !has_fraction(&inputs[0]), second_is_whole = !has_fraction(&inputs[1]);
    return first_is_whole == second_is_whole || perturb_tensor(cx, jitter, &inputs[second_is_whole], false, 0);
}

bool jitter_results(Ctx *cx, Jitter *jitter, const Node *n, const Tensor inputs[], Tensor outputs[]) {
    if (!jitter->direction || node_has_flag(n, OP_EXACT | OP_VIEW)) return true;
    double least =
        names_have(jitter->taken_apart, n->op_type) && node_has_trait(n, TRAIT_DECOMPOSES_AROUND_ONE) ? 1 : 0;
    bool spares_whole = !least && whole_results_are_exact(n, inputs);
    for (int i = 0; i < n->out_count; i++)
        if (!perturb_tensor(cx, jitter, &outputs[i], spares_whole, least)) return false;
    return true;
}
