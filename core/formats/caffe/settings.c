#include "core/formats/caffe/caffe.h"

static bool add_fields(Ctx *cx, const ProtobufCMessage *message, bool is_layer, AttrList *attrs);

static int64_t integer_at(const ProtobufCFieldDescriptor *field, const void *values, size_t index) {
    if (field->type == PROTOBUF_C_TYPE_INT64) return ((const int64_t *)values)[index];
    return field->type == PROTOBUF_C_TYPE_UINT32 ? (int64_t)((const uint32_t *)values)[index]
                                                 : ((const int32_t *)values)[index];
}

static Attr plain_attr(Ctx *cx, const ProtobufCFieldDescriptor *field, const void *values, size_t count) {
    bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    if (field->type == PROTOBUF_C_TYPE_STRING) return string_attr(field->name, *(char *const *)values);
    if (field->type == PROTOBUF_C_TYPE_FLOAT)
        return repeated ? floats_attr(field->name, (Floats){values, (int)count})
                        : float_attr(field->name, *(const float *)values);
    if (field->type == PROTOBUF_C_TYPE_ENUM) {
        const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)values);
        return string_attr(field->name, value ? value->name : "?");
    }
    int64_t *ints = NEW(cx, int64_t, count);
    for (size_t i = 0; i < count; i++) ints[i] = integer_at(field, values, i);
    return repeated ? ints_attr(field->name, (Ints){ints, (int)count}) : int_attr(field->name, ints[0]);
}

static bool add_field(Ctx *cx, const ProtobufCFieldDescriptor *field, void *values, size_t count, AttrList *attrs) {
    if (field->descriptor == &caffe__shape__descriptor) {
        const Caffe__Shape *shape = *(Caffe__Shape **)values;
        PUSH(cx, *attrs, ints_attr(field->name, (Ints){shape->dim, (int)shape->n_dim}));
    } else if (field->type != PROTOBUF_C_TYPE_MESSAGE) {
        PUSH(cx, *attrs, plain_attr(cx, field, values, count));
    } else if (field->descriptor != &caffe__unread__descriptor) {
        return add_fields(cx, *(ProtobufCMessage **)values, false, attrs);
    }
    return true;
}

static bool add_fields(Ctx *cx, const ProtobufCMessage *message, bool is_layer, AttrList *attrs) {
    if (message->n_unknown_fields)
        return fail(cx, E_UNSUPPORTED, "its setting %s is not supported", proto_unknown_field(cx, message));
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        void *values;
        size_t count = proto_values(message, field, &values);
        if (count && (!is_layer || strstr(field->name, "_param")) && !add_field(cx, field, values, count, attrs))
            return false;
    }
    return true;
}

bool layer_settings(Ctx *cx, const Layer *layer, Attrs *attrs) {
    AttrList list = {0};
    if (!add_fields(cx, layer->message, true, &list))
        return error_prefix(&cx->error, "node '%s' (%s)", layer->name, layer->type);
    *attrs = (Attrs){list.at, list.count};
    return true;
}
