/* Which nodes change type. Arithmetic does wherever it can. Nodes that only move elements go with whichever side needs
 * the fewest Casts, which is a minimum cut. */
#include "core/base/mincut.h"
#include "core/measure/survey.h"
#include "passes/convert/precision.h"

enum { LARGE_WEIGHT = 1024, CAST_WEIGHT = 1 << 24, STAYS = CUT_SOURCE, CONVERTS = CUT_SINK };

bool reads_any_float(const Node *n) { return node_is(n, ONNX_Cast) || node_has_trait(n, TRAIT_READS_SHAPE); }

bool reads_large_weight(const Node *n) {
    for (int i = 0; i < n->in_count; i++) {
        const Tensor *weight = n->in[i] ? n->in[i]->weight : NULL;
        if (weight && dtype_is_float(weight->dtype) && tensor_count(weight) > LARGE_WEIGHT) return true;
    }
    return false;
}

bool input_converts(const PrecisionPlan *plan, const Node *n, int position) {
    return n->function || input_follows_precision(n, position, plan->to);
}

static bool any_holds(Value *const values[], int count, DType dtype) {
    for (int i = 0; i < count; i++)
        if (holds_floats_of(values[i], dtype)) return true;
    return false;
}

static void list_nodes(PrecisionPlan *plan, const Graph *g) {
    EACH_NODE(n, g) {
        EACH(attr, n->attrs)
            if (attr_subgraph(attr) && n->op) list_nodes(plan, attr->graph);
        bool reads = !reads_any_float(n) && any_holds(n->in, n->in_count, plan->from);
        if ((reads || any_holds(n->out, n->out_count, plan->from)) && !node_is(n, ONNX_Constant))
            PUSH(plan->run->cx, plan->nodes, n);
    }
}

/* Their floats are bit patterns, or steps that were calibrated in that type. */
static bool depends_on_type(const Node *n) {
    return node_has_trait(n, TRAIT_QUANTISES) || node_is(n, ONNX_BitCast) || node_has_flag(n, OP_RANDOM);
}

static bool operator_takes(const Node *n, DType dtype) {
    /* ONNX defines it by a body with float32 constants, so its checker refuses any other type. */
    if (node_is(n, ONNX_MeanVarianceNormalization)) return dtype == DT_FLOAT;
    DTypeSet types = op_types(n->op, n->opset);
    return dtype_in(dtype, types) || !(types & FLOATS);
}

/* Whether the body works in the type of its inputs, whichever that is. */
static bool is_generic(const PrecisionPlan *plan, const Graph *body) {
    EACH_NODE(n, body) {
        if (!n->op || node_has_subgraphs(n) || depends_on_type(n) ||
            NODE_IS_ANY(n, ONNX_Resize, ONNX_ConstantOfShape, ONNX_EyeLike) || attr_int(n, "to") == plan->from)
            return false;
        bool is_constant = node_is(n, ONNX_Constant);
        if (!is_constant && !operator_takes(n, plan->to)) return false;
        EACH(attr, n->attrs) {
            bool is_tensor = attr->kind == ATTR_TENSOR;
            if (attr->reference && (is_tensor || same(attr->name, "to"))) return false;
            if (is_tensor ? attr->tensor->dtype == plan->from : is_constant && strstr(attr->name, "float"))
                return false;
        }
    }
    return true;
}

static bool is_plain_tensor(const Value *v) {
    return !v || value_is_omitted(v) || (v->type.kind == KIND_TENSOR && !v->type.optional && v->type.dtype);
}

static const char *obstacle(const PrecisionPlan *plan, const Node *n) {
    if (!n->op && !n->function) return "its operator is not known here";
    if (node_has_subgraphs(n)) return "its subgraphs keep their interface";
    for (int i = 0; i < n->in_count + n->out_count; i++)
        if (!is_plain_tensor(i < n->in_count ? n->in[i] : n->out[i - n->in_count]))
            return "it works on a sequence, an optional or a value of unknown type";
    if (n->function) return is_generic(plan, n->function->body) ? NULL : "its function is kept, and fixes the type";
    if (depends_on_type(n)) return "what it computes depends on the type";
    if (node_is(n, ONNX_Cast)) return NULL;
    if (node_is(n, ONNX_ConstantOfShape) && (plan->to != DT_BFLOAT16 || n->opset >= 20)) return NULL;
    bool follows = false;
    for (int i = 0; i < n->in_count; i++)
        follows |= holds_floats_of(n->in[i], plan->from) && input_converts(plan, n, i);
    return follows && operator_takes(n, plan->to) ? NULL : "its operator does not have the type in this opset";
}

static bool may_take_either_type(const Node *n) {
    if (node_is(n, ONNX_Cast) || node_is(n, ONNX_ConstantOfShape)) return true;
    bool compares = node_has_flag(n, OP_ELEMENTWISE) && !node_is(n, ONNX_Where) && !node_is(n, ONNX_Identity);
    return node_has_flag(n, OP_EXACT | OP_VIEW) && !compares && !reads_large_weight(n);
}

/* A value needs one Cast unless its maker and all its readers agree. */
static void tie_value(const PrecisionPlan *plan, MinCut *cut, const int vertices[], const Value *v) {
    Ctx *cx = plan->run->cx;
    if (!holds_floats_of(v, plan->from) || fixed_contents(v)) return;
    int *ends = TEMP(cx, int, v->use_count + 2), count = 0;
    ends[count++] = v->producer ? vertices[v->producer->id] : STAYS;
    if (v->kept || value_is_output(v)) ends[count++] = STAYS;
    EACH_USE(use, v) {
        const Node *reader = use->node;
        if (reader == reader->graph->exit || reads_any_float(reader)) continue;
        bool follows = vertices[reader->id] != STAYS && input_converts(plan, reader, use->index);
        ends[count++] = follows ? vertices[reader->id] : STAYS;
    }
    mincut_tie(cut, ends, count, CAST_WEIGHT);
}

/* As a Cast of integers or a ConstantOfShape does. */
static bool starts_floats(const PrecisionPlan *plan, const Node *n) {
    for (int i = 0; i < n->in_count && !reads_any_float(n); i++)
        if (holds_floats_of(n->in[i], plan->from) && !fixed_contents(n->in[i])) return false;
    return true;
}

static void choose_sides(PrecisionPlan *plan) {
    Ctx *cx = plan->run->cx;
    Arena mark = temp_mark(cx);
    MinCut *cut = mincut_new(cx);
    int *vertices = NEW(cx, int, plan->run->model->node_count);
    EACH(each, plan->nodes) {
        const Node *n = *each;
        vertices[n->id] = plan->why[n->id] ? STAYS : may_take_either_type(n) ? mincut_add_vertex(cut) : CONVERTS;
        /* With readers on both sides it costs one Cast either way, and those that stay want it unrounded. */
        if (vertices[n->id] > CONVERTS && starts_floats(plan, n))
            mincut_tie(cut, (int[]){vertices[n->id], STAYS}, 2, 1);
    }
    Values values = model_values(cx, plan->run->model);
    EACH(v, values)
        if (!(*v)->graph->function) tie_value(plan, cut, vertices, *v);
    mincut_solve(cut);
    EACH(n, plan->nodes) plan->converts[(*n)->id] = !mincut_with_source(cut, vertices[(*n)->id]);
    temp_release(cx, mark);
}

bool precision_plan(PassRun *run, DType from, DType to, PrecisionPlan *plan) {
    Ctx *cx = run->cx;
    int count = run->model->node_count;
    *plan = (PrecisionPlan){run, from, to, .why = NEW(cx, const char *, count), .converts = NEW(cx, bool, count)};
    list_nodes(plan, run->model->graph);
    if (!plan->nodes.count) return true;
    EACH(n, plan->nodes) plan->why[(*n)->id] = obstacle(plan, *n);
    if (from == DT_FLOAT && !find_holdouts(plan)) return false;
    choose_sides(plan);
    return true;
}
