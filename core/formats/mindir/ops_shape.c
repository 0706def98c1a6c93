/* Operators that move elements, or make them from a shape. */
#include "core/formats/import/layers.h"
#include "core/formats/mindir/mindir.h"

static Value *index_list(SourceOp *op, Value *v) {
    v = ms_indices(op, v);
    return v && v->type.rank == 1 ? v : build_reshape(op->b, v, INTS(-1));
}

static void reshape(SourceOp *op) { give(op, BUILD(op->b, "Reshape", op->in.at[0], index_list(op, op->in.at[1]))); }

static void to_scalar(SourceOp *op) { give(op, build_reshape(op->b, op->in.at[0], NO_INTS)); }

static void flatten_axes(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    int rank = known_rank(op, x), first = axis_within(op, take_int(op, "start_dim", 0), rank ? rank : 1);
    int last = axis_within(op, take_int(op, "end_dim", -1), rank ? rank : 1);
    Value *before = build(b, "Shape", op->in, ATTRS(int_attr("end", first)));
    Value *after = build(b, "Shape", op->in, ATTRS(int_attr("start", last + 1)));
    give(op, BUILD(b, "Reshape", x, build_concat(b, VALUES(before, build_ints(b, INTS(-1)), after), 0)));
}

static void expand_dims(SourceOp *op) {
    give(op, with_axes(op->b, op->in.at[0], known_ints(op, op->in.at[1], "axis")));
}

static void transpose(SourceOp *op) {
    Ints given = known_ints(op, op->in.at[1], "perm");
    int64_t *perm = NEW(op->cx, int64_t, given.count);
    for (int i = 0; i < given.count; i++) perm[i] = axis_within(op, given.at[i], given.count);
    give(op, build(op->b, "Transpose", VALUES(op->in.at[0]), ATTRS(ints_attr("perm", (Ints){perm, given.count}))));
}

static void concat(SourceOp *op) {
    Values parts = ms_parts(op);
    EACH(part, parts) *part = build_cast(op->b, *part, ms_result_dtype(op));
    give(op, build(op->b, "Concat", parts, ATTRS(int_attr("axis", take_int(op, "axis", 0)))));
}

static void stack(SourceOp *op) {
    int64_t axis = take_int(op, "axis", 0);
    Values parts = ms_parts(op);
    EACH(part, parts) *part = with_axes(op->b, *part, INTS(axis));
    give(op, build(op->b, "Concat", parts, ATTRS(int_attr("axis", axis))));
}

static int part_count(SourceOp *op, int64_t count) {
    if (count >= 1 && count <= MAX_TUPLE_ITEMS) return (int)count;
    return fail(op->cx, E_LIMIT, "the number of its parts must be from 1 to %d", MAX_TUPLE_ITEMS);
}

static void unstack(SourceOp *op) {
    Value *x = op->in.at[0];
    int axis = axis_within(op, take_int(op, "axis", 0), known_rank(op, x));
    int count = part_count(op, known_size(op, x, axis));
    for (int i = 0; i < count; i++) ms_give_part(op, pick_along(op->b, x, axis, build_int(op->b, i)));
}

static void split(SourceOp *op) {
    int count = part_count(op, take_int(op, "output_num", 1));
    Attrs attrs = ATTRS(int_attr("axis", take_int(op, "axis", 0)), int_attr("num_outputs", count));
    const Node *n = build_node(op->b, "Split", op->in, attrs, count);
    for (int i = 0; n && i < count; i++) ms_give_part(op, n->out[i]);
}

/* Whichever of the tensor and the multiples has fewer axes gets more in front. */
static void tile(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0], *multiples = index_list(op, op->in.at[1]);
    int64_t extra = known_size(op, multiples, 0) - known_rank(op, x);
    if (extra > MAX_RANK) extra = unsupported(op, "so long a list of multiples");
    if (extra < 0)
        multiples = build_concat(b, VALUES(filled_with(b, build_ints(b, INTS(-extra)), DT_INT64, 1), multiples), 0);
    give(op, BUILD(b, "Tile", with_axes(b, x, axis_range(op->cx, 0, (int)extra)), multiples));
}

/* A size of -1 keeps the tensor's own, as 1 does in ONNX. */
static void broadcast(SourceOp *op) {
    Value *shape =
        input_or_null(op, 1) ? index_list(op, op->in.at[1]) : build_ints(op->b, take_ints(op, "shape", NO_INTS));
    take_attr(op, "shape");
    give(op, BUILD(op->b, "Expand", op->in.at[0], BUILD(op->b, "Abs", shape)));
}

static void fill(SourceOp *op) { give(op, BUILD(op->b, "Expand", op->in.at[1], index_list(op, op->in.at[0]))); }

/* The mapping's `variant` is the element. */
static void filled(SourceOp *op) {
    give(op, filled_with(op->b, index_list(op, op->in.at[0]), ms_result_dtype(op), op->mapping->variant));
}

static void filled_like(SourceOp *op) {
    give(op, filled_with(op->b, BUILD(op->b, "Shape", op->in.at[0]), ms_result_dtype(op), op->mapping->variant));
}

static void range(SourceOp *op) {
    EACH(bound, op->in) *bound = build_cast(op->b, *bound, ms_result_dtype(op));
    translate_same(op);
}

static void reverse(SourceOp *op) {
    Builder *b = op->b;
    Value *x = op->in.at[0];
    Ints axes = take_ints(op, "axis", NO_INTS);
    for (int i = 0; i < axes.count && ok(op->cx); i++)
        x = BUILD(b, "Slice", x, build_ints(b, INTS(-1)), build_ints(b, INTS(INT64_MIN)),
                  build_ints(b, INTS(axes.at[i])), build_ints(b, INTS(-1)));
    give(op, x);
}

static void reverse_sequence(SourceOp *op) {
    Attrs attrs =
        ATTRS(int_attr("time_axis", take_int(op, "seq_dim", 0)), int_attr("batch_axis", take_int(op, "batch_dim", 0)));
    give(op, build(op->b, "ReverseSequence", VALUES(op->in.at[0], ms_indices(op, op->in.at[1])), attrs));
}

static void gather(SourceOp *op) {
    Value *x = op->in.at[0], *indices = op->in.at[1];
    int64_t axis = known_int(op, op->in.at[2], "axis"), batch = take_int(op, "batch_dims", 0);
    give(op, gather_batched(op, x, indices, axis, batch));
}

/* The table is one shard of a larger one, and a row that it lacks is zero. */
static void embedding_lookup(SourceOp *op) {
    Builder *b = op->b;
    Value *table = op->in.at[0],
          *rows = BUILD(b, "Sub", ms_indices(op, op->in.at[1]), build_int(b, take_int(op, "offset", 0)));
    Value *nearest = BUILD(b, "Clip", rows, build_int(b, 0), build_int(b, known_size(op, table, 0) - 1));
    Value *held = with_axes(b, BUILD(b, "Equal", rows, nearest), axis_range(op->cx, 1 - known_rank(op, table), 0));
    give(op, BUILD(b, "Where", held, pick_along(b, table, 0, nearest), scalar_like(op, table, 0)));
}

static void gather_elements(SourceOp *op) {
    Attrs attrs = ATTRS(int_attr("axis", known_int(op, op->in.at[1], "dim")));
    give(op, build(op->b, "GatherElements", VALUES(op->in.at[0], op->in.at[2]), attrs));
}

static void gather_nd(SourceOp *op) { give(op, BUILD(op->b, "GatherND", op->in.at[0], ms_indices(op, op->in.at[1]))); }

static void nonzero(SourceOp *op) {
    give(op, build_transpose(op->b, BUILD(op->b, "NonZero", op->in.at[0]), INTS(1, 0)));
}

static void masked_select(SourceOp *op) {
    Builder *b = op->b;
    Value *x = BUILD(b, "Expand", op->in.at[0], BUILD(b, "Shape", op->in.at[1]));
    Value *mask = BUILD(b, "Expand", op->in.at[1], BUILD(b, "Shape", x));
    give(op, BUILD(b, "Compress", x, build_reshape(b, mask, INTS(-1))));
}

enum { REPLACES, ADDS };

static void scatter_into(SourceOp *op, Value *x, Value *indices, Value *updates) {
    Attrs attrs = ATTRS(string_attr("reduction", op->mapping->variant == ADDS ? "add" : "none"));
    give(op, build(op->b, "ScatterND", VALUES(x, ms_indices(op, indices), updates), attrs));
}

static void scatter(SourceOp *op) { scatter_into(op, op->in.at[0], op->in.at[1], op->in.at[2]); }

static void scatter_into_zeros(SourceOp *op) {
    scatter_into(op, filled_with(op->b, index_list(op, op->in.at[2]), ms_result_dtype(op), 0), op->in.at[0],
                 op->in.at[1]);
}

/* ONNX's OneHot would count a negative index from the end, where this one matches nothing. */
static void one_hot(SourceOp *op) {
    Builder *b = op->b;
    int rank = known_rank(op, op->in.at[0]) + 1, axis = axis_within(op, take_int(op, "axis", -1), rank);
    Value *classes = BUILD(b, "Range", build_int(b, 0), ms_indices(op, op->in.at[1]), build_int(b, 1));
    Value *hot = BUILD(b, "Equal", with_axes(b, ms_indices(op, op->in.at[0]), INTS(axis)),
                       with_axes(b, classes, axis_range(op->cx, 1, rank - axis)));
    give(op, BUILD(b, "Where", hot, op->in.at[2], op->in.at[3]));
}

enum { LOWER, UPPER };

static void triangle(SourceOp *op) {
    Value *diagonal = build_int(op->b, take_int(op, "diagonal", 0));
    give(op, build(op->b, "Trilu", VALUES(op->in.at[0], diagonal), ATTRS(int_attr("upper", op->mapping->variant))));
}

static void move_blocks(SourceOp *op) {
    ms_take_channels_first(op);
    give(op, build(op->b, op->mapping->becomes, op->in, ATTRS(int_attr("blocksize", take_int(op, "block_size", 0)))));
}

const Mapping ms_shape_ops[] = {
    {"Shape", translate_same, "Shape", 1},
    {"TensorShape", translate_same, "Shape", 1},
    {"Reshape", reshape, "Reshape", 2},
    {"TensorToScalar", to_scalar, "Reshape", 1},
    {"Flatten", translate_same, "Flatten", 1},
    {"FlattenExt", flatten_axes, "Reshape", 1},
    {"ExpandDims", expand_dims, "Unsqueeze", 2},
    {"ExpandDimsView", expand_dims, "Unsqueeze", 2},
    {"Squeeze", translate_squeeze, "Squeeze", 1},
    {"Transpose", transpose, "Transpose", 2},
    {"TransposeView", transpose, "Transpose", 2},
    {"Concat", concat, "Concat", 1, "inputNums N"},
    {"Stack", stack, "Unsqueeze, Concat", 1, "num N"},
    {"Unstack", unstack, "Gather", 1, "num"},
    {"Split", split, "Split", 1, "num_split size_splits"},
    {"Tile", tile, "Tile", 2},
    {"BroadcastTo", broadcast, "Expand", 1},
    {"FillV2", fill, "Expand", 2},
    {"Zeros", filled, "ConstantOfShape", 1, NULL, 0},
    {"Ones", filled, "ConstantOfShape", 1, NULL, 1},
    {"ZerosLike", filled_like, "ConstantOfShape", 1, NULL, 0},
    {"OnesLike", filled_like, "ConstantOfShape", 1, NULL, 1},
    {"Range", range, "Range", 3, "maxlen"},
    {"Slice", translate_slice, "Slice", 3},
    {"StridedSlice", translate_strided_slice, "Slice, Gather, Unsqueeze", 4},
    {"ReverseV2", reverse, "Slice", 1},
    {"ReverseSequence", reverse_sequence, "ReverseSequence", 2},
    {"Gather", gather, "Gather", 3},
    {"EmbeddingLookup", embedding_lookup, "Gather, Where", 2},
    {"GatherD", gather_elements, "GatherElements", 3},
    {"GatherNd", gather_nd, "GatherND", 2},
    {"NonZero", nonzero, "NonZero, Transpose", 1},
    {"MaskedSelect", masked_select, "Compress", 2},
    {"TensorScatterUpdate", scatter, "ScatterND", 3, NULL, REPLACES},
    {"TensorScatterAdd", scatter, "ScatterND", 3, NULL, ADDS},
    {"ScatterNd", scatter_into_zeros, "ScatterND", 3, NULL, ADDS},
    {"OneHot", one_hot, "Range, Equal, Where", 4},
    {"Tril", triangle, "Trilu", 1, NULL, LOWER},
    {"Triu", triangle, "Trilu", 1, NULL, UPPER},
    {"DepthToSpace", move_blocks, "DepthToSpace", 1},
    {"SpaceToDepth", move_blocks, "SpaceToDepth", 1},
    {0},
};
