/* The .pb files of ONNX's test data. */
#include "core/base/file.h"
#include "core/formats/onnx/onnx.h"
#include "core/formats/tensors.h"

enum { HOLDS_TENSOR = 1, HOLDS_SEQUENCE = 3, HOLDS_MAP = 4 };

static bool decode_sequence(Ctx *cx, const Onnx__Sequence *message, DType dtype, Tensor *t) {
    if (message->base.n_unknown_fields || message->n_map_values)
        return fail(cx, E_UNSUPPORTED, "only a sequence of tensors can be read");
    if (!sequence_alloc(cx, t, dtype, (int64_t)message->n_tensor_values)) return false;
    Tensor *items = t->data;
    for (size_t i = 0; i < message->n_tensor_values; i++) {
        if (!onnx_decode_tensor(cx, message->tensor_values[i], &items[i])) return false;
        if (items[i].dtype != items[0].dtype) return fail(cx, E_BAD_DATA, "its tensors are of different types");
        t->dtype = items[i].dtype;
    }
    return true;
}

/* Each value is a tensor of its own there. */
static bool decode_map(Ctx *cx, const Onnx__Map *message, DType dtype, Tensor *t) {
    bool by_name = message->key_type == DT_STRING;
    int64_t count = (int64_t)(by_name ? message->n_string_keys : message->n_keys);
    Tensor items = {0}, keys, values;
    if (message->values && !decode_sequence(cx, message->values, dtype, &items)) return false;
    if (items.dims[0] != count) return fail(cx, E_BAD_DATA, "its map needs a value for each key");
    if (!tensor_alloc(cx, &keys, by_name ? DT_STRING : DT_INT64, INTS(count)) ||
        !tensor_alloc(cx, &values, count ? items.dtype : dtype, INTS(count)))
        return false;
    for (int64_t i = 0; i < count; i++) {
        const Tensor *item = (const Tensor *)items.data + i;
        if (tensor_count(item) != 1) return fail(cx, E_UNSUPPORTED, "each value of a map must be one element");
        memcpy(tensor_at(&values, i), item->data, tensor_bytes(item));
        if (by_name)
            ((Str *)keys.data)[i] = proto_str(message->string_keys[i]);
        else
            tensor_set_int(&keys, i, message->keys[i]);
    }
    return tensor_of_map(cx, t, &keys, &values);
}

static bool decode(Ctx *cx, Str bytes, const Type *type, NamedTensor *out) {
    if (type && type->kind == KIND_OTHER)
        return fail(cx, E_UNSUPPORTED, "only tensors, sequences of them and maps can be read");
    if (type && type->kind == KIND_MAP) {
        const Onnx__Map *message = proto_unpack(cx, &onnx__map__descriptor, bytes);
        if (message) out->name = or_empty(message->name);
        return message && decode_map(cx, message, type->dtype, &out->tensor);
    }
    if (type && type->optional) {
        const Onnx__Optional *message = proto_unpack(cx, &onnx__optional__descriptor, bytes);
        if (!message) return false;
        out->name = or_empty(message->name);
        if (message->sequence_value) return decode_sequence(cx, message->sequence_value, type->dtype, &out->tensor);
        return !message->tensor_value || onnx_decode_tensor(cx, message->tensor_value, &out->tensor);
    }
    if (type && type->kind == KIND_SEQUENCE) {
        const Onnx__Sequence *message = proto_unpack(cx, &onnx__sequence__descriptor, bytes);
        if (message) out->name = or_empty(message->name);
        return message && decode_sequence(cx, message, type->dtype, &out->tensor);
    }
    const Onnx__Tensor *message = proto_unpack(cx, &onnx__tensor__descriptor, bytes);
    if (message) out->name = or_empty(message->name);
    return message && onnx_decode_tensor(cx, message, &out->tensor);
}

bool tensor_pb_read(Ctx *cx, const char *path, const Type *type, NamedTensor *out) {
    Str bytes;
    *out = (NamedTensor){""};
    if (!file_map(cx, path, &bytes)) return false;
    if (decode(cx, bytes, type, out)) return true;
    if (cx->error.code == E_BAD_MODEL) cx->error.code = E_BAD_DATA;
    return error_prefix(&cx->error, "%s", path);
}

static Onnx__Tensor *encode_tensor(Ctx *cx, const Tensor *t, const char *name) {
    Onnx__Tensor *message = PROTO_NEW(cx, onnx__tensor);
    message->name = (char *)name;
    onnx_encode_tensor(cx, t, message);
    return message;
}

static Onnx__Sequence *encode_sequence(Ctx *cx, const Tensor *t, const char *name) {
    Onnx__Sequence *message = PROTO_NEW(cx, onnx__sequence);
    message->name = (char *)name;
    message->has_elem_type = true;
    message->elem_type = HOLDS_TENSOR;
    for (int64_t i = 0; i < t->dims[0]; i++)
        PROTO_APPEND(cx, message, tensor_values, encode_tensor(cx, (const Tensor *)t->data + i, NULL));
    return message;
}

static Onnx__Map *encode_map(Ctx *cx, const Tensor *t, int64_t row, const char *name) {
    const Tensor *keys = map_keys(t);
    Onnx__Map *message = PROTO_NEW(cx, onnx__map);
    message->name = (char *)name;
    message->has_key_type = true;
    message->key_type = keys->dtype;
    message->values = encode_sequence(cx, &(Tensor){0}, NULL);
    for (int64_t i = 0; i < keys->dims[0]; i++) {
        Tensor value = {KIND_TENSOR, t->dtype, .data = tensor_at(map_values(t), row * keys->dims[0] + i)};
        PROTO_APPEND(cx, message->values, tensor_values, encode_tensor(cx, &value, NULL));
        if (keys->dtype == DT_STRING)
            PROTO_APPEND(cx, message, string_keys, proto_bytes(((const Str *)keys->data)[i]));
        else
            PROTO_APPEND(cx, message, keys, tensor_int(keys, i));
    }
    return message;
}

static const void *encode_maps(Ctx *cx, const Tensor *t, const char *name) {
    if (map_values(t)->rank == 1) return encode_map(cx, t, 0, name);
    Onnx__Sequence *message = encode_sequence(cx, &(Tensor){0}, name);
    message->elem_type = HOLDS_MAP;
    for (int64_t row = 0; row < map_values(t)->dims[0]; row++)
        PROTO_APPEND(cx, message, map_values, encode_map(cx, t, row, NULL));
    return message;
}

static Onnx__Optional *encode_optional(Ctx *cx, const Tensor *t, const char *name) {
    Onnx__Optional *message = PROTO_NEW(cx, onnx__optional);
    message->name = (char *)name;
    message->has_elem_type = true;
    if (t->kind == KIND_SEQUENCE) {
        message->elem_type = HOLDS_SEQUENCE;
        message->sequence_value = encode_sequence(cx, t, NULL);
    } else if (tensor_present(t)) {
        message->elem_type = HOLDS_TENSOR;
        message->tensor_value = encode_tensor(cx, t, NULL);
    }
    return message;
}

bool tensor_pb_write(Ctx *cx, const char *path, const Type *type, const NamedTensor *tensor) {
    const Tensor *t = &tensor->tensor;
    const void *message;
    if ((type && type->optional) || !tensor_present(t))
        message = encode_optional(cx, t, tensor->name);
    else if (t->kind == KIND_MAP)
        message = encode_maps(cx, t, tensor->name);
    else if (t->kind == KIND_SEQUENCE)
        message = encode_sequence(cx, t, tensor->name);
    else
        message = encode_tensor(cx, t, tensor->name);
    return ok(cx) && proto_write(cx, message, (int64_t)protobuf_c_message_get_packed_size(message), path);
}
