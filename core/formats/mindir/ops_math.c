/* Products of matrices, reductions and sorting. */
#include "core/formats/import/layers.h"
#include "core/formats/mindir/mindir.h"

static Value *last_two_swapped(SourceOp *op, Value *x) {
    int rank = known_rank(op, x);
    if (rank < 2) return x;
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return build_transpose(op->b, x, (Ints){COPY(op->cx, perm, rank), rank});
}

static void matmul(SourceOp *op) {
    Value *x = op->in.at[0], *y = op->in.at[1];
    if (take_int(op, "transpose_a", 0)) x = last_two_swapped(op, x);
    if (take_int(op, "transpose_b", 0)) y = last_two_swapped(op, y);
    give(op, BUILD(op->b, "MatMul", x, y));
}

static void dense(SourceOp *op) {
    Value *y = BUILD(op->b, "MatMul", op->in.at[0], last_two_swapped(op, op->in.at[1]));
    give(op, input_or_null(op, 2) ? BUILD(op->b, "Add", y, op->in.at[2]) : y);
}

static Value *reduced(SourceOp *op, const char *op_type, Value *x) {
    Ints axes = take_ints(op, "axis", NO_INTS);
    bool keeps = take_int(op, "keep_dims", 0);
    return take_int(op, "skip_mode", 0) && !axes.count ? x : reduce_axes(op->b, op_type, x, axes, keeps);
}

static void reduce(SourceOp *op) {
    give(op, reduced(op, op->mapping->becomes, build_cast(op->b, op->in.at[0], ms_result_dtype(op))));
}

static void norm(SourceOp *op) {
    int64_t p = take_int(op, "p", 2);
    if (p != 1 && p != 2) unsupported(op, "a p other than 1 or 2");
    Value *y = reduced(op, p == 1 ? "ReduceL1" : "ReduceL2", op->in.at[0]);
    give(op, BUILD(op->b, "Max", y, scalar_like(op, y, take_float(op, "epsilon", 1e-12F))));
}

enum { ANY, ALL };

/* ONNX reduces no booleans at this opset, so the exceptions are counted. */
static void reduce_truth(SourceOp *op) {
    Builder *b = op->b;
    bool all = op->mapping->variant == ALL;
    Value *x = build_cast(b, op->in.at[0], DT_BOOL);
    Value *found = build_cast(b, reduced(op, "ReduceSum", ms_indices(op, all ? BUILD(b, "Not", x) : x)), DT_BOOL);
    give(op, all ? BUILD(b, "Not", found) : found);
}

static void position(SourceOp *op) {
    Attrs attrs = ATTRS(int_attr("axis", take_int(op, "axis", -1)), int_attr("keepdims", 0));
    give(op, build(op->b, op->mapping->becomes, op->in, attrs));
}

enum { LEAST, GREATEST };

static void position_and_value(SourceOp *op) {
    bool greatest = op->mapping->variant == GREATEST, keeps = take_int(op, "keep_dims", 0);
    int64_t axis = take_int(op, "axis", 0);
    ms_give_part(op, build(op->b, greatest ? "ArgMax" : "ArgMin", op->in,
                           ATTRS(int_attr("axis", axis), int_attr("keepdims", keeps))));
    ms_give_part(op, reduce_axes(op->b, greatest ? "ReduceMax" : "ReduceMin", op->in.at[0], INTS(axis), keeps));
}

static void give_top(SourceOp *op, Value *count, int64_t axis, bool largest) {
    Values operands = VALUES(op->in.at[0], build_reshape(op->b, ms_indices(op, count), INTS(1)));
    const Node *n = build_node(op->b, "TopK", operands, ATTRS(int_attr("axis", axis), int_attr("largest", largest)), 2);
    for (int i = 0; n && i < n->out_count; i++) ms_give_part(op, n->out[i]);
}

static void top_k(SourceOp *op) { give_top(op, op->in.at[1], -1, true); }

static void sort(SourceOp *op) {
    Builder *b = op->b;
    int64_t axis = take_int(op, "axis", -1);
    give_top(op, pick_along(b, BUILD(b, "Shape", op->in.at[0]), 0, build_int(b, axis)), axis,
             take_int(op, "descending", 0));
}

static void softmax(SourceOp *op) {
    Ints axes = take_ints(op, "axis", INTS(-1));
    if (axes.count != 1)
        unsupported(op, "more than one axis");
    else
        give(op, build(op->b, op->mapping->becomes, op->in, ATTRS(int_attr("axis", axes.at[0]))));
}

const Mapping ms_math_ops[] = {
    {"MatMul", matmul, "MatMul", 2, "transpose_x1 transpose_x2"},
    {"BatchMatMul", matmul, "MatMul", 2, "transpose_x1 transpose_x2 adj_x1 adj_x2"},
    {"MatMulExt", matmul, "MatMul", 2},
    {"BatchMatMulExt", matmul, "MatMul", 2},
    {"Dense", dense, "MatMul, Add", 2, "has_bias"},
    {"ReduceMax", reduce, "ReduceMax", 1},
    {"ReduceMean", reduce, "ReduceMean", 1},
    {"MeanExt", reduce, "ReduceMean", 1},
    {"ReduceMin", reduce, "ReduceMin", 1},
    {"ReduceProd", reduce, "ReduceProd", 1},
    {"ReduceSum", reduce, "ReduceSum", 1},
    {"SumExt", reduce, "ReduceSum", 1},
    {"LpNorm", norm, "ReduceL1 or ReduceL2, Max", 1},
    {"ReduceAll", reduce_truth, "Cast, ReduceSum", 1, NULL, ALL},
    {"ReduceAny", reduce_truth, "Cast, ReduceSum", 1, NULL, ANY},
    {"Argmax", position, "ArgMax", 1},
    {"Argmin", position, "ArgMin", 1},
    {"ArgMaxWithValue", position_and_value, "ArgMax, ReduceMax", 1, "dimension", GREATEST},
    {"ArgMinWithValue", position_and_value, "ArgMin, ReduceMin", 1, "dimension", LEAST},
    {"TopK", top_k, "TopK", 2, "sorted"},
    {"Sort", sort, "TopK", 1},
    {"CumSum", translate_cumulative_sum, "CumSum", 2},
    {"Softmax", softmax, "Softmax", 1},
    {"LogSoftmax", softmax, "LogSoftmax", 1},
    {0},
};
