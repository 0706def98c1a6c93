/* TensorProto and SparseTensorProto, to and from tensors. */
#include <assert.h>
#include <inttypes.h>

#include "core/base/bits.h"
#include "core/formats/onnx/onnx.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as the files hold them");

static bool is_packed(DType dtype) { return dtypes[dtype].bits > 0 && dtypes[dtype].bits < 8; }

size_t onnx_packed_size(const Tensor *t) {
    return is_packed(t->dtype) ? ((size_t)tensor_count(t) * dtypes[t->dtype].bits + 7) / 8 : tensor_bytes(t);
}

/* The first element has the lowest bits. One of 6 bits may go on in the next byte. */
static void unpack_bits(const uint8_t *packed, Tensor *t) {
    int bits = dtypes[t->dtype].bits;
    int sign = dtype_in(t->dtype, ONLY(INT4) | ONLY(INT2)) ? 1 << (bits - 1) : 0;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++) {
        int element = (int)bits_at(packed, i * bits, bits);
        ((uint8_t *)t->data)[i] = (uint8_t)((element ^ sign) - sign);
    }
}

static void pack_bits(const Tensor *t, uint8_t *packed) {
    int bits = dtypes[t->dtype].bits;
    memset(packed, 0, onnx_packed_size(t));
    for (int64_t i = 0, count = tensor_count(t); i < count; i++)
        bits_put(packed, i * bits, bits, ((uint8_t *)t->data)[i]);
}

static bool wrong_amount(Ctx *cx, const Tensor *t, size_t needed, size_t found, const char *unit) {
    return fail(cx, E_BAD_MODEL, "%s%s needs %zu %s of data, but the file holds %zu", dtype_name(t->dtype),
                ints_text(cx, tensor_dims(t)), needed, unit, found);
}

static bool allocate_like(Ctx *cx, Tensor *t) {
    Tensor shape = *t;
    return tensor_alloc_lasting(cx, t, shape.dtype, tensor_dims(&shape));
}

static bool take_bytes(Ctx *cx, const void *data, size_t size, Tensor *t) {
    if (size != onnx_packed_size(t)) return wrong_amount(cx, t, onnx_packed_size(t), size, "bytes");
    t->data = size ? (void *)data : NEW(cx, char, 1);
    if (!is_packed(t->dtype)) return true;
    if (!allocate_like(cx, t)) return false;
    unpack_bits(data, t);
    return true;
}

/* Each number of the list holds one element, or one byte of packed ones, in its low bytes. */
static bool take_widened(Ctx *cx, const void *list, size_t count, size_t width, Tensor *t) {
    size_t size = dtype_size(t->dtype), needed = onnx_packed_size(t) / size;
    if (count != needed) return wrong_amount(cx, t, needed, count, "values");
    if (size == width) return take_bytes(cx, list, count * size, t);
    if (!is_packed(t->dtype) && !allocate_like(cx, t)) return false;
    char *narrowed = is_packed(t->dtype) ? NEW(cx, char, count) : t->data;
    for (size_t i = 0; i < count; i++) {
        memcpy(narrowed + i * size, (const char *)list + i * width, size);
        if (t->dtype == DT_BOOL) narrowed[i] = (char)(((const int32_t *)list)[i] != 0);
    }
    return !is_packed(t->dtype) || take_bytes(cx, narrowed, count, t);
}

/* Unlike the other packed types, these have a number of the list each. */
static bool take_sixes(Ctx *cx, const int32_t *list, size_t count, Tensor *t) {
    if (count != (size_t)tensor_count(t)) return wrong_amount(cx, t, tensor_count(t), count, "values");
    if (!allocate_like(cx, t)) return false;
    for (size_t i = 0; i < count; i++) ((uint8_t *)t->data)[i] = list[i] & 63;
    return true;
}

static bool take_strings(Ctx *cx, const Onnx__Tensor *message, Tensor *t) {
    size_t count = message->n_string_data;
    if (count != (size_t)tensor_count(t)) return wrong_amount(cx, t, tensor_count(t), count, "strings");
    Str *strings = t->data = NEW(cx, Str, count);
    for (size_t i = 0; i < count; i++) strings[i] = proto_str(message->string_data[i]);
    return true;
}

static bool describe(Ctx *cx, int32_t dtype, const int64_t *dims, size_t rank, Tensor *t) {
    if (!dtype_exists(dtype))
        return fail(cx, dtype > 0 ? E_UNSUPPORTED : E_BAD_MODEL, "its element type, %d, is not one that we know",
                    dtype);
    if (tensor_describe(cx, t, dtype, (Ints){dims, rank > INT32_MAX ? INT32_MAX : (int)rank})) return true;
    if (cx->error.code == E_BAD_DATA) cx->error.code = E_BAD_MODEL;
    return false;
}

bool onnx_decode_tensor(Ctx *cx, const Onnx__Tensor *message, Tensor *t) {
    if (!describe(cx, message->data_type, message->dims, message->n_dims, t)) return false;
    if (message->has_segment) return fail(cx, E_UNSUPPORTED, "it is stored in segments; save it whole");
    if (message->data_location == LOCATION_EXTERNAL)
        return fail(cx, E_UNSUPPORTED, "its data is in another file; save it with the data inside");
    if (t->dtype == DT_STRING) return take_strings(cx, message, t);
    if (message->raw_data.len) return take_bytes(cx, message->raw_data.data, message->raw_data.len, t);
    switch (t->dtype) {
    case DT_FLOAT:
    case DT_COMPLEX64: return take_bytes(cx, message->float_data, message->n_float_data * sizeof(float), t);
    case DT_DOUBLE:
    case DT_COMPLEX128: return take_bytes(cx, message->double_data, message->n_double_data * sizeof(double), t);
    case DT_INT64: return take_widened(cx, message->int64_data, message->n_int64_data, sizeof(int64_t), t);
    case DT_UINT32:
    case DT_UINT64: return take_widened(cx, message->uint64_data, message->n_uint64_data, sizeof(uint64_t), t);
    case DT_FLOAT6E2M3:
    case DT_FLOAT6E3M2: return take_sixes(cx, message->int32_data, message->n_int32_data, t);
    default: return take_widened(cx, message->int32_data, message->n_int32_data, sizeof(int32_t), t);
    }
}

/* An index is a position among all elements, or a row of coordinates. -1 if it is outside the tensor. */
static int64_t sparse_position(const Tensor *indices, int64_t which, const Tensor *dense) {
    if (indices->rank == 1) {
        int64_t position = tensor_int(indices, which);
        return position < tensor_count(dense) ? position : -1;
    }
    int64_t position = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        int64_t coordinate = tensor_int(indices, which * dense->rank + axis);
        if (coordinate < 0 || coordinate >= dense->dims[axis]) return -1;
        position = position * dense->dims[axis] + coordinate;
    }
    return position;
}

bool onnx_decode_sparse(Ctx *cx, const Onnx__SparseTensor *message, int64_t *bytes_left, Tensor *t) {
    Tensor values, indices = {0};
    if (!onnx_decode_tensor(cx, message->values, &values) ||
        (message->indices && !onnx_decode_tensor(cx, message->indices, &indices)) ||
        !describe(cx, values.dtype, message->dims, message->n_dims, t))
        return false;
    int64_t count = tensor_count(&values);
    bool fitting =
        ints_equal(tensor_dims(&indices), INTS(count)) || ints_equal(tensor_dims(&indices), INTS(count, t->rank));
    if (count && !(fitting && dtype_in(indices.dtype, SIGNED)))
        return fail(cx, E_BAD_MODEL, "its indices do not match its %" PRId64 " values", count);
    if ((*bytes_left -= (int64_t)tensor_bytes(t)) < 0)
        return fail(cx, E_LIMIT, "made dense, the sparse weights are past the limit of %d GiB",
                    (int)(MAX_EXPANDED_BYTES >> 30));
    if (!allocate_like(cx, t)) return false;
    if (t->dtype != DT_STRING) memset(t->data, 0, tensor_bytes(t));
    for (int64_t i = 0; i < count; i++) {
        int64_t position = sparse_position(&indices, i, t);
        if (position < 0) return fail(cx, E_BAD_MODEL, "its index number %" PRId64 " is outside its shape", i);
        memcpy(tensor_at(t, position), tensor_at(&values, i), dtype_size(t->dtype));
    }
    return true;
}

bool onnx_encode_tensor(Ctx *cx, const Tensor *t, Onnx__Tensor *message) {
    if (t->kind != KIND_TENSOR) return fail(cx, E_UNSUPPORTED, "only a tensor can be stored as a constant");
    message->has_data_type = true;
    message->data_type = t->dtype;
    message->n_dims = t->rank;
    message->dims = COPY(cx, t->dims, t->rank);
    message->n_float_data = message->n_double_data = message->n_string_data = 0;
    message->n_int32_data = message->n_int64_data = message->n_uint64_data = 0;
    message->has_raw_data = t->dtype != DT_STRING;
    message->raw_data = (ProtobufCBinaryData){message->has_raw_data ? onnx_packed_size(t) : 0, t->data};
    for (int64_t i = 0; t->dtype == DT_STRING && i < tensor_count(t); i++)
        PROTO_APPEND(cx, message, string_data, proto_bytes(((Str *)t->data)[i]));
    if (!is_packed(t->dtype)) return true;
    Buffer *packed = buffer_new_lasting(cx, onnx_packed_size(t));
    if (packed) pack_bits(t, message->raw_data.data = buffer_data(packed));
    return packed;
}
