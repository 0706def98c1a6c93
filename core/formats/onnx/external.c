/* Tensors whose data is in another file. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "core/base/file.h"
#include "core/formats/onnx/onnx.h"
#include "core/formats/output.h"

/* Runtimes map a large tensor, which needs it to start on a page. */
enum { SMALLEST_EXTERNAL = 1024, VECTOR_ALIGNMENT = 64, SMALLEST_PAGED = 1 << 20, PAGE_ALIGNMENT = 64 << 10 };

typedef struct {
    Ctx *cx;
    Bundle *bundle;
    MappedFile substitute; /* the file that ReadOptions.data_path names */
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
    tensor->has_raw_data = true;
    tensor->raw_data = proto_bytes((Str){file->contents.data + offset, length});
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
        detach_tensor(cx, *tensor, output, location);
    }
    *size = output ? output_size(output) : 0;
    return output ? output_close(output) : ok(cx);
}
