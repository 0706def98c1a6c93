/* TypeProto, to and from declared types. */
#include "core/formats/onnx/onnx.h"

static void decode_shape(const Onnx__Shape *shape, Declared *type) {
    if (!shape || shape->n_dim > MAX_RANK) return;
    type->rank = (int)shape->n_dim;
    for (int axis = 0; axis < type->rank; axis++) {
        const Onnx__Dimension *dim = shape->dim[axis];
        type->dims[axis].size = dim->has_dim_value && dim->dim_value >= 0 ? dim->dim_value : -1;
        type->dims[axis].name = !dim->has_dim_value && *or_empty(dim->dim_param) ? dim->dim_param : NULL;
    }
}

static bool is_plain_map(const Onnx__MapType *map) {
    return map && (map->key_type == DT_STRING || map->key_type == DT_INT64) && map->value_type &&
           map->value_type->tensor_type && dtype_exists(map->value_type->tensor_type->elem_type);
}

Declared onnx_decode_type(const Onnx__Type *message) {
    Declared type = {KIND_TENSOR, .rank = RANK_UNKNOWN, .source = message};
    if (message && message->optional_type) {
        type.optional = true;
        message = message->optional_type->elem_type;
    }
    if (message && message->sequence_type) {
        type.kind = KIND_SEQUENCE;
        message = message->sequence_type->elem_type;
    }
    if (!message) return type;
    if (message->tensor_type) {
        if (dtype_exists(message->tensor_type->elem_type)) type.dtype = message->tensor_type->elem_type;
        decode_shape(message->tensor_type->shape, &type);
    } else if (is_plain_map(message->map_type)) {
        type.kind = KIND_MAP;
        type.key_dtype = message->map_type->key_type;
        type.dtype = message->map_type->value_type->tensor_type->elem_type;
    } else if (message->sequence_type || message->optional_type || message->map_type || message->sparse_tensor_type ||
               message->has_opaque_type) {
        type.kind = KIND_OTHER;
    }
    return type;
}

static bool same_dim(const Declared *a, const Declared *b, int axis) {
    return a->dims[axis].size == b->dims[axis].size && same(or_empty(a->dims[axis].name), or_empty(b->dims[axis].name));
}

static bool same_type(const Declared *a, const Declared *b) {
    if (a->kind != b->kind || a->optional != b->optional || a->dtype != b->dtype || a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!same_dim(a, b, axis)) return false;
    return true;
}

/* `before` gives the denotations. */
static Onnx__Shape *encode_shape(Ctx *cx, const Declared *type, const Onnx__Shape *before) {
    Onnx__Shape *shape = PROTO_NEW(cx, onnx__shape);
    shape->n_dim = type->rank;
    shape->dim = NEW(cx, Onnx__Dimension *, type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
        Onnx__Dimension *dim = shape->dim[axis] = PROTO_NEW(cx, onnx__dimension);
        dim->has_dim_value = type->dims[axis].size >= 0;
        dim->dim_value = type->dims[axis].size;
        dim->dim_param = dim->has_dim_value ? NULL : (char *)type->dims[axis].name;
        if (before && before->n_dim == shape->n_dim) dim->denotation = before->dim[axis]->denotation;
    }
    return shape;
}

static Onnx__Type *wrap(Ctx *cx, Onnx__Type *inner, bool as_optional) {
    Onnx__Type *outer = PROTO_NEW(cx, onnx__type);
    Onnx__WrappedType *wrapped = PROTO_NEW(cx, onnx__wrapped_type);
    wrapped->elem_type = inner;
    *(as_optional ? &outer->optional_type : &outer->sequence_type) = wrapped;
    return outer;
}

Onnx__Type *onnx_encode_type(Ctx *cx, const Declared *type) {
    Onnx__Type *source = (Onnx__Type *)type->source;
    if (type_stays_as_read(type->kind) || type->dtype == DT_UNDEFINED) return source;
    if (source) {
        Declared before = onnx_decode_type(source);
        if (same_type(type, &before)) return source;
    }
    if (source && !source->tensor_type) source = NULL;
    Onnx__Type *message = PROTO_COPY(cx, onnx__type, source);
    Onnx__TensorType *tensor = message->tensor_type = PROTO_COPY(cx, onnx__tensor_type, message->tensor_type);
    tensor->has_elem_type = true;
    tensor->elem_type = type->dtype;
    tensor->shape = type->rank == RANK_UNKNOWN ? NULL : encode_shape(cx, type, tensor->shape);
    if (type->kind == KIND_SEQUENCE) message = wrap(cx, message, false);
    return type->optional ? wrap(cx, message, true) : message;
}

/* A sequence gets no shape: other tools take one to bind the items that are added later. */
Declared declared_from(const Type *type) {
    Declared stated = {type->kind, type->optional, type->dtype, type->kind == KIND_TENSOR ? type->rank : RANK_UNKNOWN};
    for (int axis = 0; axis < stated.rank; axis++) {
        Dim dim = type->dims[axis];
        stated.dims[axis].size = dim_is_number(dim) && dim.number >= 0 ? dim.number : -1;
        stated.dims[axis].name = dim_is_number(dim) ? NULL : dim_name(dim);
    }
    return stated;
}

Declared declared_refined(const Declared *declared, const Type *type) {
    Declared proved = declared_from(type), refined = *declared;
    if (type_stays_as_read(declared->kind) || type_stays_as_read(proved.kind) || proved.dtype == DT_UNDEFINED)
        return refined;
    if (declared->dtype == DT_UNDEFINED) {
        proved.source = declared->source;
        return proved;
    }
    if (declared->kind != proved.kind) return refined;
    refined.dtype = proved.dtype;
    if (proved.rank != RANK_UNKNOWN) refined.rank = proved.rank;
    for (int axis = 0; axis < proved.rank; axis++)
        if (declared->rank != proved.rank || proved.dims[axis].size >= 0) refined.dims[axis] = proved.dims[axis];
    return refined;
}
