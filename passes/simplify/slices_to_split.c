#include <stdlib.h>

#include "passes/simplify/simplify.h"

/* A node that takes a run of one axis, whose size is a number. */
typedef struct {
    Node *node;
    int axis;
    int64_t begin, end;
} Piece;

typedef VEC(Piece) Pieces;

static bool single_number(const Value *v, int64_t omitted, int64_t *number) {
    Dim item = v ? type_item(&v->type, 0) : dim_of(omitted);
    *number = item.number;
    return dim_is_number(item) && (!v || (v->type.rank == 1 && type_length(&v->type) == 1));
}

static int64_t clamp_index(int64_t index, int64_t size) {
    if (index < 0) index = index < -size ? 0 : index + size;
    return index < size ? index : size;
}

static bool read_piece(Ctx *cx, Node *n, Piece *piece) {
    const Type *whole = &n->in[0]->type;
    int64_t begin, end, axis, step = 1;
    if (node_is(n, ONNX_Gather)) {
        axis = attr_int(n, "axis");
        if (!single_number(n->in[1], 0, &begin) || begin == INT64_MAX) return false;
        end = begin == -1 ? INT64_MAX : begin + 1;
    } else if (!node_is(n, ONNX_Slice) || !single_number(node_operand(cx, n, 1), 0, &begin) ||
               !single_number(node_operand(cx, n, 2), 0, &end) || !single_number(node_operand(cx, n, 3), 0, &axis) ||
               !single_number(node_operand(cx, n, 4), 1, &step)) {
        return false;
    }
    if (axis < 0) axis += whole->rank;
    if (step != 1 || axis < 0 || axis >= whole->rank || !dim_is_number(whole->dims[axis])) return false;
    int64_t size = whole->dims[axis].number;
    if (node_is(n, ONNX_Gather) && (begin < -size || begin >= size)) return false;
    *piece = (Piece){n, (int)axis, clamp_index(begin, size), clamp_index(end, size)};
    return piece->begin < piece->end;
}

static int by_place(const void *a, const void *b) {
    const Piece *one = a, *other = b;
    if (one->axis != other->axis) return one->axis - other->axis;
    if (one->begin != other->begin) return one->begin < other->begin ? -1 : 1;
    return one->node->id - other->node->id;
}

/* Takes, from `first` on, the pieces that follow on from one another, and splits if they cover the axis. */
static void split_if_covered(PassRun *run, Value *whole, const Piece *first, const Piece *end) {
    Ctx *cx = run->cx;
    VEC(int64_t) sizes = {0};
    Nodes readers = {0};
    Node *earliest = first->node;
    int64_t covered = 0;
    for (const Piece *piece = first; piece < end && piece->axis == first->axis; piece++) {
        if (piece->begin != covered) continue;
        covered = piece->end;
        PUSH(cx, sizes, piece->end - piece->begin);
        PUSH(cx, readers, piece->node);
        if (piece->node->order < earliest->order) earliest = piece->node;
    }
    if (readers.count < 2 || covered != whole->type.dims[first->axis].number) return;
    Rewrite rw = rewrite_at(run, run->pass, earliest);
    Value *parts = build_ints(&rw.b, (Ints){sizes.at, sizes.count});
    Node *split =
        build_node(&rw.b, ONNX_Split, VALUES(whole, parts), ATTRS(int_attr("axis", first->axis)), readers.count);
    for (int i = 0; i < readers.count && split; i++) rewrite_replace(&rw, readers.at[i]->out[0], split->out[i]);
    rewrite_commit(&rw);
}

static void split_value(PassRun *run, Graph *g, Value *whole) {
    if (whole->use_count < 2 || whole->type.data || whole->type.items) return; /* shape arithmetic has its own pass */
    Pieces pieces = {0};
    EACH_USE(use, whole) {
        Piece piece;
        if (use->index == 0 && use->node->graph == g && read_piece(run->cx, use->node, &piece))
            PUSH(run->cx, pieces, piece);
    }
    if (pieces.count < 2) return;
    qsort(pieces.at, pieces.count, sizeof(Piece), by_place);
    EACH(piece, pieces)
        if (piece == pieces.at || piece[-1].axis != piece->axis)
            split_if_covered(run, whole, piece, pieces.at + pieces.count);
}

bool slices_to_split(PassRun *run, Graph *g) {
    EACH(input, g->inputs) split_value(run, g, *input);
    EACH_NODE(n, g)
        for (int i = 0; i < n->out_count && ok(run->cx); i++) split_value(run, g, n->out[i]);
    return ok(run->cx);
}
