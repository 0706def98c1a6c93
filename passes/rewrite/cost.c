#include "passes/rewrite/cost.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/op.h"

enum { TYPICAL_SIZE = 32, TYPICAL_ELEMENTS = 1 << 15, FLOPS_PER_ELEMENT = 16 };

/* Keeps sums of costs far from overflow. */
static int64_t bounded(double amount) { return (int64_t)fmin(fmax(amount, 0), 0x1p40); }

int64_t typical_elements(Ctx *cx, const Type *t) {
    double count = dim_estimate(type_count(cx, t), TYPICAL_SIZE);
    return isnan(count) ? TYPICAL_ELEMENTS : bounded(count);
}

static int64_t elements_moved(Ctx *cx, const Node *n) {
    if (node_has_flag(n, OP_VIEW)) return 0;
    int64_t written = 0, read = 0;
    for (int i = 0; i < n->out_count; i++)
        if (node_has_output(n, i)) written += typical_elements(cx, &n->out[i]->type);
    bool reads_what_it_writes = node_has_flag(n, OP_EXACT) && !node_has_flag(n, OP_ELEMENTWISE);
    if (reads_what_it_writes || node_has_trait(n, TRAIT_READS_SHAPE)) return 2 * written;
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i]) read += typical_elements(cx, &n->in[i]->type);
    return read + written;
}

int64_t node_cost(Ctx *cx, const Node *n) {
    if (node_is(n, ONNX_Constant)) return 0;
    double work = n->op && n->op->flops ? dim_estimate(contraction_flops(cx, n), TYPICAL_SIZE) : 0;
    return NODE_COST + elements_moved(cx, n) + bounded(work / FLOPS_PER_ELEMENT);
}

int graph_node_count(const Graph *g) {
    int count = 0;
    EACH_NODE(n, g) {
        count += !same(n->op_type, opcode_name(ONNX_Constant));
        EACH(attr, n->attrs)
            if (attr_subgraph(attr)) count += graph_node_count(attr->graph);
    }
    return count;
}

static void count_weight(ModelTotals *totals, const Tensor *t) {
    if (!t) return;
    totals->parameters += tensor_count(t);
    totals->weight_bytes += (tensor_count(t) * dtypes[t->dtype].bits + 7) / 8;
}

static void count_node(Ctx *cx, ModelTotals *totals, Map *positions, const Node *n) {
    const char *op_type = qualified_op_type(cx, n->domain, n->op_type);
    void **position = map_slot(cx, positions, op_type);
    if (!*position) {
        PUSH(cx, totals->operators, (OperatorCount){op_type});
        *position = (void *)(intptr_t)totals->operators.count;
    }
    totals->operators.at[(intptr_t)*position - 1].count++;
    totals->nodes++;
}

static int by_frequency(const void *a, const void *b) {
    const OperatorCount *one = a, *other = b;
    return one->count != other->count ? other->count - one->count : strcmp(one->op_type, other->op_type);
}

ModelTotals model_totals(Ctx *cx, const Model *model) {
    ModelTotals totals = {0};
    Map positions = {0};
    Graphs graphs = model_graphs(cx, model);
    EACH(g, graphs) {
        EACH(weight, (*g)->weights) count_weight(&totals, (*weight)->weight);
        EACH_NODE(n, *g) {
            if (!same(n->op_type, opcode_name(ONNX_Constant)))
                count_node(cx, &totals, &positions, n);
            else if (n->out_count)
                count_weight(&totals, n->out[0]->type.data);
        }
    }
    if (totals.operators.count) qsort(totals.operators.at, totals.operators.count, sizeof(OperatorCount), by_frequency);
    return totals;
}
