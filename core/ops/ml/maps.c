/* The operators that take or give maps. */
#include <inttypes.h>

#include "core/ops/delegate.h"
#include "core/ops/ml/scores.h"
#include "core/ops/order/lexicon.h"

static bool zip_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor keys = class_labels(n);
    out[0].kind = KIND_MAP;
    return rows_of_features(cx, in, &(Dim){0}) &&
           expect_at_least(cx, dim_of(list_length(&keys)), 1, "the number of its labels") &&
           expect_size(cx, size_at(in, -1), dim_of(list_length(&keys)), "the number of its columns");
}

static bool zip_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor keys = class_labels(n), rows = *in;
    rows.rank = 2;
    rows.dims[0] = row_count(in);
    rows.dims[1] = row_width(in);
    return tensor_of_map(cx, out, &keys, &rows);
}

static bool is_one_map(Ctx *cx, const Tensor *map, DType key) {
    return (map_values(map)->rank == 1 && map_keys(map)->dtype == key) ||
           fail(cx, E_BAD_DATA, "its input must be one map, with keys of type %s", dtype_name(key));
}

static Tensor vocabulary_of(const Node *n) { return given_list(n, CHOICES("string_vocabulary", "int64_vocabulary")); }

static bool vectorize_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Tensor vocabulary = vocabulary_of(n);
    out[0] = type_shaped(in[0].dtype, SHAPE(dim_of(1), dim_of(list_length(&vocabulary))));
    return true;
}

static bool vectorize_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor vocabulary = vocabulary_of(n);
    if (!is_one_map(cx, in, vocabulary.dtype)) return false;
    const Phrase *keys = lexicon_of_elements(cx, map_keys(in));
    if (out->dtype != DT_STRING) memset(out->data, 0, tensor_bytes(out));
    for (int64_t i = 0; i < vocabulary.dims[0]; i++) {
        int64_t found = lexicon_find(keys, map_keys(in)->dims[0], &(Phrase){&vocabulary, i, 1, 1});
        if (found >= 0) copy_label(out, i, map_values(in), found);
    }
    return true;
}

static bool is_sparse(Ctx *cx, const Node *n) { return attr_choice(cx, n, "map_form", CHOICES("DENSE", "SPARSE")); }

static DType cast_dtype(Ctx *cx, const Node *n) {
    return (DType[]){DT_FLOAT, DT_STRING,
                     DT_INT64}[attr_choice(cx, n, "cast_to", CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"))];
}

static bool cast_map_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] =
        type_shaped(cast_dtype(cx, n), SHAPE(dim_of(1), is_sparse(cx, n) ? dim_of(attr_int(n, "max_map")) : ANY_SIZE));
    return ok(cx) && expect_at_least(cx, out->dims[1], 1, "max_map");
}

/* Unlike Cast, it writes a float with six decimals. */
static bool cast_values(Ctx *cx, const Node *n, const Tensor *values, DType dtype, Tensor *cast) {
    if (dtype != DT_STRING || values->dtype == DT_STRING)
        return DELEGATE(cx, n, "Cast", ATTRS(int_attr("to", dtype)), cast, *values);
    if (!tensor_alloc(cx, cast, dtype, tensor_dims(values))) return false;
    for (int64_t i = 0; i < values->dims[0]; i++)
        ((Str *)cast->data)[i] = str_of(format(cx, "%f", tensor_real(values, i)));
    return true;
}

/* The values go in the order of their keys, or in the sparse form to the places that the keys name. */
static bool cast_map_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor values = {0};
    bool sparse = is_sparse(cx, n);
    int64_t count = map_keys(in)->dims[0], width = sparse ? attr_int(n, "max_map") : count;
    if (is_one_map(cx, in, DT_INT64) && cast_values(cx, n, map_values(in), cast_dtype(cx, n), &values) &&
        tensor_alloc(cx, out, values.dtype, INTS(1, width))) {
        for (int64_t i = 0; i < width && out->dtype == DT_STRING; i++) ((Str *)out->data)[i] = str_of("0.f");
        if (out->dtype != DT_STRING) memset(out->data, 0, tensor_bytes(out));
        const Phrase *sorted = lexicon_of_elements(cx, map_keys(in));
        for (int64_t i = 0; i < count && ok(cx); i++) {
            int64_t place = sparse ? tensor_int(map_keys(in), sorted[i].number) : i;
            if (place < 0) fail(cx, E_BAD_DATA, "the key %" PRId64 " is negative", place);
            if (place >= 0 && place < width) copy_label(out, place, &values, sorted[i].number);
        }
    }
    tensor_release(&values);
    return ok(cx);
}

const OpDef maps_ops[] = {
    {"ZipMap", .domain = CLASSICAL_ML, .types = ONLY(FLOAT),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("classlabels_int64s", INTS), OPTIONAL_ATTR("classlabels_strings", STRINGS)),
     .flags = OP_EXACT | OP_ALLOCATES, .shape = zip_shape, .eval = zip_eval},
    {"DictVectorizer", .domain = CLASSICAL_ML, .types = ONLY(FLOAT) | ONLY(DOUBLE) | ONLY(INT64) | ONLY(STRING),
     .operands = OPERANDS({"X", .kind = KIND_MAP}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("int64_vocabulary", INTS), OPTIONAL_ATTR("string_vocabulary", STRINGS)),
     .flags = OP_EXACT, .shape = vectorize_shape, .eval = vectorize_eval},
    {"CastMap", .domain = CLASSICAL_ML, .types = ONLY(FLOAT) | ONLY(STRING),
     .operands = OPERANDS({"X", .kind = KIND_MAP}),
     .attrs = ATTR_DEFS(STRING_ATTR("cast_to", "TO_FLOAT"), STRING_ATTR("map_form", "DENSE"), INT_ATTR("max_map", 1)),
     .flags = OP_ALLOCATES, .shape = cast_map_shape, .eval = cast_map_eval},
    {0},
};
