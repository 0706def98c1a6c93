#include "core/ops/ml/categories.h"

#include "core/ops/ml/scores.h"
#include "core/ops/order/lexicon.h"
#include "core/types/convert.h"

/* Even an empty one, unlike `given_list`. */
static Tensor first_given(const Node *n, const char *const names[]) {
    while (*names && !attr_of(n, *names)) names++;
    return attr_as_tensor(*names ? attr_of(n, *names) : NULL);
}

Tensor categories_of(const Node *n, DType dtype) {
    if (!n->op || !same(n->domain, CLASSICAL_ML)) return (Tensor){0};
    Tensor keys = first_given(n, CHOICES("keys_tensor", "keys_strings", "keys_int64s", "keys_floats"));
    if (tensor_present(&keys)) return keys;
    return first_given(n, dtype == DT_STRING ? CHOICES("cats_strings", "classes_strings") : CHOICES("cats_int64s"));
}

typedef struct {
    Tensor keys, values, otherwise;
} Labels;

static Tensor counting_up(Ctx *cx, int count) {
    int64_t *places = TEMP(cx, int64_t, count);
    for (int i = 0; i < count; i++) places[i] = i;
    return (Tensor){KIND_TENSOR, DT_INT64, 1, {count}, places};
}

/* CategoryMapper and the first LabelEncoder go between strings and integers, whichever way their input asks. */
static bool goes_either_way(const Node *n) { return !op_attr(n->op, "keys_strings", n->opset); }

static void read_lists(Ctx *cx, const Node *n, DType key_type, Labels *labels) {
    if (!goes_either_way(n)) {
        labels->keys = categories_of(n, key_type);
        labels->values = first_given(n, CHOICES("values_tensor", "values_strings", "values_int64s", "values_floats"));
        return;
    }
    Tensor strings = categories_of(n, DT_STRING), integers = categories_of(n, DT_INT64);
    if (attr_of(n, "classes_strings")) integers = counting_up(cx, attr_strings(n, "classes_strings").count);
    labels->keys = key_type == DT_STRING ? strings : integers;
    labels->values = key_type == DT_STRING ? integers : strings;
}

static bool read_labels(Ctx *cx, const Node *n, DType key_type, Labels *labels) {
    read_lists(cx, n, key_type, labels);
    DType dtype = labels->values.dtype;
    const char *usual = dtype == DT_STRING      ? "default_string"
                        : dtype_is_float(dtype) ? "default_float"
                                                : "default_int64";
    labels->otherwise = first_given(n, CHOICES("default_tensor", usual));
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
    out[0] = in[0];
    if (!in[0].dtype && goes_either_way(n)) return true;
    if (!read_labels(cx, n, in[0].dtype, &labels)) return false;
    out[0].dtype = labels.values.dtype;
    return true;
}

static bool encode_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Labels labels;
    if (!read_labels(cx, n, in[0].dtype, &labels)) return false;
    int64_t count = labels.keys.dims[0];
    const Phrase *keys = lexicon_of_elements(cx, &labels.keys);
    for (int64_t i = 0, elements = tensor_count(&in[0]); i < elements; i++) {
        int64_t found = lexicon_find(keys, count, &(Phrase){&in[0], i, 1, 1});
        const Tensor *from = found < 0 ? &labels.otherwise : &labels.values;
        convert(tensor_at(&out[0], i), out[0].dtype, tensor_at(from, found < 0 ? 0 : found), from->dtype, 1);
    }
    return true;
}

static bool one_hot_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor known = given_list(n, CHOICES("cats_strings", "cats_int64s"));
    if (!tensor_present(&known) || (in->dtype && (in->dtype == DT_STRING) != (known.dtype == DT_STRING)))
        return fail(cx, E_BAD_MODEL, "it lists no categories of its input's type");
    out[0] = in[0];
    out->dtype = DT_FLOAT;
    if (!type_has_rank(in)) return true;
    if (in->rank == MAX_RANK) return set_rank(cx, out, in->rank + 1);
    out->dims[out->rank++] = dim_of(known.dims[0]);
    return true;
}

/* Floats are cut down to integers first. */
static bool one_hot_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor known = categories_of(n, in->dtype), x;
    if (!tensor_cast(cx, in, known.dtype, &x)) return false;
    const Phrase *sorted = lexicon_of_elements(cx, &known);
    memset(out->data, 0, tensor_bytes(out));
    for (int64_t i = 0, count = tensor_count(in); i < count && ok(cx); i++) {
        int64_t found = lexicon_find(sorted, known.dims[0], &(Phrase){&x, i, 1, 1});
        if (found >= 0)
            ((float *)out->data)[i * known.dims[0] + found] = 1;
        else if (!attr_int(n, "zeros"))
            fail(cx, E_BAD_DATA, "an element is none of its categories");
    }
    tensor_release(&x);
    return ok(cx);
}

#define EITHER_WAY(...)                                                                                       \
    .types = ONLY(INT64) | ONLY(STRING),                                                                      \
    .attrs = ATTR_DEFS(__VA_ARGS__, STRING_ATTR("default_string", "_Unused"), INT_ATTR("default_int64", -1)), \
    .flags = OP_EXACT, .shape = encode_shape, .eval = encode_eval, .jumps = {.steps = FIRST_OPERAND}
#define CATEGORY_ATTRS OPTIONAL_ATTR("cats_strings", STRINGS), OPTIONAL_ATTR("cats_int64s", INTS)

const OpDef categories_ops[] = {
    {"OneHotEncoder", .domain = CLASSICAL_ML, .types = FEATURES | ONLY(STRING),
     .attrs = ATTR_DEFS(CATEGORY_ATTRS, INT_ATTR("zeros", 1)), .flags = OP_EXACT, .shape = one_hot_shape,
     .eval = one_hot_eval, .jumps = {.steps = FIRST_OPERAND}},
    {"CategoryMapper", .domain = CLASSICAL_ML, EITHER_WAY(CATEGORY_ATTRS)},
    {"LabelEncoder", .domain = CLASSICAL_ML, .until = 2, EITHER_WAY(OPTIONAL_ATTR("classes_strings", STRINGS))},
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
     .eval = encode_eval,
     .jumps = {.steps = FIRST_OPERAND}},
    {0},
};
