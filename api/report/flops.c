#include "api/report/flops.h"

#include <math.h>

#include "core/infer/infer.h"
#include "core/ops/op.h"

struct FlopCounter {
    Ctx *cx;
    VEC(bool) is_input_size; /* by symbol */
    int64_t instance_nodes;  /* inferred so far */
};

static double note_input_size(const void *context, int symbol, const char *name) {
    FlopCounter *counter = (FlopCounter *)context;
    while (counter->is_input_size.count <= symbol) PUSH(counter->cx, counter->is_input_size, false);
    counter->is_input_size.at[symbol] = true;
    return 1;
}

FlopCounter *flop_counter(Ctx *cx, const Model *model) {
    FlopCounter *counter = NEW(cx, FlopCounter, 1);
    counter->cx = cx;
    EACH(input, model->graph->inputs)
        for (int axis = 0; axis < (*input)->type.rank; axis++)
            dim_evaluate((*input)->type.dims[axis], note_input_size, counter);
    return counter;
}

int open_input_sizes(const Model *model) {
    int count = 0;
    EACH(input, model->graph->inputs)
        for (int axis = 0; axis < (*input)->type.rank; axis++) count += !dim_is_number((*input)->type.dims[axis]);
    return count;
}

/* Any other symbol stands for a size that depends on the data, or that inference could not follow. */
static double size_of(const void *context, int symbol, const char *name) {
    const FlopCounter *counter = context;
    return symbol < counter->is_input_size.count && counter->is_input_size.at[symbol] ? 1 : NAN;
}

/* A window that does not fit an input of size 1 gives a size of 0 or less, which tells nothing of a real run. */
static bool has_sizes(const FlopCounter *counter, const Node *n) {
    const Type *t = &n->out[0]->type;
    for (int axis = 0; axis < t->rank; axis++)
        if (!dim_is_number(t->dims[axis]) && dim_evaluate(t->dims[axis], size_of, counter) < (n->op->flops ? 1 : 0))
            return false;
    return true;
}

static Flops call_flops(FlopCounter *counter, const Node *call) {
    Graph *instance = instance_open(counter->cx, call, &counter->instance_nodes);
    if (!instance) return (Flops){.unknown = 1};
    Flops flops = graph_flops(counter, instance);
    instance_close(instance);
    return (Flops){flops.known, flops.unknown > 0};
}

/* The work of a forest depends on the data, and that of a transform on the runtime's algorithm. */
static bool is_countable(const Node *n) {
    static const Opcode others[] = {
        ML_TreeEnsemble, ML_TreeEnsembleClassifier, ML_TreeEnsembleRegressor, ONNX_DFT, ONNX_STFT, ONNX_Det};
    for (int i = 0; i < COUNT_OF(others); i++)
        if (node_is(n, others[i])) return false;
    return n->op != NULL;
}

Flops node_flops(FlopCounter *counter, const Node *n) {
    if (n->function) return call_flops(counter, n);
    if (!is_countable(n)) return (Flops){.unknown = 1};
    if (n->op->flags & (OP_EXACT | OP_VIEW | OP_CONTROL) || !n->out_count) return (Flops){0};
    Dim count = n->op->flops ? contraction_flops(counter->cx, n) : type_count(counter->cx, &n->out[0]->type);
    double flops = dim_evaluate(count, size_of, counter);
    return flops >= 0 && has_sizes(counter, n) ? (Flops){flops} : (Flops){.unknown = 1};
}

static void add_flops(Flops *total, Flops more) {
    total->known += more.known;
    total->unknown += more.unknown;
}

/* An If runs one of its branches, and a loop its body any number of times. What is known is the least that can be. */
static Flops subgraph_flops(FlopCounter *counter, const Node *n) {
    double least = node_is(n, ONNX_If) ? INFINITY : 0, most = 0;
    int64_t unknown = 0;
    EACH(attr, n->attrs) {
        if (!attr_subgraph(attr)) continue;
        Flops inner = graph_flops(counter, attr->graph);
        least = fmin(least, inner.known);
        most = fmax(most, inner.known);
        unknown += inner.unknown;
    }
    return (Flops){fmin(least, most), unknown + (least < most)};
}

Flops graph_flops(FlopCounter *counter, const Graph *g) {
    Flops total = {0};
    EACH_NODE(n, g) {
        add_flops(&total, node_flops(counter, n));
        if (n->op && !n->function) add_flops(&total, subgraph_flops(counter, n));
    }
    return total;
}
