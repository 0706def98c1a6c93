#include "passes/rewrite/sensitivity.h"

#include <limits.h>
#include <math.h>

#include "core/ops/op.h"
#include "passes/rewrite/contraction.h"
#include "passes/rewrite/offset.h"

/* In a function's body no type is known. */
static bool may_hold_floats(const Value *v) { return v && (!v->type.dtype || dtype_in(v->type.dtype, FLOATS)); }

static Sensitivity marks_of(const Sensitivities *s, const Value *v) {
    return (Sensitivity)(uintptr_t)map_get_by_address(&s->marks, v);
}

static void mark(Sensitivities *s, Value *v, Sensitivity marks) {
    if (!v) return;
    Sensitivity before = marks_of(s, v), added = marks & ~before;
    if (!may_hold_floats(v)) added &= REACHES_AMPLIFIER;
    if (!added) return;
    *map_slot_by_address(s->cx, &s->marks, v) = (void *)(uintptr_t)(before | added);
    if (added & REACHES_AMPLIFIER) PUSH(s->cx, s->amplified, v);
    PUSH(s->cx, s->pending, v);
}

static void mark_inputs(Sensitivities *s, const Node *n, Sensitivity marks) {
    for (int i = 0; i < n->in_count; i++) mark(s, n->in[i], marks);
}

/* NaN unless it is a Pow with one constant exponent. */
static double exponent_of(const Node *n) {
    const Tensor *exponents = node_is(n, ONNX_Pow) ? n->in[1]->type.data : NULL;
    double exponent;
    return exponents && tensor_is_uniform(exponents, &exponent) ? exponent : NAN;
}

static bool squares(const Node *n) { return node_is(n, ONNX_Mul) ? n->in[0] == n->in[1] : exponent_of(n) == 2; }

/* Those of the marks on its result that its inputs get too. */
static Sensitivity passed_by(const Node *n) {
    if (!n->op || (node_is_contraction(n) && !has_designed_weights(n))) return REACHES_AMPLIFIER;
    return node_has_flag(n, OP_POSITIVE) || squares(n) ? ~(Sensitivity)REACHES_POLE : ~(Sensitivity)0;
}

/* A loop's inputs, carried values and results are not told apart. */
static void pass_to_subgraphs(Sensitivities *s, const Value *result, Sensitivity marks) {
    const Node *n = result->producer;
    EACH(attr, n->attrs) {
        const Graph *g = attr_subgraph(attr);
        if (g && node_is(n, ONNX_If))
            mark(s, node_input(g->exit, result->index), marks);
        else if (g)
            mark_inputs(s, g->exit, marks);
    }
}

static void pass_to_callers(Sensitivities *s, const Value *input, Sensitivity marks) {
    const Graph *g = input->graph;
    if (g->parent) {
        mark_inputs(s, g->parent, marks);
        mark_inputs(s, g->exit, marks);
        return;
    }
    const Nodes *calls = map_get_by_address(&s->calls, g->function);
    for (int i = 0; calls && i < g->inputs.count; i++)
        if (g->inputs.at[i] == input)
            EACH(call, *calls)
                if (!(*call)->erased) mark(s, node_input(*call, i), marks);
}

static void propagate(Sensitivities *s) {
    while (s->pending.count) {
        const Value *v = s->pending.at[--s->pending.count];
        const Node *n = v->producer;
        Sensitivity marks = marks_of(s, v);
        if (!n && v->is_input) pass_to_callers(s, v, marks);
        if (!n || n->erased) continue;
        if (n->function) {
            mark(s, node_input(n->function->body->exit, v->index), marks);
            mark_inputs(s, n, marks & REACHES_AMPLIFIER);
        } else {
            pass_to_subgraphs(s, v, marks);
            mark_inputs(s, n, marks & passed_by(n));
        }
    }
}

static bool is_periodic(const Node *n) { return NODE_IS_ANY(n, ONNX_Sin, ONNX_Cos, ONNX_Tan); }

static Discontinuities jumps_of(const Node *n) {
    if (!n->op || !n->out_count) return (Discontinuities){0};
    /* At a phase of 100,000 the last bit is worth 0.008, so a wave moves in steps. */
    if (is_periodic(n) && value_may_be_large(n->in[0])) return (Discontinuities){.steps = FIRST_OPERAND};
    Discontinuities jumps = n->op->jumps;
    if (node_is(n, ONNX_Cast) && dtype_exists(attr_int(n, "to")) && dtype_in(attr_int(n, "to"), FLOATS))
        jumps.steps = 0;
    if (node_is(n, ONNX_CastLike) && may_hold_floats(n->out[0])) jumps.steps = 0;
    if (node_is(n, MS_MatMulNBits) && attr_int(n, "accuracy_level") != 4) jumps.steps = 0;
    if (jumps.poles && exponent_of(n) >= 0 && exponent_of(n) == floor(exponent_of(n))) jumps.poles = 0;
    return jumps;
}

static Sensitivity marks_for(Discontinuities jumps, unsigned operands) {
    return (jumps.steps & operands ? REACHES_STEP : 0) | (jumps.ties & operands ? REACHES_TIE : 0) |
           (jumps.poles & operands ? REACHES_POLE : 0);
}

static Sensitivity marks_at_operand(const Node *n, int operand) {
    int position = operand_position(n, operand);
    const Value *v = position < 0 ? NULL : node_input(n, position);
    return may_hold_floats(v) && !v->type.data ? marks_for(jumps_of(n), 1U << operand) : 0;
}

static int operands_with_jumps(const Node *n) {
    if (!n->op || !(marks_for(n->op->jumps, EVERY_OPERAND) || is_periodic(n))) return 0;
    return operand_count(n) < CHAR_BIT ? operand_count(n) : CHAR_BIT;
}

Sensitivity sensitivity_at(const Node *n) {
    Sensitivity marks = 0;
    for (int operand = 0, count = operands_with_jumps(n); operand < count; operand++)
        marks |= marks_at_operand(n, operand);
    return marks;
}

static void mark_operands(Sensitivities *s, const Node *n) {
    for (int operand = 0, count = operands_with_jumps(n); operand < count; operand++) {
        Sensitivity marks = marks_at_operand(n, operand);
        if (marks) mark(s, n->in[operand_position(n, operand)], marks);
    }
}

static void analyse(Sensitivities *s) {
    Values amplified = s->amplified;
    *s = (Sensitivities){s->cx, s->model, .is_current = true, .pending = s->pending};
    EACH(v, amplified) mark(s, *v, REACHES_AMPLIFIER);
    Graphs graphs = model_graphs(s->cx, s->model);
    EACH(g, graphs)
        EACH_NODE(n, *g) {
            mark_operands(s, n);
            if (!n->function) continue;
            void **calls = map_slot_by_address(s->cx, &s->calls, n->function);
            if (!*calls) *calls = NEW(s->cx, Nodes, 1);
            PUSH(s->cx, *(Nodes *)*calls, n);
        }
    propagate(s);
}

Sensitivity sensitivity_of(Sensitivities *s, const Value *v) {
    if (!s->is_current) analyse(s);
    return marks_of(s, v);
}

void sensitivity_add(Sensitivities *s, Value *v, Sensitivity marks) {
    mark(s, v, marks);
    propagate(s);
}

void sensitivity_add_node(Sensitivities *s, const Node *n) {
    mark_operands(s, n);
    propagate(s);
}
