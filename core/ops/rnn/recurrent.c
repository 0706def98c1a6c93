/* RNN, GRU and LSTM: one walk over the steps, and a cell for each. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/delegate.h"
#include "core/ops/expect.h"
#include "core/ops/matrix.h"
#include "core/ops/quant/dynamic.h"
#include "core/ops/rnn/gate.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES, W_SCALE, W_ZERO_POINT, R_SCALE, R_ZERO_POINT };
enum { Y, FINAL_H, FINAL_C };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MOST_FUNCTIONS = 3 };

/* One direction's walk. Whatever differs from gate to gate is kept gate by gate, as [gate, batch, hidden], so that a
 * function is applied to the whole batch at once. */
typedef struct {
    const Node *node;
    const Tensor *in;
    int64_t steps, batch, hidden, direction;
    bool batch_first;
    double clip;
    const Gate *functions;
    Vec gates;       /* before a step, the input's part of each */
    Vec h, c;        /* the state, which a step replaces */
    Vec spare, bias; /* [batch, hidden] of room; the recurrent bias of GRU's last gate, repeated likewise */
} Walk;

typedef struct {
    int gate_count, function_count;
    const char *usual_functions[MOST_FUNCTIONS];
    void (*step)(const Walk *walk);
} Cell;

static Vec gate_of(const Walk *w, int gate) { return vec_part(w->gates, gate * w->h.count, w->h.count); }
static Vec row_of(const Walk *w, Vec matrix, int64_t row) { return vec_part(matrix, row * w->hidden, w->hidden); }
static void copy_vec(Vec to, Vec from) {
    memcpy(to.at, from.at, from.count * (from.wide ? sizeof(double) : sizeof(float)));
}

/* to += state R^T, for one gate's part of R */
static void add_recurrence(const Walk *w, Vec to, Vec state, int gate) {
    const Tensor *r = &w->in[R];
    const void *weights = tensor_at(r, (w->direction * r->dims[1] + gate * w->hidden) * w->hidden);
    matrix_multiply(&(Product){r->dtype, w->batch, w->hidden, w->hidden, .a = {state.at, w->hidden},
                               .b = {weights, w->hidden, true}, .c = to.at, .c_stride = w->hidden, .accumulate = true});
}

static void rnn_step(const Walk *w) {
    add_recurrence(w, w->gates, w->h, 0);
    apply_gate(&w->functions[0], w->gates, w->clip);
    copy_vec(w->h, w->gates);
}

static void gru_step(const Walk *w) {
    Vec update = gate_of(w, 0), reset = gate_of(w, 1), candidate = gate_of(w, 2);
    add_recurrence(w, update, w->h, 0);
    add_recurrence(w, reset, w->h, 1);
    apply_gate(&w->functions[0], vec_part(w->gates, 0, 2 * w->h.count), w->clip);
    if (attr_int(w->node, "linear_before_reset")) {
        copy_vec(w->spare, w->bias);
        add_recurrence(w, w->spare, w->h, 2);
        vec_multiply(w->spare, reset);
        vec_add_scaled(candidate, w->spare, 1);
    } else {
        vec_multiply(reset, w->h);
        add_recurrence(w, candidate, reset, 2);
        vec_add_scaled(candidate, w->bias, 1);
    }
    apply_gate(&w->functions[1], candidate, w->clip);
    vec_multiply(w->h, update);
    vec_affine(update, update, 0, -1, 1);
    vec_multiply(candidate, update);
    vec_add_scaled(w->h, candidate, 1);
}

/* Opens one of the first three gates, which may look at the cell. */
static Vec open_lstm_gate(const Walk *w, int gate) {
    if (tensor_present(&w->in[PEEPHOLES])) {
        Vec peephole = row_of(w, vec_whole(&w->in[PEEPHOLES]), w->direction * 3 + gate);
        copy_vec(w->spare, w->c);
        for (int64_t b = 0; b < w->batch; b++) vec_multiply(row_of(w, w->spare, b), peephole);
        vec_add_scaled(gate_of(w, gate), w->spare, 1);
    }
    apply_gate(&w->functions[0], gate_of(w, gate), w->clip);
    return gate_of(w, gate);
}

static void lstm_step(const Walk *w) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    if (*w->node->domain) round_dynamically(w->h.at, w->h.count); /* DynamicQuantizeLSTM */
    for (int gate = INPUT; gate <= CANDIDATE; gate++) add_recurrence(w, gate_of(w, gate), w->h, gate);
    Vec input = open_lstm_gate(w, INPUT), forget = open_lstm_gate(w, FORGET), candidate = gate_of(w, CANDIDATE);
    if (attr_int(w->node, "input_forget")) vec_affine(forget, input, 0, -1, 1);
    apply_gate(&w->functions[1], candidate, w->clip);
    vec_multiply(candidate, input);
    vec_multiply(w->c, forget);
    vec_add_scaled(w->c, candidate, 1);
    copy_vec(w->h, w->c);
    apply_gate(&w->functions[2], w->h, INFINITY);
    vec_multiply(w->h, open_lstm_gate(w, OUTPUT));
}

static const Cell rnn_cell = {1, 1, {"Tanh"}, rnn_step};
static const Cell gru_cell = {3, 2, {"Sigmoid", "Tanh"}, gru_step};
static const Cell lstm_cell = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_step};

static int read_direction(Ctx *cx, const Node *n) {
    return attr_choice(cx, n, "direction", CHOICES("forward", "reverse", "bidirectional"));
}

static bool read_functions(Ctx *cx, const Node *n, int64_t directions, Gate functions[]) {
    const Cell *cell = n->op->detail;
    return read_gates(cx, n, cell->usual_functions, cell->function_count, (int)directions * cell->function_count,
                      functions);
}

static bool recurrent_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    const Cell *cell = n->op->detail;
    bool batch_first = attr_int(n, "layout") != 0, has_cell = cell == &lstm_cell;
    Dim directions = dim_of(read_direction(cx, n) == BIDIRECTIONAL ? 2 : 1);
    Dim steps = size_at(&in[X], batch_first), batch = size_at(&in[X], !batch_first);
    Dim hidden = attr_of(n, "hidden_size") ? dim_of(attr_int(n, "hidden_size")) : size_at(&in[R], 2);
    Dim rows = dim_mul(cx, hidden, dim_of(cell->gate_count));
    Shape state = batch_first ? SHAPE(batch, directions, hidden) : SHAPE(directions, batch, hidden);
    out[Y] = type_shaped(in[X].dtype, batch_first ? SHAPE(batch, steps, directions, hidden)
                                                  : SHAPE(steps, directions, batch, hidden));
    out[FINAL_H] = type_shaped(in[X].dtype, state);
    if (has_cell) out[FINAL_C] = out[FINAL_H];
    Gate functions[2 * MOST_FUNCTIONS];
    return ok(cx) && read_functions(cx, n, directions.number, functions) && expect_rank(cx, &in[X], 3, "X") &&
           expect_at_least(cx, hidden, 1, "hidden_size") &&
           expect_shape(cx, &in[W], SHAPE(directions, rows, size_at(&in[X], 2)), "W") &&
           expect_shape(cx, &in[R], SHAPE(directions, rows, hidden), "R") &&
           expect_shape(cx, &in[B], SHAPE(directions, dim_add(cx, rows, rows)), "B") &&
           expect_shape(cx, &in[LENGTHS], SHAPE(batch), "sequence_lens") &&
           expect_shape(cx, &in[INITIAL_H], state, "initial_h") &&
           (!has_cell || (expect_shape(cx, &in[INITIAL_C], state, "initial_c") &&
                          expect_shape(cx, &in[PEEPHOLES], SHAPE(directions, dim_mul(cx, hidden, dim_of(3))), "P")));
}

static Dim recurrent_flops(Ctx *cx, const Node *n, const Type in[], const Type out[]) {
    Dim weights = dim_add(cx, type_count(cx, &in[W]), type_count(cx, &in[R]));
    return dim_mul(cx, dim_mul(cx, size_at(&in[X], 0), size_at(&in[X], 1)), dim_add(cx, weights, weights));
}

static Vec zeros(Ctx *cx, const Walk *w, int64_t count) {
    return (Vec){ctx_alloc(cx, &cx->temp, count, dtype_size(w->in[X].dtype)), count, w->in[X].dtype == DT_DOUBLE};
}

/* The input's part of every gate at every step, with the biases, in the order of the rows of X. */
static void project_inputs(const Walk *w, const Tensor *projected) {
    const Tensor *x = &w->in[X];
    int64_t width = w->in[W].dims[1], depth = x->dims[2], rows = w->steps * w->batch;
    matrix_multiply(&(Product){x->dtype, rows, width, depth, .a = {x->data, depth},
                               .b = {tensor_at(&w->in[W], w->direction * width * depth), depth, true},
                               .c = projected->data, .c_stride = width});
    if (!tensor_present(&w->in[B])) return;
    int64_t early = w->node->op->detail == &gru_cell ? width - w->hidden : width, first = w->direction * 2 * width;
    for (int64_t row = 0; row < rows; row++) {
        vec_add_scaled(vec_of(projected, row * width, width), vec_of(&w->in[B], first, width), 1);
        vec_add_scaled(vec_of(projected, row * width, early), vec_of(&w->in[B], first + width, early), 1);
    }
    for (int64_t b = 0; b < w->batch && early < width; b++)
        copy_vec(row_of(w, w->bias, b), vec_of(&w->in[B], first + width + early, w->hidden));
}

/* One batch entry's row of an initial or a final state. */
static Vec state_row(const Walk *w, const Tensor *state, int64_t b) {
    return row_of(w, vec_whole(state),
                  w->batch_first ? b * state->dims[1] + w->direction : w->direction * w->batch + b);
}

static void start_state(const Walk *w, Vec state, const Tensor *initial) {
    vec_fill(state, 0);
    for (int64_t b = 0; b < w->batch && tensor_present(initial); b++)
        copy_vec(row_of(w, state, b), state_row(w, initial, b));
}

static void store_step(const Walk *w, int64_t time, int64_t b, bool is_last, const Tensor out[]) {
    int64_t directions = w->in[W].dims[0];
    int64_t row = w->batch_first ? (b * w->steps + time) * directions + w->direction
                                 : (time * directions + w->direction) * w->batch + b;
    copy_vec(row_of(w, vec_whole(&out[Y]), row), row_of(w, w->h, b));
    if (is_last && tensor_present(&out[FINAL_H])) copy_vec(state_row(w, &out[FINAL_H], b), row_of(w, w->h, b));
    if (is_last && w->c.at && tensor_present(&out[FINAL_C]))
        copy_vec(state_row(w, &out[FINAL_C], b), row_of(w, w->c, b));
}

/* A batch entry that has ended goes on being computed, but is no longer stored. */
static bool walk_steps(Ctx *cx, const Walk *w, const int64_t *lengths, bool backwards, const Tensor *projected,
                       const Tensor out[]) {
    const Cell *cell = w->node->op->detail;
    for (int64_t step = 0; step < w->steps && in_time(cx); step++) {
        for (int64_t b = 0; b < w->batch; b++) {
            int64_t time = backwards && step < lengths[b] ? lengths[b] - 1 - step : step;
            int64_t row = w->batch_first ? b * w->steps + time : time * w->batch + b;
            for (int gate = 0; gate < cell->gate_count; gate++)
                copy_vec(row_of(w, gate_of(w, gate), b),
                         row_of(w, vec_whole(projected), row * cell->gate_count + gate));
        }
        cell->step(w);
        for (int64_t b = 0; b < w->batch; b++)
            if (step < lengths[b])
                store_step(w, backwards ? lengths[b] - 1 - step : step, b, step == lengths[b] - 1, out);
    }
    return ok(cx);
}

static const int64_t *read_lengths(Ctx *cx, const Walk *w) {
    int64_t *lengths = TEMP(cx, int64_t, w->batch);
    for (int64_t b = 0; b < w->batch && ok(cx); b++) {
        lengths[b] = tensor_present(&w->in[LENGTHS]) ? tensor_int(&w->in[LENGTHS], b) : w->steps;
        if (lengths[b] < 0 || lengths[b] > w->steps)
            fail(cx, E_BAD_DATA, "a sequence length is %" PRId64 ", but there are %" PRId64 " steps", lengths[b],
                 w->steps);
    }
    return lengths;
}

static bool recurrent_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    const Cell *cell = n->op->detail;
    bool batch_first = attr_int(n, "layout") != 0, reverses = read_direction(cx, n) == REVERSE;
    Walk w = {n, in, in[X].dims[batch_first], in[X].dims[!batch_first], in[R].dims[2], .batch_first = batch_first};
    w.clip = attr_of(n, "clip") ? attr_float(n, "clip") : INFINITY;
    Gate functions[2 * MOST_FUNCTIONS];
    const int64_t *lengths = read_lengths(cx, &w);
    Tensor projected;
    if (!ok(cx) || !read_functions(cx, n, in[W].dims[0], functions) ||
        !tensor_alloc(cx, &projected, in[X].dtype, INTS(w.steps, w.batch, in[W].dims[1])))
        return false;
    int64_t state_size = w.batch * w.hidden;
    w.gates = zeros(cx, &w, cell->gate_count * state_size);
    w.h = zeros(cx, &w, state_size);
    w.spare = zeros(cx, &w, state_size);
    w.bias = zeros(cx, &w, state_size);
    if (cell == &lstm_cell) w.c = zeros(cx, &w, state_size);
    for (int i = 0; i < n->out_count; i++)
        if (tensor_present(&out[i])) vec_fill(vec_whole(&out[i]), 0);
    for (; w.direction < in[W].dims[0] && ok(cx); w.direction++) {
        w.functions = functions + w.direction * cell->function_count;
        project_inputs(&w, &projected);
        start_state(&w, w.h, &in[INITIAL_H]);
        if (w.c.at) start_state(&w, w.c, &in[INITIAL_C]);
        walk_steps(cx, &w, lengths, reverses || w.direction == 1, &projected, out);
    }
    tensor_release(&projected);
    return ok(cx);
}

/* DynamicQuantizeLSTM keeps its weights quantised and transposed, and quantises whatever it multiplies by them. */

static bool quantized_lstm_shape(Ctx *cx, const Node *n, const Type in[], Type out[]) {
    Type plain[PEEPHOLES + 1];
    memcpy(plain, in, sizeof plain);
    for (int i = W; i <= R; i++) {
        const Type *scale = &in[i == W ? W_SCALE : R_SCALE];
        Dim directions = size_at(&in[i], 0), rows = size_at(&in[i], 2);
        Shape each = scale->rank == 1 ? SHAPE(directions) : SHAPE(directions, rows);
        plain[i] = type_shaped(DT_FLOAT, SHAPE(directions, rows, size_at(&in[i], 1)));
        if (!expect_rank(cx, &in[i], 3, "each weight") || !expect_shape(cx, scale, each, "a scale") ||
            (type_has_rank(scale) && !expect_shape(cx, scale + 1, each, "a zero point")))
            return false;
    }
    return recurrent_shape(cx, n, plain, out);
}

static bool dequantize_weights(Ctx *cx, const Node *n, const Tensor *quantized, const Tensor parameters[2],
                               Tensor *weights) {
    Tensor turned = {0};
    bool done = DELEGATE(cx, n, "Transpose", ATTRS(ints_attr("perm", INTS(0, 2, 1))), &turned, *quantized);
    Tensor rows = turned, scales = parameters[0], zero_points = parameters[1];
    rows.dims[0] = scales.dims[0] = zero_points.dims[0] = tensor_count(&parameters[0]);
    rows.dims[1] = parameters[0].rank == 1 ? turned.dims[1] : 1;
    scales.rank = zero_points.rank = 1;
    done = done && DELEGATE(cx, n, "DequantizeLinear", ATTRS(int_attr("axis", 0)), weights, rows, scales, zero_points);
    memcpy(weights->dims, turned.dims, sizeof turned.dims);
    tensor_release(&turned);
    return done;
}

static bool quantized_lstm_eval(Ctx *cx, const Node *n, const Tensor in[], Tensor out[]) {
    Tensor plain[PEEPHOLES + 1] = {0};
    memcpy(plain + B, in + B, sizeof plain - B * sizeof *in);
    if (dequantize_weights(cx, n, &in[W], &in[W_SCALE], &plain[W]) &&
        dequantize_weights(cx, n, &in[R], &in[R_SCALE], &plain[R]) &&
        tensor_alloc(cx, &plain[X], DT_FLOAT, tensor_dims(&in[X]))) {
        round_dynamically(memcpy(plain[X].data, in[X].data, tensor_bytes(&in[X])), tensor_count(&in[X]));
        recurrent_eval(cx, n, plain, out);
    }
    for (int i = X; i <= R; i++) tensor_release(&plain[i]);
    return ok(cx);
}

#define RECURRENT(cell)                                                                            \
    .types = IEEE_FLOATS, BFLOAT16_SINCE(22), .flags = OP_HALF_AS_FLOAT, .shape = recurrent_shape, \
    .eval = recurrent_eval, .flops = recurrent_flops, .detail = &cell
#define COMMON_OPERANDS                                                                      \
    {"X"}, {"W", .role = OPERAND_WEIGHT}, {"R", .role = OPERAND_WEIGHT}, {"B", 0, OPTIONAL}, \
        {"sequence_lens", ONLY(INT32), OPTIONAL, .role = OPERAND_LENGTH}, {                  \
        "initial_h", 0, OPTIONAL                                                             \
    }
#define COMMON_ATTRS                                                                                                   \
    OPTIONAL_ATTR("activation_alpha", FLOATS), OPTIONAL_ATTR("activation_beta", FLOATS), OPTIONAL_ATTR("clip", FLOAT), \
        STRING_ATTR("direction", "forward"), OPTIONAL_ATTR("hidden_size", INT), INT_ATTR("layout", 0, .since = 14),    \
        OPTIONAL_ATTR("activations", STRINGS)

const OpDef recurrent_ops[] = {
    {.name = "RNN",
     .operands = OPERANDS(COMMON_OPERANDS),
     .attrs = ATTR_DEFS(COMMON_ATTRS),
     .outputs = 2,
     RECURRENT(rnn_cell),
     .traits = TRAIT_CONTRACTS | TRAIT_OPTIONAL_OUTPUTS | TRAIT_STRICT_RANK},
    {.name = "GRU",
     .operands = OPERANDS(COMMON_OPERANDS),
     .attrs = ATTR_DEFS(COMMON_ATTRS, INT_ATTR("linear_before_reset", 0)),
     .outputs = 2,
     RECURRENT(gru_cell),
     .traits = TRAIT_CONTRACTS | TRAIT_OPTIONAL_OUTPUTS | TRAIT_STRICT_RANK},
    {.name = "LSTM",
     .operands = OPERANDS(COMMON_OPERANDS, {"initial_c", 0, OPTIONAL}, {"P", 0, OPTIONAL}),
     .attrs = ATTR_DEFS(COMMON_ATTRS, INT_ATTR("input_forget", 0)),
     .outputs = 3,
     RECURRENT(lstm_cell),
     .traits = TRAIT_CONTRACTS | TRAIT_OPTIONAL_OUTPUTS | TRAIT_STRICT_RANK},
    {.name = "DynamicQuantizeLSTM",
     .domain = MICROSOFT,
     .types = ONLY(FLOAT),
     .operands = OPERANDS({"X"}, {"W", BYTES, .role = OPERAND_WEIGHT}, {"R", BYTES, .role = OPERAND_WEIGHT},
                          {"B", 0, OPTIONAL}, {"sequence_lens", ONLY(INT32), OPTIONAL, .role = OPERAND_LENGTH},
                          {"initial_h", 0, OPTIONAL}, {"initial_c", 0, OPTIONAL}, {"P", 0, OPTIONAL}, {"W_scale"},
                          {"W_zero_point", BYTES}, {"R_scale"}, {"R_zero_point", BYTES}),
     .attrs = ATTR_DEFS(COMMON_ATTRS, INT_ATTR("input_forget", 0)),
     .outputs = 3,
     .shape = quantized_lstm_shape,
     .eval = quantized_lstm_eval,
     .flops = recurrent_flops,
     .jumps = {.steps = EVERY_OPERAND},
     .detail = &lstm_cell,
     .traits = TRAIT_CONTRACTS | TRAIT_QUANTISES},
    {0},
};
