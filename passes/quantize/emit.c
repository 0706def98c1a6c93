/* Each form, in the operators that runtimes turn into their integer kernels. The search runs these same nodes. */
#include <float.h>
#include <math.h>

#include "passes/quantize/study.h"

/* Keeps a row of zeros from being divided by 0. */
#define LEAST_ROW_PEAK 1e-20

/* In the main graph, so that every subgraph can read it. */
static Value *shared_constant(Emitter *e, const Tensor *t) {
    Ctx *cx = e->b->cx;
    if (!ok(cx)) return NULL;
    void **known = map_slot_by_address(cx, &e->constants, t);
    if (!*known) *known = graph_add_weight(cx, e->b->graph->model->graph, NULL, t);
    return *known;
}

/* ONNX Runtime packs blockwise weights as it loads a model. If they belong to an outer graph it fails to load them, or
 * without VNNI leaves out their zero points. */
static Value *packed_constant(Emitter *e, const Tensor *t) {
    return e->b->graph == e->b->graph->model->graph ? shared_constant(e, t) : build_constant(e->b, t);
}

/* As [count, 1, 1, ...]. */
static Value *list_of(Emitter *e, const void *elements, DType dtype, int64_t count, int axes_after) {
    int64_t dims[MAX_RANK] = {count};
    for (int axis = 1; axis <= axes_after; axis++) dims[axis] = 1;
    return build_constant(e->b, tensor_small(e->b->cx, dtype, (Ints){dims, 1 + axes_after}, elements, dtype));
}

static Value *floats_of(Emitter *e, const float *elements, int64_t count, int axes_after) {
    return list_of(e, elements, DT_FLOAT, count, axes_after);
}

static Value *zeros_of(Emitter *e, DType dtype, int64_t count) {
    return list_of(e, NEW(e->b->cx, int32_t, count), dtype, count, 0);
}

/* For each channel, `x` after the smoothing; with 1 that gives the inverse factors, and with 0 the terms. */
static Value *smoothed_list(Emitter *e, Smoothing smoothing, float x, int64_t count, int axes_after) {
    float *list = NEW(e->b->cx, float, count);
    for (int64_t k = 0; k < count; k++) list[k] = smoothed(smoothing, k, x);
    return floats_of(e, list, count, axes_after);
}

static Value *folded(Builder *b, Opcode opcode, Values operands, Attrs attrs) {
    Builder folding = {b->cx, b->graph, b->before, .folds = true};
    return build(&folding, opcode, operands, attrs);
}

/* What an earlier layer built from `key`, if this one can read it. */
static Value *recall(const Emitter *e, const Map *map, const void *key) {
    Value *v = map_get_by_address(map, key);
    return v && v->producer && !v->producer->erased && (!e->b->before || value_is_ready_at(v, e->b->before)) ? v : NULL;
}

static Value *remember(Emitter *e, Map *map, const void *key, Value *v) {
    *map_slot_by_address(e->b->cx, map, key) = v;
    return v;
}

static Value *round_trip(Emitter *e, Value *x, Range range) {
    Builder *b = e->b;
    Value *scale = build_scalar(b, DT_FLOAT, range.scale);
    Value *zero = build_scalar(b, e->study->options.is_symmetric ? DT_INT8 : DT_UINT8, range.zero);
    return BUILD(b, ONNX_DequantizeLinear, BUILD(b, ONNX_QuantizeLinear, x, scale, zero), scale, zero);
}

static Value *dequantized(Emitter *e, Value *codes, const float scales[], int64_t count, int axis) {
    return build(e->b, ONNX_DequantizeLinear,
                 VALUES(codes, floats_of(e, scales, count, 0), codes ? zeros_of(e, codes->type.dtype, count) : NULL),
                 ATTRS(int_attr("axis", axis)));
}

/* Static convolutions and joints. Between two of them, each channel stays divided by its factor. */

/* A Mul, even by 1, keeps ONNX Runtime from moving the pair in front of a float MaxPool, where costs.c avoids it. */
static Value *enter_pair(Emitter *e, const Pair *pair, Value *x) {
    Value *known = recall(e, &e->paired, pair);
    if (known) return known;
    if (pair->factors || (e->study->options.mode == QUANTIZE_INT8 && made_by(x, ONNX_MaxPool)))
        x = BUILD(e->b, ONNX_Mul, x,
                  smoothed_list(e, (Smoothing){pair->factors}, 1, pair->ranges.channels, pair->ranges.axes_after));
    return remember(e, &e->paired, pair, e->rounds_pairs ? round_trip(e, x, pair->range) : x);
}

/* ONNX Runtime quantises the float weights of a layer that it finds between two pairs, with one scale for all, and some
 * other nodes break there. So what is to stay in float reads through a Mul, even if that is by 1. */
static Value *leave_pair(Emitter *e, const Pair *pair, Value *rounded) {
    int64_t channels = pair->ranges.channels;
    if (pair->factors)
        return BUILD(e->b, ONNX_Mul, rounded, floats_of(e, pair->factors, channels, pair->ranges.axes_after));
    if (!pair->needs_barrier) return rounded;
    return BUILD(e->b, ONNX_Mul, rounded, smoothed_list(e, (Smoothing){0}, 1, channels, pair->ranges.axes_after));
}

Value *emit_round_trip(Emitter *e, const Pair *pair, Value *x) { return leave_pair(e, pair, enter_pair(e, pair, x)); }

static void put_static_weights(Emitter *e, const Layer *layer, const Choice *choice, Values *inputs) {
    Ctx *cx = e->b->cx;
    const Codes *codes = codes_for(e->study, layer, 0, choice);
    if (!codes) return;
    int64_t maps = layer->weights[0]->matrix.rows;
    float *scales = NEW(cx, float, maps), *bias_scales = NEW(cx, float, maps);
    int32_t *bias = NEW(cx, int32_t, maps);
    for (int64_t i = 0; i < maps; i++) {
        float factor = layer->output->factors ? layer->output->factors[i] : 1;
        scales[i] = ((const float *)codes->scales.data)[i] / factor;
        bias_scales[i] = fmaxf(scales[i] * layer->inputs[0]->range.scale, FLT_MIN);
        double steps = ((layer->bias ? layer->bias[i] : 0) + codes->offsets[i]) / factor / (double)bias_scales[i];
        bias[i] = (int32_t)fmin(fmax(nearbyint(steps), -0x1p30), 0x1p30);
    }
    inputs->count = 1;
    PUSH(cx, *inputs, dequantized(e, shared_constant(e, &codes->values), scales, maps, 0));
    PUSH(cx, *inputs, dequantized(e, list_of(e, bias, DT_INT32, maps, 0), bias_scales, maps, 0));
}

/* An unsigned range from 0 does the work of a Relu or a Clip. */
static Value *emit_static(Emitter *e, const Layer *layer, const Choice *choice, Values inputs) {
    for (int i = 0; i < inputs.count; i++)
        if (layer->inputs[i]) inputs.at[i] = enter_pair(e, layer->inputs[i], inputs.at[i]);
    if (layer->kind == LAYER_CONVOLUTION) put_static_weights(e, layer, choice, &inputs);
    Value *y = build_like(e->b, layer->node, inputs);
    if (layer->rectifies && e->study->options.is_symmetric) y = BUILD(e->b, ONNX_Relu, y);
    if (e->rounds_pairs) y = round_trip(e, y, layer->output->range);
    return leave_pair(e, layer->output, remember(e, &e->paired, layer->output, y));
}

/* Weights in 8 bits. Runtimes fold the Cast and the Mul as they load the model, which they do not do with a
 * DequantizeLinear. */
static Value *widened(Emitter *e, const Weights *weights, const Codes *codes) {
    if (!codes) return NULL;
    Tensor scales = codes->values;
    scales.dtype = DT_FLOAT;
    scales.data = codes->scales.data;
    scales.buffer = codes->scales.buffer;
    for (int axis = 0; axis < scales.rank; axis++)
        if (weights->by_columns ? axis == 0 : tensor_span(&codes->values, axis, scales.rank) <= weights->matrix.depth)
            scales.dims[axis] = 1;
    Value *floats = build_cast(e->b, shared_constant(e, &codes->values), DT_FLOAT);
    return BUILD(e->b, ONNX_Mul, floats, build_constant(e->b, &scales));
}

static Values outputs_of(const Node *n) { return n ? (Values){n->out, n->out_count} : (Values){0}; }

static Values emit_with_widened_weights(Emitter *e, const Layer *layer, const Choice *choice, Values inputs) {
    for (int i = 0; i < 2 && layer->weights[i]; i++)
        inputs.at[1 + i] = widened(e, layer->weights[i], codes_for(e->study, layer, i, choice));
    return outputs_of(build_node_like(e->b, layer->node, inputs));
}

/* Products. */

static Value *smooth(Emitter *e, const Group *group, Value *x) {
    Smoothing smoothing = group->smoothing;
    Value *y = recall(e, &e->smoothed, x);
    if (y || !smoothing.factors) return y ? y : x;
    y = BUILD(e->b, ONNX_Mul, x, smoothed_list(e, (Smoothing){smoothing.factors}, 1, group->ranges.channels, 0));
    if (y) PUSH(e->b->cx, e->scaled, y);
    if (smoothing.shifts) y = BUILD(e->b, ONNX_Add, y, smoothed_list(e, smoothing, 0, group->ranges.channels, 0));
    return remember(e, &e->smoothed, x, y);
}

/* The offsets only correct a small mean error, unless there are shifts, and are then not worth a node of their own. */
static Value *bias_for(Emitter *e, const Layer *layer, const Choice *choice, const Codes *codes) {
    bool is_shifted = choice->is_tuned && choice->form >= FORM_ROWS && layer->group->smoothing.shifts;
    if (!layer->bias && !is_shifted && layer->kind != LAYER_ATTENTION) return NULL;
    int64_t rows = layer->weights[0]->matrix.rows;
    float *bias = NEW(e->b->cx, float, rows);
    for (int64_t i = 0; i < rows; i++) bias[i] = (layer->bias ? layer->bias[i] : 0) + codes->offsets[i];
    return floats_of(e, bias, rows, 0);
}

static Value *plus(Builder *b, Value *x, Value *term) { return term ? BUILD(b, ONNX_Add, x, term) : x; }

static Value *column_scales(Emitter *e, const Codes *codes) {
    return floats_of(e, codes->scales.data, codes->scales.dims[0], 0);
}

static Value *dynamic_product(Emitter *e, Value *x, const Codes *codes, Value *bias) {
    Builder *b = e->b;
    Value *weights = shared_constant(e, &codes->values), *scales = column_scales(e, codes);
    if (targets_runtime(e->study)) return BUILD(b, MS_DynamicQuantizeMatMul, x, weights, scales, NULL, bias);
    const Node *q = build_node(b, ONNX_DynamicQuantizeLinear, VALUES(x), NO_ATTRS, 3);
    if (!q) return NULL;
    Value *sums = build_cast(b, BUILD(b, ONNX_MatMulInteger, q->out[0], weights, q->out[2]), DT_FLOAT);
    return plus(b, BUILD(b, ONNX_Mul, sums, BUILD(b, ONNX_Mul, q->out[1], scales)), bias);
}

/* Each row is divided by its own peak, so that one large token does not set the steps of all. */
static Value *product_by_rows(Emitter *e, Value *x, const Codes *codes) {
    Builder *b = e->b;
    Value *normalised = recall(e, &e->normalised, x);
    if (!normalised) {
        Value *peaks = BUILD(b, ONNX_ReduceMax, BUILD(b, ONNX_Abs, x), build_ints(b, INTS(-1)));
        peaks = BUILD(b, ONNX_Add, peaks, build_scalar(b, DT_FLOAT, LEAST_ROW_PEAK));
        normalised = remember(e, &e->normalised, x, BUILD(b, ONNX_Div, x, peaks));
    }
    return normalised ? BUILD(b, ONNX_Mul, dynamic_product(e, normalised, codes, NULL), normalised->producer->in[1])
                      : NULL;
}

static Value *blockwise_product(Emitter *e, const Weights *floats, Form form, Value *x, const Codes *codes,
                                Value *bias) {
    Builder *b = e->b;
    const Matrix *m = &floats->matrix;
    Attr block_size = int_attr("block_size", block_size_for(floats, form));
    if (targets_runtime(e->study))
        return build(b, MS_MatMulNBits,
                     VALUES(x, shared_constant(e, &codes->values), packed_constant(e, &codes->scales),
                            form == FORM_WEIGHTS4 ? packed_constant(e, &codes->zeros) : NULL, NULL, bias),
                     ATTRS(int_attr("K", m->depth), int_attr("N", m->rows),
                           int_attr("bits", form == FORM_WEIGHTS4 ? 4 : 8), block_size, int_attr("accuracy_level", 4)));
    Value *values = packed_constant(e, &codes->values);
    Value *scales = folded(b, ONNX_Transpose, VALUES(build_constant(b, &codes->scales)), NO_ATTRS);
    Value *zeros =
        form == FORM_WEIGHTS4 ? folded(b, ONNX_Transpose, VALUES(build_constant(b, &codes->zeros)), NO_ATTRS) : NULL;
    Value *weights =
        build(b, ONNX_DequantizeLinear, VALUES(values, scales, zeros), ATTRS(int_attr("axis", 0), block_size));
    return plus(b, BUILD(b, ONNX_MatMul, x, weights), bias);
}

static Value *emit_product(Emitter *e, const Layer *layer, const Choice *choice, Value *x) {
    Builder *b = e->b;
    const Weights *weights = layer->weights[0];
    const Codes *codes = codes_for(e->study, layer, 0, choice);
    if (!codes) return NULL;
    Value *bias = bias_for(e, layer, choice, codes);
    if (choice->is_tuned && choice->form >= FORM_ROWS) x = smooth(e, layer->group, x);
    switch (choice->form) {
    case FORM_DYNAMIC: return dynamic_product(e, x, codes, bias);
    case FORM_ROWS: return plus(b, product_by_rows(e, x, codes), bias);
    case FORM_WEIGHTS8: return plus(b, BUILD(b, ONNX_MatMul, x, widened(e, weights, codes)), bias);
    case FORM_STATIC: {
        Value *rounded = recall(e, &e->paired, x);
        if (!rounded)
            rounded =
                remember(e, &e->paired, x, round_trip(e, x, product_range(e->study, layer->group, choice->is_tuned)));
        Value *w = dequantized(e, shared_constant(e, &codes->values), codes->scales.data, weights->matrix.rows, 1);
        return plus(b, BUILD(b, ONNX_MatMul, rounded, w), bias);
    }
    default: return blockwise_product(e, weights, choice->form, x, codes, bias);
    }
}

/* The node's outputs and attributes, on another operator. */
static Values restated(Emitter *e, const Node *n, Opcode opcode, Values operands) {
    AttrList attrs = {0};
    const OpDef *op = op_named(opcode_domain(opcode), opcode_name(opcode));
    EACH(attr, n->attrs)
        if (op_attr(op, attr->name, 1)) PUSH(e->b->cx, attrs, *attr);
    Node *made = build_node(e->b, opcode, operands, (Attrs){attrs.at, attrs.count}, n->out_count);
    for (int i = 0; made && i < n->out_count; i++)
        if (!node_has_output(n, i)) made->out[i]->name = "";
    return outputs_of(made);
}

static Value *input_at(Values inputs, int index) { return index < inputs.count ? inputs.at[index] : NULL; }

static Values emit_attention(Emitter *e, const Layer *layer, const Choice *choice, Values in) {
    const Codes *codes = codes_for(e->study, layer, 0, choice);
    Value *x = choice->is_tuned ? smooth(e, layer->group, in.at[0]) : in.at[0];
    const Node *q = build_node(e->b, ONNX_DynamicQuantizeLinear, VALUES(x), NO_ATTRS, 3);
    if (!codes || !q) return (Values){0};
    return restated(e, layer->node, MS_QAttention,
                    VALUES(q->out[0], shared_constant(e, &codes->values), bias_for(e, layer, choice, codes), q->out[1],
                           column_scales(e, codes), input_at(in, 3), q->out[2], NULL, input_at(in, 4)));
}

static Values emit_lstm(Emitter *e, const Layer *layer, const Choice *choice, Values in) {
    enum { FLOAT_INPUTS = 8 };
    Builder *b = e->b;
    Values operands = {0};
    for (int i = 0; i < FLOAT_INPUTS; i++) PUSH(b->cx, operands, input_at(in, i));
    for (int i = 0; i < 2; i++) {
        const Codes *codes = codes_for(e->study, layer, i, choice);
        if (!codes) return (Values){0};
        Ints shape = {codes->values.dims, 2};
        operands.at[1 + i] = folded(b, ONNX_Transpose, VALUES(build_constant(b, &codes->values)),
                                    ATTRS(ints_attr("perm", INTS(0, 2, 1))));
        PUSH(b->cx, operands, build_constant(b, tensor_small(b->cx, DT_FLOAT, shape, codes->scales.data, DT_FLOAT)));
        PUSH(b->cx, operands, build_constant(b, tensor_small(b->cx, DT_INT8, shape, codes->zeros.data, DT_INT8)));
    }
    return restated(e, layer->node, MS_DynamicQuantizeLSTM, operands);
}

/* Only the rows that are asked for are widened. A table that is tied to a product reads that product's codes, through a
 * Transpose or a Reshape that runtimes fold as they load the model. */
static Value *emit_table(Emitter *e, const Layer *layer, const Choice *choice, Value *indices) {
    Builder *b = e->b;
    const Weights *weights = layer->weights[0];
    const Matrix *m = &weights->matrix;
    const Codes *codes = codes_for(e->study, layer, 0, choice);
    if (!codes) return NULL;
    Value *table = shared_constant(e, &codes->values), *scales = shared_constant(e, &codes->scales);
    if (choice->form == FORM_WEIGHTS4 || choice->form == FORM_BLOCKWISE) {
        bool is_narrow = choice->form == FORM_WEIGHTS4;
        return build(
            b, MS_GatherBlockQuantized,
            VALUES(build_reshape(b, table, INTS(m->rows, -1)), indices, scales,
                   is_narrow ? shared_constant(e, &codes->zeros) : NULL),
            ATTRS(int_attr("bits", is_narrow ? 4 : 8), int_attr("block_size", block_size_for(weights, choice->form))));
    }
    if (weights->by_columns) table = build_transpose(b, table, INTS(1, 0));
    Value *rows = build_cast(b, BUILD(b, ONNX_Gather, table, indices), DT_FLOAT);
    rows = BUILD(b, ONNX_Mul, rows, BUILD(b, ONNX_Gather, scales, indices));
    const float *factors = choice->is_tuned && choice->form >= FORM_ROWS ? layer->group->smoothing.factors : NULL;
    return factors ? BUILD(b, ONNX_Div, rows, floats_of(e, factors, m->depth, 0)) : rows;
}

static Values one_output(Ctx *cx, Value *v) { return (Values){COPY(cx, &v, 1), v != NULL}; }

Values emit_layer(Emitter *e, const Layer *layer, const Choice *choice, Values given) {
    Ctx *cx = e->b->cx;
    Values inputs = {COPY(cx, given.at, given.count), given.count, given.count};
    if (layer->kind == LAYER_TABLE) return one_output(cx, emit_table(e, layer, choice, inputs.at[1]));
    if (layer->kind == LAYER_PRODUCT) {
        Value *product = emit_product(e, layer, choice, inputs.at[0]);
        return one_output(cx, plus(e->b, product, layer->bias ? NULL : input_at(inputs, 2)));
    }
    if (choice->form == FORM_STATIC) return one_output(cx, emit_static(e, layer, choice, inputs));
    if (choice->form == FORM_WEIGHTS8) return emit_with_widened_weights(e, layer, choice, inputs);
    return (layer->kind == LAYER_LSTM ? emit_lstm : emit_attention)(e, layer, choice, inputs);
}
