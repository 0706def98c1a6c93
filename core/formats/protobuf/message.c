#include "core/formats/output.h"
#include "core/formats/protobuf/protobuf.h"

void *proto_new(Ctx *cx, const ProtoType *type, const void *model) {
    if (model) return ctx_copy(cx, model, 1, type->sizeof_message);
    void *message = NEW(cx, char, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

/* The capacity is the count, rounded up to a power of two. */
void *proto_make_room(Ctx *cx, void *items, size_t count, size_t size) {
    if (count & (count - 1)) return items;
    void *moved = ctx_alloc(cx, &cx->arena, count ? 2 * count : 1, size);
    return count ? memcpy(moved, items, count * size) : moved;
}

size_t proto_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, void **values) {
    char *member = (char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    *values = field->label == PROTOBUF_C_LABEL_REPEATED ? *(void **)member : member;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) return *(const size_t *)quantifier;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) return *(const uint32_t *)quantifier == field->id;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING)
        return *(void **)member && *(void **)member != field->default_value;
    if (field->label == PROTOBUF_C_LABEL_OPTIONAL) return *(const protobuf_c_boolean *)quantifier != 0;
    return field->type != PROTOBUF_C_TYPE_BYTES || ((ProtobufCBinaryData *)member)->len > 0;
}

bool proto_visit(void *message, bool (*visit)(ProtobufCMessage *, void *), void *argument) {
    const ProtoType *type = ((ProtobufCMessage *)message)->descriptor;
    if (!visit(message, argument)) return false;
    for (unsigned index = 0; index < type->n_fields; index++) {
        const ProtobufCFieldDescriptor *field = &type->fields[index];
        void *values;
        size_t count = field->type == PROTOBUF_C_TYPE_MESSAGE ? proto_values(message, field, &values) : 0;
        for (size_t i = 0; i < count; i++)
            if (!proto_visit(((void **)values)[i], visit, argument)) return false;
    }
    return true;
}

static bool find_unknown(ProtobufCMessage *message, void *found) {
    if (message->n_unknown_fields) *(const ProtobufCMessageUnknownField **)found = message->unknown_fields;
    return !message->n_unknown_fields;
}

const char *proto_unknown_field(Ctx *cx, const void *message) {
    const ProtobufCMessageUnknownField *field;
    if (proto_visit((void *)message, find_unknown, &field)) return NULL;
    return field->tag ? format(cx, "number %u", field->tag)
                      : format(cx, "'%.*s'", (int)field->len, (char *)field->data);
}

typedef struct {
    ProtobufCBuffer base;
    Output *output;
} Stream;

static void stream_append(ProtobufCBuffer *stream, size_t size, const uint8_t *data) {
    output_write(((Stream *)stream)->output, data, size);
}

bool proto_write(Ctx *cx, const void *message, int64_t size, const char *path) {
    Stream stream = {{stream_append}, output_open(cx, path)};
    if (!stream.output) return false;
    output_expect(stream.output, size);
    protobuf_c_message_pack_to_buffer(message, &stream.base);
    return output_close(stream.output);
}
