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

enum { REPLACE, ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM };

static Value *scattered(Builder *b, Value *x, Value *indices, Value *updates, const char *reduction) {
    return build(b, "ScatterND", VALUES(x, tf_indices(b, indices), updates),
                 ATTRS(string_attr("reduction", reduction)));
}

static void scatter_into(SourceOp *op, Value *x, Value *indices, Value *updates) {
    static const char *const reductions[] = {[REPLACE] = "none", [ADD] = "add",     [SUBTRACT] = "add",
                                             [MULTIPLY] = "mul", [MAXIMUM] = "max", [MINIMUM] = "min"};
    Builder *b = op->b;
    int kind = op->mapping->variant;
    take_index_policy(op);
    if (kind == SUBTRACT) updates = BUILD(b, "Sub", scalar_like(op, updates, 0), updates);
    if (kind != DIVIDE) {
        give(op, scattered(b, x, indices, updates, reductions[kind]));
        return;
    }
    Value *ones = filled_with(b, BUILD(b, "Shape", x), op->in.at[0]->type.dtype, 1);
    give(op, BUILD(b, "Div", x, scattered(b, ones, indices, updates, "mul")));
}

static void tensor_scatter(SourceOp *op) { scatter_into(op, op->in.at[0], op->in.at[1], op->in.at[2]); }

static void scatter_nd(SourceOp *op) {
    Value *zeros = filled_with(op->b, tf_indices(op->b, op->in.at[2]), op->in.at[1]->type.dtype, 0);
    scatter_into(op, zeros, op->in.at[0], op->in.at[1]);
}

/* These write into a variable and give its new contents. Freezing leaves them a constant, which keeps no state. */
static void frozen_scatter(SourceOp *op) {
    if (tf_check_pure(translator_of(op), node_of(op))) tensor_scatter(op);
}

/* The same with an index for each row, and updates that may be one number. */
static void frozen_scatter_rows(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *indices = op->in.at[1];
    if (!tf_check_pure(translator_of(op), node_of(op))) return;
    Values sizes = VALUES(BUILD(b, "Shape", indices), build(b, "Shape", VALUES(x), ATTRS(int_attr("start", 1))));
    scatter_into(op, x, with_axes(b, indices, INTS(-1)), BUILD(b, "Expand", op->in.at[2], build_concat(b, sizes, 0)));
}

/* An axis may be named more than once. */
static void roll(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *shifts = tf_index_list(b, op->in.at[1]);
    Ints axes = known_ints(op, op->in.at[2], "axis");
    for (int i = 0; i < axes.count && in_time(op->cx); i++) {
        Value *size = tf_size(b, x, axes.at[i]), *axis = build_ints(b, INTS(axes.at[i]));
        Value *cut = BUILD(b, "Mod", BUILD(b, "Neg", slice_axis(b, shifts, 0, i, i + 1)),
                           BUILD(b, "Max", size, build_int(b, 1)));
        Value *tail = BUILD(b, "Slice", x, cut, size, axis),
              *head = BUILD(b, "Slice", x, build_ints(b, INTS(0)), cut, axis);
        x = build_concat(b, VALUES(tail, head), (int)axes.at[i]);
    }
    give(op, x);
}

static void where(SourceOp *op) {
    if (op->in.at[0]->type.rank == 0) unsupported(op, "a scalar operand");
    give(op, build_transpose(op->b, BUILD(op->b, "NonZero", op->in.at[0]), INTS(1, 0)));
}

#define FROZEN "ScatterND, if the variable is frozen"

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
    {"TensorScatterSub", tensor_scatter, "ScatterND", 3, .variant = SUBTRACT},
    {"ScatterNdNonAliasingAdd", tensor_scatter, "ScatterND", 3, .variant = ADD},
    {"ScatterNdUpdate", frozen_scatter, FROZEN, 3, "use_locking", REPLACE},
    {"ScatterNdAdd", frozen_scatter, FROZEN, 3, "use_locking", ADD},
    {"ScatterNdSub", frozen_scatter, FROZEN, 3, "use_locking", SUBTRACT},
    {"ScatterNdMax", frozen_scatter, FROZEN, 3, "use_locking", MAXIMUM},
    {"ScatterNdMin", frozen_scatter, FROZEN, 3, "use_locking", MINIMUM},
    {"ScatterUpdate", frozen_scatter_rows, FROZEN, 3, "use_locking", REPLACE},
    {"ScatterAdd", frozen_scatter_rows, FROZEN, 3, "use_locking", ADD},
    {"ScatterSub", frozen_scatter_rows, FROZEN, 3, "use_locking", SUBTRACT},
    {"ScatterMul", frozen_scatter_rows, FROZEN, 3, "use_locking", MULTIPLY},
    {"ScatterDiv", frozen_scatter_rows, FROZEN, 3, "use_locking", DIVIDE},
    {"ScatterMax", frozen_scatter_rows, FROZEN, 3, "use_locking", MAXIMUM},
    {"ScatterMin", frozen_scatter_rows, FROZEN, 3, "use_locking", MINIMUM},
    {"Roll", roll, "Slice, Concat", 3},
    {"Where", where, "NonZero, Transpose", 1},
    {0},
};
