/* Fills protobuf-c's messages from bytes. Its own reader copies every field, keeps 32 bytes for each number of a list,
 * recurses without limit, takes quadratic time over a repeated sub-message and cuts a string at its first NUL.
 *
 * Each message is read twice: first to check its fields and to count the items of its lists, and then to store them.
 * The schemas are proto2, without oneofs, required fields or zigzag numbers. */
#include "core/base/limits.h"
#include "core/base/simd.h"
#include "core/formats/protobuf/protobuf.h"

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_SIZED = 2, WIRE_32_BITS = 5 } WireType;
typedef enum { WHOLE, CUT_SHORT, MALFORMED } Reading;

enum { LONGEST_VARINT = 10 };

typedef ProtobufCFieldDescriptor KnownField;

typedef struct {
    uint32_t number;
    WireType wire;
    Str whole, payload; /* with the tag and the length, and without */
} Field;

typedef struct {
    Ctx *cx;
    Str upload;
    int64_t memory_left; /* for the messages' structs */
    int64_t bytes_left;  /* for all but the weights, so that every list can be counted by an int */
    int nodes;
} Unpacker;

ALWAYS_INLINE Reading take_number(Str *bytes, uint64_t *value) {
    if (take_varint(bytes, value)) return WHOLE;
    return bytes->size < LONGEST_VARINT ? CUT_SHORT : MALFORMED;
}

/* Even if the rest is cut short, `field` gets its number and wire type. */
ALWAYS_INLINE Reading take_field(Str *bytes, Field *field) {
    const char *start = bytes->data;
    uint64_t tag, size = 0, ignored;
    *field = (Field){0};
    Reading reading = take_number(bytes, &tag);
    if (reading != WHOLE) return reading;
    if (tag >> 3 == 0 || tag > UINT32_MAX) return MALFORMED;
    *field = (Field){.number = tag >> 3, .wire = tag & 7};
    Str rest = *bytes;
    switch (field->wire) {
    case WIRE_VARINT:
        reading = take_number(&rest, &ignored);
        size = bytes->size - rest.size;
        break;
    case WIRE_64_BITS: size = 8; break;
    case WIRE_32_BITS: size = 4; break;
    case WIRE_SIZED: reading = take_number(bytes, &size); break;
    default: return MALFORMED;
    }
    if (reading != WHOLE) return reading;
    if (size > bytes->size) return CUT_SHORT;
    field->payload = (Str){bytes->data, size};
    *bytes = (Str){bytes->data + size, bytes->size - size};
    field->whole = (Str){start, bytes->data - start};
    return WHOLE;
}

static WireType wire_of(const KnownField *known) {
    switch (known->type) {
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_SFIXED32: return WIRE_32_BITS;
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64: return WIRE_64_BITS;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return WIRE_SIZED;
    default: return WIRE_VARINT;
    }
}

static bool wire_fits(const KnownField *known, WireType wire) {
    return wire == wire_of(known) || (wire == WIRE_SIZED && known->label == PROTOBUF_C_LABEL_REPEATED);
}

static size_t item_size(const KnownField *known) {
    switch (known->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64: return sizeof(int64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
    default: return wire_of(known) == WIRE_64_BITS ? sizeof(int64_t) : sizeof(int32_t);
    }
}

static bool is_list(const KnownField *known) { return known->label == PROTOBUF_C_LABEL_REPEATED; }
static bool has_fixed_width(const KnownField *known) {
    return wire_of(known) == WIRE_32_BITS || wire_of(known) == WIRE_64_BITS;
}
static bool stays_in_upload(const KnownField *known) {
    return known->type == PROTOBUF_C_TYPE_BYTES ||
           (known->flags & PROTOBUF_C_FIELD_FLAG_PACKED && has_fixed_width(known));
}

static void *member_at(ProtobufCMessage *message, unsigned offset) { return (char *)message + offset; }

/* Most messages number their fields from 1 without a gap. */
static const KnownField *field_numbered(const ProtoType *type, uint32_t number) {
    if (number - 1 < type->n_fields && type->fields[number - 1].id == number) return &type->fields[number - 1];
    return protobuf_c_message_descriptor_get_field(type, number);
}

static bool damaged(Unpacker *u, const char *at, const char *what) {
    return fail(u->cx, E_BAD_MODEL, "the file is damaged at byte %td: %s; copy or export it again", at - u->upload.data,
                what);
}

/* Only the last byte of a varint is below 0x80. */
static size_t items_in(const KnownField *known, const Field *field) {
    if (field->wire == wire_of(known)) return 1;
    if (has_fixed_width(known)) return field->payload.size / item_size(known);
    size_t count = 0;
    for (size_t i = 0; i < field->payload.size; i++) count += (uint8_t)field->payload.data[i] < 0x80;
    return count;
}

static bool count_field(Unpacker *u, ProtobufCMessage *message, const Field *field) {
    const KnownField *known = field_numbered(message->descriptor, field->number);
    bool is_message = known && known->type == PROTOBUF_C_TYPE_MESSAGE;
    u->bytes_left -=
        (int64_t)(field->whole.size - (is_message || (known && stays_in_upload(known)) ? field->payload.size : 0));
    if (u->bytes_left < 0) return fail(u->cx, E_LIMIT, "apart from its weights, the model is past the limit of 2 GiB");
    if (!known) {
        message->n_unknown_fields++;
        return true;
    }
    if (!wire_fits(known, field->wire) || (has_fixed_width(known) && field->payload.size % item_size(known)))
        return damaged(u, field->whole.data, "a field has the wrong encoding");
    if (is_list(known)) *(size_t *)member_at(message, known->quantifier_offset) += items_in(known, field);
    /* Counted here, since unpacking that many would take a gigabyte. */
    return !is_message || !same(known->name, "node") || ++u->nodes <= MAX_NODES ||
           fail(u->cx, E_LIMIT, "the model is past the limit of %d nodes", MAX_NODES);
}

static bool count_fields(Unpacker *u, ProtobufCMessage *message, Str bytes, int depth) {
    while (bytes.size) {
        const char *start = bytes.data;
        Field field;
        Reading reading = take_field(&bytes, &field);
        if (reading == CUT_SHORT && depth == 0)
            return fail(u->cx, E_BAD_MODEL,
                        "the file is truncated: it ends after %zu bytes, in the middle of a field; "
                        "download or copy it again",
                        u->upload.size);
        if (reading != WHOLE) return damaged(u, start, "no field can start there");
        if (!count_field(u, message, &field)) return false;
    }
    return true;
}

/* protobuf-c writes the tag again, and then all that followed it. */
static void store_unknown(Ctx *cx, ProtobufCMessage *message, const Field *field) {
    if (!message->unknown_fields) {
        message->unknown_fields = NEW(cx, ProtobufCMessageUnknownField, message->n_unknown_fields);
        message->n_unknown_fields = 0;
    }
    Str rest = field->whole;
    take_varint(&rest, &(uint64_t){0});
    message->unknown_fields[message->n_unknown_fields++] =
        (ProtobufCMessageUnknownField){field->number, (ProtobufCWireType)field->wire, rest.size, (uint8_t *)rest.data};
}

static bool store_varints(Unpacker *u, const KnownField *known, const Field *field, char *to) {
    for (Str rest = field->payload; rest.size; to += item_size(known)) {
        uint64_t number;
        if (!take_varint(&rest, &number)) return damaged(u, rest.data, "a number is malformed");
        if (item_size(known) == sizeof number)
            *(uint64_t *)to = number;
        else
            *(uint32_t *)to = known->type == PROTOBUF_C_TYPE_BOOL ? number != 0 : (uint32_t)number;
    }
    return true;
}

static void *unpack_message(Unpacker *u, const ProtoType *type, Str bytes, int depth);

static bool store_items(Unpacker *u, const KnownField *known, const Field *field, void *to, int depth) {
    ptrdiff_t place = field->whole.data - u->upload.data;
    switch (known->type) {
    case PROTOBUF_C_TYPE_BYTES: *(ProtobufCBinaryData *)to = proto_bytes(field->payload); return true;
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)to = str_copy(u->cx, field->payload);
        return !memchr(field->payload.data, 0, field->payload.size) ||
               fail(u->cx, E_BAD_MODEL, "the text of the field '%s' at byte %td holds a NUL character; remove it",
                    known->name, place);
    case PROTOBUF_C_TYPE_MESSAGE:
        if (*(void **)to)
            return fail(u->cx, E_BAD_MODEL,
                        "the field '%s' is given twice, at byte %td, as when two files are joined; "
                        "load and save the model with its own framework, which merges them",
                        known->name, place);
        *(void **)to = unpack_message(u, known->descriptor, field->payload, depth + 1);
        return ok(u->cx);
    default:
        if (!has_fixed_width(known)) return store_varints(u, known, field, to);
        memcpy(to, field->payload.data, field->payload.size);
        return true;
    }
}

/* A list gets its memory with its first item. Until then its count is that of all its items. */
static bool store_in_list(Unpacker *u, ProtobufCMessage *message, const KnownField *known, const Field *field,
                          int depth) {
    char **list = member_at(message, known->offset);
    size_t *count = member_at(message, known->quantifier_offset), items = items_in(known, field);
    if (!items) return !field->payload.size || damaged(u, field->payload.data, "a number is malformed");
    if (!*list && items == *count && stays_in_upload(known) && has_fixed_width(known)) {
        *list = (char *)field->payload.data;
        return true;
    }
    if (!*list) {
        *list = ctx_alloc(u->cx, &u->cx->arena, *count, item_size(known));
        *count = 0;
    }
    *count += items;
    return store_items(u, known, field, *list + (*count - items) * item_size(known), depth);
}

static bool store_field(Unpacker *u, ProtobufCMessage *message, const Field *field, int depth) {
    const KnownField *known = field_numbered(message->descriptor, field->number);
    if (!known) {
        store_unknown(u->cx, message, field);
        return true;
    }
    if (is_list(known)) return store_in_list(u, message, known, field, depth);
    if (known->quantifier_offset) *(protobuf_c_boolean *)member_at(message, known->quantifier_offset) = true;
    return store_items(u, known, field, member_at(message, known->offset), depth);
}

static void *unpack_message(Unpacker *u, const ProtoType *type, Str bytes, int depth) {
    Ctx *cx = u->cx;
    if (depth > MAX_MESSAGE_DEPTH)
        fail(cx, E_LIMIT, "the file nests its parts past the limit of %d levels", MAX_MESSAGE_DEPTH);
    if ((u->memory_left -= (int64_t)type->sizeof_message) < 0)
        fail(cx, E_LIMIT, "the file holds far more parts than a model of its size can, most of them empty");
    ProtobufCMessage *message = ok(cx) ? proto_new(cx, type, NULL) : NULL;
    if (!message || !count_fields(u, message, bytes, depth)) return NULL;
    for (Field field; bytes.size && take_field(&bytes, &field) == WHOLE;)
        if (!store_field(u, message, &field, depth)) return NULL;
    return message;
}

void *proto_unpack(Ctx *cx, const ProtoType *type, Str bytes) {
    Unpacker unpacker = {cx, bytes, (16 << 20) + MAX_MESSAGE_GROWTH * (int64_t)bytes.size, INT32_MAX};
    return unpack_message(&unpacker, type, bytes, 0);
}

bool proto_resembles(const ProtoType *type, Str bytes, uint32_t wanted) {
    enum { MOST_LOOKED_AT = 1000 };
    for (int i = 0; i < MOST_LOOKED_AT && bytes.size; i++) {
        Field field;
        Reading reading = take_field(&bytes, &field);
        const KnownField *known = field_numbered(type, field.number);
        if (reading == MALFORMED || !known || !wire_fits(known, field.wire)) return false;
        if (field.number == wanted || reading == CUT_SHORT) return field.number == wanted;
    }
    return false;
}
