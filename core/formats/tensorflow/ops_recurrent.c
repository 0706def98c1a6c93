/* The fused LSTM and GRU cells, and the LSTM over a whole sequence. */
#include "core/formats/tensorflow/ops.h"

/* An LSTM's results, in the order of its ports. */
enum { INPUT_GATE, CELL, FORGET_GATE, OUTPUT_GATE, CELL_INPUT, CELL_OUTPUT, HIDDEN, LSTM_RESULTS };

typedef struct {
    Value *x, *cell, *hidden;
    Value *weights, *input_peephole, *forget_peephole, *output_peephole, *bias;
    float forget_bias, clip;
    bool forgets_first; /* the gates are in the order input, forget, cell, output; else the middle two swap */
} Lstm;

/* `variant` is the version. The second has no bias of its own for forgetting, and clips only on request. */
static Lstm take_lstm(SourceOp *op, Value *const in[]) {
    bool second = op->mapping->variant == 2;
    Lstm lstm = {in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], .forgets_first = second};
    lstm.forget_bias = second ? 0 : take_float(op, "forget_bias", 1);
    lstm.clip = take_float(op, "cell_clip", second ? 0 : 3);
    if (!take_int(op, "use_peephole", 0)) lstm.input_peephole = lstm.forget_peephole = lstm.output_peephole = NULL;
    return lstm;
}

static Value *dense(Builder *b, Value *x, Value *state, Value *weights, Value *bias) {
    return BUILD(b, "Add", BUILD(b, "MatMul", build_concat(b, VALUES(x, state), 1), weights), bias);
}

static const Node *split_last_axis(Builder *b, Value *x, int parts) {
    return build_node(b, "Split", VALUES(x), ATTRS(int_attr("axis", -1), int_attr("num_outputs", parts)), parts);
}

typedef struct {
    Value *input, *output, *forget, *cell;
} Gates;

static Gates gates_in(Builder *b, const Lstm *lstm, Value *joined) {
    const Node *n = split_last_axis(b, joined, 4);
    if (!n) return (Gates){0};
    return (Gates){n->out[0], n->out[3], n->out[lstm->forgets_first ? 1 : 2], n->out[lstm->forgets_first ? 2 : 1]};
}

static Value *with_forget_bias(SourceOp *op, const Lstm *lstm, Value *x) {
    return lstm->forget_bias ? BUILD(op->b, "Add", x, scalar_like(op, x, lstm->forget_bias)) : x;
}

static Value *gate(Builder *b, Value *x, Value *peephole, Value *cell) {
    return BUILD(b, "Sigmoid", peephole ? BUILD(b, "Add", x, BUILD(b, "Mul", cell, peephole)) : x);
}

static void lstm_step(SourceOp *op, const Lstm *lstm, Value *out[LSTM_RESULTS]) {
    Builder *b = op->b;
    Gates gates = gates_in(b, lstm, dense(b, lstm->x, lstm->hidden, lstm->weights, lstm->bias));
    out[INPUT_GATE] = gate(b, gates.input, lstm->input_peephole, lstm->cell);
    out[FORGET_GATE] = gate(b, with_forget_bias(op, lstm, gates.forget), lstm->forget_peephole, lstm->cell);
    out[CELL_INPUT] = BUILD(b, "Tanh", gates.cell);
    Value *cell = BUILD(b, "Add", BUILD(b, "Mul", out[INPUT_GATE], out[CELL_INPUT]),
                        BUILD(b, "Mul", out[FORGET_GATE], lstm->cell));
    if (lstm->clip > 0)
        cell = BUILD(b, "Clip", cell, scalar_like(op, cell, -lstm->clip), scalar_like(op, cell, lstm->clip));
    out[CELL] = cell;
    out[CELL_OUTPUT] = BUILD(b, "Tanh", cell);
    out[OUTPUT_GATE] = gate(b, gates.output, lstm->output_peephole, cell);
    out[HIDDEN] = BUILD(b, "Mul", out[OUTPUT_GATE], out[CELL_OUTPUT]);
}

static void lstm_cell(SourceOp *op) {
    Lstm lstm = take_lstm(op, op->in.at);
    Value *out[LSTM_RESULTS];
    lstm_step(op, &lstm, out);
    for (int i = 0; i < LSTM_RESULTS; i++) give(op, out[i]);
}

static void scan_lstm(SourceOp *op, const Lstm *whole, Value *out[LSTM_RESULTS]) {
    Builder *b = op->b;
    Graph *outer = b->graph, *body = import_open_body(op->import, "step");
    Lstm lstm = *whole;
    lstm.cell = import_input_like(op->import, whole->cell, -1);
    lstm.hidden = import_input_like(op->import, whole->hidden, -1);
    lstm.x = import_input_like(op->import, whole->x, 0);
    Value *results[2 + LSTM_RESULTS];
    lstm_step(op, &lstm, results + 2);
    results[0] = results[2 + CELL];
    results[1] = results[2 + HIDDEN];
    import_close_graph(op->import, body, (Values){results, COUNT_OF(results)});
    b->graph = outer;
    const Node *scan = build_node(b, "Scan", VALUES(whole->cell, whole->hidden, whole->x),
                                  ATTRS(graph_attr("body", body), int_attr("num_scan_inputs", 1)), COUNT_OF(results));
    for (int i = 0; scan && i < LSTM_RESULTS; i++) out[i] = scan->out[2 + i];
}

static Value *in_onnx_order(Builder *b, Gates gates) {
    return with_axes(b, build_concat(b, VALUES(gates.input, gates.output, gates.forget, gates.cell), -1), INTS(0));
}

/* The hidden states, by ONNX's own LSTM. */
static Value *fused_lstm(SourceOp *op, const Lstm *lstm) {
    Builder *b = op->b;
    int64_t width = known_size(op, lstm->weights, 1) / 4;
    Value *weights = build_transpose(b, in_onnx_order(b, gates_in(b, lstm, lstm->weights)), INTS(0, 2, 1));
    Gates biases = gates_in(b, lstm, lstm->bias);
    biases.forget = with_forget_bias(op, lstm, biases.forget);
    Value *bias = BUILD(b, "Pad", in_onnx_order(b, biases), build_ints(b, INTS(0, 0, 0, 4 * width)));
    Values peepholes = VALUES(lstm->input_peephole, lstm->output_peephole, lstm->forget_peephole);
    Values operands =
        VALUES(lstm->x, slice_axis(b, weights, 2, 0, -width), slice_axis(b, weights, 2, -width, INT64_MAX), bias, NULL,
               with_axes(b, lstm->hidden, INTS(0)), with_axes(b, lstm->cell, INTS(0)),
               lstm->input_peephole ? with_axes(b, build_concat(b, peepholes, 0), INTS(0)) : NULL);
    return BUILD(b, "Squeeze", build(b, "LSTM", operands, ATTRS(int_attr("hidden_size", width))),
                 build_ints(b, INTS(1)));
}

/* ONNX's LSTM is far faster than a Scan, but gives only the hidden states and cannot clip the cell. Where it serves,
 * the passes remove the Scan. Steps past `seq_len_max` give zeros. */
static void block_lstm(SourceOp *op) {
    Builder *b = op->b;
    Lstm lstm = take_lstm(op, op->in.at + 1);
    Value *zero = build_ints(b, INTS(0)), *steps = tf_index_list(b, op->in.at[0]), *out[LSTM_RESULTS] = {0};
    Value *pads = build_concat(b, VALUES(zero, BUILD(b, "Sub", tf_size(b, lstm.x, 0), steps)), 0);
    lstm.x = BUILD(b, "Slice", lstm.x, zero, steps, zero);
    scan_lstm(op, &lstm, out);
    if (ok(op->cx) && lstm.clip <= 0 && lstm.x->type.dtype == DT_FLOAT && type_is_static(&lstm.weights->type) &&
        tf_only_port_read(node_of(op), HIDDEN))
        out[HIDDEN] = fused_lstm(op, &lstm);
    for (int i = 0; i < LSTM_RESULTS; i++) give(op, BUILD(b, "Pad", out[i], pads, NULL, zero));
}

/* The operands are x, the state, two weights and two biases. It gives both gates, the candidate and the new state. */
static void gru_cell(SourceOp *op) {
    Builder *b = op->b;
    Value **in = op->in.at, *x = in[0], *state = in[1];
    const Node *gates = split_last_axis(b, BUILD(b, "Sigmoid", dense(b, x, state, in[2], in[4])), 2);
    if (!gates) return;
    Value *candidate = BUILD(b, "Tanh", dense(b, x, BUILD(b, "Mul", state, gates->out[0]), in[3], in[5]));
    give_all(op, gates);
    give(op, candidate);
    give(op, BUILD(b, "Add", BUILD(b, "Mul", gates->out[1], BUILD(b, "Sub", state, candidate)), candidate));
}

const Mapping tf_recurrent_ops[] = {
    {"LSTMBlockCell", lstm_cell, "MatMul, Split, Sigmoid, Tanh and arithmetic", 8, .variant = 1},
    {"GRUBlockCell", gru_cell, "MatMul, Split, Sigmoid, Tanh and arithmetic", 6},
    {"BlockLSTM", block_lstm, "LSTM, or a Scan if it clips or more than its hidden states is read", 9, .variant = 1},
    {"BlockLSTMV2", block_lstm, "LSTM, or a Scan if it clips or more than its hidden states is read", 9, .variant = 2},
    {0},
};
