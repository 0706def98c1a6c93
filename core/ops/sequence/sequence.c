/* Making, reading and changing sequences. Items are shared, never copied. */
#include <inttypes.h>

#include "core/ops/expect.h"

static Tensor *items_of(const Tensor *sequence) { return sequence->data; }

static void share_items(Tensor *to, const Tensor *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = tensor_share(&from[i]);
}

/* Keeps in `items` only what also holds for `item`. */
static void admit_item(Type *items, const Type *item) {
    if (!items->dtype) items->dtype = item->dtype;
    if (items->rank != item->rank) items->rank = RANK_UNKNOWN;
    for (int axis = 0; axis < items->rank; axis++)
        if (!dim_same(items->dims[axis], item->dims[axis])) items->dims[axis] = dim_unknown();
}

static Type retagged(const Type *t, Kind kind) {
    Type result = *t;
    result.kind = kind;
    result.optional = false;
    return result;
}

/* `places` is how many there are to choose from: one more than the length, for an insertion. The last is the default.
 */
static bool read_position(Ctx *cx, const Tensor *position, int64_t length, int64_t places, int64_t *place) {
    int64_t given = tensor_present(position) ? tensor_int(position, 0) : places - 1;
    *place = given < 0 ? given + length : given;
    if (*place >= 0 && *place < places) return true;
    return fail(cx, E_BAD_DATA, "position %" PRId64 " is outside a sequence of %" PRId64, given, length);
}

static bool empty_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0].kind = KIND_SEQUENCE;
    return attr_dtype(cx, n, "dtype", ANY_DTYPE, DT_FLOAT, &out[0].dtype);
}

static bool empty_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    DType dtype;
    return attr_dtype(cx, n, "dtype", ANY_DTYPE, DT_FLOAT, &dtype) && sequence_alloc(cx, &out[0], dtype, 0);
}

static bool construct_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = retagged(&in[0], KIND_SEQUENCE);
    for (int i = 1; i < n->in_count; i++) admit_item(&out[0], &in[i]);
    return true;
}

static bool construct_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    if (!sequence_alloc(cx, &out[0], in[0].dtype, n->in_count)) return false;
    share_items(items_of(&out[0]), in, n->in_count);
    return true;
}

static bool insert_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = retagged(&in[1], KIND_SEQUENCE);
    if (!made_by(n->in[0], ONNX_SequenceEmpty)) admit_item(&out[0], &in[0]);
    return expect_single(cx, &in[2], "the position");
}

static bool insert_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t length = in[0].dims[0], place;
    if (!read_position(cx, &in[2], length, length + 1, &place) || !sequence_alloc(cx, &out[0], in[1].dtype, length + 1))
        return false;
    share_items(items_of(&out[0]), items_of(&in[0]), place);
    items_of(&out[0])[place] = tensor_share(&in[1]);
    share_items(items_of(&out[0]) + place + 1, items_of(&in[0]) + place, length - place);
    return true;
}

static bool at_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = retagged(&in[0], KIND_TENSOR);
    return expect_single(cx, &in[1], "the position");
}

static bool at_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t place;
    if (!read_position(cx, &in[1], in[0].dims[0], in[0].dims[0], &place)) return false;
    out[0] = tensor_share(&items_of(&in[0])[place]);
    return true;
}

static bool erase_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = retagged(&in[0], KIND_SEQUENCE);
    return expect_single(cx, &in[1], "the position");
}

static bool erase_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    int64_t length = in[0].dims[0], place;
    if (!read_position(cx, &in[1], length, length, &place) || !sequence_alloc(cx, &out[0], in[0].dtype, length - 1))
        return false;
    share_items(items_of(&out[0]), items_of(&in[0]), place);
    share_items(items_of(&out[0]) + place, items_of(&in[0]) + place + 1, length - place - 1);
    return true;
}

static bool length_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    out[0] = type_tensor(DT_INT64, 0);
    return true;
}

static bool length_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    tensor_set_int(&out[0], 0, in[0].dims[0]);
    return true;
}

#define SEQUENCE_OP(op_name, step) \
    .name = op_name, .since = 11, .types = PLAIN_TYPES, .shape = step##_shape, .eval = step##_eval
#define SEQUENCE_OPERAND \
    { "input_sequence", .kind = KIND_SEQUENCE }

enum { SHARES_ITEMS = OP_ALLOCATES | OP_EXACT | OP_UNALIGNED };

const OpDef sequence_ops[] = {
    {SEQUENCE_OP("SequenceEmpty", empty), .operands = (const Operand[]){{0}},
     .attrs = ATTR_DEFS(OPTIONAL_ATTR("dtype", INT)), .flags = SHARES_ITEMS},
    {SEQUENCE_OP("SequenceConstruct", construct), .operands = OPERANDS({"inputs", 0, VARIADIC}), .flags = SHARES_ITEMS},
    {SEQUENCE_OP("SequenceInsert", insert),
     .operands = OPERANDS(SEQUENCE_OPERAND, {"tensor"}, {"position", INDICES, OPTIONAL}), .flags = SHARES_ITEMS},
    {SEQUENCE_OP("SequenceAt", at), .operands = OPERANDS(SEQUENCE_OPERAND, {"position", INDICES}),
     .flags = SHARES_ITEMS},
    {SEQUENCE_OP("SequenceErase", erase), .operands = OPERANDS(SEQUENCE_OPERAND, {"position", INDICES, OPTIONAL}),
     .flags = SHARES_ITEMS},
    {SEQUENCE_OP("SequenceLength", length), .operands = OPERANDS(SEQUENCE_OPERAND), .flags = OP_EXACT},
    {0},
};
