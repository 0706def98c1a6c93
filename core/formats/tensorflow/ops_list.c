/* TensorList, and TensorFlow 1's TensorArray, whose `flow` value stands for the list here.
 *
 * A list that is made whole, from a tensor or by a loop, stays one tensor. Any other is a sequence. A mapping's
 * `variant` is the place of the list among its inputs. */
#include "core/formats/tensorflow/ops.h"

static bool is_sequence(const Value *v) { return v && v->type.kind == KIND_SEQUENCE; }
static Value *list_of(const SourceOp *op) { return op->in.at[op->mapping->variant]; }

static Value *split_into_items(Builder *b, Value *stacked) {
    return build(b, "SplitToSequence", VALUES(stacked), ATTRS(int_attr("keepdims", 0)));
}

Value *tf_as_sequence(Translator *t, Value *v) {
    const Meaning *meaning = tf_meaning(t, v);
    if (meaning && meaning->kind == SPECTRUM)
        fail(t->cx, E_UNSUPPORTED, "complex numbers cannot pass through control flow");
    if (!meaning || meaning->kind != STACKED_LIST) return v;
    ListOrigin *origin = COPY(t->cx, &(ListOrigin){v->type.rank > 0 ? v->type.rank - 1 : RANK_UNKNOWN}, 1);
    return tf_mean(t, split_into_items(&t->import->builder, v), (Meaning){LATER_LIST, .origin = origin});
}

static ListOrigin *origin_of(const Translator *t, const Value *list) {
    const Meaning *meaning = tf_meaning(t, list);
    return meaning ? meaning->origin : NULL;
}

Value *tf_succeeds(Translator *t, Value *later, const Value *earlier) {
    return origin_of(t, earlier) ? tf_mean(t, later, (Meaning){LATER_LIST, .origin = origin_of(t, earlier)}) : later;
}

static Value *sequence_of(SourceOp *op) { return tf_as_sequence(translator_of(op), list_of(op)); }

static const int64_t no_sizes[MAX_RANK];

/* Gives the blank items the rank of the real ones, so that every state of the list has one type. */
static void learn_rank(SourceOp *op, const Value *list, int rank) {
    ListOrigin *origin = origin_of(translator_of(op), list);
    if (!origin || rank < 0 || rank >= MAX_RANK || !ok(op->cx)) return;
    if (origin->item_rank != RANK_UNKNOWN && origin->item_rank != rank)
        unsupported(op, "a list with items of different ranks");
    if (origin->blank_shape) node_set_input(op->cx, origin->blank_shape, 1, build_ints(op->b, (Ints){no_sizes, rank}));
    *origin = (ListOrigin){rank};
}

/* The types of the list's earlier states may date from before its rank was known. */
static Value *taken_from(SourceOp *op, const Value *list, Value *x, int added_axes) {
    const ListOrigin *origin = origin_of(translator_of(op), list);
    if (!x) return NULL;
    x->type =
        type_tensor(x->type.dtype, origin && origin->item_rank >= 0 ? origin->item_rank + added_axes : RANK_UNKNOWN);
    for (int axis = 0; axis < x->type.rank; axis++) x->type.dims[axis] = dim_fresh(op->cx);
    return x;
}

/* From an operand `element_shape`, or with none from the attribute of that name. */
static int stated_rank(SourceOp *op, const Value *shape) {
    if (!shape) return tf_dims(op->cx, tf_attr(node_of(op), "element_shape")->shape).count;
    return shape->type.rank == 1 ? type_length(&shape->type) : RANK_UNKNOWN;
}

/* An item that is never set is zeros. Where its size is not known, it is empty, so that a use of it fails. */
static void reserve(SourceOp *op, Value *length, Value *item_shape, DType dtype) {
    Builder *b = op->b;
    int rank = item_shape ? stated_rank(op, item_shape) : RANK_UNKNOWN;
    Value *sizes = rank >= 0 ? BUILD(b, "Max", tf_indices(b, item_shape), build_int(b, 0)) : build_ints(b, INTS(0));
    Value *shape = build_concat(b, VALUES(tf_index_list(b, length), sizes), 0);
    Value *list = split_into_items(b, filled_with(b, shape, dtype, 0));
    if (!list) return;
    ListOrigin *origin = COPY(op->cx, (&(ListOrigin){rank, rank >= 0 ? NULL : shape->producer}), 1);
    give(op, tf_mean(translator_of(op), list, (Meaning){FRESH_LIST, VALUES(length), origin}));
}

static void list_reserve(SourceOp *op) {
    reserve(op, op->in.at[1], op->in.at[0], take_dtype(op, "element_dtype", DT_FLOAT));
}

/* The first output is the handle, which says nothing here. */
static void array_new(SourceOp *op) {
    Ints dims = tf_dims(op->cx, tf_attr(node_of(op), "element_shape")->shape);
    give(op, build_int(op->b, take_int(op, "dynamic_size", 0)));
    reserve(op, op->in.at[0], dims.count >= 0 ? build_ints(op->b, dims) : NULL, take_dtype(op, "dtype", DT_FLOAT));
}

static void empty_list(SourceOp *op) {
    reserve(op, build_int(op->b, 0), op->in.at[0], take_dtype(op, "element_dtype", DT_FLOAT));
}

static void give_stacked(SourceOp *op, Value *x) {
    give(op, tf_mean(translator_of(op), BUILD(op->b, "Identity", x), (Meaning){STACKED_LIST}));
}

static void from_tensor(SourceOp *op) { give_stacked(op, op->in.at[0]); }

/* Only as `unstack` uses it: every place in order, in a list that is still empty. */
static void array_scatter(SourceOp *op) {
    const Node *range = made_by(op->in.at[1], ONNX_Range);
    const Meaning *list = tf_meaning(translator_of(op), list_of(op));
    if (!range || !dim_is(type_item(&range->in[0]->type, 0), 0) || !dim_is(type_item(&range->in[2]->type, 0), 1) ||
        !list || list->kind != FRESH_LIST)
        unsupported(op, "scattering other than by unstack");
    give_stacked(op, op->in.at[2]);
}

static void get_item(SourceOp *op) {
    Value *list = list_of(op), *index = op->in.at[1];
    learn_rank(op, list, stated_rank(op, op->mapping->variant ? NULL : input_or_null(op, 2)));
    give(op, is_sequence(list) ? taken_from(op, list, BUILD(op->b, "SequenceAt", list, index), 0)
                               : pick_along(op->b, list, 0, index));
}

/* In a list that may grow, the place just past the end has nothing to erase. */
static Value *erase_if_present(SourceOp *op, Value *list, Value *index) {
    Builder *b = op->b;
    Graph *outer = b->graph, *branches[2];
    for (int present = 0; present < 2; present++) {
        b->graph = branches[present] = graph_new(op->cx, op->import->model, outer, present ? "then" : "else");
        import_close_graph(op->import, b->graph, VALUES(present ? BUILD(b, "SequenceErase", list, index) : list));
    }
    b->graph = outer;
    Value *present = BUILD(b, "Less", tf_indices(b, index), BUILD(b, "SequenceLength", list));
    return build(b, "If", VALUES(present),
                 ATTRS(graph_attr("then_branch", branches[1]), graph_attr("else_branch", branches[0])));
}

static void give_with_item(SourceOp *op, const Value *list, Value *room, Value *item, Value *index) {
    learn_rank(op, list, item->type.rank);
    give(op, tf_succeeds(translator_of(op), BUILD(op->b, "SequenceInsert", room, item, index), list));
}

static void set_item(SourceOp *op) {
    Value *list = sequence_of(op), *index = op->in.at[1];
    bool grows = op->mapping->variant ? !dim_is(type_item(&op->in.at[0]->type, 0), 0)
                                      : take_int(op, "resize_if_index_out_of_bounds", 0);
    Value *room = grows ? erase_if_present(op, list, index) : BUILD(op->b, "SequenceErase", list, index);
    give_with_item(op, list, room, op->in.at[2], index);
}

static void push_back(SourceOp *op) {
    Value *list = sequence_of(op);
    give_with_item(op, list, list, op->in.at[1], NULL);
}

static void pop_back(SourceOp *op) {
    Value *list = sequence_of(op);
    give(op, tf_succeeds(translator_of(op), BUILD(op->b, "SequenceErase", list), list));
    give(op, taken_from(op, list, BUILD(op->b, "SequenceAt", list, build_int(op->b, -1)), 0));
}

static void length(SourceOp *op) {
    Builder *b = op->b;
    Value *list = list_of(op);
    give(op, build_cast(b,
                        is_sequence(list) ? BUILD(b, "SequenceLength", list)
                                          : build_reshape(b, tf_size(b, list, 0), NO_INTS),
                        DT_INT32));
}

static Value *joined(SourceOp *op, Value *list, bool on_new_axis) {
    Attrs attrs = ATTRS(int_attr("axis", 0), int_attr("new_axis", on_new_axis));
    return taken_from(op, list, build(op->b, "ConcatFromSequence", VALUES(list), attrs), on_new_axis);
}

static Value *stacked(SourceOp *op) {
    return is_sequence(list_of(op)) ? joined(op, list_of(op), true) : BUILD(op->b, "Identity", list_of(op));
}

static void stack(SourceOp *op) { give(op, stacked(op)); }

static void gather(SourceOp *op) { give(op, pick_along(op->b, stacked(op), 0, op->in.at[1])); }

static void concat(SourceOp *op) { give(op, joined(op, sequence_of(op), false)); }

#define LIST_NOTES "element_dtype shape_type"
#define ARRAY_NOTES "dtype element_shape*"
#define STAYS_WHOLE "nothing where a loop reads or fills it in order, else Sequence operators"

const Mapping tf_list_ops[] = {
    {"EmptyTensorList", empty_list, STAYS_WHOLE, 1, LIST_NOTES},
    {"TensorListReserve", list_reserve, STAYS_WHOLE, 2, LIST_NOTES},
    {"TensorListFromTensor", from_tensor, STAYS_WHOLE, 1, LIST_NOTES},
    {"TensorListGetItem", get_item, STAYS_WHOLE, 2, LIST_NOTES},
    {"TensorListSetItem", set_item, STAYS_WHOLE, 3, LIST_NOTES},
    {"TensorListPushBack", push_back, STAYS_WHOLE, 2, LIST_NOTES},
    {"TensorListPopBack", pop_back, STAYS_WHOLE, 2, LIST_NOTES},
    {"TensorListLength", length, STAYS_WHOLE, 1},
    {"TensorListStack", stack, STAYS_WHOLE, 2, LIST_NOTES " num_elements"},
    {"TensorListGather", gather, STAYS_WHOLE, 3, LIST_NOTES},
    {"TensorListConcatV2", concat, STAYS_WHOLE, 2, LIST_NOTES},
    {"TensorArrayV3", array_new, STAYS_WHOLE, 1,
     ARRAY_NOTES " clear_after_read identical_element_shapes tensor_array_name"},
    {"TensorArrayScatterV3", array_scatter, STAYS_WHOLE, 4, NULL, 3},
    {"TensorArrayReadV3", get_item, STAYS_WHOLE, 3, ARRAY_NOTES, 2},
    {"TensorArrayWriteV3", set_item, STAYS_WHOLE, 4, NULL, 3},
    {"TensorArraySizeV3", length, STAYS_WHOLE, 2, NULL, 1},
    {"TensorArrayGatherV3", gather, STAYS_WHOLE, 3, ARRAY_NOTES, 2},
    {"TensorArrayConcatV3", concat, STAYS_WHOLE, 2, ARRAY_NOTES, 1},
    {0},
};
