/* The nodes that stay in float32 although they could be narrowed. Trials find most. The rest are those that go wrong
 * only on inputs which no trial may have: a longer sequence, a row of zeros, or data far from 0. */
#include <math.h>

#include "core/graph/module.h"
#include "core/measure/gap.h"
#include "core/measure/jitter.h"
#include "core/measure/survey.h"
#include "core/ops/op.h"
#include "passes/convert/precision.h"
#include "passes/targets/runtime_gaps.h"

static void hold(PrecisionPlan *plan, const Node *n, const char *why) {
    if (!plan->why[n->id]) plan->why[n->id] = why;
}

static bool copies_elements(const Node *n) {
    return node_has_flag(n, OP_EXACT | OP_VIEW) && !reads_large_weight(n) && !node_is(n, ONNX_Constant);
}

Nodes nodes_kept_in_fp32(const PassRun *run) {
    Ctx *cx = run->cx;
    Names names = run->policy->keep_fp32;
    Graphs graphs = names.count ? model_graphs(cx, run->model) : (Graphs){0};
    Nodes named = {0};
    EACH(g, graphs)
        EACH_NODE(n, *g)
            if (names_have(names, n->op_type) || names_have(names, qualified_op_type(cx, n->domain, n->op_type)))
                PUSH(cx, named, n);
    EACH(name, names) {
        Nodes nodes = module_nodes(cx, run->model, *name);
        EACH(n, nodes) PUSH(cx, named, *n);
    }
    return named;
}

static void hold_named(PrecisionPlan *plan) {
    Nodes named = nodes_kept_in_fp32(plan->run);
    EACH(n, named) hold(plan, *n, "keep_fp32 names it");
}

/* Runtimes make an integer kernel of what lies between a DequantizeLinear and a QuantizeLinear. */
static bool is_quantised(const Node *n) {
    const Node *reader = value_sole_user(n->out[0]);
    while (node_is(reader, ONNX_Relu) || node_is(reader, ONNX_Clip)) reader = value_sole_user(reader->out[0]);
    const Node *maker = n->in_count && n->in[0] ? n->in[0]->producer : NULL;
    if (maker && maker->in_count && (node_is(n, ONNX_Relu) || node_is(n, ONNX_Clip)) && maker->in[0])
        maker = maker->in[0]->producer;
    return node_is(reader, ONNX_QuantizeLinear) && node_is(maker, ONNX_DequantizeLinear);
}

/* A tiny constant keeps a divisor above 0, so each node from there to the division needs float32 too. */
static void hold_divisor(PrecisionPlan *plan, const Node *n, bool seen[]) {
    if (seen[n->id]) return;
    seen[n->id] = true;
    hold(plan, n, "a constant too small for the type keeps it from dividing by 0");
    if (NODE_IS_ANY(n, ONNX_Div, ONNX_Log, ONNX_Mul)) return;
    EACH_USE(use, n->out[0])
        if (use->node->op &&
            (NODE_IS_ANY(use->node, ONNX_Sqrt, ONNX_Pow, ONNX_Reciprocal, ONNX_Div, ONNX_Log, ONNX_Expand) ||
             (node_is(use->node, ONNX_Mul) && NODE_IS_ANY(n, ONNX_Reciprocal, ONNX_Pow))))
            hold_divisor(plan, use->node, seen);
}

/* A mean of squares is the first thing to overflow in a trained model, or to vanish. */
static void hold_squares(PrecisionPlan *plan, const Value *v) {
    const Node *n = v ? v->producer : NULL;
    if (!n || !NODE_IS_ANY(n, ONNX_ReduceMean, ONNX_ReduceSum, ONNX_ReduceSumSquare, ONNX_ReduceL2)) return;
    hold(plan, n, "it sums squares for a norm");
    const Node *square = n->in[0]->producer;
    if (node_is(square, ONNX_Pow) || (node_is(square, ONNX_Mul) && square->in[0] == square->in[1]))
        hold(plan, square, "it sums squares for a norm");
}

static void weigh_constants(PrecisionPlan *plan, const Node *n, bool seen[]) {
    for (int i = 0; i < n->in_count; i++) {
        const Tensor *t = n->in[i] ? n->in[i]->weight ? n->in[i]->weight : fixed_contents(n->in[i]) : NULL;
        if (!t || t->dtype != DT_FLOAT) continue;
        double largest = gap_between(t, t, (Gauge){0}).largest;
        if (largest > dtypes[plan->to].highest) hold(plan, n, "a constant is too large for the type");
        if (largest == 0 || largest >= smallest_normal(plan->to)) continue;
        if (!NODE_IS_ANY(n, ONNX_Add, ONNX_Max, ONNX_Clip)) {
            hold(plan, n, "a constant is too small for the type");
            continue;
        }
        hold_divisor(plan, n, seen);
        for (int other = 0; other < n->in_count; other++) hold_squares(plan, n->in[other]);
    }
}

/* A mask, as numbers. */
static bool is_cast_mask(const Value *v) {
    while (v->producer && node_has_flag(v->producer, OP_EXACT | OP_VIEW) &&
           holds_floats_of(node_input(v->producer, 0), DT_FLOAT))
        v = v->producer->in[0];
    return made_by(v, ONNX_Cast) && !dtype_is_float(v->producer->in[0]->type.dtype);
}

/* A running sum may be of a mask that comes as floats. */
static bool counts_elements(Ctx *cx, const Node *n, DType narrow) {
    if (!node_is(n, ONNX_CumSum) && !(node_is(n, ONNX_ReduceSum) && is_cast_mask(n->in[0]))) return false;
    Dim elements = type_count(cx, &n->in[0]->type);
    return !dim_is_number(elements) || (double)elements.number > 2 / dtypes[narrow].epsilon;
}

/* Sizes and positions grow without bound, and 16 bits count exactly only to 2048, or 256. `counts` is by Value.id. */
static bool computes_with_counts(const Node *n, const bool counts[]) {
    if (node_is(n, ONNX_Cast) && dtype_in(n->in[0]->type.dtype, WIDE_INTEGERS)) return true;
    if (node_is(n, ONNX_Range)) return true;
    if (!n->op || reads_large_weight(n)) return false;
    bool is_outer_product =
        node_is(n, ONNX_MatMul) && n->in[0]->type.rank > 0 && dim_is(n->in[0]->type.dims[n->in[0]->type.rank - 1], 1);
    if (n->op->flops && !is_outer_product && !node_is(n, ONNX_Einsum)) return false;
    bool any = false;
    for (int i = 0; i < n->in_count; i++) {
        if (!holds_floats_of(n->in[i], DT_FLOAT) || fixed_contents(n->in[i])) continue;
        if (!counts[n->in[i]->id]) return false;
        any = true;
    }
    return any;
}

static void hold_counts(PrecisionPlan *plan) {
    bool *counts = NEW(plan->run->cx, bool, plan->run->model->value_count);
    EACH(each, plan->nodes) {
        const Node *n = *each;
        if (!computes_with_counts(n, counts) && !counts_elements(plan->run->cx, n, plan->to)) continue;
        hold(plan, n, "it computes with sizes or positions");
        for (int i = 0; i < n->out_count; i++) counts[n->out[i]->id] = !node_is(n, ONNX_Sin) && !node_is(n, ONNX_Cos);
    }
}

static bool is_model_input(const PrecisionPlan *plan, const Value *v) {
    return !v->producer && !v->weight && v->graph == plan->run->model->graph;
}

/* How much the node after it stretches a value, by a constant factor or divisor. */
static double gain_after(const Value *v) {
    double gain = 1;
    EACH_USE(use, v) {
        bool divides = node_is(use->node, ONNX_Div) && use->index == 0;
        const Tensor *k = divides || node_is(use->node, ONNX_Mul) ? fixed_contents(use->node->in[!use->index]) : NULL;
        for (int64_t i = 0; k && i < tensor_count(k); i++)
            gain = fmax(gain, fabs(divides ? 1 / tensor_real(k, i) : tensor_real(k, i)));
    }
    return gain;
}

/* (latitude - 47.6) / 0.05 shows that the inputs lie near 47.6, where float16 has steps of 0.03. */
static bool takes_off_large_mean(const Node *n) {
    enum { MOST_DEVIATIONS = 16 };
    if (node_is(n, ONNX_BatchNormalization)) {
        const Tensor *mean = fixed_contents(n->in[3]), *variance = fixed_contents(n->in[4]);
        for (int64_t i = 0; mean && variance && i < tensor_count(mean) && i < tensor_count(variance); i++)
            if (fabs(tensor_real(mean, i)) > MOST_DEVIATIONS * sqrt(tensor_real(variance, i))) return true;
    }
    for (int i = 0; i < n->in_count && NODE_IS_ANY(n, ONNX_Add, ONNX_Sub); i++) {
        const Tensor *term = fixed_contents(n->in[i]);
        if (term && tensor_peak(term) * gain_after(n->out[0]) > MOST_DEVIATIONS) return true;
    }
    return false;
}

/* Holds each node that `ends` a path from the model's inputs through nodes that are `on_path`, and that path. */
static void hold_paths(PrecisionPlan *plan, bool (*on_path)(const Node *), bool (*ends)(const Node *),
                       const char *why) {
    bool *reached = NEW(plan->run->cx, bool, plan->run->model->node_count);
    bool *needed = NEW(plan->run->cx, bool, plan->run->model->node_count);
    EACH(each, plan->nodes) {
        const Node *n = *each;
        for (int i = 0; on_path(n) && i < n->in_count; i++) {
            const Value *v = input_role(n, i) == OPERAND_DATA ? n->in[i] : NULL;
            reached[n->id] |= v && dtype_is_float(v->type.dtype) &&
                              (v->producer ? reached[v->producer->id] : is_model_input(plan, v));
        }
    }
    for (int index = plan->nodes.count - 1; index >= 0; index--) {
        const Node *n = plan->nodes.at[index];
        if (!reached[n->id] || !(needed[n->id] || ends(n))) continue;
        hold(plan, n, why);
        for (int i = 0; i < n->in_count; i++)
            if (n->in[i] && n->in[i]->producer) needed[n->in[i]->producer->id] = true;
    }
}

static bool hands_elements_on(const Node *n) {
    return node_only_moves(n) || node_has_flag(n, OP_VIEW) || NODE_IS_ANY(n, ONNX_Where, ONNX_Identity, ONNX_Cast);
}

static bool prepares_data(const Node *n) {
    return hands_elements_on(n) || node_has_flag(n, OP_ELEMENTWISE) || node_is(n, ONNX_BatchNormalization);
}

static bool gives_output(const Node *n) {
    for (int i = 0; i < n->out_count; i++)
        if (value_is_output(n->out[i])) return true;
    return false;
}

/* Keeping a node in float32 gains nothing if its inputs come rounded, so their producers stay too. Readers are visited
 * first, which follows a whole chain. */
static void hold_producers(PrecisionPlan *plan, bool needs_exact_inputs[]) {
    for (int index = plan->nodes.count - 1; index >= 0; index--) {
        const Node *n = plan->nodes.at[index];
        for (int i = 0; needs_exact_inputs[n->id] && i < n->in_count; i++) {
            const Node *maker = holds_floats_of(n->in[i], DT_FLOAT) ? n->in[i]->producer : NULL;
            if (!maker || reads_large_weight(maker)) continue;
            hold(plan, maker, "a later node needs its result unrounded");
            needs_exact_inputs[maker->id] |= copies_elements(maker);
        }
    }
}

static bool hold_hazards(PrecisionPlan *plan) {
    PassRun *run = plan->run;
    Survey survey = {plan->to};
    if (!survey_model(run->cx, run->model, trial_options(run->policy->trials), &survey)) return false;
    bool *needs_exact_inputs = NEW(run->cx, bool, run->model->node_count);
    EACH(each, plan->nodes) {
        const Node *n = *each;
        Hazard hazard = hazard_of(&survey, n->function ? (const void *)n->function : n);
        if (hazard) hold(plan, n, hazard == HAZARD_OVERFLOW ? "it overflows" : "it loses too much to rounding");
        needs_exact_inputs[n->id] = hazard == HAZARD_LOSS;
    }
    hold_producers(plan, needs_exact_inputs);
    return true;
}

/* That runtime has next to no kernel for bfloat16, which is for other back ends. */
static bool loses_its_kernel(const PrecisionPlan *plan, const Node *n) {
    return plan->to == DT_FLOAT16 && runtime_lacks(n, DT_FLOAT16, n->opset) && !runtime_lacks(n, DT_FLOAT, n->opset);
}

/* The layers with weights are what the conversion is for, so those stay only if the verifier has seen the harm. */
static void hold_before_jump(PrecisionPlan *plan, const Node *n) {
    Sensitivity marks = sensitivity_at(n);
    for (int i = 0; i < n->out_count; i++) marks |= sensitivity_of(&plan->run->sensitivities, n->out[i]);
    if (marks & (REACHES_STEP | REACHES_TIE) && !reads_large_weight(n))
        hold(plan, n, "a later node rounds its result, compares it, or uses it as a phase");
    if (marks & REACHES_AMPLIFIER) hold(plan, n, "its rounding would move an output too far");
}

static void hold_failed(PrecisionPlan *plan) {
    Map failed = {0};
    EACH(name, plan->run->policy->kept_wide) map_put(plan->run->cx, &failed, *name, *name);
    EACH(n, plan->nodes)
        for (int i = 0; failed.count && i < (*n)->out_count; i++)
            if ((*n)->out[i]->name && map_get(&failed, (*n)->out[i]->name))
                hold(plan, *n, "it failed its check in 16 bits");
}

bool find_holdouts(PrecisionPlan *plan) {
    bool *seen = NEW(plan->run->cx, bool, plan->run->model->node_count);
    hold_named(plan);
    EACH(n, plan->nodes) {
        if ((*n)->out_count && is_quantised(*n)) hold(plan, *n, "it is quantised");
        if (loses_its_kernel(plan, *n)) hold(plan, *n, "ONNX Runtime has no such kernel for float16");
        weigh_constants(plan, *n, seen);
    }
    hold_counts(plan);
    if (!hold_hazards(plan)) return false;
    hold_paths(plan, prepares_data, takes_off_large_mean, "an input's large mean has not yet been subtracted");
    hold_paths(plan, hands_elements_on, gives_output, "it copies elements of an input to an output");
    EACH(n, plan->nodes) hold_before_jump(plan, *n);
    hold_failed(plan);
    return true;
}
