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
    return meaning && meaning->kind == STACKED_LIST ? split_into_items(&t->import->builder, v) : v;
}

static Value *sequence_of(SourceOp *op) { return tf_as_sequence(translator_of(op), list_of(op)); }

/* The rank of an item, from an operand `element_shape` or an attribute of that name. */
static int item_rank(SourceOp *op, const Value *shape) {
    if (!shape) return tf_dims(op->cx, tf_attr(node_of(op), "element_shape")->shape).count;
    return shape->type.rank == 1 ? type_length(&shape->type) : RANK_UNKNOWN;
}

/* What comes out of a sequence may have no known rank, where the operators after it need one. */
static Value *with_rank(SourceOp *op, Value *x, int rank) {
    static const int64_t unchanged[MAX_RANK];
    return !x || type_has_rank(&x->type) || rank < 0 || rank > MAX_RANK
               ? x
               : build_reshape(op->b, x, (Ints){unchanged, rank});
}

/* An item that is never set is zeros. Where its size is not known, it is empty, so that a use of it fails. */
static void reserve(SourceOp *op, Value *length, Value *item_shape, DType dtype) {
    Builder *b = op->b;
    Value *shape = tf_index_list(b, length);
    Value *sizes = item_shape ? BUILD(b, "Max", tf_indices(b, item_shape), build_int(b, 0)) : build_ints(b, INTS(0));
    Value *list = split_into_items(b, tf_filled(b, build_concat(b, VALUES(shape, sizes), 0), dtype, 0));
    give(op, tf_mean(translator_of(op), list, (Meaning){FRESH_LIST, VALUES(length)}));
}

static void list_reserve(SourceOp *op) {
    reserve(op, op->in.at[1], op->in.at[0]->type.rank == 1 ? op->in.at[0] : NULL,
            take_dtype(op, "element_dtype", DT_FLOAT));
}

/* The first output is the handle, which says nothing here. */
static void array_new(SourceOp *op) {
    Ints dims = tf_dims(op->cx, tf_attr(node_of(op), "element_shape")->shape);
    give(op, build_int(op->b, take_int(op, "dynamic_size", 0)));
    reserve(op, op->in.at[0], dims.count >= 0 ? build_ints(op->b, dims) : NULL, take_dtype(op, "dtype", DT_FLOAT));
}

static void empty_list(SourceOp *op) {
    give(op, build(op->b, "SequenceEmpty", (Values){0},
                   ATTRS(int_attr("dtype", take_dtype(op, "element_dtype", DT_FLOAT)))));
}

static void give_stacked(SourceOp *op, Value *x) {
    give(op, tf_mean(translator_of(op), BUILD(op->b, "Identity", x), (Meaning){STACKED_LIST}));
}

static void from_tensor(SourceOp *op) { give_stacked(op, op->in.at[0]); }

/* Only as `unstack` uses it: every place in order, in a list that is still empty. */
static void array_scatter(SourceOp *op) {
    const Node *range = made_by(op->in.at[1], "Range");
    const Meaning *list = tf_meaning(translator_of(op), list_of(op));
    if (!range || !dim_is(type_item(&range->in[0]->type, 0), 0) || !dim_is(type_item(&range->in[2]->type, 0), 1) ||
        !list || list->kind != FRESH_LIST)
        unsupported(op, "scattering other than by unstack");
    give_stacked(op, op->in.at[2]);
}

static void get_item(SourceOp *op) {
    Value *list = list_of(op), *index = op->in.at[1];
    if (is_sequence(list))
        give(op, with_rank(op, BUILD(op->b, "SequenceAt", list, index),
                           item_rank(op, op->mapping->variant ? NULL : input_or_null(op, 2))));
    else
        give(op, tf_pick(op->b, list, 0, index));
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

static void set_item(SourceOp *op) {
    Value *list = sequence_of(op), *index = op->in.at[1];
    bool grows = op->mapping->variant ? !dim_is(type_item(&op->in.at[0]->type, 0), 0)
                                      : take_int(op, "resize_if_index_out_of_bounds", 0);
    list = grows ? erase_if_present(op, list, index) : BUILD(op->b, "SequenceErase", list, index);
    give(op, BUILD(op->b, "SequenceInsert", list, op->in.at[2], index));
}

static void push_back(SourceOp *op) { give(op, BUILD(op->b, "SequenceInsert", sequence_of(op), op->in.at[1])); }

static void pop_back(SourceOp *op) {
    Value *list = sequence_of(op);
    give(op, BUILD(op->b, "SequenceErase", list));
    give(op, with_rank(op, BUILD(op->b, "SequenceAt", list, build_int(op->b, -1)), item_rank(op, op->in.at[1])));
}

static void length(SourceOp *op) {
    Builder *b = op->b;
    Value *list = list_of(op);
    give(op, build_cast(b,
                        is_sequence(list) ? BUILD(b, "SequenceLength", list)
                                          : build_reshape(b, tf_size(b, list, 0), NO_INTS),
                        DT_INT32));
}

static Value *stacked(SourceOp *op, const Value *item_shape) {
    Value *list = list_of(op);
    int rank = item_rank(op, item_shape);
    Value *all = is_sequence(list) ? build(op->b, "ConcatFromSequence", VALUES(list),
                                           ATTRS(int_attr("axis", 0), int_attr("new_axis", 1)))
                                   : BUILD(op->b, "Identity", list);
    return with_rank(op, all, rank < 0 ? rank : rank + 1);
}

static void stack(SourceOp *op) { give(op, stacked(op, op->in.at[1])); }

static void gather(SourceOp *op) {
    give(op, tf_pick(op->b, stacked(op, op->mapping->variant ? NULL : op->in.at[2]), 0, op->in.at[1]));
}

static void concat(SourceOp *op) {
    Value *all = build(op->b, "ConcatFromSequence", VALUES(sequence_of(op)), ATTRS(int_attr("axis", 0)));
    give(op, with_rank(op, all, item_rank(op, op->mapping->variant ? NULL : op->in.at[1])));
}

#define LIST_NOTES "element_dtype shape_type"
#define ARRAY_NOTES "dtype element_shape*"
#define STAYS_WHOLE "nothing where a loop reads or fills it in order, else Sequence operators"

const Mapping tf_list_ops[] = {
    {"EmptyTensorList", empty_list, STAYS_WHOLE, 0, LIST_NOTES},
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
