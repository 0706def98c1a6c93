#include "core/types/tensor.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "core/base/map.h"
#include "core/base/simd.h"
#include "core/types/convert.h"

bool ints_equal(Ints a, Ints b) {
    return a.count == b.count && (a.count == 0 || memcmp(a.at, b.at, a.count * sizeof *a.at) == 0);
}

int64_t ints_product(Ints ints) {
    uint64_t product = 1;
    for (int i = 0; i < ints.count; i++) product *= (uint64_t)ints.at[i];
    return (int64_t)product;
}

const char *ints_text(Ctx *cx, Ints ints) {
    Text text = {0};
    for (int i = 0; i < ints.count; i++) text_printf(cx, &text, "%s%" PRId64, i ? "," : "", ints.at[i]);
    return format(cx, "[%s]", text_string(&text));
}

bool tensor_describe(Ctx *cx, Tensor *t, DType dtype, Ints dims) {
    if (dims.count > MAX_RANK) return fail(cx, E_LIMIT, "rank %d is past the limit of %d", dims.count, MAX_RANK);
    Tensor described = {.kind = KIND_TENSOR, .dtype = dtype, .rank = dims.count};
    double extent = (double)dtype_size(dtype); /* leaves out zeros, so that no product of some axes can overflow */
    bool empty = false;
    for (int axis = 0; axis < dims.count; axis++) {
        int64_t size = described.dims[axis] = dims.at[axis];
        if (size < 0) return fail(cx, E_BAD_DATA, "the shape %s has a negative size", ints_text(cx, dims));
        if (size == 0)
            empty = true;
        else
            extent *= (double)size;
    }
    if (extent > (empty ? 0x1p62 : (double)MAX_TENSOR_BYTES))
        return fail(cx, E_LIMIT, "a tensor of shape %s is past the limit of %" PRId64 " GiB", ints_text(cx, dims),
                    MAX_TENSOR_BYTES >> 30);
    *t = described;
    return true;
}

static bool attach(Tensor *t, Buffer *buffer) {
    if (!buffer) {
        *t = (Tensor){0};
        return false;
    }
    t->buffer = buffer;
    t->data = buffer_data(buffer);
    if (t->dtype == DT_STRING && t->kind == KIND_TENSOR)
        for (int64_t i = tensor_count(t) - 1; i >= 0; i--) ((Str *)t->data)[i] = str_of("");
    return true;
}

bool tensor_alloc(Ctx *cx, Tensor *t, DType dtype, Ints dims) {
    return tensor_describe(cx, t, dtype, dims) && attach(t, buffer_new(cx, tensor_bytes(t)));
}

bool tensor_alloc_lasting(Ctx *cx, Tensor *t, DType dtype, Ints dims) {
    return tensor_describe(cx, t, dtype, dims) && attach(t, buffer_new_lasting(cx, tensor_bytes(t)));
}

static void release_items(void *data, size_t size) {
    for (size_t i = 0; i < size / sizeof(Tensor); i++) tensor_release((Tensor *)data + i);
}

bool sequence_alloc(Ctx *cx, Tensor *t, DType dtype, int64_t length) {
    if (length < 0 || length > MAX_SEQUENCE_LENGTH)
        return fail(cx, E_LIMIT, "a sequence of %" PRId64 " tensors is past the limit of %d", length,
                    MAX_SEQUENCE_LENGTH);
    *t = (Tensor){.kind = KIND_SEQUENCE, .dtype = dtype, .rank = 1, .dims = {length}};
    if (!attach(t, buffer_new(cx, length * sizeof(Tensor)))) return false;
    memset(t->data, 0, length * sizeof(Tensor));
    buffer_on_release(t->buffer, release_items);
    return true;
}

bool tensor_of_map(Ctx *cx, Tensor *t, const Tensor *keys, const Tensor *values) {
    if (keys->rank != 1 || values->rank < 1 || values->rank > 2 || values->dims[values->rank - 1] != keys->dims[0])
        return fail(cx, E_BAD_DATA, "a map needs a list of keys, and a value for each");
    if (!sequence_alloc(cx, t, values->dtype, 2)) return false;
    t->kind = KIND_MAP;
    ((Tensor *)t->data)[0] = tensor_share(keys);
    ((Tensor *)t->data)[1] = tensor_share(values);
    return true;
}

Tensor tensor_share(const Tensor *t) {
    buffer_retain(t->buffer);
    return *t;
}

void tensor_release(Tensor *t) {
    buffer_release(t->buffer);
    *t = (Tensor){0};
}

const Tensor *tensor_small(Ctx *cx, DType dtype, Ints dims, const void *elements, DType element_dtype) {
    Tensor *t = NEW(cx, Tensor, 1);
    *t = (Tensor){.kind = KIND_TENSOR, .dtype = dtype, .rank = dims.count};
    for (int axis = 0; axis < dims.count; axis++) t->dims[axis] = dims.at[axis];
    t->data = NEW(cx, char, tensor_bytes(t));
    convert(t->data, dtype, elements, element_dtype, tensor_count(t));
    return t;
}

const Tensor *tensor_of_ints(Ctx *cx, Ints ints) {
    return tensor_small(cx, DT_INT64, INTS(ints.count), ints.at, DT_INT64);
}

const Tensor *tensor_of_scalar(Ctx *cx, DType dtype, double value) {
    return tensor_small(cx, dtype, NO_INTS, &value, DT_DOUBLE);
}

Tensor tensor_entry(const Tensor *t, int64_t index) {
    Tensor part = *t;
    if (!tensor_present(t)) return part;
    memmove(part.dims, part.dims + 1, --part.rank * sizeof *part.dims);
    part.data = tensor_at(t, index * tensor_count(&part));
    return part;
}

double tensor_real(const Tensor *t, int64_t index) {
    double value;
    convert(&value, DT_DOUBLE, tensor_at(t, index), t->dtype, 1);
    return value;
}

int64_t tensor_int(const Tensor *t, int64_t index) {
    int64_t value;
    if (t->dtype == DT_INT64)
        memcpy(&value, tensor_at(t, index), sizeof value);
    else
        convert(&value, DT_INT64, tensor_at(t, index), t->dtype, 1);
    return value;
}

void tensor_set_real(Tensor *t, int64_t index, double value) {
    convert(tensor_at(t, index), t->dtype, &value, DT_DOUBLE, 1);
}

void tensor_set_int(Tensor *t, int64_t index, int64_t value) {
    convert(tensor_at(t, index), t->dtype, &value, DT_INT64, 1);
}

Ints tensor_ints(Ctx *cx, const Tensor *t) {
    if (!tensor_present(t)) return NO_INTS;
    int64_t count = tensor_count(t);
    if (count > INT_MAX) ctx_out_of_memory(cx);
    int64_t *ints = TEMP(cx, int64_t, count);
    convert(ints, DT_INT64, t->data, t->dtype, count);
    return (Ints){ints, (int)count};
}

bool tensor_cast(Ctx *cx, const Tensor *t, DType dtype, Tensor *out) {
    size_t alignment = dtype_size(dtype) < 8 ? dtype_size(dtype) : 8;
    if (dtype == t->dtype && (uintptr_t)t->data % alignment == 0) {
        *out = tensor_share(t);
        return true;
    }
    if (dtype != t->dtype && !(dtype_converts(dtype) && dtype_converts(t->dtype)))
        return fail(cx, E_UNSUPPORTED, "%s does not convert to %s", dtype_name(t->dtype), dtype_name(dtype));
    Tensor cast;
    if (!tensor_alloc(cx, &cast, dtype, tensor_dims(t))) return false;
    convert(cast.data, dtype, t->data, t->dtype, tensor_count(t));
    *out = cast;
    return true;
}

bool tensor_equal(const Tensor *a, const Tensor *b) {
    if (a->kind != b->kind || a->dtype != b->dtype || !ints_equal(tensor_dims(a), tensor_dims(b))) return false;
    int64_t count = tensor_count(a);
    if (!tensor_present(a) || count == 0 || a->data == b->data) return true;
    if (a->kind == KIND_TENSOR && a->dtype != DT_STRING) return memcmp(a->data, b->data, tensor_bytes(a)) == 0;
    for (int64_t i = 0; i < count; i++) {
        bool equal = tensor_has_items(a) ? tensor_equal((Tensor *)a->data + i, (Tensor *)b->data + i)
                                         : str_equal(((Str *)a->data)[i], ((Str *)b->data)[i]);
        if (!equal) return false;
    }
    return true;
}

uint64_t tensor_hash(const Tensor *t) {
    enum { SAMPLES = 8, SAMPLE_BYTES = 512 };
    uint64_t hash = hash_mix(hash_bytes(t->dims, t->rank * sizeof *t->dims), t->dtype);
    size_t bytes = tensor_bytes(t);
    if (t->kind != KIND_TENSOR || bytes == 0) return hash;
    if (t->dtype == DT_STRING) return hash_mix(hash, hash_bytes(((Str *)t->data)->data, ((Str *)t->data)->size));
    if (bytes <= (size_t)SAMPLES * SAMPLE_BYTES) return hash_mix(hash, hash_bytes(t->data, bytes));
    for (size_t i = 0; i < SAMPLES; i++)
        hash = hash_mix(hash, hash_bytes((char *)t->data + (bytes - SAMPLE_BYTES) / (SAMPLES - 1) * i, SAMPLE_BYTES));
    return hash;
}

bool tensor_is_uniform(const Tensor *t, double *value) {
    if (t->kind != KIND_TENSOR || !dtype_converts(t->dtype) || tensor_count(t) == 0) return false;
    *value = tensor_real(t, 0);
    return memcmp(t->data, tensor_at(t, 1), tensor_bytes(t) - dtype_size(t->dtype)) == 0;
}

static bool floats_are_finite(const float *values, int64_t count) {
    float poison = 0; /* a finite number times zero is zero, and anything else gives NaN */
#pragma omp simd reduction(+ : poison)
    for (int64_t i = 0; i < count; i++) poison += values[i] * 0;
    return poison == 0;
}

/* Magnitudes order like their bits, with NaN above infinity. A maximum of integers makes a faster loop. */
VECTORISED static float floats_peak(const char *floats, int64_t count) {
    enum { INFINITY_BITS = 0x7F800000 };
    int32_t highest = 0;
#pragma omp simd reduction(max : highest)
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, floats + i * sizeof bits, sizeof bits);
        bits &= INT32_MAX;
        bits &= -(bits <= INFINITY_BITS);
        highest = bits > highest ? bits : highest;
    }
    float peak;
    memcpy(&peak, &highest, sizeof peak);
    return peak;
}

float tensor_peak(const Tensor *t) {
    if (t->dtype == DT_FLOAT) return floats_peak(t->data, tensor_count(t));
    float chunk[1024], peak = 0;
    for (int64_t done = 0, count = tensor_count(t); done < count; done += COUNT_OF(chunk)) {
        int taken = count - done < COUNT_OF(chunk) ? (int)(count - done) : COUNT_OF(chunk);
        convert(chunk, DT_FLOAT, tensor_at(t, done), t->dtype, taken);
        peak = fmaxf(peak, floats_peak((const char *)chunk, taken));
    }
    return peak;
}

bool tensor_is_finite(const Tensor *t) {
    if (t->kind != KIND_TENSOR || !dtype_is_float(t->dtype)) return true;
    float chunk[1024];
    int64_t count = tensor_count(t), step = t->dtype == DT_DOUBLE ? 1 : COUNT_OF(chunk);
    for (int64_t done = 0; done < count; done += step) {
        int64_t taken = count - done < step ? count - done : step;
        convert(chunk, DT_FLOAT, tensor_at(t, done), t->dtype, taken);
        if (t->dtype == DT_DOUBLE ? !isfinite(tensor_real(t, done)) : !floats_are_finite(chunk, taken)) return false;
    }
    return true;
}
