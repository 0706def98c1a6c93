#include "core/ops/contrib/heads.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/bounds.h"

/* A mask lists each batch entry's end, which starts or offsets may follow. Or it marks each key: for all queries, for
 * each, or at rank 4 for each place up to the longest sequence. */
bool mask_fits(Ctx *cx, const Type *mask, const AttentionSizes *s) {
    Dim count = size_at(mask, 0), twice = dim_add(cx, s->batch, s->batch),
        with_offsets = dim_add(cx, twice, dim_add(cx, s->batch, dim_of(2)));
    if (mask->rank == 1)
        return dim_equal(count, twice) != NO || dim_equal(count, with_offsets) != NO ||
               expect_size(cx, count, s->batch, "the length of the mask");
    if (mask->rank == 4)
        return expect_shape(cx, mask, SHAPE(s->batch, dim_of(1), size_at(mask, 3), ANY_SIZE), "the mask") &&
               (dim_at_most(cx, dim_max(cx, s->keys, s->queries), size_at(mask, 3)) != NO ||
                fail(cx, E_BAD_MODEL, "the mask is shorter than the sequence"));
    return expect_shape(cx, mask, mask->rank == 3 ? SHAPE(s->batch, s->queries, s->keys) : SHAPE(s->batch, s->keys),
                        "the mask");
}

static bool is_shown(const Tensor *mask, const Attention *a, int64_t b, int64_t query, int64_t key) {
    const int32_t *given = mask->data;
    int64_t batch = a->q.dims[0], queries = a->q.dims[2], keys = a->k.dims[2];
    if (mask->rank == 1) return key < given[b] && (mask->dims[0] != 2 * batch || key >= given[batch + b]);
    if (mask->rank == 4)
        return given[(b * mask->dims[2] + larger(keys - queries, 0) + query) * mask->dims[3] + key] > 0;
    return given[(mask->rank == 3 ? b * queries + query : b) * keys + key] > 0;
}

/* The cache may decide only now how many keys there are. */
static bool take_key_mask(Ctx *cx, const Node *n, const Tensor *mask, Attention *a) {
    if (!tensor_present(mask)) return true;
    int64_t batch = a->q.dims[0], keys = a->k.dims[2], rows = mask->rank > 2 ? a->q.dims[2] : 1;
    Type given = type_of_tensor(mask);
    if (!mask_fits(cx, &given,
                   &(AttentionSizes){dim_of(batch), .queries = dim_of(a->q.dims[2]), .keys = dim_of(keys)}) ||
        !tensor_alloc(cx, &a->biases[1], DT_FLOAT, INTS(batch, 1, rows, keys)))
        return false;
    float *bias = a->biases[1].data,
          filter = attr_of(n, "mask_filter_value") ? attr_float(n, "mask_filter_value") : -10000;
    for (int64_t i = 0, count = tensor_count(&a->biases[1]); i < count; i++)
        bias[i] = is_shown(mask, a, i / keys / rows, i / keys % rows, i % keys) ? 0 : filter;
    return true;
}

int64_t places_in_use(const Cache *c) { return tensor_present(c->length) ? tensor_int(c->length, 0) : c->past.dims[2]; }

Dim cached_sizes(Ctx *cx, Dim past, const Type *length, Dim fresh, Dim *keys) {
    *keys = dim_add(cx, type_present(length) ? type_item(length, 0) : past, fresh);
    return type_present(length) ? past : *keys;
}

static bool use_shared_buffer(Ctx *cx, const Cache *c, Tensor *fresh) {
    int64_t heads = fresh->dims[1], count = fresh->dims[2], size = fresh->dims[3], room = c->past.dims[2],
            used = places_in_use(c);
    size_t row_bytes = size * sizeof(float);
    Tensor all;
    if (used < 0 || used + count > room)
        return fail(cx, E_BAD_DATA, "%" PRId64 " past tokens leave no room in a cache of %" PRId64, used, room);
    if (!tensor_alloc(cx, &all, DT_FLOAT, INTS(fresh->dims[0], heads, used + count, size))) return false;
    fill_output(&c->present, &c->past);
    for (int64_t head = 0; head < fresh->dims[0] * heads && ok(cx); head++) {
        for (int64_t place = 0, b = head / heads; place < used; place++) {
            int64_t width = c->beams ? c->beams->dims[1] : 1,
                    beam = c->beams ? tensor_int(c->beams, b * room + place) : 0;
            if (beam < 0 || beam >= width) fail(cx, E_BAD_DATA, "cache_indirection names a beam that does not exist");
            int64_t source = ok(cx) ? head + (beam - b % width) * heads : head;
            memcpy(tensor_at(&all, (head * (used + count) + place) * size),
                   tensor_at(&c->past, (source * room + place) * size), row_bytes);
        }
        const void *rows = tensor_at(fresh, head * count * size);
        memcpy(tensor_at(&all, (head * (used + count) + used) * size), rows, count * row_bytes);
        if (tensor_present(&c->present))
            memcpy(tensor_at(&c->present, (head * room + used) * size), rows, count * row_bytes);
    }
    tensor_release(fresh);
    *fresh = all;
    return ok(cx);
}

bool use_cache(Ctx *cx, const Node *n, const Cache *c, Tensor *fresh) {
    if (tensor_present(c->length)) return use_shared_buffer(cx, c, fresh);
    if (!prepend_past(cx, n, &c->past, fresh)) return false;
    fill_output(&c->present, fresh);
    return true;
}

bool attend_masked(Ctx *cx, const Node *n, const Tensor *mask, const Tensor *bias, int64_t past, Attention *a,
                   const Tensor *y) {
    a->scale = attr_float(n, "scale") ? attr_float(n, "scale") : 1 / sqrt((double)a->q.dims[3]);
    if (attr_int(n, "unidirectional") && a->q.dims[2] > 1)
        a->first_query_places = same_for_each(cx, a->q.dims[0], past);
    if (tensor_present(bias) && bias->rank && bias->dims[bias->rank - 1] > a->k.dims[2])
        return fail(cx, E_BAD_DATA, "attention_bias is longer than the keys");
    return take_bias(cx, bias, DT_FLOAT, &a->biases[0]) && take_key_mask(cx, n, mask, a) && attend(cx, a, y);
}
