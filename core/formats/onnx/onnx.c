/* ONNX's entries in the format table, and writing. */
#include "core/formats/onnx/onnx.h"

#include <unistd.h>

#define IR_VERSION_TAG "\x08"

enum { GRAPH_FIELD = 7 };

/* Protobuf's limit is 2 GiB; the margin lets other tools add a little to the model. */
#define LARGEST_SINGLE_FILE ((INT64_C(1) << 31) - (16 << 20))

static Model *decode_with_files(Ctx *cx, Onnx__Model *message, Bundle *bundle) {
    return message && onnx_attach_external(cx, message, bundle) ? onnx_decode(cx, message) : NULL;
}

bool onnx_may_be(Str contents) {
    return str_starts(contents, IR_VERSION_TAG) || proto_resembles(&onnx__model__descriptor, contents, GRAPH_FIELD);
}

/* Raw weights can start with any one field, so this asks for two. */
static bool is_binary(Str contents) {
    return str_starts(contents, IR_VERSION_TAG) && proto_resembles(&onnx__model__descriptor, contents, GRAPH_FIELD);
}

static Model *read_binary(Ctx *cx, Bundle *bundle, Str contents) {
    return decode_with_files(cx, proto_unpack(cx, &onnx__model__descriptor, contents), bundle);
}

static Model *read_text(Ctx *cx, Bundle *bundle, Str contents) {
    return decode_with_files(cx, onnx_parse(cx, contents, DEFAULT_OPSET), bundle);
}

const Format onnx_format = {"onnx", is_binary, read_binary};
const Format onnx_text_format = {"onnx-text", onnx_text_resembles, read_text};

Model *model_parse_at_opset(Ctx *cx, Str text, int opset) {
    return decode_with_files(cx, onnx_parse(cx, text, opset), NULL);
}

Model *model_parse(Ctx *cx, Str text) { return model_parse_at_opset(cx, text, DEFAULT_OPSET); }

bool model_write(Ctx *cx, Model *model, const char *path, WriteOptions options, WriteResult *result) {
    TensorMessages tensors = {0};
    Onnx__Model *message =
        onnx_encode(cx, model, (EncodeOptions){options.strip, .ir_version = options.ir_version}, &tensors);
    if (!message) return false;
    const char *data_path = options.data_path ? options.data_path : format(cx, "%s.data", path);
    int64_t size = (int64_t)onnx__model__get_packed_size(message), data_size = 0;
    if (options.external_data || size > LARGEST_SINGLE_FILE) {
        const char *location = options.data_name ? options.data_name : path_last_part(data_path);
        if (!onnx_detach_external(cx, tensors, data_path, location, &data_size)) return false;
        size = (int64_t)onnx__model__get_packed_size(message);
    }
    if (size > INT32_MAX) fail(cx, E_LIMIT, "even without its weights, the model is past ONNX's limit of 2 GiB");
    if (!ok(cx) || !proto_write(cx, message, size, path)) {
        if (data_size) unlink(data_path);
        return false;
    }
    if (result) *result = (WriteResult){(int)message->ir_version, data_size > 0, size + data_size};
    return true;
}
