/* MXNet's fused RNN. One flat array holds the two matrices of each layer and direction, and then their two biases. */
#include "core/formats/mxnet/symbol.h"

enum { RELU, TANH, LSTM, GRU, MOST_LAYERS = 64 };

typedef struct {
    SourceOp *op;
    int mode;
    int64_t hidden, directions;
    Ints gates;   /* ONNX's order, in terms of MXNet's */
    int64_t read; /* of the flat array */
} Unpacker;

/* [1, gates * hidden, columns], or without the last axis for a bias, whose `columns` is 0. */
static Value *next_block(Unpacker *u, int64_t columns) {
    Builder *b = u->op->b;
    int64_t start = u->read, rows = u->gates.count * u->hidden;
    u->read += rows * (columns ? columns : 1);
    Value *gates = build_reshape(b, slice_axis(b, u->op->in.at[1], 0, start, u->read), INTS(u->gates.count, -1));
    return build_reshape(b, BUILD(b, "Gather", gates, build_ints(b, u->gates)),
                         columns ? INTS(1, rows, columns) : INTS(1, rows));
}

/* The state of one layer. A batch of 1, as from zeros, serves any batch. */
static Value *initial_state(const Unpacker *u, Value *states, Value *x, int layer) {
    if (!states) return NULL;
    Builder *b = u->op->b;
    Value *batch = build(b, "Shape", VALUES(x), ATTRS(int_attr("start", 1), int_attr("end", 2)));
    Value *own = slice_axis(b, states, 0, layer * u->directions, (layer + 1) * u->directions);
    return BUILD(b, "Expand", own, build_concat(b, VALUES(batch, build_ints(b, INTS(1))), 0));
}

static const Node *build_layer(const Unpacker *u, Value *x, int layer, Value *const matrices[2], Value *bias) {
    static const Str relus[] = {{"Relu", 4}, {"Relu", 4}};
    SourceOp *op = u->op;
    Attr own = u->mode == GRU ? int_attr("linear_before_reset", 1)
                              : (Attr){"activations", ATTR_STRINGS, .strings = {relus, (int)u->directions}};
    Attrs attrs = ATTRS(int_attr("hidden_size", u->hidden),
                        string_attr("direction", u->directions == 2 ? "bidirectional" : "forward"), own);
    attrs.count -= u->mode == TANH || u->mode == LSTM;
    Values operands = VALUES(x, matrices[0], matrices[1], bias, NULL, initial_state(u, op->in.at[2], x, layer),
                             initial_state(u, input_or_null(op, 3), x, layer));
    return build_node(op->b,
                      u->mode == LSTM  ? "LSTM"
                      : u->mode == GRU ? "GRU"
                                       : "RNN",
                      operands, attrs, u->mode == LSTM ? 3 : 2);
}

static void unpack_matrices(Unpacker *u, int64_t inputs, Value *matrices[2]) {
    Values own = {0}, recurrent = {0};
    for (int direction = 0; direction < u->directions; direction++) {
        PUSH(u->op->cx, own, next_block(u, inputs));
        PUSH(u->op->cx, recurrent, next_block(u, u->hidden));
    }
    matrices[0] = build_concat(u->op->b, own, 0);
    matrices[1] = build_concat(u->op->b, recurrent, 0);
}

static Value *unpack_bias(Unpacker *u) {
    Values rows = {0};
    for (int direction = 0; direction < u->directions; direction++) {
        Value *own = next_block(u, 0), *recurrent = next_block(u, 0);
        PUSH(u->op->cx, rows, build_concat(u->op->b, VALUES(own, recurrent), 1));
    }
    return build_concat(u->op->b, rows, 0);
}

static void recurrent(SourceOp *op) {
    static const int64_t lstm_gates[] = {0, 3, 1, 2}, gru_gates[] = {1, 0, 2};
    Builder *b = op->b;
    Unpacker u = {op, take_choice(op, "mode", "rnn_relu rnn_tanh lstm gru"), take_int(op, "state_size", 0),
                  take_int(op, "bidirectional", 0) ? 2 : 1};
    u.gates = u.mode == GRU ? (Ints){gru_gates, 3} : (Ints){lstm_gates, u.mode == LSTM ? 4 : 1};
    take_only(op, "use_sequence_length", 0);
    int64_t layers = take_int(op, "num_layers", 0), numbers = known_size(op, op->in.at[1], 0);
    if (layers < 1 || layers > MOST_LAYERS || u.hidden < 1 || u.hidden > UINT16_MAX)
        fail(op->cx, E_BAD_MODEL, "'num_layers' or 'state_size' is out of range");
    if (!ok(op->cx)) return;
    /* The input's own width is often open, but the array's length tells it. */
    int64_t columns = numbers / (u.directions * u.gates.count * u.hidden), width = u.directions * u.hidden;
    int64_t inputs = columns - layers * (u.hidden + 2) - (layers - 1) * width;
    Value *matrices[MOST_LAYERS][2], *x = op->in.at[0];
    for (int layer = 0; layer < layers; layer++) unpack_matrices(&u, layer ? width : inputs, matrices[layer]);
    Values states[2] = {0};
    for (int layer = 0; layer < layers; layer++) {
        const Node *n = build_layer(&u, x, layer, matrices[layer], unpack_bias(&u));
        if (!n) return;
        x = build_reshape(b, build_transpose(b, n->out[0], INTS(0, 2, 1, 3)), INTS(0, 0, width));
        for (int i = 1; i < n->out_count; i++) PUSH(op->cx, states[i - 1], n->out[i]);
    }
    give(op, x);
    for (int i = 0; i < 2 && states[i].count; i++) give(op, build_concat(b, states[i], 0));
}

static void join_parameters(SourceOp *op) { give(op, build_concat(op->b, op->in, (int)take_int(op, "dim", 0))); }

const Mapping mxnet_recurrent[] = {
    {"RNN", recurrent, "LSTM, GRU or RNN", 3, "p state_outputs lstm_state_clip_nan"},
    {"_rnn_param_concat", join_parameters, "Concat", 1},
    {0},
};
