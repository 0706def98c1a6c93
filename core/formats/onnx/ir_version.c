/* The IR version that a model's contents need. */
#include "core/formats/onnx/onnx.h"

typedef struct {
    Ctx *cx;
    int version;
    const char *feature;
} Need;

static void require(Need *need, bool present, int version, const char *feature) {
    if (present && version > need->version) *need = (Need){need->cx, version, feature};
}

static void require_dtype(Need *need, int32_t dtype) {
    if (!dtype_exists(dtype)) return;
    require(need, dtype == DT_BFLOAT16, 4, "the type bfloat16");
    require(need, dtype_in(dtype, FLOAT8S), 9, "an 8-bit float type");
    require(need, dtype_in(dtype, ONLY(INT4) | ONLY(UINT4)), 10, "a 4-bit integer type");
    require(need, dtype == DT_FLOAT4E2M1, 11, "the type float4e2m1");
    require(need, dtype == DT_FLOAT8E8M0, 12, "the type float8e8m0");
    require(need, dtype_in(dtype, ONLY(INT2) | ONLY(UINT2)), 13, "a 2-bit integer type");
    require(need, dtype_in(dtype, FLOAT6S), 14, "a 6-bit float type");
}

static bool has_unlisted_weights(Ctx *cx, const Onnx__Graph *graph) {
    Map inputs = {0};
    PROTO_EACH(input, graph, input) map_put(cx, &inputs, or_empty((*input)->name), *input);
    PROTO_EACH(weight, graph, initializer)
        if (!map_get(&inputs, or_empty((*weight)->name))) return true;
    return false;
}

static bool add_needs(ProtobufCMessage *message, void *argument) {
    Need *need = argument;
    const ProtoType *type = message->descriptor;
    if (type == &onnx__tensor__descriptor) require_dtype(need, ((Onnx__Tensor *)message)->data_type);
    if (type == &onnx__tensor_type__descriptor) require_dtype(need, ((Onnx__TensorType *)message)->elem_type);
    if (type == &onnx__graph__descriptor && need->version < 4)
        require(need, has_unlisted_weights(need->cx, (Onnx__Graph *)message), 4,
                "a weight that is not listed as an input");
    require(need, type == &onnx__annotation__descriptor, 5, "a quantization annotation");
    require(need, type == &onnx__sparse_tensor__descriptor, 6, "a sparse tensor");
    require(need, type == &onnx__training__descriptor, 7, "training information");
    if (type == &onnx__type__descriptor) {
        require(need, ((Onnx__Type *)message)->optional_type, 8, "an optional type");
        require(need, ((Onnx__Type *)message)->sparse_tensor_type, 8, "a sparse tensor type");
    }
    if (type == &onnx__function__descriptor) {
        require(need, true, 8, "a local function");
        require(need, ((Onnx__Function *)message)->n_attribute_proto, 9, "a default for a function's attribute");
        require(need, *or_empty(((Onnx__Function *)message)->overload), 10, "an overloaded function");
    }
    return true;
}

bool onnx_settle_ir_version(Ctx *cx, Onnx__Model *message, int wanted) {
    int stated = wanted ? wanted : (int)message->ir_version;
    if (wanted && (wanted < OLDEST_IR_VERSION || wanted > NEWEST_IR_VERSION))
        return fail(cx, E_USAGE, "ir_version must be from %d to %d", OLDEST_IR_VERSION, NEWEST_IR_VERSION);
    Need need = {cx, stated};
    require(&need, message->n_configuration, 11, "a device configuration");
    if (need.version < NEWEST_IR_VERSION) proto_visit(message, add_needs, &need);
    if (need.feature && wanted)
        return fail(cx, E_USAGE, "IR version %d cannot hold %s; ask for ir_version %d or later", wanted, need.feature,
                    need.version);
    if (need.feature)
        note(cx, "The IR version rose from %d to %d, which %s needs.", stated, need.version, need.feature);
    message->has_ir_version = true;
    message->ir_version = need.version;
    return true;
}
