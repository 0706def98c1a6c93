/* Protocol buffers from untrusted bytes, for any message that protoc-c has described. Messages live in the arena. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "core/base/text.h"

typedef ProtobufCMessageDescriptor ProtoType;

/* unpack.c */

/* NULL with E_BAD_MODEL or E_LIMIT on failure. `bytes` must last as long as the context, since two kinds of field stay
 * in it: all of type bytes, and floats and doubles that the schema marks as packed. Those can start at any address. */
void *proto_unpack(Ctx *cx, const ProtoType *type, Str bytes);
/* Whether the outermost fields fit the type as far as the bytes go, and the field numbered `wanted` is among them. */
bool proto_resembles(const ProtoType *type, Str bytes, uint32_t wanted);

/* text.c */

/* Protobuf's text form. Errors give line and column. A field that the type lacks is skipped, and remembered. */
void *proto_parse_text(Ctx *cx, const ProtoType *type, Str text);
/* Whether the outermost fields are the type's, up to one named `wanted`. */
bool proto_text_resembles(const ProtoType *type, Str text, const char *wanted);

/* message.c */

/* The first field, in the message or any inside it, that its schema lacks: "'dilation'" from text, and "number 18" from
 * bytes. NULL if there is none. */
const char *proto_unknown_field(Ctx *cx, const void *message);

/* A shallow copy of `model`, or an empty message if that is NULL. */
void *proto_new(Ctx *cx, const ProtoType *type, const void *model);
#define PROTO_NEW(cx, name) proto_new(cx, &name##__descriptor, NULL)
#define PROTO_COPY(cx, name, model) proto_new(cx, &name##__descriptor, model)

/* Adds to a repeated field that only this macro has filled. */
#define PROTO_APPEND(cx, message, field, item)                                                            \
    do {                                                                                                  \
        __typeof__(*(message)->field) appended_ = item;                                                   \
        (message)->field = proto_make_room(cx, (message)->field, (message)->n_##field, sizeof appended_); \
        (message)->field[(message)->n_##field++] = appended_;                                             \
    } while (0)
void *proto_make_room(Ctx *cx, void *items, size_t count, size_t size);

/* `item` points at each element of a repeated field. */
#define PROTO_EACH(item, message, field)                         \
    for (__typeof__(*(message)->field) *item = (message)->field; \
         item && item < (message)->field + (message)->n_##field; item++)

/* The values that a field of a message holds: how many, and where the first is. */
size_t proto_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, void **values);
/* Calls `visit` on the message and all inside it, parents first, until one call returns false. */
bool proto_visit(void *message, bool (*visit)(ProtobufCMessage *message, void *argument), void *argument);

static inline Str proto_str(ProtobufCBinaryData bytes) { return (Str){bytes.len ? (char *)bytes.data : "", bytes.len}; }
static inline ProtobufCBinaryData proto_bytes(Str s) { return (ProtobufCBinaryData){s.size, (uint8_t *)s.data}; }
/* A string field that is absent is NULL. */
static inline const char *or_empty(const char *s) { return s ? s : ""; }

/* Streams the message, whose packed size is `size`, to a new file. A failure leaves none. */
bool proto_write(Ctx *cx, const void *message, int64_t size, const char *path);

/* Reads a varint from the front of `bytes`. False if it is cut short or too long. */
static inline bool take_varint(Str *bytes, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < bytes->size && i < 10; i++) {
        uint8_t byte = bytes->data[i];
        *value |= (uint64_t)(byte & 0x7F) << 7 * i;
        if (byte < 0x80) {
            *bytes = (Str){bytes->data + i + 1, bytes->size - i - 1};
            return true;
        }
    }
    return false;
}
