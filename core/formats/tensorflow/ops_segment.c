/* Operators that sort rows into groups: segment reductions, partitions and their stitching. */
#include "core/formats/tensorflow/ops.h"

enum { SUM, MEAN, SQRT_N, PRODUCT, MAXIMUM, MINIMUM };

static Value *shape_from(Builder *b, Value *x, int axis) {
    return build(b, "Shape", VALUES(x), ATTRS(int_attr("start", axis)));
}

/* `x` with one row for each element of `ids`, whose axes it starts with. */
static Value *rows_for(SourceOp *op, Value *x, Value *ids) {
    Builder *b = op->b;
    int rank = known_rank(op, ids);
    if (rank == 1) return x;
    return tf_reshape(b, x, VALUES(tf_index_list(b, BUILD(b, "Size", ids)), shape_from(b, x, rank)));
}

/* One more than the highest, as a list of one; 0 if there is none. */
static Value *count_of_ids(Builder *b, Value *ids) {
    Value *highest = BUILD(b, "ReduceMax", build_concat(b, VALUES(ids, build_ints(b, INTS(-1))), 0));
    return BUILD(b, "Add", highest, build_int(b, 1));
}

/* A list with axes of size 1 after it, so that it has an item for each row of `like`. */
static Value *by_row(SourceOp *op, Value *list, const Value *like) {
    return with_axes(op->b, list, axis_range(op->cx, 1, known_rank(op, like)));
}

/* Reduces each row into the one that `ids` names, of `count` that begin as `start`. ScatterND would spare the expanded
 * indices, but ONNX Runtime shares its rows out among threads, even where they meet. */
static Value *scatter_rows(SourceOp *op, Value *rows, Value *ids, Value *count, Value *start, const char *reduction) {
    Builder *b = op->b;
    Value *all = BUILD(b, "Expand", start, build_concat(b, VALUES(count, shape_from(b, rows, 1)), 0));
    Value *places = BUILD(b, "Expand", by_row(op, ids, rows), BUILD(b, "Shape", rows));
    return build(b, "ScatterElements", VALUES(all, places, rows), ATTRS(string_attr("reduction", reduction)));
}

static Value *segment_sizes(SourceOp *op, Value *ids, Value *count) {
    Value *ones = filled_with(op->b, BUILD(op->b, "Shape", ids), DT_INT64, 1);
    return scatter_rows(op, ones, ids, count, build_int(op->b, 0), "add");
}

/* An empty segment's maximum is the type's lowest number, and its mean 0. */
static Value *reduce_segments(SourceOp *op, Value *rows, Value *ids, Value *count) {
    static const char *const reductions[] = {
        "add", "add", "add", [PRODUCT] = "mul", [MAXIMUM] = "max", [MINIMUM] = "min"};
    Builder *b = op->b;
    int kind = op->mapping->variant;
    DType dtype = op->in.at[0]->type.dtype;
    Value *start = kind >= MAXIMUM ? tf_extreme(b, dtype, kind == MINIMUM) : build_scalar(b, dtype, kind == PRODUCT);
    Value *result = scatter_rows(op, rows, ids, count, start, reductions[kind]);
    if (kind != MEAN && kind != SQRT_N) return result;
    Value *sizes = build_cast(b, BUILD(b, "Max", segment_sizes(op, ids, count), build_int(b, 1)), dtype);
    return BUILD(b, "Div", result, by_row(op, kind == SQRT_N ? BUILD(b, "Sqrt", sizes) : sizes, rows));
}

/* These have no operand for the count, and give 0 as the extreme of an empty segment. */
static void sorted_segments(SourceOp *op) {
    Builder *b = op->b;
    Value *rows = op->in.at[0], *ids = tf_index_list(b, op->in.at[1]), *count = count_of_ids(b, ids);
    Value *result = reduce_segments(op, rows, ids, count);
    if (op->mapping->variant >= MAXIMUM) {
        Value *filled = build_cast(b, segment_sizes(op, ids, count), DT_BOOL);
        result = BUILD(b, "Where", by_row(op, filled, rows), result, scalar_like(op, rows, 0));
    }
    give(op, result);
}

/* A row with a negative id is dropped, by way of one more segment. */
static void unsorted_segments(SourceOp *op) {
    Builder *b = op->b;
    Value *rows = rows_for(op, op->in.at[0], op->in.at[1]), *zero = build_ints(b, INTS(0));
    Value *ids = tf_index_list(b, op->in.at[1]), *count = tf_index_list(b, op->in.at[2]);
    ids = BUILD(b, "Where", BUILD(b, "Less", ids, zero), count, ids);
    Value *result = reduce_segments(op, rows, ids, BUILD(b, "Add", count, build_int(b, 1)));
    give(op, BUILD(b, "Slice", result, zero, count, zero));
}

/* The operands are a table, the rows to take from it, their ids, and perhaps the count. */
static void sparse_segments(SourceOp *op) {
    Builder *b = op->b;
    Value *ids = tf_index_list(b, op->in.at[2]);
    Value *count = op->in.count > 3 ? tf_index_list(b, op->in.at[3]) : count_of_ids(b, ids);
    give(op, reduce_segments(op, pick_along(b, op->in.at[0], 0, op->in.at[1]), ids, count));
}

static void partition(SourceOp *op) {
    Builder *b = op->b;
    Value *rows = rows_for(op, op->in.at[0], op->in.at[1]), *ids = tf_index_list(b, op->in.at[1]);
    for (int part = 0, count = take_count(op, "num_partitions"); part < count; part++)
        give(op, build(b, "Compress", VALUES(rows, BUILD(b, "Equal", ids, build_int(b, part))),
                       ATTRS(int_attr("axis", 0))));
}

/* Of the rows that go to one place the last stays, and ONNX's scatters leave that open. So the highest row number is
 * scattered, and that row gathered. */
static void stitch(SourceOp *op) {
    Builder *b = op->b;
    int parts = op->in.count / 2;
    Values all_places = {0}, all_rows = {0};
    for (int i = 0; i < parts; i++) {
        PUSH(op->cx, all_places, tf_index_list(b, op->in.at[i]));
        PUSH(op->cx, all_rows, rows_for(op, op->in.at[parts + i], op->in.at[i]));
    }
    Value *places = build_concat(b, all_places, 0), *numbers = tf_count_to(b, tf_extent(b, places, 0));
    Value *sources = scatter_rows(op, numbers, places, count_of_ids(b, places), build_int(b, 0), "max");
    give(op, pick_along(b, build_concat(b, all_rows, 0), 0, sources));
}

#define SCATTERS "Expand, ScatterElements"
#define SPARSE(name, inputs, kind) \
    { "SparseSegment" name, sparse_segments, "Gather, " SCATTERS, inputs, "sparse_gradient", kind }

const Mapping tf_segment_ops[] = {
    {"SegmentSum", sorted_segments, SCATTERS, 2, .variant = SUM},
    {"SegmentMean", sorted_segments, SCATTERS, 2, .variant = MEAN},
    {"SegmentProd", sorted_segments, SCATTERS, 2, .variant = PRODUCT},
    {"SegmentMax", sorted_segments, SCATTERS, 2, .variant = MAXIMUM},
    {"SegmentMin", sorted_segments, SCATTERS, 2, .variant = MINIMUM},
    {"SegmentSumV2", unsorted_segments, SCATTERS, 3, .variant = SUM},
    {"SegmentProdV2", unsorted_segments, SCATTERS, 3, .variant = PRODUCT},
    {"SegmentMaxV2", unsorted_segments, SCATTERS, 3, .variant = MAXIMUM},
    {"SegmentMinV2", unsorted_segments, SCATTERS, 3, .variant = MINIMUM},
    {"UnsortedSegmentSum", unsorted_segments, SCATTERS, 3, .variant = SUM},
    {"UnsortedSegmentProd", unsorted_segments, SCATTERS, 3, .variant = PRODUCT},
    {"UnsortedSegmentMax", unsorted_segments, SCATTERS, 3, .variant = MAXIMUM},
    {"UnsortedSegmentMin", unsorted_segments, SCATTERS, 3, .variant = MINIMUM},
    SPARSE("Sum", 3, SUM),
    SPARSE("Mean", 3, MEAN),
    SPARSE("SqrtN", 3, SQRT_N),
    SPARSE("SumWithNumSegments", 4, SUM),
    SPARSE("MeanWithNumSegments", 4, MEAN),
    SPARSE("SqrtNWithNumSegments", 4, SQRT_N),
    {"DynamicPartition", partition, "Equal, Compress", 2},
    {"DynamicStitch", stitch, "Concat, ScatterElements, Gather", 2},
    {"ParallelDynamicStitch", stitch, "Concat, ScatterElements, Gather", 2},
    {0},
};
