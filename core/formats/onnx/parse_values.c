#include "core/formats/onnx/parse_values.h"

#include "core/types/minifloat.h"

static DType dtype_of_word(Str word) {
    for (DType dtype = DT_FLOAT; dtype < DT_COUNT; dtype++)
        if (word_is(word, dtype_name(dtype))) return dtype;
    return DT_UNDEFINED;
}

bool onnx_is_type_word(Str word) {
    return dtype_of_word(word) || word_is(word, "seq") || word_is(word, "map") || word_is(word, "optional") ||
           word_is(word, "sparse_tensor");
}

/* A backslash makes the next character plain. */
Str parse_string(Scanner *s) {
    if (!scan_accept(s, '"')) scan_expected(s, "a string in quotes");
    const char *end = s->at;
    while (ok(s->cx) && end < s->end && *end != '"') end += *end == '\\' && end + 1 < s->end ? 2 : 1;
    if (end == s->end) scan_fail(s, "this string has no closing quote");
    if (!ok(s->cx)) return str_of("");
    char *data = NEW(s->cx, char, end - s->at + 1);
    size_t size = 0;
    for (; s->at < end; s->at++) data[size++] = *(s->at += *s->at == '\\');
    s->at++;
    return (Str){data, size};
}

char *parse_text(Scanner *s) {
    Str text = parse_string(s);
    if (strlen(text.data) != text.size) scan_fail(s, "this text holds a NUL character");
    return (char *)text.data;
}

char *accept_name(Scanner *s) {
    if (scan_peek(s) == '"') return parse_text(s);
    Str word = scan_word(s);
    return word.size ? str_copy(s->cx, word) : NULL;
}

char *parse_name(Scanner *s, const char *what) {
    char *name = accept_name(s);
    if (!name) scan_expected(s, what);
    return (char *)or_empty(name);
}

bool open_list(Scanner *s, char open, char close) { return scan_require(s, open) && !scan_accept(s, close); }

bool continue_list(Scanner *s, char close) {
    if (scan_accept(s, ',')) return true;
    if (!scan_accept(s, close)) scan_expected(s, format(s->cx, "',' or '%c'", close));
    return false;
}

bool within_depth(Scanner *s, int depth) {
    return depth <= MAX_GRAPH_DEPTH || scan_fail(s, "this is nested past the limit of %d", MAX_GRAPH_DEPTH);
}

static DType parse_dtype(Scanner *s) {
    DType dtype = dtype_of_word(scan_peek_word(s));
    if (!dtype) scan_expected(s, "a type, such as float");
    scan_word(s);
    return dtype;
}

/* "float" is a scalar, and "float[]" has an unknown rank. */
static Onnx__TensorType *parse_tensor_type(Scanner *s) {
    Onnx__TensorType *type = PROTO_NEW(s->cx, onnx__tensor_type);
    type->has_elem_type = true;
    type->elem_type = parse_dtype(s);
    type->shape = PROTO_NEW(s->cx, onnx__shape);
    if (scan_peek(s) != '[') return type;
    EACH_ITEM(s, '[', ']') {
        Onnx__Dimension *dim = PROTO_NEW(s->cx, onnx__dimension);
        dim->has_dim_value = !scan_accept(s, '?') && !(dim->dim_param = accept_name(s));
        if (dim->has_dim_value) dim->dim_value = scan_integer(s, INT64_MIN, INT64_MAX);
        PROTO_APPEND(s->cx, type->shape, dim, dim);
    }
    if (!type->shape->n_dim) type->shape = NULL;
    return type;
}

Onnx__Type *parse_type(Scanner *s, int depth) {
    Onnx__Type *type = PROTO_NEW(s->cx, onnx__type);
    Str word = scan_peek_word(s);
    if (!within_depth(s, depth) || dtype_of_word(word) || !onnx_is_type_word(word)) {
        type->tensor_type = parse_tensor_type(s);
        return type;
    }
    scan_word(s);
    scan_require(s, '(');
    if (word_is(word, "sparse_tensor")) {
        type->sparse_tensor_type = parse_tensor_type(s);
    } else if (word_is(word, "map")) {
        type->map_type = PROTO_NEW(s->cx, onnx__map_type);
        type->map_type->has_key_type = true;
        type->map_type->key_type = parse_dtype(s);
        scan_require(s, ',');
        type->map_type->value_type = parse_type(s, depth + 1);
    } else {
        Onnx__WrappedType *wrapped = PROTO_NEW(s->cx, onnx__wrapped_type);
        wrapped->elem_type = parse_type(s, depth + 1);
        *(word_is(word, "seq") ? &type->sequence_type : &type->optional_type) = wrapped;
    }
    scan_require(s, ')');
    return type;
}

Onnx__Entry *parse_entry(Scanner *s) {
    Onnx__Entry *entry = PROTO_NEW(s->cx, onnx__entry);
    entry->key = parse_text(s);
    scan_require(s, ':');
    entry->value = parse_text(s);
    return entry;
}

/* ONNX gives narrow floats as bit patterns. A list that has a decimal point in it is taken as values. */
static bool lists_values(const Scanner *s, DType dtype) {
    if (!dtype_is_float(dtype) || dtypes[dtype].bits < 6 || dtypes[dtype].bits > 16) return false;
    Scanner ahead = *s;
    for (char c; (c = scan_peek(&ahead)) && c != '}'; ahead.at++)
        if (c == '.') return true;
    return false;
}

static void parse_element(Scanner *s, Onnx__Tensor *tensor, bool as_value) {
    Ctx *cx = s->cx;
    switch (tensor->data_type) {
    case DT_FLOAT:
    case DT_COMPLEX64: PROTO_APPEND(cx, tensor, float_data, scan_number(s).narrow); break;
    case DT_DOUBLE:
    case DT_COMPLEX128: PROTO_APPEND(cx, tensor, double_data, scan_number(s).real); break;
    case DT_INT64: PROTO_APPEND(cx, tensor, int64_data, scan_integer(s, INT64_MIN, INT64_MAX)); break;
    case DT_UINT32:
    case DT_UINT64: PROTO_APPEND(cx, tensor, uint64_data, scan_unsigned(s)); break;
    case DT_STRING: PROTO_APPEND(cx, tensor, string_data, proto_bytes(parse_string(s))); break;
    default:
        PROTO_APPEND(cx, tensor, int32_data,
                     as_value ? (int32_t)minifloat_encode(tensor->data_type, scan_number(s).real, false)
                              : (int32_t)scan_integer(s, INT32_MIN, INT32_MAX));
    }
}

Onnx__Tensor *parse_elements(Scanner *s, const Onnx__Type *type, char *name) {
    Onnx__Tensor *tensor = PROTO_NEW(s->cx, onnx__tensor);
    const Onnx__Shape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
    if (!shape) {
        scan_fail(s, "a constant needs a type with a shape before it, such as float[2]");
        return tensor;
    }
    tensor->name = name;
    tensor->has_data_type = true;
    tensor->data_type = type->tensor_type->elem_type;
    PROTO_EACH(dim, shape, dim) {
        if (!(*dim)->has_dim_value) scan_fail(s, "the sizes of a constant must be numbers");
        PROTO_APPEND(s->cx, tensor, dims, (*dim)->dim_value);
    }
    if (scan_peek(s) == '[') {
        tensor->has_data_location = true;
        tensor->data_location = LOCATION_EXTERNAL;
        EACH_ITEM(s, '[', ']') PROTO_APPEND(s->cx, tensor, external_data, parse_entry(s));
    } else if (scan_peek(s) == '{') {
        bool as_values = lists_values(s, tensor->data_type);
        EACH_ITEM(s, '{', '}') parse_element(s, tensor, as_values);
    }
    return tensor;
}

Onnx__ValueInfo *parse_value(Scanner *s) {
    Onnx__ValueInfo *info = PROTO_NEW(s->cx, onnx__value_info);
    if (onnx_is_type_word(scan_peek_word(s))) info->type = parse_type(s, 0);
    info->name = parse_name(s, "a value's name");
    return info;
}
