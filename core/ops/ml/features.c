/* The ai.onnx.ml operators that prepare features. */
#include <inttypes.h>

#include "core/ops/expect.h"
#include "core/ops/order/lexicon.h"
#include "core/types/convert.h"

static bool binarize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    double threshold = attr_float(n, "threshold");
    for (int64_t i = 0, count = tensor_count(&in[0]); i < count; i++)
        tensor_set_int(&out[0], i, tensor_real(&in[0], i) > threshold);
    return true;
}

static bool extract_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = in[0].rank == 1 ? type_shaped(in[0].dtype, SHAPE(dim_of(1), ANY_SIZE)) : in[0];
    if (out[0].rank > 0) out[0].dims[out[0].rank - 1] = type_count(cx, &in[1]);
    return expect_least_rank(cx, &in[0], 1, "X");
}

static bool extract_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t width = in[0].dims[in[0].rank - 1], picks = tensor_count(&in[1]);
    for (int64_t i = 0, count = tensor_count(&out[0]); i < count; i++) {
        int64_t column = tensor_int(&in[1], i % picks);
        if (column < 0 || column >= width)
            return fail(cx, E_BAD_DATA, "index %" PRId64 " is outside its %" PRId64 " features", column, width);
        memcpy(tensor_at(&out[0], i), tensor_at(&in[0], i / picks * width + column), dtype_size(in[0].dtype));
    }
    return true;
}

/* The first of these attributes that the node has. */
static Tensor given_list(const Node *n, const char *const names[]) {
    while (*names && !attr_of(n, *names)) names++;
    return attr_as_tensor(*names ? attr_of(n, *names) : NULL);
}

typedef struct {
    Tensor keys, values, otherwise;
} Labels;

static bool read_labels(Ctx *cx, const Node *n, DType key_type, Labels *labels) {
    labels->keys = given_list(n, CHOICES("keys_tensor", "keys_strings", "keys_int64s", "keys_floats"));
    labels->values = given_list(n, CHOICES("values_tensor", "values_strings", "values_int64s", "values_floats"));
    DType dtype = labels->values.dtype;
    const char *usual = dtype == DT_STRING      ? "default_string"
                        : dtype_is_float(dtype) ? "default_float"
                                                : "default_int64";
    labels->otherwise = given_list(n, CHOICES("default_tensor", usual));
    if (labels->keys.rank != 1 || labels->values.rank != 1 || labels->keys.dims[0] != labels->values.dims[0])
        return fail(cx, E_BAD_MODEL, "it needs a list of keys, and a list of as many values");
    if (!tensor_present(&labels->otherwise) || tensor_count(&labels->otherwise) != 1 ||
        (attr_of(n, "default_tensor") && labels->otherwise.dtype != dtype))
        return fail(cx, E_BAD_MODEL, "its default must be one element of the values' type");
    if (!dtype_in(dtype, op_types(n->op, NEWEST_OPSET)))
        return fail(cx, E_UNSUPPORTED, "its values cannot be %s", dtype_name(dtype));
    return !key_type || key_type == labels->keys.dtype || fail(cx, E_BAD_MODEL, "its keys are not of its input's type");
}

static bool encode_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Labels labels;
    if (!read_labels(cx, n, in[0].dtype, &labels)) return false;
    out[0] = in[0];
    out[0].dtype = labels.values.dtype;
    return true;
}

static bool encode_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Labels labels;
    if (!read_labels(cx, n, in[0].dtype, &labels)) return false;
    int64_t count = labels.keys.dims[0];
    Phrase *keys = TEMP(cx, Phrase, count);
    for (int64_t i = 0; i < count; i++) keys[i] = (Phrase){&labels.keys, i, 1, 1, i};
    lexicon_sort(keys, count);
    for (int64_t i = 0, elements = tensor_count(&in[0]); i < elements; i++) {
        int64_t found = lexicon_find(keys, count, &(Phrase){&in[0], i, 1, 1});
        const Tensor *from = found < 0 ? &labels.otherwise : &labels.values;
        convert(tensor_at(&out[0], i), out[0].dtype, tensor_at(from, found < 0 ? 0 : found), from->dtype, 1);
    }
    return true;
}

#define FEATURES (ONLY(FLOAT) | ONLY(DOUBLE) | INDICES)

const OpDef features_ops[] = {
    {.name = "Binarizer",
     .domain = CLASSICAL_ML,
     .types = FEATURES,
     .attrs = ATTR_DEFS(FLOAT_ATTR("threshold", 0)),
     .flags = OP_EXACT,
     .shape = shape_of_first,
     .eval = binarize_eval},
    {.name = "ArrayFeatureExtractor",
     .domain = CLASSICAL_ML,
     .types = FEATURES | ONLY(STRING),
     .operands = OPERANDS({"X"}, {"Y", ONLY(INT64)}),
     .flags = OP_EXACT,
     .shape = extract_shape,
     .eval = extract_eval},
    {.name = "LabelEncoder",
     .domain = CLASSICAL_ML,
     .since = 2,
     .types = ONLY(FLOAT) | ONLY(INT64) | ONLY(STRING),
     .more_types = {{4, FEATURES | ONLY(INT16)}},
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("keys_strings", STRINGS), OPTIONAL_ATTR("keys_int64s", INTS),
                        OPTIONAL_ATTR("keys_floats", FLOATS), OPTIONAL_ATTR("keys_tensor", TENSOR, .since = 4),
                        OPTIONAL_ATTR("values_strings", STRINGS), OPTIONAL_ATTR("values_int64s", INTS),
                        OPTIONAL_ATTR("values_floats", FLOATS), OPTIONAL_ATTR("values_tensor", TENSOR, .since = 4),
                        STRING_ATTR("default_string", "_Unused"), INT_ATTR("default_int64", -1),
                        FLOAT_ATTR("default_float", -0.0F), OPTIONAL_ATTR("default_tensor", TENSOR, .since = 4)),
     .flags = OP_EXACT,
     .shape = encode_shape,
     .eval = encode_eval},
    {0},
};
