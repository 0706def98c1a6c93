/* The .params files: a mark, a list of arrays and a list of names, which NNVM puts first. All is little-endian. */
#include "core/formats/mxnet/symbol.h"
#include "core/types/convert.h"

#define MXNET_LIST UINT64_C(0x112)
#define NNVM_LIST UINT64_C(0xF7E58D4F05049CB7)

/* An array that starts with none of these is older, and starts with its rank. */
#define WIDE_SIZES 0xF993FAC8
#define WITH_STORAGE 0xF993FAC9
#define WITH_SCALARS 0xF993FACA

typedef struct {
    Ctx *cx;
    Str rest;
} Stream;

static const char *take_bytes(Stream *s, uint64_t size) {
    if (size > s->rest.size) fail(s->cx, E_BAD_MODEL, "the file is truncated; copy it again");
    if (!ok(s->cx)) return NULL;
    s->rest = (Str){s->rest.data + size, s->rest.size - size};
    return s->rest.data - size;
}

static int64_t take(Stream *s, DType dtype) {
    const char *bytes = take_bytes(s, dtype_size(dtype));
    int64_t number = 0;
    if (bytes) convert(&number, DT_INT64, bytes, dtype, 1);
    return number;
}

static uint64_t mark_of(Str contents) {
    uint64_t mark = 0;
    if (contents.size >= 2 * sizeof mark) memcpy(&mark, contents.data, sizeof mark);
    return mark;
}

bool is_nnvm_params(Str contents) { return mark_of(contents) == NNVM_LIST; }

bool is_params(Str contents) { return mark_of(contents) == MXNET_LIST || is_nnvm_params(contents); }

DType dtype_of_flag(int64_t flag) {
    static const DType by_flag[] = {DT_FLOAT, DT_DOUBLE, DT_FLOAT16, DT_UINT8, DT_INT32, DT_INT8, DT_INT64, DT_BOOL};
    return flag >= 0 && flag < COUNT_OF(by_flag) ? by_flag[flag] : DT_UNDEFINED;
}

static Ints take_dims(Stream *s, int64_t rank, DType dtype) {
    if (rank < 0 || rank > MAX_RANK)
        fail(s->cx, E_BAD_MODEL, "an array has rank %lld, and the limit is %d", (long long)rank, MAX_RANK);
    int count = ok(s->cx) ? (int)rank : 0;
    int64_t *dims = NEW(s->cx, int64_t, count);
    for (int axis = 0; axis < count; axis++) dims[axis] = take(s, dtype);
    return (Ints){dims, count};
}

static Tensor *take_elements(Stream *s, DType dtype, Ints dims) {
    Tensor *t = NEW(s->cx, Tensor, 1);
    if (!dtype) fail(s->cx, E_UNSUPPORTED, "an array has an element type that is not supported");
    if (ok(s->cx) && tensor_describe(s->cx, t, dtype, dims)) t->data = (void *)take_bytes(s, tensor_bytes(t));
    return t;
}

/* NULL for an array that holds nothing. */
static Tensor *take_mxnet_array(Stream *s) {
    int64_t first = take(s, DT_UINT32);
    bool marked = first >= WIDE_SIZES && first <= WITH_SCALARS;
    if (marked && first != WIDE_SIZES && take(s, DT_INT32) != 0)
        fail(s->cx, E_UNSUPPORTED, "a sparse array is not supported; save it dense");
    int64_t rank = marked ? take(s, DT_INT32) : first;
    if (rank == (first == WITH_SCALARS ? -1 : 0)) return NULL;
    Ints dims = take_dims(s, rank, marked ? DT_INT64 : DT_UINT32);
    take(s, DT_INT64); /* the device */
    return take_elements(s, dtype_of_flag(take(s, DT_INT32)), dims);
}

static Tensor *take_nnvm_array(Stream *s) {
    static const DTypeSet by_code[] = {SIGNED, UNSIGNED, IEEE_FLOATS};
    take_bytes(s, 3 * sizeof(uint64_t)); /* a mark, a reserved word and the device */
    int64_t rank = take(s, DT_INT32), code = take(s, DT_UINT8), bits = take(s, DT_UINT8), lanes = take(s, DT_UINT16);
    DType dtype = DT_UNDEFINED;
    for (DType each = DT_FLOAT; each < DT_COUNT && code < COUNT_OF(by_code) && lanes == 1; each++)
        if (dtype_in(each, by_code[code]) && dtypes[each].bits == bits) dtype = each;
    Ints dims = take_dims(s, rank, DT_INT64);
    take(s, DT_INT64); /* the size in bytes */
    return take_elements(s, dtype, dims);
}

/* A checkpoint puts "arg:" or "aux:" before each. */
static Names take_names(Stream *s) {
    Names names = {0};
    for (int64_t left = take(s, DT_INT64); left > 0 && ok(s->cx); left--) {
        uint64_t size = take(s, DT_UINT64);
        const char *bytes = take_bytes(s, size), *name = bytes ? str_copy(s->cx, (Str){bytes, size}) : "";
        PUSH(s->cx, names, name + (starts_with(name, "arg:") || starts_with(name, "aux:") ? strlen("arg:") : 0));
    }
    return names;
}

bool params_read(Ctx *cx, Str contents, Map *arrays) {
    Stream s = {cx, contents};
    bool is_nnvm = is_nnvm_params(contents);
    take_bytes(&s, 2 * sizeof(uint64_t));
    Names names = is_nnvm ? take_names(&s) : (Names){0};
    VEC(Tensor *) tensors = {0};
    for (int64_t left = take(&s, DT_INT64); left > 0 && ok(cx); left--)
        PUSH(cx, tensors, is_nnvm ? take_nnvm_array(&s) : take_mxnet_array(&s));
    if (!is_nnvm) names = take_names(&s);
    if (names.count != tensors.count) return fail(cx, E_BAD_MODEL, "its arrays have no names; save a dict of them");
    for (int i = 0; i < names.count; i++) map_put(cx, arrays, names.at[i], tensors.at[i]);
    return ok(cx);
}
