#include <inttypes.h>

#include "core/formats/tensorflow/ops.h"

Value *tf_index_list(Builder *b, Value *v) {
    v = tf_indices(b, v);
    return v && v->type.rank == 1 ? v : build_reshape(b, v, INTS(-1));
}

Value *tf_size(Builder *b, Value *x, int64_t axis) {
    if (axis == -1) return build(b, "Shape", VALUES(x), ATTRS(int_attr("start", axis)));
    return build(b, "Shape", VALUES(x),
                 ATTRS(int_attr("start", axis), int_attr("end", axis < INT64_MAX ? axis + 1 : axis)));
}

Value *tf_extent(Builder *b, Value *x, int64_t axis) {
    return pick_along(b, BUILD(b, "Shape", x), 0, build_int(b, axis));
}

Value *tf_count_to(Builder *b, Value *count) { return BUILD(b, "Range", build_int(b, 0), count, build_int(b, 1)); }

Value *tf_reshape(Builder *b, Value *x, Values lists) {
    return build(b, "Reshape", VALUES(x, build_concat(b, lists, 0)), ATTRS(int_attr("allowzero", 1)));
}

/* ONNX Runtime has no Where for booleans. */
Value *tf_where(Builder *b, Value *condition, Value *then, Value *otherwise) {
    if (!then || then->type.dtype != DT_BOOL) return BUILD(b, "Where", condition, then, otherwise);
    return BUILD(b, "Or", BUILD(b, "And", condition, then), BUILD(b, "And", BUILD(b, "Not", condition), otherwise));
}

Value *tf_extreme(Builder *b, DType dtype, bool highest) {
    if (dtype == DT_INT64) return build_int(b, highest ? INT64_MAX : INT64_MIN);
    return build_scalar(b, dtype, highest ? dtypes[dtype].highest : dtypes[dtype].lowest);
}

Value *tf_slice(Builder *b, Value *x, int64_t axis, int64_t start, int64_t end, int64_t step) {
    return BUILD(b, "Slice", x, build_ints(b, INTS(start)), build_ints(b, INTS(end)), build_ints(b, INTS(axis)),
                 build_ints(b, INTS(step)));
}

Value *tf_pads(Builder *b, Value *pairs) {
    return build_reshape(b, build_transpose(b, tf_indices(b, pairs), INTS(1, 0)), INTS(-1));
}

DType take_dtype(SourceOp *op, const char *name, DType fallback) {
    return attrs_find(op->attrs, name) ? tf_dtype(op->cx, take_int(op, name, 0)) : fallback;
}

int take_count(SourceOp *op, const char *name) {
    int64_t count = take_int(op, name, 0);
    if (count >= 0 && count <= MAX_TF_PARTS) return (int)count;
    return fail(op->cx, E_LIMIT, "its %s, %" PRId64 ", is not within the limit of %d", name, count, MAX_TF_PARTS);
}

bool take_channels_last(SourceOp *op) { return take_choice(op, "data_format", "NHWC NDHWC NCHW NCDHW") < 2; }

Value *tf_channels_first(Builder *b, Value *x, int rank, bool channels_last) {
    return channels_last ? build_transpose(b, x, rank == 5 ? INTS(0, 4, 1, 2, 3) : INTS(0, 3, 1, 2)) : x;
}

Value *tf_channels_back(Builder *b, Value *x, int rank, bool channels_last) {
    return channels_last ? build_transpose(b, x, rank == 5 ? INTS(0, 2, 3, 4, 1) : INTS(0, 2, 3, 1)) : x;
}
