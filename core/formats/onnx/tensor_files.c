/* The .pb files of ONNX's test data. */
#include "core/base/file.h"
#include "core/formats/onnx/onnx.h"
#include "core/formats/tensors.h"

enum { HOLDS_TENSOR = 1, HOLDS_SEQUENCE = 3 };

static bool decode_sequence(Ctx *cx, const Onnx__Sequence *message, DType dtype, Tensor *t) {
    if (message->base.n_unknown_fields) return fail(cx, E_UNSUPPORTED, "only a sequence of tensors can be read");
    if (!sequence_alloc(cx, t, dtype, (int64_t)message->n_tensor_values)) return false;
    Tensor *items = t->data;
    for (size_t i = 0; i < message->n_tensor_values; i++) {
        if (!onnx_decode_tensor(cx, message->tensor_values[i], &items[i])) return false;
        if (items[i].dtype != items[0].dtype) return fail(cx, E_BAD_DATA, "its tensors are of different types");
        t->dtype = items[i].dtype;
    }
    return true;
}

static bool decode(Ctx *cx, Str bytes, const Type *type, NamedTensor *out) {
    if (type && type->kind == KIND_OTHER)
        return fail(cx, E_UNSUPPORTED, "only tensors and sequences of them can be read");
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
    else if (t->kind == KIND_SEQUENCE)
        message = encode_sequence(cx, t, tensor->name);
    else
        message = encode_tensor(cx, t, tensor->name);
    return ok(cx) && proto_write(cx, message, path);
}
