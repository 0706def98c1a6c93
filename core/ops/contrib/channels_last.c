#include "core/ops/contrib/channels_last.h"

#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/nn/conv.h"

static int source_axis(int axis, int rank, ChannelMove move) {
    if (axis == 0) return 0;
    if (move == CHANNELS_FORWARD) return axis == 1 ? rank - 1 : axis - 1;
    return axis == rank - 1 ? 1 : axis + 1;
}

Type type_with_channels_moved(Type t, ChannelMove move) {
    Type moved = type_tensor(t.dtype, t.rank);
    for (int axis = 0; axis < t.rank; axis++) moved.dims[axis] = t.dims[source_axis(axis, t.rank, move)];
    return moved;
}

bool move_channels(Ctx *cx, const Node *n, Tensor *t, ChannelMove move) {
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++) perm[axis] = source_axis(axis, t->rank, move);
    return DELEGATE(cx, n, "Transpose", ATTRS(ints_attr("perm", (Ints){perm, t->rank})), t, *t);
}

/* `detail` names the standard operator. */
static bool is_last(const Node *n) { return !attr_of(n, "channels_last") || attr_int(n, "channels_last"); }

static Type *standard_operands(Ctx *cx, const Node *n, const Type in[]) {
    Type *operands = memcpy(TEMP(cx, Type, operand_count(n)), in, operand_count(n) * sizeof *in);
    if (is_last(n)) operands[0] = type_with_channels_moved(in[0], CHANNELS_FORWARD);
    return operands;
}

static bool moved_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const char *standard = n->op->detail;
    if (!delegate_shape(cx, n, standard, delegate_attrs(cx, n, standard), standard_operands(cx, n, in),
                        operand_count(n), out))
        return false;
    if (is_last(n)) out[0] = type_with_channels_moved(out[0], CHANNELS_BACK);
    return true;
}

static Dim moved_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    const char *standard = n->op->detail;
    return delegate_flops(cx, n, standard, delegate_attrs(cx, n, standard), standard_operands(cx, n, in),
                          operand_count(n), out);
}

static bool moved_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const char *standard = n->op->detail;
    Tensor *operands = memcpy(TEMP(cx, Tensor, operand_count(n)), in, operand_count(n) * sizeof *in);
    operands[0] = tensor_share(&in[0]);
    bool done = (!is_last(n) || move_channels(cx, n, &operands[0], CHANNELS_FORWARD)) &&
                delegate_run(cx, n, standard, delegate_attrs(cx, n, standard), operands, operand_count(n), out) &&
                (!is_last(n) || move_channels(cx, n, out, CHANNELS_BACK));
    tensor_release(&operands[0]);
    return done;
}

#define AS_STANDARD(standard) .shape = moved_shape, .eval = moved_eval, .detail = standard

const OpDef channels_last_ops[] = {
    {"QLinearConv", .domain = MICROSOFT, .types = ONLY(FLOAT),
     .operands = OPERANDS({"x", BYTES}, {"x_scale"}, {"x_zero_point", BYTES}, {"w", BYTES}, {"w_scale"},
                          {"w_zero_point", BYTES}, {"y_scale"}, {"y_zero_point", BYTES}, {"B", ONLY(INT32), OPTIONAL}),
     .attrs = ATTR_DEFS(CONV_ATTRS, INT_ATTR("channels_last", 0)), .flags = OP_ALLOCATES, AS_STANDARD("QLinearConv"),
     .flops = moved_flops, .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {"NhwcMaxPool", .domain = MICROSOFT, .types = BYTES,
     .attrs = ATTR_DEFS(WINDOW_ATTRS, REQUIRED_ATTR("kernel_shape", INTS), INT_ATTR("ceil_mode", 0),
                        OPTIONAL_ATTR("dilations", INTS)),
     .flags = OP_ALLOCATES | OP_EXACT, AS_STANDARD("MaxPool")},
    {0},
};
