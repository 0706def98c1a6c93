/* protobuf-c copies every field, recurses without limit, takes quadratic time over a repeated sub-message and cuts a
 * string at its first NUL. So it never sees an upload, only a checked skeleton of one:
 *
 *     upload -- scan --> skeleton -- protobuf-c --> messages -- attach --> messages that point into the upload
 *
 * In the skeleton each field that stays in the upload is a Str that points there. Every such field is replaced,
 * whatever its size, so no input can forge one. */
#include <stdlib.h>

#include "core/base/heap.h"
#include "core/base/limits.h"
#include "core/formats/protobuf/protobuf.h"

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_SIZED = 2, WIRE_32_BITS = 5 } WireType;
typedef enum { WHOLE, CUT_SHORT, MALFORMED } Reading;

enum { LONGEST_VARINT = 10, LENGTH_BYTES = 5, MOST_FIELDS = 512 };

typedef struct {
    uint32_t number;
    WireType wire;
    Str whole, payload;
} Field;

typedef struct {
    Ctx *cx;
    Str upload;
    char *skeleton;
    size_t size, capacity;
    int64_t memory_left; /* for the messages' structs */
    int nodes;
} Scan;

static Reading take_number(Str *bytes, uint64_t *value) {
    if (take_varint(bytes, value)) return WHOLE;
    return bytes->size < LONGEST_VARINT ? CUT_SHORT : MALFORMED;
}

static inline Reading take_field(Str *bytes, Field *field) {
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

static WireType wire_of(const ProtobufCFieldDescriptor *known) {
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

static bool wire_fits(const ProtobufCFieldDescriptor *known, WireType wire) {
    return wire == wire_of(known) || (wire == WIRE_SIZED && known->label == PROTOBUF_C_LABEL_REPEATED);
}

/* The size of one element of a list of numbers that stays in the upload; 0 for any other field. */
static size_t mapped_element_size(const ProtobufCFieldDescriptor *known) {
    if (!(known->flags & PROTOBUF_C_FIELD_FLAG_PACKED)) return 0;
    if (known->type == PROTOBUF_C_TYPE_FLOAT) return sizeof(float);
    return known->type == PROTOBUF_C_TYPE_DOUBLE ? sizeof(double) : 0;
}

static bool emit(Scan *scan, const void *data, size_t size) {
    if (size > scan->capacity - scan->size) {
        size_t capacity = 2 * scan->capacity + size;
        heap_expect(capacity - scan->capacity);
        char *larger = realloc(scan->skeleton, capacity);
        if (!larger) return fail(scan->cx, E_MEMORY, "out of memory while reading the model; give the job more");
        scan->skeleton = larger;
        scan->capacity = capacity;
    }
    if (size) memcpy(scan->skeleton + scan->size, data, size);
    scan->size += size;
    return true;
}

/* Padded, so that a length can be filled in afterwards. */
static void put_padded_varint(char *to, size_t value) {
    for (int i = 0; i < LENGTH_BYTES; i++) to[i] = (char)((value >> 7 * i & 0x7F) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
}

static bool emit_header(Scan *scan, uint32_t number, size_t length) {
    char header[2 * LENGTH_BYTES];
    int size = 0;
    uint32_t tag = number << 3 | WIRE_SIZED;
    for (; tag >= 0x80; tag >>= 7) header[size++] = (char)(tag | 0x80);
    header[size++] = (char)tag;
    put_padded_varint(header + size, length);
    return emit(scan, header, size + LENGTH_BYTES);
}

static bool damaged(Scan *scan, const char *at, const char *what) {
    return fail(scan->cx, E_BAD_MODEL, "the file is damaged at byte %td: %s; copy or export it again",
                at - scan->upload.data, what);
}

static bool scan_message(Scan *scan, const ProtoType *type, Str bytes, int depth);

static bool scan_field(Scan *scan, const ProtobufCFieldDescriptor *known, const Field *field, int depth) {
    size_t element = mapped_element_size(known);
    if (!wire_fits(known, field->wire) || (element && field->payload.size % element))
        return damaged(scan, field->whole.data, "a field has the wrong encoding");
    if (known->type == PROTOBUF_C_TYPE_BYTES || element)
        return emit_header(scan, field->number, sizeof(Str)) && emit(scan, &field->payload, sizeof(Str));
    if (known->type == PROTOBUF_C_TYPE_STRING && memchr(field->payload.data, 0, field->payload.size))
        return fail(scan->cx, E_BAD_MODEL, "the text of the field '%s' at byte %td holds a NUL character; remove it",
                    known->name, field->whole.data - scan->upload.data);
    if (known->type != PROTOBUF_C_TYPE_MESSAGE) return emit(scan, field->whole.data, field->whole.size);

    /* Counted here, since unpacking that many would take a gigabyte. */
    if (same(known->name, "node") && ++scan->nodes > MAX_NODES)
        return fail(scan->cx, E_LIMIT, "the model is past the limit of %d nodes", MAX_NODES);
    if (!emit_header(scan, field->number, 0)) return false;
    size_t start = scan->size;
    if (!scan_message(scan, known->descriptor, field->payload, depth + 1)) return false;
    put_padded_varint(scan->skeleton + start - LENGTH_BYTES, scan->size - start);
    return true;
}

/* protobuf-c keeps 32 bytes for each field that it meets, and a forest lists millions of numbers and texts, each as a
 * field of its own. So a run of such fields becomes one. */
static bool is_item_of_list(const ProtobufCFieldDescriptor *known, const Field *field) {
    if (!known || known->label != PROTOBUF_C_LABEL_REPEATED || field->wire != wire_of(known)) return false;
    return field->wire == WIRE_SIZED ? known->type == PROTOBUF_C_TYPE_BYTES : !mapped_element_size(known);
}

/* Takes the next field if it goes on with the list that `item` is of. */
static bool take_next_item(Str *rest, Field *item) {
    Str after = *rest;
    Field next;
    if (take_field(&after, &next) != WHOLE || next.number != item->number || next.wire != item->wire) return false;
    *rest = after;
    *item = next;
    return true;
}

static bool pack_numbers(Scan *scan, Field item, Str *rest) {
    if (!emit_header(scan, item.number, 0)) return false;
    size_t start = scan->size;
    do {
        if (!emit(scan, item.payload.data, item.payload.size)) return false;
    } while (take_next_item(rest, &item));
    put_padded_varint(scan->skeleton + start - LENGTH_BYTES, scan->size - start);
    return true;
}

/* They stay in the upload, for `attach_texts` to take apart. */
static bool map_texts(Scan *scan, Field item, Str *rest) {
    Str run = item.whole;
    while (take_next_item(rest, &item)) run.size += item.whole.size;
    return emit_header(scan, item.number, sizeof run) && emit(scan, &run, sizeof run);
}

/* Sub-messages of one oneof count as one field. */
static bool is_first_sight(uint64_t seen[], const ProtoType *type, const ProtobufCFieldDescriptor *known) {
    if (known->type != PROTOBUF_C_TYPE_MESSAGE || known->label == PROTOBUF_C_LABEL_REPEATED) return true;
    size_t index = 0;
    while (type->fields[index].offset != known->offset) index++;
    bool first = !(seen[index / 64] >> index % 64 & 1);
    seen[index / 64] |= UINT64_C(1) << index % 64;
    return first;
}

static bool scan_message(Scan *scan, const ProtoType *type, Str bytes, int depth) {
    Ctx *cx = scan->cx;
    if (depth > MAX_MESSAGE_DEPTH)
        return fail(cx, E_LIMIT, "the file nests its parts past the limit of %d levels", MAX_MESSAGE_DEPTH);
    if ((scan->memory_left -= (int64_t)type->sizeof_message) < 0)
        return fail(cx, E_LIMIT, "the file holds far more parts than a model of its size can, most of them empty");
    uint64_t seen[MOST_FIELDS / 64] = {0};
    while (bytes.size) {
        const char *start = bytes.data;
        Field field;
        Reading reading = take_field(&bytes, &field);
        if (reading == CUT_SHORT && depth == 0)
            return fail(cx, E_BAD_MODEL,
                        "the file is truncated: it ends after %zu bytes, in the middle of a field; "
                        "download or copy it again",
                        scan->upload.size);
        if (reading != WHOLE) return damaged(scan, start, "no field can start there");
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, field.number);
        if (known && !is_first_sight(seen, type, known))
            return fail(cx, E_BAD_MODEL,
                        "the field '%s' is given twice, at byte %td, as when two files are joined; "
                        "load and save the model with its own framework, which merges them",
                        known->name, start - scan->upload.data);
        bool done;
        if (is_item_of_list(known, &field))
            done = (field.wire == WIRE_SIZED ? map_texts : pack_numbers)(scan, field, &bytes);
        else
            done = known ? scan_field(scan, known, &field, depth) : emit(scan, field.whole.data, field.whole.size);
        if (!done) return false;
    }
    return true;
}

/* A list that came in one piece stays where it is; the pieces of any other are joined. */
static void attach_numbers(Ctx *cx, void **list, size_t *count, size_t element) {
    const Str *pieces = *list;
    size_t piece_count = *count * element / sizeof(Str), size = 0;
    for (size_t i = 0; i < piece_count; i++) size += pieces[i].size;
    *count = size / element;
    *list = piece_count == 1 ? (void *)pieces->data : NEW(cx, char, size);
    for (size_t i = 0, filled = 0; piece_count > 1 && i < piece_count; filled += pieces[i++].size)
        memcpy((char *)*list + filled, pieces[i].data, pieces[i].size);
}

static void attach_texts(Ctx *cx, ProtobufCBinaryData **list, size_t *count) {
    const ProtobufCBinaryData *runs = *list, *end = runs + *count;
    Field item;
    *count = 0;
    for (const ProtobufCBinaryData *run = runs; run < end; run++)
        for (Str rest = *(const Str *)run->data; take_field(&rest, &item) == WHOLE;) ++*count;
    ProtobufCBinaryData *next = *list = NEW(cx, ProtobufCBinaryData, *count);
    for (const ProtobufCBinaryData *run = runs; run < end; run++)
        for (Str rest = *(const Str *)run->data; take_field(&rest, &item) == WHOLE;)
            *next++ = proto_bytes(item.payload);
}

static bool attach(ProtobufCMessage *message, void *cx) {
    const ProtoType *type = message->descriptor;
    for (unsigned index = 0; index < type->n_fields; index++) {
        const ProtobufCFieldDescriptor *known = &type->fields[index];
        size_t element = mapped_element_size(known);
        if (!element && known->type != PROTOBUF_C_TYPE_BYTES) continue;
        void *values, *list = (char *)message + known->offset;
        size_t *count = (size_t *)((char *)message + known->quantifier_offset);
        if (!proto_values(message, known, &values)) continue;
        if (element) {
            attach_numbers(cx, list, count, element);
        } else if (known->label == PROTOBUF_C_LABEL_REPEATED) {
            attach_texts(cx, list, count);
        } else {
            ProtobufCBinaryData *bytes = values;
            *bytes = proto_bytes(*(const Str *)bytes->data);
        }
    }
    return true;
}

static void *allocate(void *context, size_t size) {
    Ctx *cx = context;
    void *memory = arena_alloc(&cx->arena, size);
    if (!memory) fail(cx, E_MEMORY, "out of memory while reading the model; give the job more");
    return memory;
}

static void leave_to_arena(void *cx, void *memory) {}

void *proto_unpack(Ctx *cx, const ProtoType *type, Str bytes) {
    Scan scan = {cx, bytes, .memory_left = (16 << 20) + MAX_MESSAGE_GROWTH * (int64_t)bytes.size};
    ProtobufCMessage *message = NULL;
    if (scan_message(&scan, type, bytes, 0)) {
        if (scan.size > INT32_MAX)
            fail(cx, E_LIMIT, "apart from its weights, the model is past the limit of 2 GiB");
        else
            message = protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, leave_to_arena, cx}, scan.size,
                                                (const uint8_t *)scan.skeleton);
        if (!message)
            fail(cx, E_BAD_MODEL, "the file is damaged: a number in it is malformed; copy or export it again");
    }
    free(scan.skeleton);
    if (message) proto_visit(message, attach, cx);
    return message;
}

bool proto_resembles(const ProtoType *type, Str bytes, uint32_t wanted) {
    enum { MOST_LOOKED_AT = 1000 };
    for (int i = 0; i < MOST_LOOKED_AT && bytes.size; i++) {
        Field field;
        Reading reading = take_field(&bytes, &field);
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, field.number);
        if (reading == MALFORMED || !known || !wire_fits(known, field.wire)) return false;
        if (field.number == wanted || reading == CUT_SHORT) return field.number == wanted;
    }
    return false;
}
