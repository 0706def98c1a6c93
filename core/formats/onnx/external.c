/* Tensors whose data is in another file. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/sha1.h>
#include <stdlib.h>
#include <strings.h>

#include "core/base/file.h"
#include "core/formats/onnx/onnx.h"
#include "core/formats/output.h"

/* Runtimes map a large tensor, which needs it to start on a page. */
enum { SMALLEST_EXTERNAL = 1024, VECTOR_ALIGNMENT = 64, SMALLEST_PAGED = 1 << 20, PAGE_ALIGNMENT = 64 << 10 };

typedef struct {
    Ctx *cx;
    Bundle *bundle;
    MappedFile substitute; /* the file that ReadOptions.data_path names */
    Map digests;           /* by the address of a MappedFile */
} Attacher;

static const char *entry_of(const Onnx__Tensor *tensor, const char *key) {
    const char *value = NULL;
    PROTO_EACH(entry, tensor, external_data)
        if (same(or_empty((*entry)->key), key)) value = or_empty((*entry)->value);
    return value;
}

/* Leaves `number` as it is if there is no such entry. */
static bool read_number(Ctx *cx, const Onnx__Tensor *tensor, const char *key, uint64_t *number) {
    const char *digits = entry_of(tensor, key);
    if (!digits) return true;
    char *end;
    errno = 0;
    *number = strtoull(digits, &end, 10);
    if (isdigit((unsigned char)*digits) && !*end && !errno) return true;
    return fail(cx, E_BAD_MODEL, "the %s of its external data, '%s', is not a number", key, digits);
}

static const MappedFile *data_file(Attacher *attacher, const char *location) {
    Bundle *bundle = attacher->bundle;
    MappedFile *file = &attacher->substitute;
    if (!bundle->options.data_path) return bundle_companion(attacher->cx, bundle, location, "external data");
    if (!file->name && !file_map(attacher->cx, bundle->options.data_path, &file->contents)) return NULL;
    file->name = location;
    file->path = bundle->options.data_path;
    bundle_use(attacher->cx, bundle, file);
    return file;
}

static char *sha1_of(Ctx *cx, Str bytes) {
    struct sha1_ctx hash;
    uint8_t digest[SHA1_DIGEST_SIZE];
    char *text = NEW(cx, char, 2 * sizeof digest + 1);
    sha1_init(&hash);
    sha1_update(&hash, bytes.size, (const uint8_t *)bytes.data);
    sha1_digest(&hash, sizeof digest, digest);
    base16_encode_update(text, sizeof digest, digest);
    return text;
}

/* The optional checksum is the SHA-1 of the file. That of the tensor's own bytes proves as much. */
static bool fits_checksum(Attacher *attacher, const Onnx__Tensor *tensor, const MappedFile *file, Str bytes) {
    const char *checksum = entry_of(tensor, "checksum");
    if (!checksum || strlen(checksum) != 2 * (size_t)SHA1_DIGEST_SIZE) return true;
    void **digest = map_slot_by_address(attacher->cx, &attacher->digests, file);
    if (!*digest) *digest = sha1_of(attacher->cx, file->contents);
    return strcasecmp(checksum, *digest) == 0 || strcasecmp(checksum, sha1_of(attacher->cx, bytes)) == 0 ||
           fail(attacher->cx, E_BAD_MODEL,
                "'%s' is damaged, or belongs to another model (a wrong checksum); copy it again", file->name);
}

static bool attach_tensor(Attacher *attacher, Onnx__Tensor *tensor) {
    Ctx *cx = attacher->cx;
    const char *location = entry_of(tensor, "location");
    if (!location || !*location) return fail(cx, E_BAD_MODEL, "its data is external, but it names no file");
    if (!attacher->bundle)
        return fail(cx, E_BAD_MODEL, "its data is in the file '%s', which text alone cannot bring", location);
    const MappedFile *file = data_file(attacher, location);
    Tensor shape;
    if (!file) return false;
    if (!dtype_exists(tensor->data_type) || tensor->data_type == DT_STRING)
        return fail(cx, E_UNSUPPORTED, "external data cannot be of element type %d", tensor->data_type);
    if (!tensor_describe(cx, &shape, tensor->data_type, (Ints){tensor->dims, (int)tensor->n_dims})) return false;
    uint64_t offset = 0, length = 0, size = file->contents.size;
    if (!read_number(cx, tensor, "offset", &offset) || !read_number(cx, tensor, "length", &length)) return false;
    if (!length) length = onnx_packed_size(&shape);
    if (offset > size || length > size - offset)
        return fail(cx, E_BAD_MODEL,
                    "it needs %" PRIu64 " bytes from byte %" PRIu64 " of '%s', which has only %" PRIu64
                    "; that file is truncated, or belongs to another model",
                    length, offset, file->name, size);
    Str bytes = {file->contents.data + offset, length};
    if (!fits_checksum(attacher, tensor, file, bytes)) return false;
    tensor->has_raw_data = true;
    tensor->raw_data = proto_bytes(bytes);
    tensor->has_data_location = false;
    tensor->data_location = 0;
    tensor->n_external_data = 0;
    return true;
}

static bool attach_if_external(ProtobufCMessage *message, void *argument) {
    Attacher *attacher = argument;
    Onnx__Tensor *tensor = (Onnx__Tensor *)message;
    if (message->descriptor != &onnx__tensor__descriptor || tensor->data_location != LOCATION_EXTERNAL) return true;
    return attach_tensor(attacher, tensor) ||
           error_prefix(&attacher->cx->error, "the weight '%s'", or_empty(tensor->name));
}

bool onnx_attach_external(Ctx *cx, Onnx__Model *message, Bundle *bundle) {
    return proto_visit(message, attach_if_external, &(Attacher){cx, bundle});
}

typedef struct {
    Ctx *cx;
    Map seen;
    Names locations;
} Listing;

static bool list_if_external(ProtobufCMessage *message, void *argument) {
    Listing *listing = argument;
    const Onnx__Tensor *tensor = (Onnx__Tensor *)message;
    if (message->descriptor != &onnx__tensor__descriptor || tensor->data_location != LOCATION_EXTERNAL) return true;
    const char *location = path_inside(listing->cx, or_empty(entry_of(tensor, "location")));
    if (!location || map_get(&listing->seen, location)) return true;
    map_put(listing->cx, &listing->seen, location, (void *)location);
    PUSH(listing->cx, listing->locations, location);
    return true;
}

Names model_data_files(Ctx *cx, Str contents) {
    Onnx__Model *message = onnx_text_resembles(contents) ? onnx_parse(cx, contents, DEFAULT_OPSET)
                           : onnx_may_be(contents)       ? proto_unpack(cx, &onnx__model__descriptor, contents)
                                                         : NULL;
    Listing listing = {cx};
    if (message) proto_visit(message, list_if_external, &listing);
    return listing.locations;
}

static void add_entry(Ctx *cx, Onnx__Tensor *tensor, const char *key, const char *value) {
    Onnx__Entry *entry = PROTO_NEW(cx, onnx__entry);
    entry->key = (char *)key;
    entry->value = (char *)value;
    PROTO_APPEND(cx, tensor, external_data, entry);
}

static void detach_tensor(Ctx *cx, Onnx__Tensor *tensor, Output *output, const char *location) {
    size_t size = tensor->raw_data.len;
    output_align(output, size >= SMALLEST_PAGED ? PAGE_ALIGNMENT : VECTOR_ALIGNMENT);
    tensor->n_external_data = 0;
    add_entry(cx, tensor, "location", location);
    add_entry(cx, tensor, "offset", format(cx, "%" PRId64, output_size(output)));
    add_entry(cx, tensor, "length", format(cx, "%zu", size));
    output_write(output, tensor->raw_data.data, size);
    tensor->has_raw_data = false;
    tensor->has_data_location = true;
    tensor->data_location = LOCATION_EXTERNAL;
}

/* Gives a large tensor whose elements are in a typed list the raw form. */
static bool make_raw(Ctx *cx, Onnx__Tensor *tensor) {
    size_t listed = tensor->n_float_data + tensor->n_double_data + tensor->n_int32_data + tensor->n_int64_data +
                    tensor->n_uint64_data;
    Tensor t;
    if (listed < SMALLEST_EXTERNAL / sizeof(double)) return true;
    return onnx_decode_tensor(cx, tensor, &t) && onnx_encode_tensor(cx, &t, tensor);
}

bool onnx_detach_external(Ctx *cx, TensorMessages tensors, const char *path, const char *location, int64_t *size) {
    Output *output = NULL;
    EACH(tensor, tensors) {
        if (!make_raw(cx, *tensor)) break;
        if ((*tensor)->raw_data.len < SMALLEST_EXTERNAL) continue;
        if (!output && !(output = output_open(cx, path))) return false;
        output_expect(output, output_size(output) + (int64_t)(*tensor)->raw_data.len);
        detach_tensor(cx, *tensor, output, location);
    }
    *size = output ? output_size(output) : 0;
    return output ? output_close(output) : ok(cx);
}
