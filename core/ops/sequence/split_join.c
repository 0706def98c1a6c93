/* SplitToSequence and ConcatFromSequence: between one tensor and the sequence of its parts. */
#include <inttypes.h>

#include "core/ops/delegate.h"
#include "core/ops/expect.h"

static bool drops_axis(const Node *n, bool has_split) { return !has_split && !attr_int(n, "keepdims"); }

/* The size that all parts provably have along the axis. */
static Dim common_part_size(Dim whole, const Type *split) {
    if (!type_present(split)) return dim_of(1);
    Dim first = type_item(split, 0);
    if (split->rank == 0) {
        bool even =
            dim_is_number(whole) && dim_is_number(first) && first.number > 0 && whole.number % first.number == 0;
        return even || dim_is(first, 1) ? first : dim_unknown();
    }
    for (int i = 1; i < type_length(split); i++)
        if (!dim_same(first, type_item(split, i))) return dim_unknown();
    return first;
}

static bool split_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    int axis;
    out[0] = in[0];
    out[0].kind = KIND_SEQUENCE;
    if (in[1].rank > 1) return expect_rank(cx, &in[1], 1, "split");
    if (!type_has_rank(&in[0])) return true;
    if (!wrap_axis(cx, attr_int(n, "axis"), in[0].rank, &axis)) return false;
    out[0].dims[axis] = common_part_size(in[0].dims[axis], &in[1]);
    if (drops_axis(n, type_present(&in[1])))
        memmove(out[0].dims + axis, out[0].dims + axis + 1, (--out[0].rank - axis) * sizeof(Dim));
    return true;
}

static bool count_parts(Ctx *cx, const Tensor *split, int64_t whole, int64_t *count) {
    if (!tensor_present(split) || split->rank == 0) {
        int64_t step = tensor_present(split) ? tensor_int(split, 0) : 1;
        if (step < 1) return fail(cx, E_BAD_DATA, "split is %" PRId64 ", and must be positive", step);
        *count = whole / step + (whole % step != 0);
        return true;
    }
    Ints sizes = tensor_ints(cx, split);
    int64_t left = whole;
    EACH(size, sizes) left = *size < 0 || left < 0 ? -1 : left - *size;
    *count = sizes.count;
    return left == 0 || fail(cx, E_BAD_DATA, "the parts %s do not add up to %" PRId64, ints_text(cx, sizes), whole);
}

static bool cut_part(Ctx *cx, const Tensor *x, int axis, int64_t start, int64_t size, Tensor *part) {
    Tensor shape = *x;
    shape.dims[axis] = size;
    if (!tensor_alloc(cx, part, x->dtype, tensor_dims(&shape))) return false;
    int64_t outer = tensor_count(part) ? tensor_span(x, 0, axis) : 0, inner = tensor_span(x, axis + 1, x->rank);
    for (int64_t o = 0; o < outer; o++)
        memcpy(tensor_at(part, o * size * inner), tensor_at(x, (o * x->dims[axis] + start) * inner),
               size * inner * dtype_size(x->dtype));
    return true;
}

static bool split_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Tensor *x = &in[0], *split = &in[1];
    int axis;
    int64_t count = 0, start = 0;
    if (!wrap_axis(cx, attr_int(n, "axis"), x->rank, &axis) || !count_parts(cx, split, x->dims[axis], &count) ||
        !sequence_alloc(cx, &out[0], x->dtype, count))
        return false;
    for (int64_t i = 0; i < count; i++) {
        Tensor *part = (Tensor *)out[0].data + i;
        int64_t size = tensor_present(split) ? tensor_int(split, split->rank ? i : 0) : 1;
        if (size > x->dims[axis] - start) size = x->dims[axis] - start;
        if (!cut_part(cx, x, axis, start, size, part)) return false;
        start += size;
        if (drops_axis(n, tensor_present(split)))
            memmove(part->dims + axis, part->dims + axis + 1, (--part->rank - axis) * sizeof *part->dims);
    }
    return true;
}

static bool join_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    bool stacks = attr_int(n, "new_axis") != 0;
    int axis;
    if (!type_has_rank(&in[0])) return true;
    if (!set_rank(cx, &out[0], in[0].rank + stacks) || !wrap_axis(cx, attr_int(n, "axis"), out[0].rank, &axis))
        return false;
    for (int i = 0; i < out[0].rank; i++)
        if (i != axis) out[0].dims[i] = in[0].dims[i - (stacks && i > axis)];
    return true;
}

static bool insert_axis(Ctx *cx, Tensor *item, int64_t at) {
    int axis;
    if (item->rank == MAX_RANK) return fail(cx, E_LIMIT, "its result is past the limit of rank %d", MAX_RANK);
    if (!wrap_axis(cx, at, item->rank + 1, &axis)) return false;
    memmove(item->dims + axis + 1, item->dims + axis, (item->rank++ - axis) * sizeof *item->dims);
    item->dims[axis] = 1;
    return true;
}

static bool join_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int count = (int)in[0].dims[0];
    if (count == 0) return fail(cx, E_BAD_DATA, "its sequence is empty");
    Tensor *items = memcpy(TEMP(cx, Tensor, count), in[0].data, count * sizeof(Tensor));
    int64_t axis = attr_int(n, "axis");
    for (int i = 0; i < count && attr_int(n, "new_axis"); i++)
        if (!insert_axis(cx, &items[i], axis)) return false;
    return delegate_run(cx, n, "Concat", ATTRS(int_attr("axis", axis)), items, count, &out[0]);
}

const OpDef split_join_ops[] = {
    {.name = "SplitToSequence",
     .since = 11,
     .types = PLAIN_TYPES,
     BFLOAT16_SINCE(24),
     .operands = OPERANDS({"input"}, {"split", INDICES, OPTIONAL}),
     .attrs = ATTR_DEFS(INT_ATTR("axis", 0), INT_ATTR("keepdims", 1)),
     .flags = OP_ALLOCATES | OP_EXACT | OP_UNALIGNED,
     .shape = split_shape,
     .eval = split_eval},
    {.name = "ConcatFromSequence",
     .since = 11,
     .types = PLAIN_TYPES,
     .operands = OPERANDS({"input_sequence", .kind = KIND_SEQUENCE}),
     .attrs = ATTR_DEFS(REQUIRED_ATTR("axis", INT), INT_ATTR("new_axis", 0)),
     .flags = OP_ALLOCATES | OP_EXACT,
     .shape = join_shape,
     .eval = join_eval},
    {0},
};
