/* Operators that read or write at indices which a tensor gives. */
#include <inttypes.h>

#include "core/base/parallel.h"
#include "core/ops/expect.h"
#include "core/ops/strided.h"
#include "core/ops/tensor/common.h"

/* Appends the sizes of the axes from `begin` up to `end`. */
static bool append_sizes(Ctx *cx, Type *t, const Type *from, int begin, int end) {
    if (t->rank + end - begin > MAX_RANK) return set_rank(cx, t, t->rank + end - begin);
    for (int axis = begin; axis < end; axis++) t->dims[t->rank++] = from->dims[axis];
    return true;
}

/* From each of several stretches of `from`, copies the blocks that `indices` names. */
typedef struct {
    char *to;
    const char *from;
    const int64_t *indices;
    int64_t index_count;
    size_t block_bytes, stretch_bytes;
} Gathering;

static void gather_blocks(const void *job, int64_t begin, int64_t end) {
    const Gathering *g = job;
    const char *stretch = g->from + begin / g->index_count * g->stretch_bytes;
    for (int64_t block = begin, i = begin % g->index_count; block < end; block++) {
        copy_element(g->to + block * g->block_bytes, stretch + g->indices[i] * g->block_bytes, g->block_bytes);
        if (++i < g->index_count) continue;
        i = 0;
        stretch += g->stretch_bytes;
    }
}

/* `indices` run over the axes from `begin` up to `end`, taken as one. */
static bool gather(Tensor *to, const Tensor *from, int begin, int end, const int64_t *indices, int64_t count) {
    if (!indices) return false;
    int64_t block = tensor_span(from, end, from->rank);
    size_t block_bytes = block * dtype_size(from->dtype);
    Gathering job = {to->data, from->data, indices, count, block_bytes, tensor_span(from, begin, end) * block_bytes};
    if (block) parallel_for(tensor_span(from, 0, begin) * count, block + 2, gather_blocks, &job);
    return true;
}

static bool gather_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axis;
    if (!type_has_rank(&in[0]) || !type_has_rank(&in[1])) return true;
    out->rank = 0;
    return wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis) && append_sizes(cx, out, in, 0, axis) &&
           append_sizes(cx, out, &in[1], 0, in[1].rank) && append_sizes(cx, out, in, axis + 1, in->rank);
}

static bool gather_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis);
    return gather(out, in, axis, axis + 1, checked_indices(cx, &in[1], in->dims[axis]), tensor_count(&in[1]));
}

static bool elements_fit(Ctx *cx, const Node *n, const Type *data, const Type *indices) {
    int axis;
    if (!type_has_rank(data)) return true;
    if (!wrap_axis(cx, attr_int(n, "axis"), data->rank, &axis) || !expect_rank(cx, indices, data->rank, "indices"))
        return false;
    for (int other = 0; other < indices->rank; other++)
        if (other != axis && dim_at_most(cx, indices->dims[other], data->dims[other]) == NO)
            return fail(cx, E_BAD_MODEL, "its indices, %s, reach outside its data, %s", type_text(cx, indices),
                        type_text(cx, data));
    return true;
}

/* The place in `data` of the element that each index names; TEMP memory, or NULL. */
static const int64_t *element_places(Ctx *cx, const Node *n, const Tensor *data, const Tensor *indices) {
    int axis, last = data->rank - 1;
    wrap_axis(cx, attr_int(n, "axis"), data->rank, &axis);
    int64_t *places = (int64_t *)checked_indices(cx, indices, data->dims[axis]);
    int64_t strides[MAX_RANK], width = indices->dims[last], rows = places && width ? tensor_span(indices, 0, last) : 0;
    tensor_strides(data, strides);
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = 0, rest = row, *place = places + row * width;
        for (int other = last - 1; other >= 0; rest /= indices->dims[other--])
            if (other != axis) start += rest % indices->dims[other] * strides[other];
        for (int64_t i = 0; i < width; i++) place[i] = start + place[i] * strides[axis] + (axis == last ? 0 : i);
    }
    return places;
}

static bool gather_elements_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    if (type_has_rank(&in[1])) *out = in[1];
    out->dtype = in->dtype;
    return elements_fit(cx, n, &in[0], &in[1]) && (type_has_rank(out) || set_rank(cx, out, in->rank));
}

static bool gather_elements_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return gather(out, in, 0, in->rank, element_places(cx, n, &in[0], &in[1]), tensor_count(&in[1]));
}

/* The shape of the blocks that tuples of indices name. */
static bool tuples_shape(Ctx *cx, const Type *data, const Type *indices, int64_t batch_axes, Type *blocks) {
    if (indices->rank == 0) return fail(cx, E_BAD_MODEL, "its indices must have rank 1 or more");
    if (!type_has_rank(data) || !type_has_rank(indices) || !dim_is_number(indices->dims[indices->rank - 1]))
        return true;
    int64_t depth = indices->dims[indices->rank - 1].number;
    if (batch_axes < 0 || batch_axes >= indices->rank || depth > data->rank - batch_axes)
        return fail(cx, E_BAD_MODEL, "its indices, %s, do not fit its data, %s", type_text(cx, indices),
                    type_text(cx, data));
    for (int axis = 0; axis < batch_axes; axis++)
        if (!expect_size(cx, indices->dims[axis], data->dims[axis], "a batch size of its indices")) return false;
    blocks->rank = 0;
    return append_sizes(cx, blocks, indices, 0, indices->rank - 1) &&
           append_sizes(cx, blocks, data, (int)(batch_axes + depth), data->rank);
}

/* The number of the block of `data` that each tuple names; TEMP memory, or NULL. */
static const int64_t *tuple_places(Ctx *cx, const Tensor *data, const Tensor *indices, int batch_axes) {
    int last = indices->rank - 1;
    int64_t count = tensor_span(indices, 0, last), per_batch = tensor_span(indices, batch_axes, last);
    const int64_t *next = tensor_ints(cx, indices).at;
    int64_t *places = TEMP(cx, int64_t, count);
    for (int64_t tuple = 0; tuple < count; tuple++) {
        places[tuple] = batch_axes ? tuple / per_batch : 0;
        for (int axis = batch_axes; axis < batch_axes + indices->dims[last]; axis++) {
            int64_t index = *next++;
            if (!wrap_index(cx, &index, data->dims[axis])) return NULL;
            places[tuple] = places[tuple] * data->dims[axis] + index;
        }
    }
    return places;
}

static bool gather_nd_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    return tuples_shape(cx, &in[0], &in[1], attr_int(n, "batch_dims"), out);
}

static bool gather_nd_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int batch_axes = (int)attr_int(n, "batch_dims"), last = in[1].rank - 1;
    return gather(out, in, 0, batch_axes + (int)in[1].dims[last], tuple_places(cx, &in[0], &in[1], batch_axes),
                  tensor_span(&in[1], 0, last));
}

typedef enum { OVERWRITE, ADD, MULTIPLY, MAXIMUM, MINIMUM, MEAN, NO_SUCH_REDUCTION } Reduction;

static Reduction reduction_of(const Node *n) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean"};
    Reduction reduction = OVERWRITE;
    while (attr_of(n, "reduction") && reduction < NO_SUCH_REDUCTION &&
           !same(names[reduction], attr_string(n, "reduction")))
        reduction++;
    return reduction;
}

static bool scatter_fits(Ctx *cx, const Node *n, const Type *updates, const Type *wanted) {
    Reduction reduction = reduction_of(n);
    if (reduction == NO_SUCH_REDUCTION)
        return fail(cx, E_BAD_MODEL, "its reduction is '%s', and must be none, add, mul, max, min or mean",
                    attr_string(n, "reduction"));
    if (reduction == MEAN && n->opset < 29) return fail(cx, E_UNSUPPORTED, "the reduction 'mean' needs opset 29");
    if (reduction != OVERWRITE &&
        dtype_in(updates->dtype, COMPLEX | ONLY(STRING) | (reduction == MEAN ? ONLY(BOOL) : 0)))
        return fail(cx, E_UNSUPPORTED, "it cannot reduce elements of type %s", dtype_name(updates->dtype));
    if (!type_has_rank(wanted)) return true;
    if (!expect_rank(cx, updates, wanted->rank, "updates")) return false;
    for (int axis = 0; axis < updates->rank; axis++)
        if (!expect_size(cx, updates->dims[axis], wanted->dims[axis], "a size of its updates")) return false;
    return true;
}

static void reduce_element(Reduction reduction, Tensor *data, int64_t place, const Tensor *updates, int64_t index) {
    if (dtype_is_float(data->dtype)) {
        double a = tensor_real(data, place), b = tensor_real(updates, index);
        bool takes_update = b != b || (reduction == MAXIMUM ? b > a : b < a);
        tensor_set_real(data, place, reduction == ADD ? a + b : reduction == MULTIPLY ? a * b : takes_update ? b : a);
        return;
    }
    uint64_t a = tensor_int(data, place), b = tensor_int(updates, index);
    bool takes_update = (reduction == MAXIMUM) == (data->dtype == DT_UINT64 ? b > a : (int64_t)b > (int64_t)a);
    uint64_t result = reduction == ADD ? a + b : reduction == MULTIPLY ? a * b : takes_update ? b : a;
    tensor_set_int(data, place, (int64_t)result);
}

/* Wide enough that no sum of elements overflows. */
typedef struct {
    long double real;
    __int128 whole;
} Total;

static void add_to_total(Total *total, const Tensor *t, int64_t index) {
    if (dtype_is_float(t->dtype))
        total->real += tensor_real(t, index);
    else
        total->whole += t->dtype == DT_UINT64 ? (__int128)(uint64_t)tensor_int(t, index) : tensor_int(t, index);
}

/* The element itself counts once. Integers are rounded down. */
static void scatter_means(Ctx *cx, const Tensor *updates, Tensor *data, const int64_t *places, int64_t block) {
    int64_t count = tensor_count(updates) / block, blocks = tensor_count(data) / block;
    int64_t *latest = TEMP(cx, int64_t, blocks), *earlier = TEMP(cx, int64_t, count); /* chains, counted from 1 */
    for (int64_t i = 0; i < count; i++) {
        earlier[i] = latest[places[i]];
        latest[places[i]] = i + 1;
    }
    for (int64_t at = 0; at < blocks * block; at++) {
        if (!latest[at / block]) continue;
        Total total = {0};
        int64_t terms = 1;
        add_to_total(&total, data, at);
        for (int64_t i = latest[at / block]; i; i = earlier[i - 1], terms++)
            add_to_total(&total, updates, (i - 1) * block + at % block);
        if (dtype_is_float(data->dtype))
            tensor_set_real(data, at, (double)(total.real / terms));
        else
            tensor_set_int(data, at, (int64_t)(total.whole / terms - (total.whole % terms < 0)));
    }
}

static bool scatter(Ctx *cx, const Node *n, const Tensor in[], Tensor *out, const int64_t *places, int64_t block) {
    if (!places) return false;
    memcpy(out->data, in->data, tensor_bytes(in));
    Reduction reduction = reduction_of(n);
    if (reduction == MEAN) {
        scatter_means(cx, &in[2], out, places, block);
        return true;
    }
    for (int64_t i = 0, count = tensor_count(&in[2]) / block; i < count; i++) {
        if (reduction == OVERWRITE)
            copy_element(tensor_at(out, places[i] * block), tensor_at(&in[2], i * block),
                         block * dtype_size(in->dtype));
        else
            for (int64_t j = 0; j < block; j++)
                reduce_element(reduction, out, places[i] * block + j, &in[2], i * block + j);
    }
    return true;
}

static bool scatter_elements_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    *out = *in;
    return elements_fit(cx, n, &in[0], &in[1]) && scatter_fits(cx, n, &in[2], &in[1]);
}

static bool scatter_elements_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    return scatter(cx, n, in, out, element_places(cx, n, &in[0], &in[1]), 1);
}

static bool scatter_nd_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type blocks = *out;
    *out = *in;
    return tuples_shape(cx, &in[0], &in[1], 0, &blocks) && scatter_fits(cx, n, &in[2], &blocks);
}

static bool scatter_nd_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int depth = (int)in[1].dims[in[1].rank - 1];
    return scatter(cx, n, in, out, tuple_places(cx, &in[0], &in[1], 0), tensor_span(in, depth, in->rank));
}

static bool tensor_scatter_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const char *mode = attr_string(n, "mode");
    if (!same(mode, "linear") && !same(mode, "circular"))
        return fail(cx, E_BAD_MODEL, "its mode is '%s', and must be linear or circular", mode);
    *out = *in;
    if (!type_has_rank(in)) return true;
    int axis;
    if (!wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis) || !expect_rank(cx, &in[1], in->rank, "update"))
        return false;
    if (axis == 0) return fail(cx, E_BAD_MODEL, "its axis cannot be the batch axis");
    for (int other = 0; other < in[1].rank; other++)
        if (other != axis && !expect_size(cx, in[1].dims[other], in->dims[other], "a size of its update")) return false;
    return expect_size(cx, type_count(cx, &in[2]), in->dims[0], "the number of write_indices");
}

static bool tensor_scatter_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int axis;
    wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis);
    int64_t room = in->dims[axis], length = in[1].dims[axis], block = tensor_span(in, axis + 1, in->rank);
    bool circular = same(attr_string(n, "mode"), "circular");
    memcpy(out->data, in->data, tensor_bytes(in));
    for (int64_t row = 0, rows = tensor_span(in, 0, axis); row < rows; row++) {
        int64_t start = tensor_present(&in[2]) ? tensor_int(&in[2], row / tensor_span(in, 1, axis)) : 0;
        if (start < 0 || (!circular && start > room - length))
            return fail(cx, E_BAD_DATA, "an update at %" PRId64 " does not fit a cache of %" PRId64, start, room);
        for (int64_t step = 0; step < length; step++)
            memcpy(tensor_at(out, (row * room + (start % room + step) % room) * block),
                   tensor_at(&in[1], (row * length + step) * block), block * dtype_size(in->dtype));
    }
    return true;
}

static bool compress_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axis;
    if (!expect_rank(cx, &in[1], 1, "condition")) return false;
    if (!attr_of(n, "axis")) return set_rank(cx, out, 1);
    if (!type_has_rank(in)) return true;
    if (!wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis)) return false;
    *out = *in;
    out->dims[axis] = dim_unknown();
    return true;
}

static bool compress_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor data = *in;
    int axis = 0;
    if (attr_of(n, "axis"))
        wrap_axis(cx, attr_int(n, "axis"), in->rank, &axis);
    else
        data = (Tensor){KIND_TENSOR, in->dtype, 1, {tensor_count(in)}, in->data};
    int64_t length = in[1].dims[0] < data.dims[axis] ? in[1].dims[0] : data.dims[axis], count = 0;
    int64_t *chosen = TEMP(cx, int64_t, length);
    for (int64_t i = 0; i < length; i++)
        if (((const uint8_t *)in[1].data)[i]) chosen[count++] = i;
    Tensor shape = data;
    shape.dims[axis] = count;
    return tensor_alloc(cx, out, in->dtype, tensor_dims(&shape)) && gather(out, &data, axis, axis + 1, chosen, count);
}

#define REDUCTION_ATTR STRING_ATTR("reduction", "none", .since = 16)

const OpDef gather_ops[] = {
    {"Gather", WITH_BFLOAT16, .operands = OPERANDS({"data"}, {"indices", INDICES, .role = OPERAND_INDEX}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 0)), .flags = MOVES_BYTES, .shape = gather_shape, .eval = gather_eval,
     LAYOUT_RULE(AXES), .traits = TRAIT_MOVES | TRAIT_MOVES_ALONG_AXES},
    {"GatherElements", .since = 11, WITH_BFLOAT16,
     .operands = OPERANDS({"data"}, {"indices", INDICES, .role = OPERAND_INDEX}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 0)), .flags = MOVES_BYTES, .shape = gather_elements_shape,
     .eval = gather_elements_eval, .traits = TRAIT_MOVES},
    {"GatherND", .since = 11, WITH_BFLOAT16,
     .operands = OPERANDS({"data"}, {"indices", ONLY(INT64), .more_types = {29, INDICES}, .role = OPERAND_INDEX}),
     .attrs = ATTR_DEFS(INT_ATTR("batch_dims", 0, .since = 12)), .flags = MOVES_BYTES, .shape = gather_nd_shape,
     .eval = gather_nd_eval, .traits = TRAIT_MOVES},
    {"Scatter", .since = 9, .types = PLAIN_TYPES,
     .operands = OPERANDS({"data"}, {"indices", INDICES, .role = OPERAND_INDEX}, {"updates"}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 0)), .flags = MOVES_BYTES, .shape = scatter_elements_shape,
     .eval = scatter_elements_eval, .traits = TRAIT_MOVES},
    {"ScatterElements", .since = 11, WITH_BFLOAT16,
     .operands = OPERANDS({"data"}, {"indices", INDICES, .role = OPERAND_INDEX}, {"updates"}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 0), REDUCTION_ATTR), .flags = OP_UNALIGNED, .shape = scatter_elements_shape,
     .eval = scatter_elements_eval, .traits = TRAIT_MOVES},
    {"ScatterND", .since = 11, WITH_BFLOAT16,
     .operands =
         OPERANDS({"data"}, {"indices", ONLY(INT64), .more_types = {29, INDICES}, .role = OPERAND_INDEX}, {"updates"}),
     .attrs = ATTR_DEFS(REDUCTION_ATTR), .flags = OP_UNALIGNED, .shape = scatter_nd_shape, .eval = scatter_nd_eval,
     .traits = TRAIT_MOVES},
    {"TensorScatter", .since = 24, .types = ANY_DTYPE & ~(ONLY(INT2) | ONLY(UINT2) | FLOAT6S),
     .operands = OPERANDS({"past_cache"}, {"update"}, {"write_indices", ONLY(INT64), OPTIONAL, .role = OPERAND_INDEX}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", -2), STRING_ATTR("mode", "linear")), .flags = MOVES_BYTES,
     .shape = tensor_scatter_shape, .eval = tensor_scatter_eval, .traits = TRAIT_MOVES},
    {"Compress", .since = 9, .types = PLAIN_TYPES, BFLOAT16_SINCE(28),
     .operands = OPERANDS({"input"}, {"condition", ONLY(BOOL), .role = OPERAND_SETTING}),
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("axis", INT)), .flags = MOVES_BYTES | OP_ALLOCATES, .shape = compress_shape,
     .eval = compress_eval, .traits = TRAIT_MOVES},
    {0},
};
