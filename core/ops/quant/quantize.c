/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include <math.h>

#include "core/base/bounds.h"
#include "core/base/parallel.h"
#include "core/base/simd.h"
#include "core/ops/expect.h"
#include "core/ops/quant/dynamic.h"
#include "core/types/convert.h"
#include "core/types/minifloat.h"

enum { X, SCALE, ZERO_POINT };
enum { CHUNK = 512 };

/* The data as [outer, size, inner]. A scale serves the whole of it, one place of the middle axis, or a block there. */
typedef struct {
    const Tensor *from, *to;
    int64_t size, inner, block;
    const float *scales, *zeros;
    bool saturates;
    DType precision; /* of the division; undefined for float */
} Quantization;

/* Gives each of `count` elements from `first` on its own copy of its parameter. */
ALWAYS_INLINE void spread(const Quantization *q, const float *parameters, int64_t first, int64_t count, float *each) {
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t row = (first + done) / q->inner, column = (first + done) % q->inner, place = row % q->size;
        if (q->block) {
            int64_t block = row / q->size * ((q->size + q->block - 1) / q->block) + place / q->block;
            run = smaller(count - done,
                          q->inner > 1 ? q->inner - column : smaller(q->block - place % q->block, q->size - place));
            for (int64_t i = 0; i < run; i++)
                each[done + i] = parameters[block * q->inner + (q->inner > 1 ? column + i : 0)];
        } else if (q->inner == 1) {
            run = smaller(count - done, q->size - place);
            memcpy(each + done, parameters + place, run * sizeof *each);
        } else {
            run = smaller(count - done, q->inner - column);
            float value = parameters[place];
            SIMD for (int64_t i = 0; i < run; i++) each[done + i] = value;
        }
    }
}

ALWAYS_INLINE void load_floats(float *to, const Tensor *t, int64_t first, int64_t count) {
    const void *from = tensor_at(t, first);
    if (t->dtype == DT_INT8) {
        SIMD for (int64_t i = 0; i < count; i++) to[i] = (float)((const int8_t *)from)[i];
    } else if (t->dtype == DT_UINT8) {
        SIMD for (int64_t i = 0; i < count; i++) to[i] = (float)((const uint8_t *)from)[i];
    } else {
        convert(to, DT_FLOAT, from, t->dtype, count);
    }
}

/* Returns how many elements there are. */
ALWAYS_INLINE int64_t load_chunk(const Quantization *q, int64_t first, int64_t end, float *values, float *scales,
                                 float *zeros) {
    int64_t count = smaller(CHUNK, end - first);
    load_floats(values, q->from, first, count);
    spread(q, q->scales, first, count, scales);
    spread(q, q->zeros, first, count, zeros);
    return count;
}

ALWAYS_INLINE void store_integers(const Tensor *t, int64_t first, const float *quotients, const float *zeros,
                                  int64_t count) {
    float lowest = (float)dtypes[t->dtype].lowest, highest = (float)dtypes[t->dtype].highest;
    int32_t whole[CHUNK];
    SIMD for (int64_t i = 0; i < count; i++) {
        float low = lowest - zeros[i], high = highest - zeros[i];
        float above = quotients[i] > low ? quotients[i] : low, within = above < high ? above : high;
        whole[i] = (int32_t)(nearest_whole(within) + zeros[i]);
    }
    uint8_t *bytes = tensor_at(t, first);
    if (dtype_size(t->dtype) > 1) {
        convert(bytes, t->dtype, whole, DT_INT32, count);
        return;
    }
    SIMD for (int64_t i = 0; i < count; i++) bytes[i] = (uint8_t)whole[i];
}

VECTORISED static void quantize_range(const void *job, int64_t begin, int64_t end) {
    const Quantization *q = job;
    float values[CHUNK], scales[CHUNK] = {0}, zeros[CHUNK] = {0};
    for (int64_t first = begin; first < end; first += CHUNK) {
        int64_t count = load_chunk(q, first, end, values, scales, zeros);
        if (q->precision) {
            for (int64_t i = 0; i < count; i++)
                values[i] = (float)round_to(q->precision,
                                            round_to(q->precision, values[i]) / round_to(q->precision, scales[i]));
        } else {
            SIMD for (int64_t i = 0; i < count; i++) values[i] /= scales[i];
        }
        if (dtype_is_integer(q->to->dtype)) {
            store_integers(q->to, first, values, zeros, count);
            continue;
        }
        uint8_t *bits = tensor_at(q->to, first);
        for (int64_t i = 0; i < count; i++)
            bits[i] = minifloat_encode(q->to->dtype, values[i] + zeros[i], q->saturates);
    }
}

VECTORISED static void dequantize_range(const void *job, int64_t begin, int64_t end) {
    const Quantization *q = job;
    float values[CHUNK], scales[CHUNK] = {0}, zeros[CHUNK] = {0};
    for (int64_t first = begin; first < end; first += CHUNK) {
        int64_t count = load_chunk(q, first, end, values, scales, zeros);
        SIMD for (int64_t i = 0; i < count; i++) values[i] = (values[i] - zeros[i]) * scales[i];
        convert(tensor_at(q->to, first), q->to->dtype, values, DT_FLOAT, count);
    }
}

static bool parameters_fit(Ctx *cx, const Node *n, const Type in[]) {
    const Type *x = &in[X], *scale = &in[SCALE];
    int64_t block = attr_int(n, "block_size");
    int axis;
    if (!expect_at_least(cx, dim_of(block), 0, "block_size")) return false;
    if (type_length(scale) == 1) return expect_single(cx, &in[ZERO_POINT], "the zero point");
    if (!type_is_static(scale) || !type_has_rank(x)) return true;
    if (n->opset < 13 && !*n->domain) return fail(cx, E_UNSUPPORTED, "a scale for each channel needs opset 13");
    if (!wrap_axis(cx, attr_int(n, "axis"), x->rank, &axis)) return false;
    Type blocks = *x;
    blocks.dims[axis] = dim_ceil_div(cx, x->dims[axis], dim_of(block));
    Shape wanted = block ? (Shape){blocks.dims, blocks.rank} : (Shape){&x->dims[axis], 1};
    return expect_shape(cx, scale, wanted, "the scale") && expect_shape(cx, &in[ZERO_POINT], wanted, "the zero point");
}

static bool float_fits(Ctx *cx, const Node *n, DType dtype) {
    int since = dtype == DT_FLOAT8E8M0 ? 24 : dtype_in(dtype, ONLY(FLOAT16) | ONLY(BFLOAT16)) ? 19 : 0;
    return n->opset >= since || *n->domain || fail(cx, E_UNSUPPORTED, "%s needs opset %d", dtype_name(dtype), since);
}

static bool quantize_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    DType implied = type_present(&in[ZERO_POINT]) ? in[ZERO_POINT].dtype : DT_UINT8, precision;
    out[0] = in[X];
    if (!attr_dtype(cx, n, "output_dtype", op_types(n->op, n->opset), implied, &out[0].dtype)) return false;
    if (in[ZERO_POINT].dtype && in[ZERO_POINT].dtype != out[0].dtype)
        return fail(cx, E_BAD_MODEL, "output_dtype is not the type of the zero point");
    return float_fits(cx, n, in[X].dtype) && float_fits(cx, n, in[SCALE].dtype) && parameters_fit(cx, n, in) &&
           attr_dtype(cx, n, "precision", FLOATS, DT_UNDEFINED, &precision);
}

static bool dequantize_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[X];
    return attr_dtype(cx, n, "output_dtype", SINGLE_AND_HALVES, in[SCALE].dtype, &out[0].dtype) &&
           float_fits(cx, n, in[SCALE].dtype) && parameters_fit(cx, n, in);
}

static bool run_quantization(Ctx *cx, const Node *n, const Tensor in[], Tensor out[], ParallelBody *body) {
    int64_t count = tensor_count(&in[X]), parameters = tensor_count(&in[SCALE]);
    float *scales = TEMP(cx, float, parameters), *zeros = TEMP(cx, float, parameters);
    load_floats(scales, &in[SCALE], 0, parameters);
    if (tensor_present(&in[ZERO_POINT])) load_floats(zeros, &in[ZERO_POINT], 0, parameters);
    Quantization q = {&in[X], &out[0], .size = 1, .inner = count, .scales = scales, .zeros = zeros};
    q.saturates = attr_int(n, "saturate");
    q.precision = (DType)attr_int(n, "precision");
    if (parameters != 1) {
        int axis;
        if (!wrap_axis(cx, attr_int(n, "axis"), in[X].rank, &axis)) return false;
        q.size = in[X].dims[axis];
        q.inner = tensor_span(&in[X], axis + 1, in[X].rank);
        q.block = attr_int(n, "block_size");
    }
    parallel_for(count, 2, body, &q);
    return true;
}

static bool quantize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return run_quantization(cx, n, in, out, quantize_range);
}

static bool dequantize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return run_quantization(cx, n, in, out, dequantize_range);
}

static bool dynamic_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[X] = in[X];
    out[X].dtype = DT_UINT8;
    out[SCALE] = type_tensor(DT_FLOAT, 0);
    out[ZERO_POINT] = type_tensor(DT_UINT8, 0);
    return true;
}

VECTORISED static void choose_parameters(const float *x, int64_t count, float *scale, float *zero) {
    float low = 0, high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int64_t i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    *scale = high == low ? 1 : (high - low) / UINT8_MAX;
    *zero = nearbyintf(fminf(fmaxf(-low / *scale, 0), UINT8_MAX));
}

void round_dynamically(float *x, int64_t count) {
    float scale, zero;
    choose_parameters(x, count, &scale, &zero);
    for (int64_t i = 0; i < count; i++) x[i] = fminf(fmaxf(nearbyintf(x[i] / scale), -zero), UINT8_MAX - zero) * scale;
}

VECTORISED float *rounded_in_blocks(Ctx *cx, const Tensor *t, int64_t block_size) {
    const float *x = t->data;
    int64_t count = tensor_count(t), depth = t->dims[t->rank - 1];
    float *rounded = TEMP(cx, float, count);
    for (int64_t first = 0, end; first < count; first = end) {
        end = first + smaller(block_size, depth - first % depth);
        float largest = 0;
#pragma omp simd reduction(max : largest)
        for (int64_t i = first; i < end; i++) largest = fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
        float step = largest / INT8_MAX, steps_in_one = largest ? INT8_MAX / largest : 0;
        SIMD for (int64_t i = first; i < end; i++) rounded[i] = nearest_whole(x[i] * steps_in_one) * step;
    }
    return rounded;
}

static bool dynamic_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t count = tensor_count(&in[X]);
    float scale, zero;
    choose_parameters(in[X].data, count, &scale, &zero);
    if (tensor_present(&out[SCALE])) tensor_set_real(&out[SCALE], 0, scale);
    if (tensor_present(&out[ZERO_POINT])) tensor_set_real(&out[ZERO_POINT], 0, zero);
    Quantization q = {&in[X], &out[X], .size = 1, .inner = count, .scales = &scale, .zeros = &zero};
    parallel_for(count, 2, quantize_range, &q);
    return true;
}

#define NEWER_QUANTIZED_TYPES                                                   \
    .more_types = {{19, FLOAT8S},                                               \
                   {21, ONLY(INT16) | ONLY(UINT16) | ONLY(INT4) | ONLY(UINT4)}, \
                   {23, ONLY(FLOAT4E2M1)},                                      \
                   {25, ONLY(INT2) | ONLY(UINT2)},                              \
                   {28, FLOAT6S}}
#define RUNTIME_QUANTIZED_TYPES (BYTES | ONLY(INT16) | ONLY(UINT16) | INT4S)
#define RUNTIME_REAL_TYPES (ONLY(FLOAT) | ONLY(FLOAT16))
#define GRANULARITY INT_ATTR("axis", 1, .since = 13), INT_ATTR("block_size", 0, .since = 21)

const OpDef quantize_ops[] = {
    {.name = "QuantizeLinear",
     .since = 10,
     .types = BYTES,
     NEWER_QUANTIZED_TYPES,
     .operands =
         OPERANDS({"x", SINGLE_AND_HALVES | ONLY(INT32)},
                  {"y_scale", SINGLE_AND_HALVES | ONLY(INT32) | ONLY(FLOAT8E8M0)}, {"y_zero_point", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(GRANULARITY, INT_ATTR("saturate", 1, .since = 19), INT_ATTR("output_dtype", 0, .since = 21),
                        INT_ATTR("precision", 0, .since = 23)),
     .flags = OP_UNALIGNED,
     .jumps = {.steps = EVERY_OPERAND},
     .shape = quantize_shape,
     .eval = quantize_eval,
     LAYOUT_RULE(QUANTISES, .fills_padding = true),
     .traits = TRAIT_QUANTISES | TRAIT_NEVER_FOLDED},
    {.name = "DequantizeLinear",
     .since = 10,
     .types = BYTES | ONLY(INT32),
     NEWER_QUANTIZED_TYPES,
     .operands = OPERANDS({"x"}, {"x_scale", SINGLE_AND_HALVES | ONLY(FLOAT8E8M0)}, {"x_zero_point", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(GRANULARITY, INT_ATTR("output_dtype", 0, .since = 23)),
     .flags = OP_UNALIGNED,
     .shape = dequantize_shape,
     .eval = dequantize_eval,
     LAYOUT_RULE(QUANTISES, .fills_padding = true),
     .traits = TRAIT_QUANTISES | TRAIT_NEVER_FOLDED},
    /* ONNX Runtime's own, which have had 16 and 4 bits for longer. */
    {.name = "QuantizeLinear",
     .domain = MICROSOFT,
     .types = RUNTIME_QUANTIZED_TYPES,
     .operands = OPERANDS({"x", RUNTIME_REAL_TYPES}, {"y_scale", RUNTIME_REAL_TYPES}, {"y_zero_point", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 1)),
     .flags = OP_UNALIGNED,
     .shape = quantize_shape,
     .eval = quantize_eval,
     .jumps = {.steps = EVERY_OPERAND},
     .traits = TRAIT_QUANTISES | TRAIT_NEVER_FOLDED},
    {.name = "DequantizeLinear",
     .domain = MICROSOFT,
     .types = RUNTIME_QUANTIZED_TYPES | ONLY(INT32),
     .operands = OPERANDS({"x"}, {"x_scale", RUNTIME_REAL_TYPES}, {"x_zero_point", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 1)),
     .flags = OP_UNALIGNED,
     .shape = dequantize_shape,
     .eval = dequantize_eval,
     .traits = TRAIT_QUANTISES | TRAIT_NEVER_FOLDED},
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .types = ONLY(FLOAT),
     .outputs = 3,
     .jumps = {.steps = FIRST_OPERAND},
     .shape = dynamic_shape,
     .eval = dynamic_eval,
     .traits = TRAIT_QUANTISES},
    {0},
};
