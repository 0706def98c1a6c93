/* Which rounding each form asks for. */
#include <math.h>

#include "passes/quantize/study.h"

enum { LEAST_BLOCK = 16, BLOCK_OF_4_BITS = 32, BLOCK_OF_8_BITS = 128 };

/* Two zero points of 4 bits share a byte. ONNX Runtime 1.26 reads those of a table as if no row ended in a spare half,
 * so there the blocks must come in twos. */
int64_t block_size_for(const Weights *weights, Form form) {
    int64_t size = form == FORM_WEIGHTS4 ? BLOCK_OF_4_BITS : BLOCK_OF_8_BITS;
    int together = form == FORM_WEIGHTS4 && weights->is_table ? 2 : 1;
    while (size >= LEAST_BLOCK && weights->matrix.depth % (together * size)) size /= 2;
    return size < LEAST_BLOCK ? 0 : size;
}

static CodesKind codes_kind(const Choice *choice) {
    switch (choice->form) {
    case FORM_WEIGHTS8: return CODES_WEIGHTS8;
    case FORM_WEIGHTS4: return CODES_BLOCKS4;
    case FORM_BLOCKWISE: return CODES_BLOCKS8;
    default: return choice->is_tuned ? CODES_TUNED : CODES_PLAIN;
    }
}

/* A static convolution reads channels that were divided by their factors. Its bias is an int32 with the product of both
 * scales, so a channel whose weights are all but 0 needs a larger scale than they would. */
static void suit_convolution(Ctx *cx, const Layer *layer, Rounding *how) {
    const Matrix *m = &layer->weights[0]->matrix;
    const Pair *input = layer->inputs[0];
    float *factors = TEMP(cx, float, m->groups * m->depth), *least_scales = TEMP(cx, float, m->rows);
    for (int64_t k = 0; k < m->groups * m->depth && input->factors; k++) factors[k] = input->factors[k / m->taps];
    for (int64_t row = 0; row < m->rows && layer->bias; row++)
        least_scales[row] = fabsf(layer->bias[row]) / input->range.scale * 0x1p-29F;
    how->factors = input->factors ? factors : NULL;
    how->least_scales = least_scales;
    how->avoids_saturation = m->groups < m->rows || m->depth > m->taps; /* depthwise kernels widen first */
}

static Rounding rounding_for(Study *study, const Layer *layer, const Weights *weights, CodesKind kind) {
    Group *group = layer->group;
    Rounding how = {8, weights->matrix.depth, .transposes = weights->by_columns};
    if (kind != CODES_PLAIN && group->moments.rows) {
        if (!group->feedback) group->feedback = feedback_from(study->cx, &group->moments);
        how.feedback = group->feedback;
    }
    if (kind == CODES_BLOCKS4 || kind == CODES_BLOCKS8) {
        how.bits = kind == CODES_BLOCKS4 ? 4 : 8;
        how.block = block_size_for(weights, kind == CODES_BLOCKS4 ? FORM_WEIGHTS4 : FORM_BLOCKWISE);
        how.transposes = !targets_runtime(study);
    } else if (kind != CODES_WEIGHTS8 && layer->kind == LAYER_CONVOLUTION) {
        suit_convolution(study->cx, layer, &how);
    } else if (kind != CODES_WEIGHTS8) {
        how.avoids_saturation = true;
        how.factors = kind == CODES_TUNED ? group->smoothing.factors : NULL;
        how.shifts = kind == CODES_TUNED ? group->smoothing.shifts : NULL;
    }
    return how;
}

/* Two codes to a byte along the last axis, the first in the low bits. */
static bool pack_nibbles(Ctx *cx, Tensor *t) {
    int64_t rows = t->dims[0], count = t->dims[1], bytes = (count + 1) / 2;
    Tensor packed;
    if (!tensor_alloc_lasting(cx, &packed, DT_UINT8, INTS(rows, bytes))) return false;
    for (int64_t row = 0; row < rows; row++) {
        const uint8_t *from = tensor_at(t, row * count);
        uint8_t *to = tensor_at(&packed, row * bytes);
        for (int64_t i = 0; i < count / 2; i++) to[i] = from[2 * i] | from[2 * i + 1] << 4;
        if (count % 2) to[bytes - 1] = from[count - 1];
    }
    tensor_release(t);
    *t = packed;
    return true;
}

/* MatMulNBits takes unsigned bytes, as [rows, blocks, the bytes of a block]. */
static bool pack_for_runtime(Ctx *cx, Codes *codes, int bits) {
    Tensor *values = &codes->values;
    if (bits == 4 && !(pack_nibbles(cx, values) && pack_nibbles(cx, &codes->zeros))) return false;
    uint8_t *bytes = values->data;
    for (int64_t i = 0, count = bits == 8 ? tensor_count(values) : 0; i < count; i++) bytes[i] ^= 0x80;
    values->dtype = DT_UINT8;
    values->rank = 3;
    values->dims[2] = values->dims[1] / codes->scales.dims[1];
    values->dims[1] = codes->scales.dims[1];
    return true;
}

/* The codes of a layer that is not turned into a MatMul keep the shape of its float weights. */
static bool put_in_shape(Study *study, const Weights *weights, CodesKind kind, Codes *codes) {
    const Tensor *floats = &weights->matrix.tensor;
    if (kind == CODES_BLOCKS4 || kind == CODES_BLOCKS8) {
        if (targets_runtime(study)) return pack_for_runtime(study->cx, codes, kind == CODES_BLOCKS4 ? 4 : 8);
        if (kind == CODES_BLOCKS4) codes->values.dtype = codes->zeros.dtype = DT_UINT4;
    } else if (floats->rank > 2) {
        codes->values.rank = floats->rank;
        memcpy(codes->values.dims, floats->dims, sizeof floats->dims);
    }
    return true;
}

const Codes *codes_for(Study *study, const Layer *layer, int operand, const Choice *choice) {
    Ctx *cx = study->cx;
    Weights *weights = layer->weights[operand];
    CodesKind kind = codes_kind(choice);
    if (weights->codes[kind] || !ok(cx)) return ok(cx) ? weights->codes[kind] : NULL;
    Codes *codes = NEW(cx, Codes, 1);
    Arena mark = temp_mark(cx);
    if (round_matrix(cx, &weights->matrix, rounding_for(study, layer, weights, kind), codes) &&
        put_in_shape(study, weights, kind, codes))
        weights->codes[kind] = codes;
    temp_release(cx, mark);
    return weights->codes[kind];
}

void forget_static_codes(Layer *layer) {
    for (CodesKind kind = CODES_PLAIN; kind <= CODES_TUNED && layer->weights[0]; kind++) {
        Codes **codes = &layer->weights[0]->codes[kind];
        if (*codes) tensor_release(&(*codes)->values);
        *codes = NULL;
    }
}
