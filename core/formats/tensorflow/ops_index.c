/* Slicing, gathering and scattering. */
#include "core/formats/tensorflow/ops.h"

static void reverse(SourceOp *op) {
    Value *x = op->in.at[0];
    Ints axes = known_ints(op, op->in.at[1], "axis");
    for (int i = 0; i < axes.count && i <= MAX_RANK; i++) x = tf_slice(op->b, x, axes.at[i], -1, INT64_MIN, -1);
    give(op, x);
}

static void reverse_sequence(SourceOp *op) {
    int64_t time = take_int(op, "seq_dim", 0), batch = take_int(op, "batch_dim", 0);
    if ((time | batch) != 1) unsupported(op, "a seq_dim or batch_dim beyond the first two axes");
    Attrs attrs = ATTRS(int_attr("time_axis", time), int_attr("batch_axis", batch));
    give(op, build(op->b, "ReverseSequence", VALUES(op->in.at[0], tf_indices(op->b, op->in.at[1])), attrs));
}

static void gather(SourceOp *op) {
    Value *x = op->in.at[0], *indices = op->in.at[1];
    int64_t batch = take_int(op, "batch_dims", 0);
    if (batch < 0) batch += known_rank(op, indices);
    int64_t axis = op->in.count > 2 ? known_int(op, op->in.at[2], "axis") : batch;
    give(op, gather_batched(op, x, indices, axis, batch));
}

static void take_index_policy(SourceOp *op) {
    if (*take_string(op, "bad_indices_policy", "")) take_choice(op, "bad_indices_policy", "DEFAULT ERROR");
}

static void gather_nd(SourceOp *op) {
    take_index_policy(op);
    give(op, BUILD(op->b, "GatherND", op->in.at[0], tf_indices(op->b, op->in.at[1])));
}

enum { REPLACE, ADD, MAXIMUM, MINIMUM };

static void scatter_into(SourceOp *op, Value *x, Value *indices, Value *updates) {
    static const char *const reductions[] = {[REPLACE] = "none", [ADD] = "add", [MAXIMUM] = "max", [MINIMUM] = "min"};
    take_index_policy(op);
    give(op, build(op->b, "ScatterND", VALUES(x, tf_indices(op->b, indices), updates),
                   ATTRS(string_attr("reduction", reductions[op->mapping->variant]))));
}

static void tensor_scatter(SourceOp *op) { scatter_into(op, op->in.at[0], op->in.at[1], op->in.at[2]); }

static void scatter_nd(SourceOp *op) {
    Value *zeros = filled_with(op->b, tf_indices(op->b, op->in.at[2]), op->in.at[1]->type.dtype, 0);
    scatter_into(op, zeros, op->in.at[0], op->in.at[1]);
}

static void where(SourceOp *op) {
    if (op->in.at[0]->type.rank == 0) unsupported(op, "a scalar operand");
    give(op, build_transpose(op->b, BUILD(op->b, "NonZero", op->in.at[0]), INTS(1, 0)));
}

const Mapping tf_index_ops[] = {
    {"Slice", translate_slice, "Slice", 3},
    {"StridedSlice", translate_strided_slice, "Slice, Gather, Unsqueeze", 4},
    {"ReverseV2", reverse, "Slice", 2},
    {"ReverseSequence", reverse_sequence, "ReverseSequence", 2},
    {"Gather", gather, "Gather", 2, "validate_indices"},
    {"GatherV2", gather, "Gather", 3},
    {"ResourceGather", gather, "Gather", 2, "validate_indices dtype"},
    {"GatherNd", gather_nd, "GatherND", 2},
    {"ScatterNd", scatter_nd, "ScatterND", 3, .variant = ADD},
    {"TensorScatterUpdate", tensor_scatter, "ScatterND", 3, .variant = REPLACE},
    {"TensorScatterAdd", tensor_scatter, "ScatterND", 3, .variant = ADD},
    {"TensorScatterMax", tensor_scatter, "ScatterND", 3, .variant = MAXIMUM},
    {"TensorScatterMin", tensor_scatter, "ScatterND", 3, .variant = MINIMUM},
    {"Where", where, "NonZero, Transpose", 1},
    {0},
};
